"""Changes to a folder or a layer, made one at a time, each with a receipt that survives a crash.

A call's tape is in the database and its files are on disk, so no transaction covers both. The tape says
that a change is about to be made, and names it. The receipt says whether it was.
"""

import fcntl
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

import orjson

from tinsmith.errors import Conflict
from tinsmith.files.base import Entry, Files
from tinsmith.files.disk import explained
from tinsmith.files.folder import Folder

Outcome = dict[str, Any]
"""A receipt's `facts`, and as `revision` the file's new one, if the change was made from its `base`."""


class Locked(Exception):
    """Another process is making a change."""


class MovedOn(Conflict):
    def __init__(self, path: str, aftermath: str = "") -> None:
        message = f"{path!r} has changed since it was read, so it was left as it is. {aftermath}"
        super().__init__("file_changed", message.strip(), "Read it again, and make the change to that.")


@dataclass(frozen=True)
class Receipt:
    """Names a change. A call makes one at a time, so only its latest receipt is kept."""

    run: str
    call: str
    id: str
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class FileOperation:
    path: str
    """The file or folder whose version tells whether `make` has happened."""
    make: Callable[[], None]
    base: str | None = None
    """The revision of `path` that the change was made from, if it was read."""
    appended: int | None = None
    """For an append, its size. An append is also made to a file that has moved on."""


class _Begun(TypedDict):
    receipt: dict[str, Any] | None
    path: str
    version: str
    size: int
    appended: int | None
    from_base: bool


class _Contents(TypedDict):
    begun: _Begun | None
    receipts: dict[str, dict[str, dict[str, Any]]]
    """By run, then by call."""


class Journal:
    """The receipts of the changes to `files`, which land on disk in `folder`.

    `file` holds them, and is the lock.
    """

    def __init__(self, file: Path, files: Files, folder: Folder) -> None:
        self.file = file
        self._files = files
        self._folder = folder

    def apply(self, change: FileOperation, receipt: Receipt | None, ended: Collection[str] = ()) -> Outcome:
        """Make a change, or raise MovedOn or Locked. The receipts of the `ended` runs are dropped."""
        with explained(change.path), self._open() as (contents, store):
            self._settle(contents)
            from_base = change.base is not None and change.base == self._files.revision(change.path)
            if change.base is not None and not from_base and change.appended is None:
                raise MovedOn(change.path)
            for run in ended:
                contents["receipts"].pop(run, None)
            before = self._entry(change.path)
            contents["begun"] = begun = _Begun(
                receipt=vars(receipt) if receipt else None,
                path=change.path,
                version=before.version,
                size=before.size,
                appended=change.appended,
                from_base=from_base,
            )
            store()
            try:
                change.make()
                return self._finish(contents, begun)
            finally:
                contents["begun"] = None
                with suppress(OSError):  # the next change then settles this one
                    store()

    def outcome(self, receipt: Receipt) -> Outcome | None:
        """What came of a change, if it was made."""
        if self._peek()["begun"]:
            with self._open() as (contents, store):
                self._settle(contents)
                store()
        kept = self._peek()["receipts"].get(receipt.run, {}).get(receipt.call)
        return kept["outcome"] if kept and kept["id"] == receipt.id else None

    def runs(self) -> list[str]:
        """The runs that have receipts here."""
        return list(self._peek()["receipts"])

    def mend(self) -> None:
        """Take back an append that a crash cut short, without waiting for the next change."""
        with suppress(Locked), self._open() as (contents, store):
            if contents["begun"] and contents["begun"]["appended"] is not None:
                self._settle(contents)
                store()

    def _settle(self, contents: _Contents) -> None:
        """Decide whether a change that a dead process began was made."""
        if begun := contents["begun"]:
            now = self._entry(begun["path"])
            if begun["appended"] is None:
                made = now.version != begun["version"]
            else:
                made = now.size >= begun["size"] + begun["appended"]
                if not made and now.size > begun["size"]:
                    self._folder.truncate(begun["path"], begun["size"])
            if made:
                self._finish(contents, begun)
            contents["begun"] = None

    def _finish(self, contents: _Contents, begun: _Begun) -> Outcome:
        outcome = {"revision": self._files.revision(begun["path"]) if begun["from_base"] else None}
        if receipt := begun["receipt"]:
            outcome |= receipt["facts"]
            calls = contents["receipts"].setdefault(receipt["run"], {})
            calls[receipt["call"]] = {"id": receipt["id"], "outcome": outcome}
        return outcome

    def _entry(self, path: str) -> Entry:
        return self._files.stat(path) or Entry(path, version="none")

    def _peek(self) -> _Contents:
        try:
            with self.file.open("rb") as file:
                _lock(file.fileno(), fcntl.LOCK_SH)
                return _parse(file.read())
        except FileNotFoundError:
            return _parse(b"")

    @contextmanager
    def _open(self) -> Iterator[tuple[_Contents, Callable[[], None]]]:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with os.fdopen(os.open(self.file, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0) as file:
            _lock(file.fileno(), fcntl.LOCK_EX)
            contents = _parse(file.read())

            def store() -> None:
                # One write, padded over the old text, so that a kill leaves the old or the new.
                os.pwrite(file.fileno(), orjson.dumps(contents).ljust(os.fstat(file.fileno()).st_size), 0)

            yield contents, store


def _lock(descriptor: int, kind: int) -> None:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        raise Locked from None


def _parse(text: bytes) -> _Contents:
    try:
        contents: _Contents = orjson.loads(text)
    except orjson.JSONDecodeError:  # new, or cut short by a full disk
        contents = {"begun": None, "receipts": {}}
    return contents
