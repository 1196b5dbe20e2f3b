"""Tokens, what each caller has used, and the secrets that callers have stored."""

import sqlalchemy as sa

from tinsmith.store.tables import Label, metadata

tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("id", Label, primary_key=True),
    sa.Column("digest", Label, nullable=False, index=True, unique=True),
    sa.Column("name", Label, nullable=False, index=True),
    sa.Column("data", sa.Text, nullable=False),
)

meters = sa.Table(
    "meters",
    metadata,
    sa.Column("caller", Label, primary_key=True),
    # When the runs started so far will have been paid off, at the caller's rate.
    sa.Column("due", sa.Double, nullable=False, default=0),
    # Copied from the caller's token, because a run knows its caller only by name.
    sa.Column("daily_cost", sa.Double),
    sa.Column("day", sa.Integer, nullable=False, default=0),
    sa.Column("spent", sa.Double, nullable=False, default=0),
)

secrets = sa.Table(
    "secrets",
    metadata,
    sa.Column("caller", Label, primary_key=True),
    sa.Column("workspace", Label, primary_key=True),
    sa.Column("name", Label, primary_key=True),
    sa.Column("sealed", sa.Text, nullable=False),
    sa.Column("expires", sa.Double),
    # Until then, one replica is renewing the token.
    sa.Column("leased_until", sa.Double, nullable=False),
)

sign_ins = sa.Table(
    "sign_ins",
    metadata,
    sa.Column("digest", Label, primary_key=True),
    sa.Column("sealed", sa.Text, nullable=False),
    sa.Column("expires", sa.Double, nullable=False),
)
