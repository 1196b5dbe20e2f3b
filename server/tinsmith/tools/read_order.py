"""Hands code its reads in the order that it made them, so that applying a plan goes as its look-ahead did.

Otherwise code that reads many records at once would draw its random numbers, such as idempotency keys, in
whichever order the API happened to answer.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

PATIENCE_SECONDS = 5
"""How long a read waits for the one before it. A slower one, such as a long poll, is overtaken."""


class ReadOrder:
    def __init__(self) -> None:
        self._latest: asyncio.Event | None = None

    @asynccontextmanager
    async def in_turn(self) -> AsyncIterator[None]:
        """Wrap a read. It is sent at once, and leaving the block waits until the read before it has left."""
        previous, done = self._latest, asyncio.Event()
        self._latest = done
        try:
            yield
            if previous:
                with suppress(TimeoutError):
                    async with asyncio.timeout(PATIENCE_SECONDS):
                        await previous.wait()
        finally:
            done.set()
