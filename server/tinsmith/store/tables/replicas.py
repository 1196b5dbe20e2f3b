"""What processes that share a database tell each other."""

import sqlalchemy as sa

from tinsmith.store.tables import Label, metadata
from tinsmith.store.tables.runs import runs

nodes = sa.Table(
    "nodes",
    metadata,
    sa.Column("id", Label, primary_key=True),
    sa.Column("home", Label, nullable=False),
    sa.Column("seen", sa.Double, nullable=False),
)

cancellations = sa.Table("cancellations", metadata, sa.Column("run", Label, primary_key=True))

turns = sa.Table(
    "turns",
    metadata,
    sa.Column("conversation", Label, primary_key=True),
    sa.Column("run", Label, sa.ForeignKey(runs.c.id, ondelete="CASCADE"), index=True),
)

paces = sa.Table(
    "paces",
    metadata,
    sa.Column("name", Label, primary_key=True),
    sa.Column("last", sa.Double, nullable=False),
)

layer_files = sa.Table(
    "layer_files",
    metadata,
    sa.Column("layer", Label, primary_key=True),
    sa.Column("path", Label, primary_key=True),
    # A file's SHA-256, "folder", or null once it has been removed
    sa.Column("digest", Label),
    sa.Column("modified", sa.Double, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
)
