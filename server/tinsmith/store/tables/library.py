"""The library of tested tools, and the history of the code that they came from."""

import sqlalchemy as sa

from tinsmith.store.tables import Label, metadata

library = sa.Table(
    "library",
    metadata,
    sa.Column("workspace", Label, primary_key=True),
    sa.Column("name", Label, primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    # Only a tool's newest version, and only while its tests pass.
    sa.Column("listed", sa.Boolean, nullable=False, index=True),
    sa.Column("data", sa.Text, nullable=False),
)

tested_drafts = sa.Table(
    "tested_drafts",
    metadata,
    sa.Column("workspace", Label, primary_key=True),
    sa.Column("data", sa.Text, nullable=False),
)

file_changes = sa.Table(
    "file_changes",
    metadata,
    sa.Column("workspace", Label, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("path", Label, nullable=False),
    sa.Column("digest", Label),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("author", Label),
    sa.Column("run", Label),
    sa.Index(None, "workspace", "path", "number"),
)
