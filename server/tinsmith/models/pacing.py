"""When a model may next be called. Every run in the process shares one `Pace` for each model."""

import asyncio
import time
from collections.abc import Awaitable, Callable


class Pace:
    def __init__(self) -> None:
        self._queue = asyncio.Lock()
        self._last_start = self._paused_until = float("-inf")

    @property
    def paused_for(self) -> float:
        return max(self._paused_until - time.monotonic(), 0)

    def pause(self, seconds: float) -> None:
        """A rate limit belongs to the account, so what one run is told holds for all."""
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    async def turn(
        self, per_minute: float | None, among_replicas: Callable[[float], Awaitable[None]] | None = None
    ) -> float:
        """Waits until a call may start, and returns the seconds that took."""
        if per_minute is None:
            return await self._wait(float("-inf"))
        arrived, queued = time.monotonic(), self._queue.locked()
        # Turns are taken in order and not booked ahead, so a cancelled run leaves no gap.
        async with self._queue:
            waited = await self._wait(self._last_start + 60 / per_minute)
            if among_replicas:
                await among_replicas(60 / per_minute)
            self._last_start = time.monotonic()
        return self._last_start - arrived if queued or waited or among_replicas else 0.0

    async def _wait(self, earliest: float) -> float:
        began = now = time.monotonic()
        while (remaining := max(earliest, self._paused_until) - now) > 0:
            await asyncio.sleep(remaining)
            now = time.monotonic()
        return now - began
