"""The first tables."""

from alembic import op

from tinsmith.store.tables import all_tables

revision = "0001"
down_revision = None


def upgrade() -> None:
    all_tables().create_all(op.get_bind())
