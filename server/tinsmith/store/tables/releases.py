"""Content-addressed files, and the releases made of them."""

import sqlalchemy as sa

from tinsmith.store.tables import Label, metadata

blobs = sa.Table(
    "blobs",
    metadata,
    sa.Column("digest", Label, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

releases = sa.Table(
    "releases",
    metadata,
    sa.Column("workspace", Label, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("data", sa.Text, nullable=False),
)

workspaces = sa.Table(
    "workspaces",
    metadata,
    sa.Column("id", Label, primary_key=True),
    sa.Column("frozen", sa.Boolean, nullable=False),
    sa.Column("release", sa.Integer),
)
