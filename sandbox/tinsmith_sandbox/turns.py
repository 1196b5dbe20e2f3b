"""Decides which call runs next when there are more calls than processes."""

import asyncio
from collections import Counter, deque
from contextlib import suppress

MAX_DEPTH = 3
WAITING_PER_PLACE = 100


class PoolBusy(Exception):
    """Too many of the group's calls are already waiting for a process."""


class Turns:
    """Each depth may fill more of the pool than the one above it, so a nested call always gets its turn.

    Deeper calls go first, since a process is waiting on each. Within a depth, groups take turns. The last
    few outermost places are for groups that have none, so that one group's slow calls do not stop the rest.
    """

    def __init__(self, size: int) -> None:
        nested = max(1, size // 4)
        outermost = max(1, size - nested - (MAX_DEPTH - 1))
        self._ceilings = [outermost, *(outermost + nested + extra for extra in range(MAX_DEPTH))]
        self._for_newcomers = outermost // 10
        self._longest_queue = WAITING_PER_PLACE * size
        self._queues: list[dict[str, deque[asyncio.Future[None]]]] = [{} for _ in self._ceilings]
        self._running = 0
        self._held: Counter[str] = Counter()
        self.capacity = self._ceilings[-1]

    @property
    def waiting(self) -> int:
        return sum(len(queue) for groups in self._queues for queue in groups.values())

    async def take(self, depth: int, group: str) -> None:
        if not 0 <= depth <= MAX_DEPTH:
            raise ValueError(f"depth must be from 0 to {MAX_DEPTH}, not {depth}")
        if self._has_room(depth, group):
            self._seat(group)
            return
        queue = self._queues[depth].setdefault(group, deque())
        if depth == 0 and len(queue) >= self._longest_queue:
            raise PoolBusy(f"{len(queue):,} calls are already waiting for the sandbox.")
        turn = asyncio.get_running_loop().create_future()
        queue.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if turn.cancelled():
                with suppress(ValueError):
                    queue.remove(turn)
            else:
                self.give_back(group)
            raise

    def give_back(self, group: str) -> None:
        self._running -= 1
        self._held[group] -= 1
        if not self._held[group]:
            del self._held[group]
        for depth in range(MAX_DEPTH, -1, -1):
            if self._queues[depth]:
                self._admit(depth)

    def _admit(self, depth: int) -> None:
        groups = self._queues[depth]
        while (group := next((each for each in groups if self._has_room(depth, each)), None)) is not None:
            queue = groups.pop(group)
            if queue and not (turn := queue.popleft()).cancelled():
                self._seat(group)
                turn.set_result(None)
            if queue:
                groups[group] = queue

    def _has_room(self, depth: int, group: str) -> bool:
        kept = self._for_newcomers if depth == 0 and group in self._held else 0
        return self._running < self._ceilings[depth] - kept

    def _seat(self, group: str) -> None:
        self._running += 1
        self._held[group] += 1
