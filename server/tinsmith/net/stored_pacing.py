"""Turns and pauses in the database, where other replicas and the next process find them."""

import asyncio
import hmac
import time
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from tinsmith.errors import Unavailable
from tinsmith.store.database import Database
from tinsmith.store.tables.replicas import paces

_PAUSE = "pause "
_POSTGRES_NOW = sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)


class StoredPacing:
    """The `paces` table. A row's `last` is when the latest turn was taken, or when a pause ends."""

    def __init__(self, database: Database, key: str) -> None:
        self._database = database
        self._key = key.encode()
        self._pauses: dict[str, float] | None = None

    async def turn(self, name: str, gap: float) -> None:
        """Wait for a turn that comes at least `gap` seconds after the last that any replica took."""
        if not self._database.shared:
            return
        take = self._database.insert(paces).values(name=name, last=self._now)
        take = take.on_conflict_do_update(
            index_elements=["name"], set_={"last": self._now}, where=paces.c.last + gap <= self._now
        )
        left = sa.select(paces.c.last + gap - self._now).where(paces.c.name == name)

        def try_taking(connection: sa.Connection) -> float | None:
            return None if connection.scalar(take.returning(paces.c.name)) else connection.scalar(left)

        while (seconds := await self._database.write(try_taking, repeatable=True)) is not None:
            await asyncio.sleep(seconds)

    async def pause(self, account: str, seconds: float) -> None:
        until = self._now + seconds
        extend = self._database.insert(paces).values(name=self._row_name(account), last=until)
        extend = extend.on_conflict_do_update(
            index_elements=["name"], set_={"last": until}, where=paces.c.last < until
        )
        forget = paces.delete().where(paces.c.name.startswith(_PAUSE), paces.c.last < self._now)
        with suppress(Unavailable):  # the answer that asked for the pause must not be lost over this
            await self._database.execute(extend, repeatable=True)
            await self._database.execute(forget, repeatable=True)

    async def paused_for(self, account: str) -> float:
        # A database that is not shared can hold only what an earlier process left, so it is read once.
        if self._pauses is None or self._database.shared:
            left = sa.select(paces.c.name, paces.c.last - self._now).where(
                paces.c.name.startswith(_PAUSE), paces.c.last > self._now
            )
            rows = await self._database.rows(left, flush=False)
            self._pauses = {name: time.monotonic() + seconds for name, seconds in rows}
        until = self._pauses.get(self._row_name(account))
        return until - time.monotonic() if until else 0.0

    @property
    def _now(self) -> Any:
        """The time for a query. Replicas go by the database's clock, so that their own need not agree."""
        return _POSTGRES_NOW if self._database.shared else time.time()

    def _row_name(self, account: str) -> str:
        """A keyed hash of the account, so that a copy of the database does not help to guess its secret."""
        return _PAUSE + hmac.digest(self._key, account.encode(errors="replace"), "sha256").hex()
