"""Copy-on-write files: changes over a folder, a snapshot or another layer, which stays as it is."""

import json
import shutil
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path

from tinsmith.files.base import Entry, Files, Reader, Writer, lineage, no_such_file
from tinsmith.files.folder import Folder
from tinsmith.files.journal import Journal

# What a layer's place holds.
OWN, REMOVED, JOURNAL = "files", "removed.json", "journal.json"


class Layer(Files):
    """Changes over `base`. They are kept in the folder `place`, which is made on the first change."""

    def __init__(self, base: Files, place: Path, on_discard: Callable[[str], None] | None = None) -> None:
        self.base = base
        self.place = place
        self._on_discard = on_discard

    @cached_property
    def own(self) -> Folder:
        return Folder(self.place / OWN)

    @property
    def journal(self) -> Journal:
        return Journal(self.place / JOURNAL, self, self.own)

    @property
    def bottom(self) -> Files:
        return self.base.bottom

    def stat(self, path: str) -> Entry | None:
        return self.own.stat(path) or (None if self._is_removed(path) else self.base.stat(path))

    def entries(self, path: str) -> list[Entry]:
        removed = self._removed()
        below = [] if self._is_removed(path) else self.base.entries(path)
        merged = {entry.path: entry for entry in below if entry.path not in removed}
        merged.update((entry.path, entry) for entry in self.own.entries(path))
        return sorted(merged.values(), key=lambda entry: entry.path)

    def read(self, path: str, offset: int = 0, size: int = -1) -> bytes:
        return self._holder(path).read(path, offset, size)

    def open(self, path: str) -> Reader:
        return self._holder(path).open(path)

    def open_writer(self, path: str, *, append: bool = False) -> Writer:
        return _LayerWriter(self, path, append)

    def mkdir(self, path: str) -> None:
        self.require_directories(path)
        self.own.mkdir(path)

    def remove(self, path: str) -> None:
        if not self.stat(path):
            raise no_such_file(path)
        # In this order, so that a crash between the two does not bring the base's file back.
        if self.base.stat(path):
            self.own.mkdir(path.rpartition("/")[0])
            record = {"version": 1, "paths": sorted({*self._removed(), path})}
            Folder(self.place).write(REMOVED, json.dumps(record).encode())
        if self.own.stat(path):
            self.own.remove(path)

    def rename(self, source: str, target: str) -> None:
        if self._is_removed(source) or not self.base.stat(source):
            self.own.rename(source, target)
        else:
            self._copy(source, target)
            self.remove(source)

    def changes(self) -> list[str]:
        """The files that differ from the base: added, changed or removed."""
        touched = {entry.path for entry in self.own.walk()}
        for path in self._removed():
            touched.update([path], (entry.path for entry in self.base.walk(path)))
        return sorted(path for path in touched if self.content(path) != self.base.content(path))

    def discard(self) -> None:
        shutil.rmtree(self.place, ignore_errors=True)
        if self._on_discard:
            self._on_discard(self.place.name)

    def _holder(self, path: str) -> Files:
        if self.own.stat(path):
            return self.own
        if self._is_removed(path):
            raise no_such_file(path)
        return self.base

    def _copy(self, source: str, target: str) -> None:
        if (entry := self.stat(source)) and entry.is_dir:
            self.mkdir(target)
            for inner in self.entries(source):
                self._copy(inner.path, f"{target}/{inner.name}")
        else:
            self.own.write_chunks(target, self.chunks(source))

    def _removed(self) -> set[str]:
        try:
            return set(json.loads((self.place / REMOVED).read_bytes())["paths"])
        except FileNotFoundError:
            return set()

    def _is_removed(self, path: str) -> bool:
        return not self._removed().isdisjoint(lineage(path))


class _LayerWriter:
    """Writes a file in a layer.

    An append decides only when it is closed whether to copy the base's file, since another writer may have.
    """

    def __init__(self, layer: Layer, path: str, append: bool) -> None:
        self._layer = layer
        self._path = path
        self._append = append
        self._writer = layer.own.open_writer(path, append=append)

    def write(self, data: bytes) -> None:
        self._writer.write(data)

    def chunks(self) -> Iterator[bytes]:
        return self._writer.chunks()

    def close(self) -> None:
        layer, path = self._layer, self._path
        try:
            layer.require_place_for_file(path)
            if self._append and layer.stat(path) and not layer.own.stat(path):
                layer.own.write_chunks(path, chain(layer.chunks(path), self.chunks()))
            else:
                self._writer.close()
        finally:
            self.abort()

    def abort(self) -> None:
        self._writer.abort()
