"""An audit row names the rule that granted its write."""

import sqlalchemy as sa
from alembic import op

from tinsmith.store.tables import Label

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("audit", sa.Column("rule", Label()))
