"""Changes that wait for a person. Their files are in `blobs`."""

import sqlalchemy as sa

from tinsmith.store.tables import Label, metadata

proposals = sa.Table(
    "proposals",
    metadata,
    sa.Column("id", Label, primary_key=True),
    sa.Column("workspace", Label, nullable=False, index=True),
    sa.Column("status", Label, nullable=False),
    sa.Column("data", sa.Text, nullable=False),
)
