"""Runs and what they leave behind. `data` holds a whole shape as JSON; other columns are for finding it.

A batch whose commit went unanswered is stored again, perhaps after a peer has gone on with its run.
`replace_if` keeps it from undoing that, which could send a write twice.
"""

import sqlalchemy as sa

from tinsmith.store.tables import Label, metadata

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", Label, primary_key=True),
    sa.Column("kind", Label, nullable=False),
    sa.Column("workspace", Label, nullable=False),
    sa.Column("caller", Label, nullable=False),
    sa.Column("conversation", Label),
    sa.Column("parent", Label),
    sa.Column("status", Label, nullable=False),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("node", Label, nullable=False),
    sa.Column("workflow", Label),
    sa.Column("data", sa.Text, nullable=False),
    # A large output is here and not in `data`, so that a list need not read it
    sa.Column("output", sa.Text),
    sa.Index(None, "workspace", "id"),
    sa.Index(None, "caller", "id"),
    sa.Index(None, "conversation", "workspace", "caller", "id"),
    sa.Index(None, "parent", "id"),
    sa.Index(None, "status", "id"),
    sa.Index(None, "kind", "id"),
    sa.Index(None, "workspace", "kind", "id"),
    sa.Index(None, "workspace", "status", "id"),
    info={"replace_if": "runs.node = excluded.node OR excluded.status <> 'waiting_approval'"},
)

conversations = sa.Table(
    "conversations",
    metadata,
    sa.Column("id", Label, primary_key=True),
    sa.Column("workspace", Label, primary_key=True),
    sa.Column("caller", Label, primary_key=True),
    sa.Column("title", Label, nullable=False),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("file_bytes", sa.BigInteger, nullable=False),
    sa.Index(None, "workspace", "caller", "created"),
    sa.Index(None, "workspace", "caller", "file_bytes"),
)

events = sa.Table(
    "events",
    metadata,
    sa.Column("run", Label, primary_key=True),
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("type", Label, nullable=False),
    sa.Column("data", sa.Text, nullable=False),
)

audit = sa.Table(
    "audit",
    metadata,
    sa.Column("id", Label, primary_key=True),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("run", Label, nullable=False, index=True),
    sa.Column("workspace", Label, nullable=False),
    sa.Column("caller", Label, nullable=False),
    sa.Column("tool", Label, nullable=False),
    sa.Column("method", Label, nullable=False),
    sa.Column("url", Label, nullable=False),
    sa.Column("host", Label, nullable=False),
    sa.Column("hostname", Label, nullable=False),
    sa.Column("operation", Label),
    sa.Column("decision", Label, nullable=False),
    sa.Column("status", sa.Integer),
    sa.Column("error", Label),
    sa.Column("decided_by", Label),
    sa.Column("answer", Label),
    sa.Column("rule", Label),
    sa.Index(None, "hostname", "id"),
    sa.Index(None, "workspace", "id"),
    info={"logged_if_lost": True},
)

approvals = sa.Table(
    "approvals",
    metadata,
    sa.Column("id", Label, primary_key=True),
    sa.Column("run", Label, nullable=False, index=True),
    sa.Column("workspace", Label, nullable=False),
    sa.Column("caller", Label, nullable=False),
    # pending, then decided, then heard once its run has woken to the decision
    sa.Column("state", Label, nullable=False),
    sa.Column("expires", sa.Double, nullable=False),
    sa.Column("data", sa.Text, nullable=False),
    sa.Index(None, "state", "expires"),
    info={"replace_if": "approvals.state = 'pending'"},
)

IN_CLEAR = sa.text("data <> ''")
"""The rows of the first version's tapes, until they have been sealed."""

tapes = sa.Table(
    "tapes",
    metadata,
    sa.Column("run", Label, primary_key=True),
    sa.Column("call", Label, primary_key=True),
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("workspace", Label, nullable=False),
    sa.Column("key", Label, nullable=False),
    sa.Column("fingerprint", Label, index=True),
    sa.Column("state", Label, nullable=False),
    sa.Column("effect", Label),
    sa.Column("data", sa.Text, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Index("ix_tapes_in_clear", "seq", sqlite_where=IN_CLEAR, postgresql_where=IN_CLEAR),
    info={"replace_if": "excluded.state <> 'asked'"},
)
