"""Opening SQLite or Postgres with the settings that we rely on."""

from typing import Any

import sqlalchemy as sa

from tinsmith.errors import Invalid


def connect(url: str) -> sa.Engine:
    try:
        address = sa.make_url(url)
    except sa.exc.ArgumentError:
        address = sa.URL.create("unknown")
    if address.get_backend_name() in ("postgres", "postgresql"):
        engine = sa.create_engine(
            address.set(drivername="postgresql+psycopg"),
            pool_pre_ping=True,
            hide_parameters=True,
            pool_size=8,
            connect_args={"connect_timeout": 10, "tcp_user_timeout": 20_000},
        )
        sa.event.listen(engine, "connect", _tune_postgres)
        return engine
    if address.get_backend_name() != "sqlite":
        raise Invalid(
            "bad_database_url",
            "TINSMITH_DATABASE_URL is not a Postgres URL.",
            "Write it as postgresql://user:password@host/database, or unset it to use SQLite.",
        )
    engine = sa.create_engine(address, hide_parameters=True, connect_args={"timeout": 10})
    sa.event.listen(engine, "connect", _tune_sqlite)
    return engine


def _tune_postgres(connection: Any, _record: Any) -> None:
    # A replica that freezes inside a transaction must not keep its locks, and with them its runs.
    connection.execute("SET idle_in_transaction_session_timeout = '15s'")
    connection.commit()


def _tune_sqlite(connection: Any, _record: Any) -> None:
    connection.execute("PRAGMA journal_mode=WAL")
    # A write's intent must survive a power cut, or the write could be sent twice.
    connection.execute("PRAGMA synchronous=FULL")
