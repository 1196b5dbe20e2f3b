"""Decides which call runs next when there are more calls than processes."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

MAX_DEPTH = 3
WAITING_PER_PLACE, MAX_WAITING = 100, 3200
"""How many of one caller's calls may wait."""
FULL_QUEUES_PER_GROUP = 4

Queue = deque[asyncio.Future[None]]


class PoolBusy(Exception):
    """Too many calls of the caller, or of its group, are already waiting for a process."""


class Requester(NamedTuple):
    """Whose call it is."""

    group: str = ""
    caller: str = ""


class Turns:
    """Hands out the pool's places to calls, and queues the calls that find none.

    Each depth may fill more of the pool than the one above it, so a nested call always gets its turn.

    Deeper calls go first, since a process is waiting on each. Within a depth groups take turns, and so do
    the callers in a group. The last few outermost places are for callers that have none, and half of those
    for groups that have none, so that one caller's slow calls do not stop the rest.
    """

    def __init__(self, size: int, on_wait: Callable[[], None] = lambda: None) -> None:
        self._on_wait = on_wait
        self._queues: list[dict[str, dict[str, Queue]]] = [{} for _ in range(MAX_DEPTH + 1)]
        self._running = [0] * (MAX_DEPTH + 1)
        self._held: Counter[Requester | str] = Counter()
        self.resize(size)

    def resize(self, size: int) -> None:
        """Change the number of places. Calls that are running go on, however many they are."""
        self.size = size
        self._nested = max(1, size // 4)
        self._outermost = max(1, size - self._nested - (MAX_DEPTH - 1))
        self._admit()

    @property
    def waiting(self) -> int:
        return sum(_count(callers) for groups in self._queues for callers in groups.values())

    async def take(self, depth: int, requester: Requester) -> None:
        if not 0 <= depth <= MAX_DEPTH:
            raise ValueError(f"depth must be from 0 to {MAX_DEPTH}, not {depth}")
        if self._has_room(depth, requester):
            self._count_running(depth, requester)
            return
        callers = self._queues[depth].setdefault(requester.group, {})
        queue = callers.setdefault(requester.caller, deque())
        longest = min(WAITING_PER_PLACE * self.size, MAX_WAITING)
        if depth == 0 and (len(queue) >= longest or _count(callers) >= FULL_QUEUES_PER_GROUP * longest):
            raise PoolBusy(f"{_count(callers):,} calls are already waiting for the sandbox.")
        turn = asyncio.get_running_loop().create_future()
        queue.append(turn)
        self._on_wait()
        try:
            await turn
        except asyncio.CancelledError:
            if turn.cancelled():
                with suppress(ValueError):
                    queue.remove(turn)
            else:
                self.give_back(depth, requester)
            raise

    def give_back(self, depth: int, requester: Requester) -> None:
        self._running[depth] -= 1
        for holder in (requester, requester.group):
            self._held[holder] -= 1
            if not self._held[holder]:
                del self._held[holder]
        self._admit()

    def _admit(self) -> None:
        for depth in range(MAX_DEPTH, -1, -1):
            groups = self._queues[depth]
            while requester := self._next(depth):
                # Both go to the back of their lines.
                callers = groups.pop(requester.group)
                queue = callers.pop(requester.caller)
                if queue and not (turn := queue.popleft()).cancelled():
                    self._count_running(depth, requester)
                    turn.set_result(None)
                if queue:
                    callers[requester.caller] = queue
                if callers:
                    groups[requester.group] = callers

    def _next(self, depth: int) -> Requester | None:
        waiting = (
            Requester(group, each) for group, callers in self._queues[depth].items() for each in callers
        )
        return next((requester for requester in waiting if self._has_room(depth, requester)), None)

    def _has_room(self, depth: int, requester: Requester) -> bool:
        if depth:
            # After the pool has shrunk, its outermost calls may be too many, and still need to nest.
            ceiling = max(self._outermost, self._running[0]) + self._nested + depth - 1
        else:
            kept = round(self._outermost / 20) * ((requester in self._held) + (requester.group in self._held))
            ceiling = self._outermost - kept
        return sum(self._running) < ceiling

    def _count_running(self, depth: int, requester: Requester) -> None:
        self._running[depth] += 1
        self._held.update((requester, requester.group))


def _count(callers: dict[str, Queue]) -> int:
    return sum(map(len, callers.values()))
