"""Copying every table from one database to another, of either kind."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import sqlalchemy as sa

from tinsmith.errors import Conflict, Unavailable
from tinsmith.store.connect import connect
from tinsmith.store.migrate import migrate
from tinsmith.store.tables import all_tables, replicas

ROWS_AT_ONCE = 200
# These mean nothing once their processes have ended.
_PASSING = (replicas.nodes, replicas.turns, replicas.paces)


@contextmanager
def transactions(source_url: str, target_url: str) -> Iterator[tuple[sa.Connection, sa.Connection]]:
    """The source as it is at one moment, and a target that gets all or nothing."""
    try:
        with ExitStack() as stack:
            yield stack.enter_context(_transaction(source_url)), stack.enter_context(_transaction(target_url))
    except sa.exc.DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        raise Unavailable(
            "database_unavailable", f"A database failed: {cause}", "Nothing was copied."
        ) from None


def copy_tables(source: sa.Connection, target: sa.Connection) -> dict[str, int]:
    """Copy every table into an empty database. Returns how many rows each had."""
    tables = all_tables().sorted_tables
    for table in tables:
        if target.scalar(sa.select(sa.exists().select_from(table))):
            message = f"The other database is in use: its table `{table.name}` has rows."
            raise Conflict("not_empty", message, "Create an empty database. Nothing was copied.")
    counts = {table.name: 0 for table in tables if table not in _PASSING}
    for table in (table for table in tables if table.name in counts):
        # Files can be large, so they go a few at a time.
        size = 8 if "content" in table.c else ROWS_AT_ONCE
        for rows in source.execute(table.select().execution_options(yield_per=size)).mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in rows])
            counts[table.name] += len(rows)
    return counts


@contextmanager
def _transaction(url: str) -> Iterator[sa.Connection]:
    engine = connect(url)
    try:
        migrate(engine)
        with engine.begin() as connection:
            if engine.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN")
            else:
                connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            yield connection
    finally:
        engine.dispose()
