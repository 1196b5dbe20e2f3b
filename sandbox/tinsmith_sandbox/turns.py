"""Decides which call runs next when there are more calls than processes."""

import asyncio
from collections import deque
from contextlib import suppress

MAX_DEPTH = 3
MAX_WAITING = 10_000


class PoolBusy(Exception):
    """Too many calls are already waiting for a process."""


class Turns:
    """Each depth may fill more of the pool than the one above it, so a nested call always gets its turn.

    Deeper calls go first, since a process is waiting on each. Within a depth, groups take turns.
    """

    def __init__(self, size: int) -> None:
        nested = max(1, size // 4)
        outermost = max(1, size - nested - (MAX_DEPTH - 1))
        self._ceilings = [outermost, *(outermost + nested + extra for extra in range(MAX_DEPTH))]
        self._queues: list[dict[str, deque[asyncio.Future[None]]]] = [{} for _ in self._ceilings]
        self._running = 0
        self._waiting = 0
        self.capacity = self._ceilings[-1]

    async def take(self, depth: int, group: str) -> None:
        if not 0 <= depth <= MAX_DEPTH:
            raise ValueError(f"depth must be from 0 to {MAX_DEPTH}, not {depth}")
        if self._running < self._ceilings[depth]:
            self._running += 1
            return
        if depth == 0 and self._waiting >= MAX_WAITING:
            raise PoolBusy(f"{MAX_WAITING:,} calls are already waiting for the sandbox.")
        turn = asyncio.get_running_loop().create_future()
        queue = self._queues[depth].setdefault(group, deque())
        queue.append(turn)
        self._waiting += 1
        try:
            await turn
        except asyncio.CancelledError:
            if turn.cancelled():
                with suppress(ValueError):
                    queue.remove(turn)
            else:
                self.give_back()
            raise
        finally:
            self._waiting -= 1

    def give_back(self) -> None:
        self._running -= 1
        for depth in range(MAX_DEPTH, -1, -1):
            groups = self._queues[depth]
            while groups and self._running < self._ceilings[depth]:
                group = next(iter(groups))
                queue = groups.pop(group)
                if queue and not (turn := queue.popleft()).cancelled():
                    self._running += 1
                    turn.set_result(None)
                if queue:
                    groups[group] = queue
