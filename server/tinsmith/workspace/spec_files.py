"""Which files of a workspace, or of the home's specs/, are taken for specs."""

import re
import time
from collections.abc import Iterator

from cachetools import TTLCache

from tinsmith.errors import TinsmithError
from tinsmith.files.base import Entry, Files
from tinsmith.sources.kinds import is_description_name, is_other_description
from tinsmith.sources.openapi.parsing import parse_json, unpack
from tinsmith.sources.openapi.recognise import (
    declares_version,
    is_archive_name,
    is_meant_as_spec,
    may_be_spec,
    mentions_version,
)

_OTHER_USES = frozenset({"data", "evals", "loops", "recordings", "workflows"})
# Editors and merges leave copies of a spec beside it, and a document may quote one.
_COPY_OR_PROSE = re.compile(r"(~|#|\.(bak|backup|old|orig|rej|tmp|part|disabled|md|html?))$", re.IGNORECASE)
_LISTING_SECONDS = 30
# Within this many seconds, a folder may change again and keep its version.
_COARSEST_FILE_TIME = 2


def looks_like_spec(path: str, data: bytes) -> bool:
    """Whether a workspace's file would be taken for a spec, sound or broken."""
    return is_candidate(path) and (is_spec_by_place(path) or has_spec_content(path, data))


def is_spec_by_place(path: str) -> bool:
    return path.startswith("specs/") and path.count("/") == 1 and _has_spec_suffix(path)


def _has_spec_suffix(path: str) -> bool:
    return is_description_name(path) or is_archive_name(path)


def is_deep(path: str) -> bool:
    """Whether it is below the folders of specs/, where most files are the parts of split specs."""
    return path.count("/") > 2


def own_folder(path: str) -> str | None:
    """The folder that a split spec has to itself."""
    folder = path.removeprefix("specs/").rpartition("/")[0]
    return folder or None


def has_spec_content(path: str, data: bytes) -> bool:
    if is_archive_name(path):
        return True
    try:
        source = unpack(path, data)
    except TinsmithError:
        return _has_spec_suffix(path) and (path.endswith(".gz") or may_be_spec(data))
    if not (_has_spec_suffix(path) or declares_version(source)):
        return False
    if (is_other := is_other_description(path, source)) is not None:
        return is_other
    # The parts of a split spec look like the remains of one, so in a folder only the version counts.
    if not (mentions_version(source) if own_folder(path) else may_be_spec(source)):
        return False
    try:
        return len(source) > 100_000 or is_meant_as_spec(parse_json(path, source))
    except TinsmithError:
        return True


class Candidates:
    """Finds the files that may be specs. Every request asks, so other files must cost nothing."""

    def __init__(self) -> None:
        # By the folder's version, which changes with the names in it.
        self._paths: TTLCache[tuple[str, Entry], list[str]] = TTLCache(10_000, _LISTING_SECONDS)

    def find(self, files: Files, prefix: str, *, deep: bool, folder: Entry | None = None) -> Iterator[Entry]:
        """The files that may be specs, judged as if `prefix` came before their paths."""
        folder = folder or files.stat("")
        for entry in self._worth_a_look(files, prefix, folder) if folder else ():
            if not entry.is_dir:
                yield entry
            elif deep or not is_deep(f"{prefix}{entry.path}/"):
                yield from self.find(files, prefix, deep=deep, folder=entry)

    def _worth_a_look(self, files: Files, prefix: str, folder: Entry) -> list[Entry]:
        if (paths := self._paths.get((prefix, folder))) is not None:
            return [entry for path in paths if (entry := stat_if_allowed(files, path))]
        settled = 0 < folder.modified < time.time() - _COARSEST_FILE_TIME
        found = [
            entry
            for entry in files.entries(folder.path)
            if (_is_searched if entry.is_dir else is_candidate)(prefix + entry.path)
        ]
        if settled:
            self._paths[prefix, folder] = [entry.path for entry in found]
        return found


def stat_if_allowed(files: Files, path: str) -> Entry | None:
    try:
        return files.stat(path)
    except (TinsmithError, OSError):  # such as a link that leads outside
        return None


def is_candidate(path: str) -> bool:
    """Whether a file of this name, in this place, is looked at."""
    folder, _, name = path.rpartition("/")
    if path.startswith("specs/"):
        named = not _COPY_OR_PROSE.search(name)
    else:
        named = is_description_name(name) or (is_archive_name(name) and not folder)
    return named and not name.startswith(".") and (not folder or _is_searched(folder))


def _is_searched(folder: str) -> bool:
    top, *inner = names = folder.split("/")
    if any(name.startswith(".") or name == "node_modules" for name in names):
        return False
    return top == "specs" or not (inner or top in _OTHER_USES)
