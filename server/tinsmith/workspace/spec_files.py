"""Which files of a workspace, or of the home's specs/, are taken for specs."""

from collections.abc import Iterator

from tinsmith.errors import TinsmithError
from tinsmith.openapi.parsing import parse_json, unpack
from tinsmith.openapi.recognise import (
    is_archive_name,
    is_meant_as_spec,
    is_text_name,
    may_be_spec,
    mentions_version,
)
from tinsmith.workspace.files import Entry, Files

_OTHER_USES = frozenset({"data", "evals", "loops", "recordings", "workflows", "node_modules"})


def looks_like_spec(path: str, data: bytes) -> bool:
    """Whether a workspace's file would be taken for a spec, sound or broken."""
    return _is_candidate(path) and (is_spec_by_place(path) or has_spec_content(path, data))


def is_spec_by_place(path: str) -> bool:
    return path.startswith("specs/") and path.count("/") == 1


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
        return path.endswith(".gz") or may_be_spec(data)
    # The parts of a split spec look like the remains of one, so in a folder only the version counts.
    if not (mentions_version(source) if own_folder(path) else may_be_spec(source)):
        return False
    try:
        return len(source) > 100_000 or is_meant_as_spec(parse_json(path, source))
    except TinsmithError:
        return True


def candidates(files: Files, prefix: str, folder: str = "") -> Iterator[Entry]:
    """The files that may be specs, judged as if `prefix` came before their paths."""
    for entry in files.entries(folder):
        if not entry.is_dir:
            if _is_candidate(prefix + entry.path):
                yield entry
        elif _is_searched(prefix + entry.path):
            yield from candidates(files, prefix, entry.path)


def _is_candidate(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    named = is_text_name(name) or (is_archive_name(name) and not own_folder(path))
    return named and not name.startswith(".") and (not folder or _is_searched(folder))


def _is_searched(folder: str) -> bool:
    inner = folder.removeprefix("specs/")
    return "/" not in inner and not inner.startswith(".") and folder not in _OTHER_USES
