"""Bringing a database up to this version's tables."""

from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock

from tinsmith.errors import Conflict

MIGRATIONS = Path(__file__).with_name("migrations")
VERSION_TABLE = "tinsmith_version"
_ADVISORY_LOCK = 0x71_6E_73


def migrate(engine: sa.Engine) -> None:
    known = sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
    current = _revision(engine)
    if current == known[-1]:
        return
    if current and current not in known:
        raise Conflict(
            "newer_database",
            f"The database is at revision {current}, from a newer Tinsmith than this one.",
            "Upgrade Tinsmith. Nothing was changed.",
        )
    if engine.dialect.name == "sqlite":
        with FileLock(f"{engine.url.database}.lock"):
            _upgrade(engine, "BEGIN IMMEDIATE")
    else:
        _upgrade(engine, f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})")


def _revision(engine: sa.Engine) -> str | None:
    with engine.connect() as connection:
        if not sa.inspect(connection).has_table(VERSION_TABLE):
            return None
        revision: str | None = connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}"))
        return revision


def _rename_first_version_table(connection: sa.Connection) -> None:
    """Give the table that holds the revision our own name.

    The first version used Alembic's default name, which another program in the database may want.
    """
    has_table = sa.inspect(connection).has_table
    if has_table("tapes") and has_table("loop_history") and not has_table(VERSION_TABLE):
        connection.exec_driver_sql(f"ALTER TABLE alembic_version RENAME TO {VERSION_TABLE}")
        if connection.dialect.name == "postgresql":  # or the next program could not create its own
            connection.exec_driver_sql(f"ALTER INDEX alembic_version_pkc RENAME TO {VERSION_TABLE}_pkc")


def _upgrade(engine: sa.Engine, lock: str) -> None:
    # Alembic takes longer to import than a start with nothing to migrate takes in all.
    from alembic import command
    from alembic.config import Config

    with engine.begin() as connection:
        connection.exec_driver_sql(lock)
        _rename_first_version_table(connection)
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, "head")
