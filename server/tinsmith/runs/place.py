"""How a child run keeps to its parent's limit on how many work at once."""

import asyncio


class Place:
    """Held first among those who get ready, then among those who work. So the next is always ready."""

    def __init__(self, preparing: asyncio.Semaphore, working: asyncio.Semaphore) -> None:
        self._preparing = preparing
        self._working = working
        self._held: asyncio.Semaphore | None = None

    async def prepare(self) -> None:
        await self._preparing.acquire()
        self._held = self._preparing

    async def work(self) -> None:
        """Only the first call waits."""
        if self._held is self._preparing:
            await self._working.acquire()
            if self._held is None:  # its parent has left meanwhile
                self._working.release()
            else:
                self._preparing.release()
                self._held = self._working

    def leave(self) -> None:
        if self._held:
            self._held.release()
        self._held = None
