"""Keeps processes warm, and gives each to one owner for life."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from tinsmith_sandbox import capacity
from tinsmith_sandbox.call import RunningJob
from tinsmith_sandbox.confinement import Launcher
from tinsmith_sandbox.deliveries import Deliveries
from tinsmith_sandbox.host import Host
from tinsmith_sandbox.jobs import Job, Limits, Outcome
from tinsmith_sandbox.process import Process
from tinsmith_sandbox.turns import Requester, Turns

USUAL_SIZE, LEAST_SIZE = 32, 8
GROWTH_SECONDS = 0.05
CORES = os.cpu_count() or 1
# With more processes starting at once, calls under way would wait for the cores.
STARTS_AT_ONCE = 2 * CORES
LINE_POLL_SECONDS = 0.001
IDLE_SECONDS = 300
# For the processes beyond the usual size.
SURPLUS_IDLE_SECONDS = 30
SWEEP_SECONDS = 5.0
# Whatever a process has leaked goes away with it.
CALLS_PER_PROCESS = 5000


class Pool:
    """At most `size` processes (but room for four: one for each depth), `warm` of them started ahead.

    With no `size`, it grows while calls wait and memory is spare, and shrinks again when they are done.
    """

    def __init__(self, cache_dir: Path, *, size: int | None = None, warm: int = 2) -> None:
        self._cache_dir = cache_dir
        self._elastic = size is None
        first_size = (
            max(LEAST_SIZE, min(USUAL_SIZE, capacity.spare_processes())) if size is None else max(size, 4)
        )
        self._turns = Turns(first_size, self._grow_soon)
        self._growth: asyncio.TimerHandle | None = None
        self._evicted: deque[Hashable] = deque(maxlen=1000)
        """The owners whose idle processes lately had to make room."""
        self._lines: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()
        self._held_back = 0
        self._warm_target = warm
        self._warm_memory_mb = Limits().memory_mb
        self._warm: deque[Process] = deque()
        self._idle: list[Process] = []  # the longest idle first
        self._busy: set[Process] = set()
        self._disowned: set[Process] = set()
        self._launcher: Launcher | None = None
        self._upkeep: asyncio.Task[None] | None = None
        self._closed = False

    async def start(self) -> None:
        """Begin warming processes in the background, and return at once."""
        if not self._upkeep:
            self._upkeep = asyncio.create_task(self._keep_up())

    async def close(self) -> None:
        self._closed = True
        if self._upkeep:
            self._upkeep.cancel()
        for process in (*self._warm, *self._idle, *self._busy):
            process.kill()
            if process.listener:
                process.listener.on_lost(None)
        self._warm.clear()
        self._idle.clear()
        if launcher := self._launcher:
            self._launcher = None
            await asyncio.to_thread(launcher.close)

    async def run(
        self,
        job: Job,
        host: Host,
        *,
        owner: Hashable,
        limits: Limits,
        fresh: bool = False,
        depth: int = 0,
        group: str = "",
        caller: str = "",
        deliveries: Deliveries | None = None,
    ) -> Outcome:
        """Runs the job in one of the owner's processes, or with `fresh` in one that was never used.

        `depth` counts the calls that this one is made from. Calls that must wait take turns by `group`,
        and within it by `caller`.
        """
        requester = Requester(group, caller)
        await self._turns.take(depth, requester)
        try:
            await self._wait_in_line(owner)
            process = self._lease(owner, limits.memory_mb, fresh)
            try:
                return await RunningJob(process, host, limits, deliveries or Deliveries()).run(job)
            finally:
                self._take_back(process)
        finally:
            self._turns.give_back(depth, requester)

    def drop(self, owner: Hashable) -> None:
        """Ends the owner's processes; one that is in a call finishes it first."""
        self.drop_where(lambda each: each == owner)

    def drop_where(self, is_gone: Callable[[Any], bool]) -> None:
        self._disowned.update(process for process in self._busy if is_gone(process.owner))
        for process in self._idle:
            if is_gone(process.owner):
                process.kill()
        self._forget_dead()

    @property
    def process_count(self) -> int:
        return sum(process.alive for process in (*self._warm, *self._idle, *self._busy))

    @property
    def waiting_count(self) -> int:
        return self._turns.waiting

    def walls(self) -> dict[str, bool]:
        """Which walls are really in force on this machine."""
        return self._open_launcher().walls()

    def _open_launcher(self) -> Launcher:
        if self._closed:
            raise RuntimeError("The sandbox pool is closed.")
        self._launcher = self._launcher or Launcher(self._cache_dir)
        return self._launcher

    async def _wait_in_line(self, owner: Hashable) -> None:
        """Lets an owner's calls begin one by one, so that a burst starts no more processes than it can use.

        Each lets the event loop go round, and waits while the owner's processes fill the cores. That is
        no wait when calls wait for an API. When they wait for this machine, a few processes serve them all.
        """
        self._held_back += 1
        try:
            async with self._lines.setdefault(owner, asyncio.Lock()):
                await asyncio.sleep(0)
                while sum(each.owner == owner and each.working for each in self._busy) >= CORES:
                    await asyncio.sleep(LINE_POLL_SECONDS)
        finally:
            self._held_back -= 1

    def _lease(self, owner: Hashable, memory_mb: int, fresh: bool) -> Process:
        process = None if fresh else self._take_idle(owner, memory_mb)
        if not process and owner in self._evicted:  # more owners are active than there are places
            self._evicted.remove(owner)
            self._grow(1)
        process = process or self._take_unused(memory_mb)
        process.owner = owner
        self._busy.add(process)
        return process

    def _take_idle(self, owner: Hashable, memory_mb: int) -> Process | None:
        for process in reversed(self._idle):
            if process.owner == owner and process.memory_mb == memory_mb and process.alive:
                self._idle.remove(process)
                return process
        return None

    def _take_unused(self, memory_mb: int) -> Process:
        # V8's heap limit is fixed at start, so processes are warmed for the cap that was last asked for.
        self._warm_memory_mb = memory_mb
        self._forget_dead()
        if self._upkeep:
            asyncio.get_running_loop().call_soon(self._warm_up)
        for process in self._warm:
            if process.memory_mb == memory_mb:
                self._warm.remove(process)
                return process
        if self._warm:
            self._warm.popleft().kill()
        self._make_room()
        return Process(self._open_launcher(), memory_mb)

    def _take_back(self, process: Process) -> None:
        self._busy.remove(process)
        process.calls += 1
        process.last_used = time.monotonic()
        if process.calls >= CALLS_PER_PROCESS or process in self._disowned:
            self._disowned.discard(process)
            process.kill()
        if process.alive:
            self._idle.append(process)

    def _make_room(self) -> bool:
        """Whether one more process fits, if need be after ending the one that has been idle longest."""
        if len(self._warm) + len(self._idle) + len(self._busy) < self._turns.size:
            return True
        if self._idle:
            self._evicted.append(self._idle[0].owner)
            self._idle.pop(0).kill()
            return True
        return False

    def _grow_soon(self) -> None:
        def grow() -> None:
            self._growth = None
            if self._turns.waiting and not self._closed:
                starts = STARTS_AT_ONCE - self._held_back - sum(each.working for each in self._busy)
                self._grow(min(self._turns.waiting, starts))
                self._grow_soon()

        if self._elastic and not self._growth:
            self._growth = asyncio.get_running_loop().call_later(GROWTH_SECONDS, grow)

    def _grow(self, places: int) -> None:
        if self._elastic:
            size = self._turns.size
            # Places that have no process yet will take memory too.
            fitting = min(self.process_count + capacity.spare_processes(), capacity.most_processes())
            self._turns.resize(max(size, min(size + places, fitting)))

    def _shrink(self) -> None:
        """Give memory back if it is short, and give up the places that are no longer used."""
        spare, alive = capacity.spare_processes(), self.process_count
        unused_since = time.monotonic() - SURPLUS_IDLE_SECONDS
        surplus = sum(each.last_used < unused_since for each in self._idle[: max(0, alive - USUAL_SIZE)])
        for process in self._idle[: max(surplus, -spare)]:
            process.kill()
        self._forget_dead()
        # Twice the processes, since a part of the places is kept for nested calls and newcomers.
        size = min(self._turns.size, max(USUAL_SIZE, 2 * self.process_count), alive + spare)
        self._turns.resize(max(LEAST_SIZE, size))

    def _forget_dead(self) -> None:
        self._idle = [process for process in self._idle if process.alive]
        self._warm = deque(process for process in self._warm if process.alive)

    def _warm_up(self) -> None:
        while not self._closed and len(self._warm) < self._warm_target and self._make_room():
            self._warm.append(Process(self._open_launcher(), self._warm_memory_mb, rehearse=True))

    async def _keep_up(self) -> None:
        self._warm_up()
        await asyncio.sleep(SWEEP_SECONDS)  # priming would compete with the server's own start
        if self._launcher:  # also in a long command, which keeps no process warm
            await self._launcher.prime(self._warm_memory_mb)
        while True:
            self._sweep()
            if self._elastic:
                self._shrink()
            self._warm_up()
            await asyncio.sleep(SWEEP_SECONDS)

    def _sweep(self) -> None:
        now = time.monotonic()
        for process in self._idle:
            idle_for = now - process.last_used
            # Our runner sleeps between calls. One that runs on has forged the end of its call.
            if idle_for > IDLE_SECONDS or (idle_for > SWEEP_SECONDS and process.is_running_code()):
                process.kill()
        self._forget_dead()
