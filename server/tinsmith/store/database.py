"""Async access to the database. Rows are written in batches, and many waiters share one commit."""

import asyncio
import json
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from operator import itemgetter
from typing import Any, TypeVar

import sqlalchemy as sa

from tinsmith.errors import Unavailable
from tinsmith.store.connect import connect
from tinsmith.store.migrate import migrate

logger = logging.getLogger(__name__)
T = TypeVar("T")
Batch = dict[sa.Table, dict[Hashable, dict[str, Any]]]

BATCH_SECONDS = 0.1
RETRY_SECONDS = 1.0
PATIENCE_SECONDS = 15
"""How long Postgres may be away, as for a restart or a failover, before anything fails."""
# InternalError is what Postgres answers once it has ended a stalled transaction, or become a standby.
_OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError, sa.exc.TimeoutError)


class Evicted(Unavailable):
    def __init__(self) -> None:
        message = "This process was silent for so long that another replica took over its runs."
        super().__init__("evicted", message, "Ask another replica, and start this one again.")


class _CommitInDoubt(Unavailable):
    """The transaction may have been stored, so it must not be run again."""


class Database:
    def __init__(self, url: str) -> None:
        self.engine = connect(url)
        self.shared = self.engine.dialect.name == "postgresql"
        """Whether other servers may be using it."""
        self.fence: Callable[[sa.Connection], None] = lambda _: None
        """Begins every transaction that writes, and raises Evicted if this process may write no more."""
        self._writer = ThreadPoolExecutor(1, "database-writer")
        self._readers = ThreadPoolExecutor(4, "database-reader")
        self._batch: Batch = defaultdict(dict)
        self._waiters: list[asyncio.Future[None]] = []
        self._flusher: asyncio.Task[Any] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._unsaved = False
        self._retrying = False
        self.outage: Unavailable | None = None
        """Why the latest batch could not be stored. Its rows wait in memory, and are tried again."""

    async def open(self) -> None:
        await _in(self._writer, lambda: migrate(self.engine))

    async def close(self) -> None:
        try:
            with suppress(Evicted):
                await self.commit()
        finally:
            for table, rows in self._batch.items():
                for row in rows.values() if table.info.get("logged_if_lost") else ():
                    logger.error("This row of `%s` could not be stored: %s", table.name, json.dumps(row))
            if self._timer:
                self._timer.cancel()
            self._writer.shutdown()
            self._readers.shutdown()
            self.engine.dispose()

    def put(self, table: sa.Table, **row: Any) -> None:
        """Insert or replace a whole row, soon. Call `commit` before telling anyone that it is stored."""
        self._batch[table][_key_of(table)(row)] = row
        self._unsaved = True
        self._flush_later()

    async def commit(self) -> None:
        """Return once every row put so far is on disk."""
        if self._unsaved:
            waiter = asyncio.get_running_loop().create_future()
            self._waiters.append(waiter)
            self._flush_now()
            await waiter

    async def require_writable(self) -> None:
        """Raise if the database cannot store rows now. It costs nothing while batches are stored."""
        if self.outage or self._retrying:
            await self.commit()

    async def write(self, change: Callable[[sa.Connection], T], *, repeatable: bool = False) -> T:
        """Run a transaction, after the rows put so far.

        If the connection breaks during the commit, only a `repeatable` change is tried again.
        """

        async def transact(batch: Batch) -> T:
            return await self.patiently(self._writer, lambda: self._transact(batch, change, repeatable))

        if self._batch and self._flusher is None:
            self._flusher = writing = asyncio.create_task(self._flush_with(transact))
            return await asyncio.shield(writing)
        await self.commit()
        return await transact({})

    async def execute(self, statement: sa.Executable, *, repeatable: bool = False) -> int:
        """Run one change, and say how many rows it touched."""
        return await self.write(
            lambda connection: connection.execute(statement).rowcount, repeatable=repeatable
        )

    async def rows(self, query: sa.Executable, *, flush: bool = True) -> Sequence[Any]:
        return await self.read(lambda connection: connection.execute(query).all(), flush=flush)

    async def read(self, look: Callable[[sa.Connection], T], *, flush: bool = True) -> T:
        """Run a function that only reads. With `flush`, it sees the rows put so far."""

        def fetch() -> T:
            with self.engine.connect() as connection:
                return look(connection)

        if flush and not self.outage:
            with suppress(Unavailable):  # what is stored stays readable on a full disk
                await self.commit()
        return await self.patiently(self._readers, fetch)

    def insert(self, table: sa.Table) -> Any:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return _insert(self.engine.dialect.name, table)

    async def patiently(self, threads: ThreadPoolExecutor, work: Callable[[], T]) -> T:
        """Do work that is safe to repeat, waiting out a short absence of Postgres."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return await _in(threads, work)
            except Unavailable as outage:
                passing = type(outage) is Unavailable and isinstance(outage.__cause__, _OUTAGES)
                if not (self.shared and passing and time.monotonic() < deadline):
                    raise
            self._retrying = True
            await asyncio.sleep(0.2)

    def _flush_later(self) -> None:
        if self._timer is None:
            delay = RETRY_SECONDS if self.outage else BATCH_SECONDS
            self._timer = asyncio.get_running_loop().call_later(delay, self._flush_now)

    def _flush_now(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._flusher is None:
            self._flusher = asyncio.create_task(self._flush())

    async def _flush(self) -> None:
        batch, self._batch = self._batch, defaultdict(dict)
        waiters, self._waiters = self._waiters, []
        failure = await self._store(batch)
        self._note(failure if isinstance(failure, Unavailable) else None)
        for waiter in waiters:
            if not waiter.done():
                waiter.set_exception(failure) if failure else waiter.set_result(None)
        self._rest()

    async def _flush_with(self, transact: Callable[[Batch], Awaitable[T]]) -> T:
        """Store the batch and a change in one commit. If either fails, the batch goes on its own."""
        batch, self._batch = self._batch, defaultdict(dict)
        try:
            result = await transact(batch)
        except Exception:
            self._put_back(batch)
            self._flusher = asyncio.create_task(self._flush())
            raise
        self._note(None)
        self._rest()
        return result

    def _note(self, outage: Unavailable | None) -> None:
        """Record whether the latest batch was stored, and log when that changes."""
        if outage and not self.outage:
            logger.error(
                "No run starts and no request is sent, for nothing can be stored. %s", outage.message
            )
        elif self.outage and not outage:
            logger.warning("The database stores rows again, and has those that waited.")
        self.outage, self._retrying = outage, False

    def _rest(self) -> None:
        """End a flush, and start or schedule the next if anything waits."""
        self._flusher, self._unsaved = None, bool(self._batch)
        if self._waiters:
            self._flush_now()
        elif self._batch:
            self._flush_later()

    def _put_back(self, batch: Batch) -> None:
        for table, rows in batch.items():
            self._batch[table] = rows | self._batch[table]

    def _transact(self, batch: Batch, change: Callable[[sa.Connection], T], repeatable: bool) -> T:
        with self.engine.connect() as connection:
            if not self.shared:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            self._insert_all(connection, batch)
            result = change(connection)
            try:
                connection.commit()
            except _OUTAGES as error:
                raise as_outage(error, Unavailable if repeatable else _CommitInDoubt) from error
            return result

    def _insert_all(self, connection: sa.Connection, batch: Batch) -> None:
        self.fence(connection)
        for table, rows in batch.items():
            connection.execute(_upsert(connection.dialect.name, table), list(rows.values()))

    async def _store(self, batch: Batch) -> Exception | None:
        def transact() -> None:
            with self.engine.begin() as connection:
                self._insert_all(connection, batch)

        try:
            if batch:
                await self.patiently(self._writer, transact)
        except Unavailable as outage:
            self._put_back(batch)
            return outage
        except Exception as error:
            singles: list[Batch] = [
                {table: {key: row}} for table in batch for key, row in batch[table].items()
            ]
            if len(singles) == 1:
                logger.exception("The database refused a row")
                return error
            # One bad row must not take the others with it.
            return next(filter(None, [await self._store(single) for single in singles]), None)
        return None


async def _in(threads: ThreadPoolExecutor, work: Callable[[], T]) -> T:
    try:
        return await asyncio.get_running_loop().run_in_executor(threads, work)
    except _OUTAGES as error:
        raise as_outage(error) from error


def as_outage(error: Exception, kind: type[Unavailable] = Unavailable) -> Unavailable:
    cause = str(getattr(error, "orig", error)).partition("\n")[0]
    hint = "Check it and its disk, then try again."
    return kind("database_unavailable", f"The database failed: {cause}", hint)


@cache
def _key_of(table: sa.Table) -> Callable[[dict[str, Any]], Hashable]:
    return itemgetter(*table.primary_key.columns.keys())


def _insert(dialect: str, table: sa.Table) -> Any:
    return getattr(sa.dialects, dialect).insert(table)


@cache
def _upsert(dialect: str, table: sa.Table) -> Any:
    statement = _insert(dialect, table)
    changes = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
    where = sa.text(table.info["replace_if"]) if "replace_if" in table.info else None
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes, where=where)
