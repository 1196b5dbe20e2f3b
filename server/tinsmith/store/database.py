"""Async access to the database. Rows are written in batches, and many waiters share one commit."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import sqlalchemy as sa

from tinsmith.errors import Unavailable
from tinsmith.store.connect import connect
from tinsmith.store.migrate import migrate

logger = logging.getLogger(__name__)
T = TypeVar("T")
Batch = dict[sa.Table, dict[tuple[Any, ...], dict[str, Any]]]

BATCH_SECONDS = 0.1
_OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)


class Database:
    def __init__(self, url: str) -> None:
        self.engine = connect(url)
        self._writer = ThreadPoolExecutor(1, "database-writer")
        self._readers = ThreadPoolExecutor(4, "database-reader")
        self._batch: Batch = defaultdict(dict)
        self._waiters: list[asyncio.Future[None]] = []
        self._flusher: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._unsaved = False

    async def open(self) -> None:
        await self._in(self._writer, lambda: migrate(self.engine))

    async def close(self) -> None:
        try:
            await self.commit()
        finally:
            if self._timer:
                self._timer.cancel()
            self._writer.shutdown()
            self._readers.shutdown()
            self.engine.dispose()

    def put(self, table: sa.Table, **row: Any) -> None:
        """Insert or replace a whole row, soon. Call `commit` before telling anyone that it is stored."""
        self._batch[table][tuple([row[name] for name in _key_names(table)])] = row
        self._unsaved = True
        self._flush_later()

    async def commit(self) -> None:
        """Return once every row put so far is on disk."""
        if self._unsaved:
            waiter = asyncio.get_running_loop().create_future()
            self._waiters.append(waiter)
            self._flush_now()
            await waiter

    async def write(self, change: Callable[[sa.Connection], T]) -> T:
        """Run a transaction, after the rows put so far."""

        def transact() -> T:
            with self.engine.begin() as connection:
                if connection.dialect.name == "sqlite":
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                return change(connection)

        await self.commit()
        return await self._in(self._writer, transact)

    async def execute(self, statement: sa.Executable) -> int:
        """Run one change, and say how many rows it touched."""
        return await self.write(lambda connection: connection.execute(statement).rowcount)

    async def rows(self, query: sa.Executable, *, flush: bool = True) -> Sequence[Any]:
        """With `flush`, the query sees the rows put so far."""

        def fetch() -> Sequence[Any]:
            with self.engine.connect() as connection:
                return connection.execute(query).all()

        if flush:
            with suppress(Unavailable):  # what is stored stays readable on a full disk
                await self.commit()
        return await self._in(self._readers, fetch)

    def insert(self, table: sa.Table) -> Any:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return _insert(self.engine.dialect.name, table)

    async def _in(self, threads: ThreadPoolExecutor, work: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(threads, work)
        except _OUTAGES as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise Unavailable(
                "database_unavailable",
                f"The database failed: {cause}",
                "Check it and its disk, then try again.",
            ) from error

    def _flush_later(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(BATCH_SECONDS, self._flush_now)

    def _flush_now(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._flusher is None:
            self._flusher = asyncio.create_task(self._flush())

    async def _flush(self) -> None:
        while True:
            batch, self._batch = self._batch, defaultdict(dict)
            waiters, self._waiters = self._waiters, []
            failure = await self._store(batch)
            self._unsaved = bool(self._batch)
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_exception(failure) if failure else waiter.set_result(None)
            if not self._waiters:
                break
        self._flusher = None
        if self._batch:
            self._flush_later()

    async def _store(self, batch: Batch) -> Exception | None:
        def transact() -> None:
            with self.engine.begin() as connection:
                for table, rows in batch.items():
                    connection.execute(_upsert(connection.dialect.name, table), list(rows.values()))

        try:
            if batch:
                await self._in(self._writer, transact)
        except Unavailable as outage:
            for table, rows in batch.items():
                self._batch[table] = rows | self._batch[table]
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


@cache
def _key_names(table: sa.Table) -> list[str]:
    return [column.name for column in table.primary_key]


def _insert(dialect: str, table: sa.Table) -> Any:
    return getattr(sa.dialects, dialect).insert(table)


@cache
def _upsert(dialect: str, table: sa.Table) -> Any:
    statement = _insert(dialect, table)
    changes = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
    return statement.on_conflict_do_update(index_elements=_key_names(table), set_=changes)
