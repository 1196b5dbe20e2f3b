"""Reading and writing one file on disk, so that nobody sees a part of a change."""

import errno
import fcntl
import os
import secrets
import shutil
import stat
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tinsmith.errors import Conflict, TinsmithError, Unavailable
from tinsmith.files.base import (
    CHUNK_BYTES,
    Entry,
    Reader,
    changed_while_read,
    is_a_directory,
    no_such_file,
    not_a_directory,
)

UNFINISHED = ".tinsmith-part-"
"""Begins the name of a file that is being written, or of a folder that is being removed."""
_ATTEMPTS = 5

# An append is the only change that we make in place. It leaves what readers have opened as it was.
_appending = threading.Lock()
_open_files: "weakref.WeakSet[_OpenFile]" = weakref.WeakSet()


def open_reader(path: str, place: str) -> Reader:
    """Open one version of a file.

    A small file is read at once. A large one is kept open, so that it outlives being replaced or removed.
    """
    for _ in range(_ATTEMPTS):
        with explained(path), _appending:
            # Without blocking, since a named pipe would stall the server.
            file = _OpenFile(path, os.open(place, os.O_RDONLY | os.O_NONBLOCK))
            _open_files.add(file)
        if file.entry.is_dir:
            raise is_a_directory(path)
        if file.entry.size > CHUNK_BYTES:
            return file
        with suppress(Conflict):
            return Reader(file.entry, file.read(0, CHUNK_BYTES))
    raise changed_while_read(path)


class _OpenFile(Reader):
    def __init__(self, path: str, descriptor: int) -> None:
        weakref.finalize(self, os.close, descriptor)
        info = os.fstat(descriptor)
        super().__init__(entry_of(path, info), b"")
        self.expected = _state(info)
        self._descriptor = descriptor

    def read(self, offset: int, size: int) -> bytes:
        size = min(size, self.entry.size - offset)
        if size <= 0:
            return b""
        with explained(self.entry.path):
            data = os.pread(self._descriptor, size, offset)
            with _appending:
                if _state(os.fstat(self._descriptor)) != self.expected:  # another program wrote into it
                    raise changed_while_read(self.entry.path)
        return data


class StagedWriter:
    """Writes to a hidden file in `folder`, which it holds locked to show that it is not litter."""

    def __init__(self, path: str, folder: Path, target: Callable[[], Path], *, append: bool) -> None:
        self._path = path
        self._target = target
        self._append = append
        self._part, self._file = _locked_part(folder)

    def write(self, data: bytes) -> None:
        with explained(self._path):
            self._file.write(data)

    def chunks(self) -> Iterator[bytes]:
        with explained(self._path):
            self._file.seek(0)
            yield from iter(lambda: self._file.read(CHUNK_BYTES), b"")

    def close(self) -> None:
        try:
            with explained(self._path):
                self._file.flush()
                target = self._target()
                if self._append and target.exists():
                    self._add_to(target)
                else:
                    self._replace(target)
        finally:
            self.abort()

    def abort(self) -> None:
        with suppress(OSError):
            self._file.close()
        with suppress(OSError):
            self._part.unlink()

    def _replace(self, target: Path) -> None:
        if target.is_dir():
            raise is_a_directory(self._path)
        with suppress(FileNotFoundError):
            shutil.copymode(target, self._part)
        # The kernel's own clock is coarse enough to give two versions the same time.
        os.utime(self._part, ns=(now := time.time_ns(), now))
        target.parent.mkdir(parents=True, exist_ok=True)
        self._part.replace(target)

    def _add_to(self, target: Path) -> None:
        with _appending:
            before = target.stat()
            self._file.seek(0)
            try:
                with target.open("ab") as file:
                    shutil.copyfileobj(self._file, file, CHUNK_BYTES)
            except OSError:
                os.truncate(target, before.st_size)
                raise
            finally:
                for reader in _open_files:
                    if reader.expected == _state(before):
                        reader.expected = _state(target.stat())


def remove_folder(folder: Path) -> None:
    """Remove a folder so that it disappears at once, however much it holds."""
    shutil.rmtree(folder.rename(_unfinished_name(folder.parent)), ignore_errors=True)


def remove_litter(root: Path) -> None:
    """Remove what a process that died was writing or removing below a folder."""
    for top, folders, names in os.walk(root):
        for name in [name for name in folders if name.startswith(UNFINISHED)]:
            shutil.rmtree(Path(top, name), ignore_errors=True)
        folders[:] = [name for name in folders if name not in (".git", "node_modules")]
        for part in (Path(top, name) for name in names if name.startswith(UNFINISHED)):
            with suppress(OSError), part.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                part.unlink()


def entry_of(path: str, info: os.stat_result) -> Entry:
    is_dir = stat.S_ISDIR(info.st_mode)
    version = f"{info.st_ino}-{info.st_mtime_ns}-{info.st_ctime_ns}-{info.st_size}"
    return Entry(path, is_dir, 0 if is_dir else info.st_size, info.st_mtime, version)


@contextmanager
def explained(path: str) -> Iterator[None]:
    """Turns the system's errors into ours. Python's own name the host's paths."""
    try:
        yield
    except OSError as error:
        raise _explain(path, error) from None


def _explain(path: str, error: OSError) -> TinsmithError:
    match error.errno:
        case errno.ENOENT:
            return no_such_file(path)
        case errno.EISDIR:
            return is_a_directory(path)
        case errno.ENOTDIR | errno.EEXIST:
            return not_a_directory(path)
        case _:
            return Unavailable("disk_error", f"{path!r}: {error.strerror}.", "The file is as it was.")


def _locked_part(folder: Path) -> tuple[Path, BinaryIO]:
    while True:
        part = _unfinished_name(folder)
        file = part.open("x+b")
        fcntl.flock(file, fcntl.LOCK_EX)
        if part.exists():  # until it was locked, it could be taken for litter
            return part, file
        file.close()


def _unfinished_name(folder: Path) -> Path:
    return folder / (UNFINISHED + secrets.token_hex(8))


def _state(info: os.stat_result) -> tuple[int, ...]:
    return info.st_dev, info.st_ino, info.st_mtime_ns, info.st_size
