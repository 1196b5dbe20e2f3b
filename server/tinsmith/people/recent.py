"""What the database said a moment ago."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from cachetools import TTLCache

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

FRESH_SECONDS = 1.0
"""How long a change made on another replica can go unseen."""


class Recent(Generic[K, V]):
    """A short-lived cache of what `load` gives for each key.

    It holds the load and not its result: askers share it, and one under way cannot outlast `forget`.
    """

    def __init__(self, load: Callable[[K], Awaitable[V]], seconds: float = FRESH_SECONDS) -> None:
        self._load = load
        self._loads: TTLCache[K, asyncio.Future[V]] = TTLCache(10_000, seconds)

    async def get(self, key: K) -> V:
        try:
            loading = self._loads[key]
        except KeyError:
            loading = self._loads[key] = asyncio.ensure_future(self._load(key))
        try:
            return await asyncio.shield(loading)
        except Exception:
            self.forget(key)
            raise

    def forget(self, key: K) -> None:
        self._loads.pop(key, None)
