"""Files in a folder on disk."""

import os
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

from tinsmith.errors import Forbidden
from tinsmith.files.base import Entry, Files, Reader, Writer
from tinsmith.files.disk import UNFINISHED, StagedWriter, entry_of, explained, open_reader, remove_folder


class Folder(Files):
    """The files under `root`.

    A link is read through only if it stays inside, and is never written through.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        # Strings, not Paths: these calls are on the path of every tool call.
        self._root = os.path.realpath(root)

    def stat(self, path: str) -> Entry | None:
        try:
            return entry_of(path, os.stat(self._locate(path)))
        except OSError:
            return None

    def entries(self, path: str) -> list[Entry]:
        found = []
        with suppress(OSError), os.scandir(self._locate(path)) as listing:
            for item in listing:
                inner = f"{path}/{item.name}" if path else item.name
                with suppress(OSError, Forbidden):
                    if item.is_symlink():
                        self._locate(inner)
                    # A linked folder could lead back here, and a name that is not UTF-8 cannot be sent.
                    usable = item.is_file() or item.is_dir(follow_symlinks=False)
                    if usable and item.name.isprintable() and not item.name.startswith(UNFINISHED):
                        found.append(entry_of(inner, item.stat()))
        return sorted(found, key=lambda entry: entry.path)

    def read(self, path: str, offset: int = 0, size: int = -1) -> bytes:
        reader = self.open(path)
        return reader.read(offset, reader.entry.size if size < 0 else size)

    def open(self, path: str) -> Reader:
        return open_reader(path, self._locate(path))

    def open_writer(self, path: str, *, append: bool = False) -> Writer:
        """Begin writing a file. The folders above it are made when it is closed."""
        with explained(path):
            os.makedirs(self._root, exist_ok=True)
            target = partial(self._target, path)
            # As near as can be, since a rename cannot cross from one disk to another.
            nearest = next(folder for folder in target().parents if folder.is_dir()) if path else self.root
            return StagedWriter(path, nearest, target, append=append)

    def mkdir(self, path: str) -> None:
        with explained(path):
            self._target(path).mkdir(parents=True, exist_ok=True)

    def remove(self, path: str) -> None:
        with explained(path):
            target = self._target(path)
            remove_folder(target) if path and target.is_dir() else target.unlink()

    def rename(self, source: str, target: str) -> None:
        with explained(source):
            self._target(target).parent.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):
                self._target(target).rmdir()
            # Between two disks this is a copy and a removal.
            shutil.move(self._target(source), self._target(target))

    def truncate(self, path: str, size: int) -> None:
        with explained(path):
            os.truncate(self._target(path), size)

    def _target(self, path: str) -> Path:
        return Path(self._locate(path, writing=True))

    def _locate(self, path: str, *, writing: bool = False) -> str:
        place = self._root
        for name in path.split("/") if path else ():
            if name.startswith(UNFINISHED):
                raise Forbidden("bad_path", f"Names that begin with {UNFINISHED} are Tinsmith's own.")
            place = f"{place}/{name}"
            if name == ".." or os.path.islink(place):
                place = os.path.realpath(place)
                if writing or not place.startswith(f"{self._root}/"):
                    why = "cannot be written through" if writing else "leads outside the workspace"
                    raise Forbidden("bad_path", f"{path!r} is a link, and {why}.", "Use a copy of the file.")
        return place
