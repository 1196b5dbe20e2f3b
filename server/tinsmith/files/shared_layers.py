"""Layers that follow their conversation or run from one replica to another.

The database holds each layer's files, and a replica works on a copy, which it pulls before a call. A call's
change is made to the newest files and stored in one transaction. What the server itself puts in a layer,
such as an attachment, is pushed whenever the run commits.
"""

import asyncio
import os
import shutil
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import sqlalchemy as sa

from tinsmith.digests import digest_of
from tinsmith.errors import NotFound, TinsmithError, Unavailable
from tinsmith.files.base import Entry, lineage
from tinsmith.files.folder import Folder
from tinsmith.files.layer import JOURNAL, OWN, REMOVED, Layer
from tinsmith.store.database import Database
from tinsmith.store.tables.replicas import layer_files

T = TypeVar("T")
_FOLDER = "folder"
# Far longer than any call takes. The next one pulls the layer again.
IDLE_COPY_SECONDS = 12 * 3600


def layer_key(workspace_id: str, name: str) -> str:
    # Names come from callers, so they are never used as file names.
    return digest_of(f"{workspace_id}/{name}".encode())[:32]


@dataclass
class LayerCopy:
    """A layer's place on this disk, and how each path stood when it last matched the database."""

    place: Path
    digests: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    used: float = field(default_factory=time.monotonic)

    def clear(self) -> None:
        shutil.rmtree(self.place, ignore_errors=True)
        self.digests, self.versions = {}, {}

    def pull(self, connection: sa.Connection, roots: Sequence[str] = ()) -> None:
        """Match the database. With `roots`, only those paths, what they hold and the folders above them."""
        files, here = layer_files.c, layer_files.c.layer == self.place.name
        listing = sa.select(files.path, files.digest).where(here).order_by(files.path)
        if roots:
            below = ((files.path > f"{root}/") & (files.path < f"{root}0") for root in roots)  # 0 follows /
            listing = listing.where(sa.or_(files.path.in_(_with_ancestors(roots)), *below))
        stored = connection.execute(listing).all()
        # A removed file keeps its row, so the layer was discarded elsewhere, or a change was not stored.
        if self._known(roots) - {row.path for row in stored}:
            self.clear()
            if roots:
                return self.pull(connection)
        for path, digest in stored:
            if digest != self.digests.get(path):
                for row in connection.execute(layer_files.select().where(here, files.path == path)):
                    self.apply(row)
        return None

    def changes(self, roots: Sequence[str] = ()) -> list[dict[str, Any]]:
        """Rows for what has changed here since. `roots` narrows the search, as for `pull`."""
        folder = Folder(self.place)
        named = [entry for path in _with_ancestors(roots) if (entry := folder.stat(path))]
        below = [entry for root in roots or [""] for entry in _all_below(folder, root)]
        entries = {entry.path: entry for entry in (*named, *below) if not entry.is_dir}
        found = {entry.path: _FOLDER if entry.is_dir else entry.version for entry in (*named, *below)}
        rows = [self._row(path, None) for path in self._known(roots) - found.keys()]
        for path in [path for path, version in found.items() if version != self.versions.get(path)]:
            if entry := entries.get(path):
                with suppress(NotFound):  # another call has just removed it
                    content = folder.read(path)
                    rows.append(self._row(path, digest_of(content), entry.modified, content))
            else:
                rows.append(self._row(path, _FOLDER))
        self.versions |= found
        for row in rows:
            self._remember(row["path"], row["digest"])
        return rows

    def apply(self, row: Any) -> None:
        folder = Folder(self.place)
        present = folder.stat(row.path)
        if present and (row.digest is None or present.is_dir != (row.digest == _FOLDER)):
            folder.remove(row.path)
        if row.digest == _FOLDER:
            folder.mkdir(row.path)
            self.versions[row.path] = _FOLDER
        elif row.digest:
            folder.write(row.path, row.content)
            os.utime(self.place / row.path, (row.modified, row.modified))
            self.versions[row.path] = written.version if (written := folder.stat(row.path)) else ""
        self._remember(row.path, row.digest)

    def _known(self, roots: Sequence[str]) -> set[str]:
        named, below = _with_ancestors(roots), tuple(f"{root}/" for root in roots) or ""
        return {path for path in self.digests if path in named or path.startswith(below)}

    def _remember(self, path: str, digest: str | None) -> None:
        if digest:
            self.digests[path] = digest
        else:
            self.digests.pop(path, None)
            self.versions.pop(path, None)

    def _row(
        self, path: str, digest: str | None, modified: float = 0, content: bytes = b""
    ) -> dict[str, Any]:
        return {
            "layer": self.place.name,
            "path": path,
            "digest": digest,
            "modified": modified,
            "content": content,
        }


class SharedLayers:
    """Keeps this replica's copies of layers in step with Postgres. On SQLite it does nothing."""

    def __init__(self, database: Database, root: Path) -> None:
        self.root = root
        self._database = database
        self._copies: dict[str, LayerCopy] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._discarded: set[str] = set()

    async def pull(self, workspace_id: str, names: Sequence[str]) -> None:
        for key in self._keys(workspace_id, names):
            await asyncio.shield(self._pull(key))

    async def push(self, workspace_id: str, names: Sequence[str]) -> None:
        """Put the changes in these layers into the database's next commit."""
        for key in self._keys(workspace_id, names):
            await asyncio.shield(self._push(key))

    def shares(self, layer: Layer) -> bool:
        return self._database.shared and layer.place.parent == self.root

    async def change(self, layer: Layer, paths: Sequence[str], make: Callable[[], T]) -> T:
        """Change these paths as they now are in the database, while no other replica changes the layer."""
        roots = [REMOVED, JOURNAL, *(f"{OWN}/{path}" for path in paths)]
        outcome = await asyncio.shield(self._change(layer.place.name, roots, make))
        if isinstance(outcome, TinsmithError):
            raise outcome
        return outcome

    def note_discarded(self, key: str) -> None:
        """Mark a layer to be erased from the database. It is safe to call from any thread."""
        if self._database.shared:
            self._discarded.add(key)

    async def erase_discarded(self) -> None:
        for key in list(self._discarded):
            await self._push(key)

    async def sweep(self) -> None:
        """Erase the layers that were discarded, and drop the copies here of those that lie idle."""
        await self.erase_discarded()
        idle_since = time.monotonic() - IDLE_COPY_SECONDS
        for key in [key for key, copy in self._copies.items() if copy.used < idle_since]:
            async with self._copy(key) as copy:
                if copy.used < idle_since:
                    await asyncio.to_thread(copy.clear)

    async def close(self) -> None:
        if self._database.shared:
            with suppress(Unavailable):
                await self.erase_discarded()
            await asyncio.to_thread(shutil.rmtree, self.root, ignore_errors=True)

    def _keys(self, workspace_id: str, names: Sequence[str]) -> list[str]:
        return [layer_key(workspace_id, name) for name in names] if self._database.shared else []

    async def _pull(self, key: str) -> None:
        async with self._copy(key) as copy:
            await self._database.commit()
            await self._database.read(copy.pull, flush=False)

    async def _change(self, key: str, roots: list[str], make: Callable[[], T]) -> T | TinsmithError:
        made = False
        insert = self._database.insert(layer_files)
        upsert = insert.on_conflict_do_update(index_elements=layer_files.primary_key, set_=insert.excluded)

        def transact(connection: sa.Connection) -> T | TinsmithError:
            nonlocal made
            if made:  # the next pull puts the copy back as it was
                raise Unavailable("database_unavailable", "The database failed while a file was saved.")
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(int(key[:15], 16))))
            copy.pull(connection, roots)
            made = True
            outcome: T | TinsmithError
            try:
                outcome = make()
            except TinsmithError as refusal:  # it may still have touched the journal
                outcome = refusal
            if rows := copy.changes(roots):
                connection.execute(upsert, rows)
            return outcome

        async with self._copy(key) as copy:
            return await self._database.write(transact)

    async def _push(self, key: str) -> None:
        async with self._copy(key) as copy:
            if copy.digests or copy.place.exists():
                for row in await asyncio.to_thread(copy.changes):
                    self._database.put(layer_files, **row)

    @asynccontextmanager
    async def _copy(self, key: str) -> AsyncIterator[LayerCopy]:
        """Hold a layer's copy, which one task has at a time.

        Most layers are empty, and those are not remembered.
        """
        async with self._locks.setdefault(key, asyncio.Lock()):
            if key in self._discarded:
                await self._database.execute(layer_files.delete().where(layer_files.c.layer == key))
                self._copies.pop(key, None)
                self._discarded.discard(key)
            copy = self._copies.setdefault(key, LayerCopy(self.root / key))
            yield copy
            copy.used = time.monotonic()
            if not copy.digests:
                del self._copies[key]


def _with_ancestors(paths: Sequence[str]) -> set[str]:
    return {each for path in paths for each in lineage(path)}


def _all_below(folder: Folder, path: str) -> Iterator[Entry]:
    for entry in folder.entries(path):
        yield entry
        if entry.is_dir:
            yield from _all_below(folder, entry.path)
