"""The one interface to files. A folder, a snapshot and a layer all have it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

from tinsmith.digests import digest_of
from tinsmith.errors import Conflict, NotFound, TinsmithError
from tinsmith.files.encoding import decode

CHUNK_BYTES = 1 << 20
ABSENT = "absent"
"""The revision of a path where there is no file."""


@dataclass(frozen=True, slots=True)
class Entry:
    path: str
    is_dir: bool = False
    size: int = 0
    modified: float = 0.0
    version: str = ""
    """Changes whenever the content does. Cheap: it need not be a digest."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class Reader:
    """One version of a file, whatever happens to the file afterwards."""

    def __init__(self, entry: Entry, content: bytes) -> None:
        self.entry = entry
        self._content = content

    def read(self, offset: int, size: int) -> bytes:
        return self._content[offset : offset + size]

    def chunks(self, size: int = CHUNK_BYTES) -> Iterator[bytes]:
        return (self.read(offset, size) for offset in range(0, self.entry.size, size))

    @cached_property
    def revision(self) -> str:
        """Names this content. Unlike `Entry.version`, it is the same on every replica and after a restore."""
        if self.entry.size > CHUNK_BYTES:
            return f"{self.entry.size} bytes at {self.entry.modified:.6f}"
        return digest_of(self.read(0, CHUNK_BYTES))


class Writer(Protocol):
    """A file being written. Readers see all of it after `close`, and none of it before."""

    def write(self, data: bytes) -> None: ...
    def close(self) -> None: ...
    def abort(self) -> None: ...
    def chunks(self) -> Iterator[bytes]:
        """What has been written, once nothing more will be."""


class Files(ABC):
    """A tree of files. Paths are as `paths.clean` returns them: relative, with slashes. The root is ""."""

    decoding_errors = "strict"

    @abstractmethod
    def stat(self, path: str) -> Entry | None: ...

    @abstractmethod
    def entries(self, path: str) -> list[Entry]:
        """What a directory holds, sorted by name; nothing, if there is no such directory."""

    @abstractmethod
    def read(self, path: str, offset: int = 0, size: int = -1) -> bytes: ...

    @property
    def bottom(self) -> "Files":
        """What lies under every layer."""
        return self

    def open(self, path: str) -> Reader:
        content = self.read(path)
        return Reader(replace(self.stat(path) or Entry(path), size=len(content)), content)

    def revision(self, path: str) -> str:
        entry = self.stat(path)
        return self.open(path).revision if entry and not entry.is_dir else ABSENT

    def open_writer(self, path: str, *, append: bool = False) -> Writer:
        raise read_only(path)

    def mkdir(self, path: str) -> None:
        raise read_only(path)

    def remove(self, path: str) -> None:
        """Remove a file, or a directory with all that it holds."""
        raise read_only(path)

    def rename(self, source: str, target: str) -> None:
        """Move a file over any other, or a directory to where there is none or an empty one."""
        raise read_only(source)

    def write(self, path: str, data: bytes, *, append: bool = False) -> None:
        self.write_chunks(path, [data], append=append)

    def write_chunks(self, path: str, chunks: Iterable[bytes], *, append: bool = False) -> None:
        writer = self.open_writer(path, append=append)
        try:
            for chunk in chunks:
                writer.write(chunk)
        except BaseException:
            writer.abort()
            raise
        writer.close()

    def content(self, path: str) -> bytes | None:
        """A file's bytes, or None if there is no such file."""
        entry = self.stat(path)
        return self.read(path) if entry and not entry.is_dir else None

    def text(self, path: str) -> str:
        """A file's text.

        Raises `not_utf8` rather than garble it, except in a snapshot, which nobody can mend.
        """
        return decode(path, self.read(path), self.bottom.decoding_errors)

    def chunks(self, path: str, size: int = CHUNK_BYTES) -> Iterator[bytes]:
        """The pieces of one version of a file."""
        yield from self.open(path).chunks(size)

    def require_directories(self, path: str) -> None:
        """Raises if this path, or one above it, is a file."""
        for ancestor in lineage(path):
            if (entry := self.stat(ancestor)) and not entry.is_dir:
                raise not_a_directory(path)

    def require_place_for_file(self, path: str) -> None:
        if (entry := self.stat(path)) and entry.is_dir:
            raise is_a_directory(path)
        self.require_directories(path.rpartition("/")[0])

    def walk(self, path: str = "", skip: Callable[[Entry], bool] | None = None) -> Iterator[Entry]:
        """Every file below a directory, in order. A skipped directory is not entered."""
        for entry in self.entries(path):
            if skip and skip(entry):
                continue
            if entry.is_dir:
                yield from self.walk(entry.path, skip)
            else:
                yield entry


def lineage(path: str) -> list[str]:
    """A path and those above it, from the top."""
    names = path.split("/")
    return ["/".join(names[: count + 1]) for count in range(len(names))]


def changed_while_read(path: str) -> Conflict:
    return Conflict("file_changed", f"{path!r} changed while it was being read.", "Read it again.")


def already_exists(path: str) -> Conflict:
    return Conflict("already_exists", f"{path or '.'!r} already exists.")


def no_such_file(path: str) -> NotFound:
    return NotFound(
        "not_found", f"There is no file {path!r}.", "Use tree or find to see what exists.", about=path
    )


def is_a_directory(path: str) -> TinsmithError:
    return TinsmithError("is_a_directory", f"{path or '.'!r} is a directory.", "Name a file inside it.")


def not_a_directory(path: str) -> TinsmithError:
    return TinsmithError("not_a_directory", f"A part of {path!r} is a file, not a directory.")


def read_only(path: str) -> Conflict:
    return Conflict("read_only", f"{path!r} is read-only.", "Working files belong under data/.")
