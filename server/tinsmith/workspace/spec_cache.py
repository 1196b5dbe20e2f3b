"""Reads spec files once: remembered by their versions, and shared by their content."""

import asyncio
import logging
import time
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakValueDictionary, ref

from cachetools import LRUCache

from tinsmith.digests import digest_of
from tinsmith.errors import TinsmithError
from tinsmith.files.base import Entry, Files
from tinsmith.files.folder import Folder
from tinsmith.sources.kinds import load_description
from tinsmith.sources.openapi.parsing import MAX_BYTES, gunzip, too_large, unreadable
from tinsmith.sources.openapi.recognise import is_archive_name
from tinsmith.sources.openapi.spec import Api
from tinsmith.workspace.spec_files import has_spec_content, is_spec_by_place, stat_if_allowed

_log = logging.getLogger(__name__)

FILES_CHECKED_ALWAYS = 200
RECHECK_SECONDS = 2.0


@dataclass(eq=False)
class Reading:
    """What one version of a file turned out to be: a spec, a broken one, or (with neither) other data."""

    entry: Entry
    api: "ref[Api] | None" = None
    error: TinsmithError | None = None
    parts: dict[str, Entry | None] = field(default_factory=dict)
    checked: float = field(default_factory=time.monotonic)


class SpecCache:
    """Reads the specs that catalogs ask for. It keeps none in memory longer than some catalog has it."""

    def __init__(self, cache_dir: Path) -> None:
        self._cache_dir = cache_dir
        self._readings: LRUCache[tuple[Path | None, str], Reading] = LRUCache(100_000)
        """The last of each path in each folder. Snapshots count as one folder."""
        self._apis: WeakValueDictionary[str, Api] = WeakValueDictionary()
        """By the digest of the entry file."""
        self._loading: dict[str, asyncio.Task[Api]] = {}

    async def read(self, files: Files, entry: Entry, prefix: str) -> tuple[Reading, Api | None]:
        key = files.root if isinstance(files, Folder) else None, entry.path
        reading = self._readings.get(key)
        if reading and reading.entry == entry and await _parts_unchanged(files, reading):
            api = reading.api() if reading.api else None
            if api or not reading.api:
                return reading, api
        try:
            reading, api = await self._read(files, entry, prefix + entry.path)
        except OSError as error:  # may pass, so it is not remembered
            return Reading(entry, error=unreadable(entry.path, f"it cannot be read ({error.strerror})")), None
        except TinsmithError as error:
            plainly_other = error.code == "not_a_spec" and not is_spec_by_place(prefix + entry.path)
            reading, api = Reading(entry, error=None if plainly_other else unraised(error)), None
        except Exception as error:  # one odd spec must not take a whole workspace down
            _log.exception("Reading %s failed", entry.path)
            cause, hint = f"reading it failed ({type(error).__name__})", "Please report this, with the file."
            reading, api = Reading(entry, error=unreadable(entry.path, cause, hint=hint)), None
        self._readings[key] = reading
        return reading, api

    async def _read(self, files: Files, entry: Entry, place: str) -> tuple[Reading, Api | None]:
        found = await asyncio.to_thread(_spec_content, files, entry, place)
        if found is None:
            return Reading(entry), None
        digest, data = found
        while task := self._loading.get(digest):
            await asyncio.wait([task])
        folder = _Beside(files, entry)
        api = self._apis.get(digest)
        if api is None or (
            api.document.parts and not await asyncio.to_thread(folder.holds, api.document.parts)
        ):
            self._loading[digest] = task = asyncio.create_task(self._load(digest, entry.path, data, folder))
            api = await asyncio.shield(task)  # others may be waiting for it
        return Reading(entry, ref(api), parts=folder.seen), api

    async def _load(self, digest: str, path: str, data: bytes, folder: "_Beside") -> Api:
        try:
            api = await asyncio.to_thread(load_description, path, data, folder.read, self._cache_dir)
        finally:
            self._loading.pop(digest, None)
        self._apis[digest] = api
        return api


def unraised(error: TinsmithError) -> TinsmithError:
    """A copy with no traceback, which would keep all that its frames hold in memory."""
    return type(error)(error.code, error.message, error.hint, **error.details)


def _spec_content(files: Files, entry: Entry, place: str) -> tuple[str, bytes] | None:
    """The digest and content of a file, if it is meant as a spec."""
    too_big = entry.size > MAX_BYTES
    saved = files.read(entry.path, 0, 1 << 20 if too_big else -1)
    data = saved if too_big or is_archive_name(place) else gunzip(entry.path, saved)
    if not (is_spec_by_place(place) or has_spec_content(place, data)):
        return None
    if too_big:
        raise too_large(entry.path)
    return digest_of(saved), data


async def _parts_unchanged(files: Files, reading: Reading) -> bool:
    def check() -> bool:
        return all(stat_if_allowed(files, path) == part for path, part in reading.parts.items())

    on_disk = isinstance(files, Folder)
    if len(reading.parts) <= FILES_CHECKED_ALWAYS or not on_disk:
        return check()
    # Looking at thousands of files on every tool call would cost more than the calls do.
    if time.monotonic() - reading.checked > RECHECK_SECONDS:
        if not await asyncio.to_thread(check):
            return False
        reading.checked = time.monotonic()
    return True


class _Beside:
    """Reads the files in a spec's folder, and notes which it was asked for."""

    def __init__(self, files: Files, entry: Entry) -> None:
        self.files = files
        self.folder = entry.path.removesuffix(entry.name)
        self.seen: dict[str, Entry | None] = {}

    def read(self, part: str) -> bytes | None:
        path = self.folder + part
        self.seen[path] = entry = stat_if_allowed(self.files, path)
        if entry and entry.size > MAX_BYTES:
            raise too_large(path)
        return self.files.read(path) if entry and not entry.is_dir else None

    def holds(self, parts: dict[str, str | None]) -> bool:
        found = ((self.read(part), digest) for part, digest in parts.items())
        return all(digest == (None if data is None else digest_of(data)) for data, digest in found)
