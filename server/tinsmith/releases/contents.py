"""Which files make up a release, and keeping the draft in step with one."""

import asyncio
import unicodedata
from collections.abc import Iterable, Mapping

from tinsmith.errors import TooLarge
from tinsmith.files.base import Files
from tinsmith.files.encoding import decode
from tinsmith.files.paths import resembles
from tinsmith.home import Home
from tinsmith.people.caller import ADMIN
from tinsmith.tools.context import inspection
from tinsmith.tools.history import is_kept
from tinsmith.tools.library_pins import pinned_library
from tinsmith.tools.remote_specs import catalog_with_servers
from tinsmith.workspace.settings import SETTINGS_FILE
from tinsmith.workspace.workspaces import Workspace

MAX_RELEASE_BYTES = 256 << 20
MAX_RELEASE_FILES = 20_000
Edits = Mapping[str, bytes | None]
"""New contents by path. None removes the file."""


def is_loop_memory(path: str) -> bool:
    """Whether a file is a loop's state or log, which it goes on writing while its workspace is frozen."""
    names = path.split("/")
    return len(names) == 3 and names[0] == "loops" and names[2] in ("state.md", "log.md")


def is_left_out(path: str) -> bool:
    """Whether a file is no part of a release: `data/`, the settings, hidden files and loops' memory."""
    names = path.split("/")
    private = names[0] == "data" or resembles(names[0], SETTINGS_FILE)
    return private or any(name.startswith(".") for name in names) or is_loop_memory(path)


def colliding(paths: Iterable[str]) -> str | None:
    """The first path that some file system could not keep apart from an earlier one."""
    files: set[str] = set()
    folders: set[str] = set()
    for path in paths:
        folded = unicodedata.normalize("NFC", path).casefold()
        above = {folded[:at] for at, letter in enumerate(folded) if letter == "/"}
        if folded in files or folded in folders or above & files:
            return path
        files.add(folded)
        folders |= above
    return None


def own_files(files: Files) -> dict[str, bytes]:
    entries = list(files.walk(skip=lambda entry: is_left_out(entry.path)))
    if len(entries) > MAX_RELEASE_FILES or sum(entry.size for entry in entries) > MAX_RELEASE_BYTES:
        largest = max(entries, key=lambda entry: entry.size).path
        message = f"A release is at most {MAX_RELEASE_BYTES >> 20} MB, and {MAX_RELEASE_FILES:,} files."
        raise TooLarge("release_too_large", message, f"Move working files, such as {largest}, under data/.")
    return {entry.path: files.read(entry.path) for entry in entries}


async def draft_files(home: Home, draft: Workspace) -> dict[str, bytes]:
    """The files that a release of the draft would hold, with the shared specs and library tools in use."""
    catalog = await catalog_with_servers(home, draft, ADMIN.name)
    shared = {path for source in catalog.sources.values() if source.shared for path in source.paths}

    def gather() -> dict[str, bytes]:
        specs = {f"specs/{path}": home.workspaces.shared_specs.read(path) for path in shared}
        own = own_files(draft.files)
        for path in filter(is_kept, own):
            decode(path, own[path])  # a release would read it garbled, and could not be mended
        return specs | own

    return await pinned_library(inspection(home, draft, ADMIN.name)) | await asyncio.to_thread(gather)


async def spec_paths(home: Home, workspace: Workspace) -> set[str]:
    """Where the workspace's specs are, or would be, in a release."""
    sources = (await home.workspaces.catalog(workspace)).sources.values()
    return {f"specs/{path}" if source.shared else path for source in sources for path in source.paths}


def edits_between(old: Mapping[str, bytes], new: Mapping[str, bytes]) -> Edits:
    return {path: new.get(path) for path in sorted({*old, *new}) if old.get(path) != new.get(path)}


def write_edits(files: Files, edits: Edits) -> None:
    """Make all the edits or, if one fails, none."""
    done: dict[str, bytes | None] = {}
    try:
        # Removals come first: a file may take the place of one.
        for path, content in sorted(edits.items(), key=lambda edit: edit[1] is not None):
            before = files.content(path)
            _put(files, path, content)
            done[path] = before
    except BaseException:
        for path, content in reversed(done.items()):
            _put(files, path, content)
        raise


def _put(files: Files, path: str, content: bytes | None) -> None:
    if content is not None:
        files.write(path, content)
    elif files.stat(path):
        files.remove(path)
        while (path := path.rpartition("/")[0]) and not files.entries(path):
            files.remove(path)
