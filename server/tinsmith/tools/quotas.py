"""The limits on how much a workspace, and a caller's conversations in it, may hold."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import sqlalchemy as sa
from cachetools import TLRUCache

from tinsmith.errors import TinsmithError, TooLarge
from tinsmith.files.base import Files
from tinsmith.files.layer import Layer
from tinsmith.home import Home
from tinsmith.store.tables.runs import conversations
from tinsmith.workspace.workspaces import Workspace

_MEASURE_SECONDS = 30
_BLOCK_BYTES = 4096
"""The least that a file takes of a quota, since an empty one takes room on a disk too."""


class Sizes:
    """How large each workspace is: measured now and then, and counted up in between."""

    def __init__(self) -> None:
        self._known: TLRUCache[tuple[str, ...], tuple[float, int]] = TLRUCache(
            10_000, lambda _key, known, _now: known[0] + _MEASURE_SECONDS
        )

    async def grow(self, workspace: Workspace, path: str, size: int, *, append: bool = False) -> None:
        """Count a file that is about to be written. Raises TooLarge if it does not fit."""
        files, most = _counted(workspace), workspace.settings.limits.workspace_mb
        replaced = None if append else files.stat(path)
        growth = size - (replaced.size if replaced else 0)
        key = workspace.id, *workspace.layers
        measured, used = self._known.get(key, (None, 0))
        if measured is None or used + growth > most * 1e6:
            used = await asyncio.to_thread(lambda: sum(entry.size for entry in files.walk()))
            measured = time.monotonic()
        fits = growth <= 0 or used + growth <= most * 1e6
        self._known[key] = measured, used + growth * fits
        if not fits:
            message = f"A workspace is at most {most:g} MB (limits.workspace_mb)."
            raise TooLarge("workspace_too_large", message, "Remove files that are no longer needed.")


@dataclass(frozen=True)
class Quota:
    """A conversation's part of the room that its caller has in a workspace's releases.

    Each conversation has a layer of its own, and a caller may begin any number of them.
    """

    home: Home
    workspace: Workspace
    caller: str
    conversation: str

    @asynccontextmanager
    async def writing(self, path: str, size: int, *, append: bool = False) -> AsyncIterator[None]:
        """Count a file that is written inside this block. Raises TooLarge if it does not fit."""
        async with self._turn():
            kept = self.workspace.files.stat(path) if append else None
            growth = max(size + (kept.size if kept else 0), _BLOCK_BYTES) - self._taken_by(path)
            async with self._growing(growth):
                yield

    @asynccontextmanager
    async def moving(self, source: str, target: str) -> AsyncIterator[None]:
        """Count a move that is made inside this block.

        A file of the release grows the layer, as it is copied.
        """
        async with self._turn():
            moved = await asyncio.to_thread(_taken, self.workspace.files, source)
            async with self._growing(moved - self._taken_by(source) - self._taken_by(target)):
                yield

    @asynccontextmanager
    async def removing(self, path: str) -> AsyncIterator[None]:
        async with self._turn():
            freed = await asyncio.to_thread(self._taken_by, path)
            yield
            await self._add(-freed)

    @asynccontextmanager
    async def emptying(self) -> AsyncIterator[None]:
        """Set the count to zero after this block.

        That also drops a file that a crash left counted but unwritten.
        """
        async with self._turn():
            yield
            await self.home.database.execute(self._update().values(file_bytes=0))

    def _turn(self) -> asyncio.Lock:
        """The lock on this conversation's count, so that no two changes count from a file's old size."""
        return self.home.lock("quota", self.workspace.id, *self.workspace.layers)

    @asynccontextmanager
    async def _growing(self, growth: int) -> AsyncIterator[None]:
        if growth and not await self._add(growth):
            most = self.workspace.settings.limits.conversations_mb
            raise TooLarge(
                "conversations_full",
                f"Your conversations in {self.workspace.id} may hold at most {most:g} MB of files.",
                "Remove an old conversation's files, or have an admin raise limits.conversations_mb.",
            )
        try:
            yield
        except TinsmithError:
            await self._add(-growth)
            raise

    def _taken_by(self, path: str) -> int:
        return _taken(_counted(self.workspace), path)

    async def _add(self, growth: int) -> bool:
        update, room = self._update(), self.workspace.settings.limits.conversations_mb * 1e6 - growth
        if growth > 0:
            each = conversations.alias()
            taken = sa.select(sa.func.coalesce(sa.func.sum(each.c.file_bytes), 0)).where(
                each.c.workspace == self.workspace.id, each.c.caller == self.caller, each.c.file_bytes > 0
            )
            update = update.where(taken.scalar_subquery() <= sa.literal(room, sa.Double))
        total = conversations.c.file_bytes + growth
        return bool(await self.home.database.execute(update.values(file_bytes=total)))

    def _update(self) -> sa.Update:
        key = {"id": self.conversation, "workspace": self.workspace.id, "caller": self.caller}
        return conversations.update().filter_by(**key)


def _taken(files: Files, path: str) -> int:
    entry = files.stat(path)
    found = [] if entry is None else files.walk(path) if entry.is_dir else [entry]
    return sum(max(each.size, _BLOCK_BYTES) for each in found)


def _counted(workspace: Workspace) -> Files:
    """The files that count towards a workspace's size. Of a layer, only its own do."""
    files = workspace.files
    return files.own if isinstance(files, Layer) else files
