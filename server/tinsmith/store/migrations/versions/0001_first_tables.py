"""The first tables."""

import sqlalchemy as sa
from alembic import op

from tinsmith.store.tables import Label

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "approvals",
        sa.Column("id", Label, nullable=False),
        sa.Column("run", Label, nullable=False),
        sa.Column("workspace", Label, nullable=False),
        sa.Column("caller", Label, nullable=False),
        sa.Column("state", Label, nullable=False),
        sa.Column("expires", sa.Double(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_approvals_run", "approvals", ["run"])
    op.create_index("ix_approvals_state_expires", "approvals", ["state", "expires"])
    op.create_table(
        "audit",
        sa.Column("id", Label, nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("run", Label, nullable=False),
        sa.Column("workspace", Label, nullable=False),
        sa.Column("caller", Label, nullable=False),
        sa.Column("tool", Label, nullable=False),
        sa.Column("method", Label, nullable=False),
        sa.Column("url", Label, nullable=False),
        sa.Column("host", Label, nullable=False),
        sa.Column("hostname", Label, nullable=False),
        sa.Column("operation", Label, nullable=True),
        sa.Column("decision", Label, nullable=False),
        sa.Column("status", sa.Integer(), nullable=True),
        sa.Column("error", Label, nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_audit_hostname_id", "audit", ["hostname", "id"])
    op.create_index("ix_audit_run", "audit", ["run"])
    op.create_index("ix_audit_workspace_id", "audit", ["workspace", "id"])
    op.create_table(
        "blobs",
        sa.Column("digest", Label, nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table("cancellations", sa.Column("run", Label, nullable=False), sa.PrimaryKeyConstraint("run"))
    op.create_table(
        "conversations",
        sa.Column("id", Label, nullable=False),
        sa.Column("workspace", Label, nullable=False),
        sa.Column("caller", Label, nullable=False),
        sa.Column("title", Label, nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("file_bytes", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", "workspace", "caller"),
    )
    op.create_index(
        "ix_conversations_workspace_caller_file_bytes",
        "conversations",
        ["workspace", "caller", "file_bytes"],
    )
    op.create_index(
        "ix_conversations_workspace_caller_created", "conversations", ["workspace", "caller", "created"]
    )
    op.create_table(
        "events",
        sa.Column("run", Label, nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("type", Label, nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("run", "seq"),
    )
    op.create_table(
        "file_changes",
        sa.Column("workspace", Label, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("path", Label, nullable=False),
        sa.Column("digest", Label, nullable=True),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("author", Label, nullable=True),
        sa.Column("run", Label, nullable=True),
        sa.PrimaryKeyConstraint("workspace", "number"),
    )
    op.create_index("ix_file_changes_workspace_path_number", "file_changes", ["workspace", "path", "number"])
    op.create_table(
        "layer_files",
        sa.Column("layer", Label, nullable=False),
        sa.Column("path", Label, nullable=False),
        sa.Column("digest", Label, nullable=True),
        sa.Column("modified", sa.Double(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("layer", "path"),
    )
    op.create_table(
        "library",
        sa.Column("workspace", Label, nullable=False),
        sa.Column("name", Label, nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("listed", sa.Boolean(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("workspace", "name", "version"),
    )
    op.create_index("ix_library_listed", "library", ["listed"])
    op.create_table(
        "loop_history",
        sa.Column("run", Label, nullable=False),
        sa.Column("workspace", Label, nullable=False),
        sa.Column("loop", Label, nullable=False),
        sa.Column("status", Label, nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("worked", sa.Boolean(), nullable=False),
        sa.Column("cost", sa.Double(), nullable=True),
        sa.Column("data", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("run"),
    )
    op.create_index(
        "ix_loop_history_status_workspace_loop_time", "loop_history", ["status", "workspace", "loop", "time"]
    )
    op.create_index("ix_loop_history_workspace_loop_run", "loop_history", ["workspace", "loop", "run"])
    op.create_table(
        "loop_items",
        sa.Column("workspace", Label, nullable=False),
        sa.Column("loop", Label, nullable=False),
        sa.Column("key", Label, nullable=False),
        sa.Column("status", Label, nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("tick", Label, nullable=False),
        sa.Column("run", Label, nullable=True),
        sa.Column("error", Label, nullable=True),
        sa.Column("work", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("workspace", "loop", "key"),
    )
    op.create_index(
        "ix_loop_items_queue",
        "loop_items",
        ["workspace", "loop", "status", "attempts", "created", "position"],
    )
    op.create_table(
        "loop_notices",
        sa.Column("id", Label, nullable=False),
        sa.Column("workspace", Label, nullable=False),
        sa.Column("loop", Label, nullable=False),
        sa.Column("due", sa.Double(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "loops",
        sa.Column("workspace", Label, nullable=False),
        sa.Column("loop", Label, nullable=False),
        sa.Column("schedule", Label, nullable=False),
        sa.Column("planned", sa.Double(), nullable=False),
        sa.Column("due", sa.Double(), nullable=True),
        sa.Column("wake", sa.Double(), nullable=True),
        sa.Column("latest", Label, nullable=True),
        sa.Column("paused", Label, nullable=True),
        sa.Column("cursor", sa.Text(), nullable=False),
        sa.Column("trigger_failures", sa.Integer(), nullable=False),
        sa.Column("work_failures", sa.Integer(), nullable=False),
        sa.Column("runs_since_evolve", sa.Integer(), nullable=False),
        sa.Column("evolve_due", sa.Boolean(), nullable=False),
        sa.Column("proposal", Label, nullable=True),
        sa.Column("state", Label, nullable=True),
        sa.Column("state_file", Label, nullable=True),
        sa.Column("state_saved", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("workspace", "loop"),
    )
    op.create_table(
        "meters",
        sa.Column("caller", Label, nullable=False),
        sa.Column("due", sa.Double(), nullable=False),
        sa.Column("daily_cost", sa.Double(), nullable=True),
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("spent", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("caller"),
    )
    op.create_table(
        "nodes",
        sa.Column("id", Label, nullable=False),
        sa.Column("home", Label, nullable=False),
        sa.Column("seen", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "paces",
        sa.Column("name", Label, nullable=False),
        sa.Column("last", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "proposals",
        sa.Column("id", Label, nullable=False),
        sa.Column("workspace", Label, nullable=False),
        sa.Column("status", Label, nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_proposals_workspace", "proposals", ["workspace"])
    op.create_table(
        "releases",
        sa.Column("workspace", Label, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("workspace", "number"),
    )
    op.create_table(
        "runs",
        sa.Column("id", Label, nullable=False),
        sa.Column("kind", Label, nullable=False),
        sa.Column("workspace", Label, nullable=False),
        sa.Column("caller", Label, nullable=False),
        sa.Column("conversation", Label, nullable=True),
        sa.Column("parent", Label, nullable=True),
        sa.Column("status", Label, nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("node", Label, nullable=False),
        sa.Column("durable", sa.Boolean(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_runs_caller_id", "runs", ["caller", "id"])
    op.create_index(
        "ix_runs_conversation_workspace_caller_id", "runs", ["conversation", "workspace", "caller", "id"]
    )
    op.create_index("ix_runs_kind_id", "runs", ["kind", "id"])
    op.create_index("ix_runs_parent_id", "runs", ["parent", "id"])
    op.create_index("ix_runs_status_id", "runs", ["status", "id"])
    op.create_index("ix_runs_workspace_id", "runs", ["workspace", "id"])
    op.create_index("ix_runs_workspace_kind_id", "runs", ["workspace", "kind", "id"])
    op.create_index("ix_runs_workspace_status_id", "runs", ["workspace", "status", "id"])
    op.create_table(
        "secrets",
        sa.Column("caller", Label, nullable=False),
        sa.Column("workspace", Label, nullable=False),
        sa.Column("name", Label, nullable=False),
        sa.Column("sealed", sa.Text(), nullable=False),
        sa.Column("expires", sa.Double(), nullable=True),
        sa.Column("leased_until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("caller", "workspace", "name"),
    )
    op.create_table(
        "sign_ins",
        sa.Column("digest", Label, nullable=False),
        sa.Column("sealed", sa.Text(), nullable=False),
        sa.Column("expires", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "tapes",
        sa.Column("run", Label, nullable=False),
        sa.Column("call", Label, nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("workspace", Label, nullable=False),
        sa.Column("key", Label, nullable=False),
        sa.Column("fingerprint", Label, nullable=True),
        sa.Column("state", Label, nullable=False),
        sa.Column("effect", Label, nullable=True),
        sa.Column("data", sa.Text(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("run", "call", "seq"),
    )
    op.create_index("ix_tapes_fingerprint", "tapes", ["fingerprint"])
    op.create_table(
        "tested_drafts",
        sa.Column("workspace", Label, nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("workspace"),
    )
    op.create_table(
        "tokens",
        sa.Column("id", Label, nullable=False),
        sa.Column("digest", Label, nullable=False),
        sa.Column("name", Label, nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_tokens_digest", "tokens", ["digest"], unique=True)
    op.create_index("ix_tokens_name", "tokens", ["name"])
    op.create_table(
        "workspaces",
        sa.Column("id", Label, nullable=False),
        sa.Column("frozen", sa.Boolean(), nullable=False),
        sa.Column("release", sa.Integer(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "turns",
        sa.Column("conversation", Label, nullable=False),
        sa.Column("run", Label, nullable=True),
        sa.ForeignKeyConstraint(["run"], ["runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("conversation"),
    )
    op.create_index("ix_turns_run", "turns", ["run"])
