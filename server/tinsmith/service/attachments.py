"""The files of a conversation: those that a person attaches, and those that its tools leave.

In a release they are in the conversation's private layer. In a draft they are the workspace's own `data/`.
"""

import asyncio
import hashlib
import threading
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from tinsmith.errors import Invalid, TooLarge
from tinsmith.home import Home
from tinsmith.people.caller import Caller
from tinsmith.service import conversations
from tinsmith.tools.access import Access
from tinsmith.tools.context import session_of
from tinsmith.workspace.files import Entry, Files, no_such_file
from tinsmith.workspace.layer import Layer
from tinsmith.workspace.paths import clean
from tinsmith.workspace.workspaces import Workspace

FOLDER = "data"
MAX_BYTES = 100 << 20
MAX_AT_ONCE = 100
_choosing_a_name = threading.Lock()


async def attach(home: Home, caller: Caller, ref: str, conversation: str, name: str, content: bytes) -> Entry:
    """Store a file under `data/`, beginning the conversation if it is new. No other file is replaced."""
    workspace = await home.workspaces.open(caller.reach(ref))
    if not (name := clean(name.replace("\\", "/").rpartition("/")[2])):
        raise Invalid("bad_path", "An attachment needs a file name.")
    Access(workspace.settings, frozen=workspace.release is not None).require_changeable(f"{FOLDER}/{name}")
    await conversations.join(home, caller, workspace.id, conversation)
    workspace = await _within(home, workspace, caller, conversation)
    entry = await asyncio.to_thread(_store, workspace, name, content)
    await home.workspaces.layers.push(workspace.id, workspace.layers)
    await home.database.commit()
    return entry


async def list_files(
    home: Home, caller: Caller, ref: str, conversation: str, since: float = 0
) -> list[Entry]:
    files, folder = await _visible(home, caller, ref, conversation)
    return await asyncio.to_thread(lambda: [entry for entry in files.walk(folder) if entry.modified > since])


async def read_file(
    home: Home, caller: Caller, ref: str, conversation: str, path: str
) -> tuple[Entry, Iterator[bytes]]:
    files, folder = await _visible(home, caller, ref, conversation)
    path = clean(path)
    entry = files.stat(path)
    if entry is None or entry.is_dir or not PurePosixPath(path).is_relative_to(folder):
        raise no_such_file(path)
    return entry, files.chunks(path)


async def find_attached(
    home: Home, caller: Caller, workspace: Workspace, conversation: str, paths: Sequence[str]
) -> list[Entry]:
    files, _ = _own_files(await _within(home, workspace, caller, conversation))
    found = {path: files.stat(clean(path)) for path in paths}
    for path, entry in found.items():
        if entry is None or entry.is_dir:
            hint = "PUT it among the conversation's files first, and name the path that comes back."
            raise Invalid("not_attached", f"This conversation has no file {path[:200]!r}.", hint)
    return [entry for entry in found.values() if entry]


def mention(message: str, attached: Sequence[Entry]) -> str:
    """A message as the agent reads it: with where its attachments are."""
    lines = [f"[Attached: {entry.path} ({entry.size:,} bytes)]" for entry in attached]
    return "\n\n".join(filter(None, [message, "\n".join(lines)]))


async def _visible(home: Home, caller: Caller, ref: str, conversation: str) -> tuple[Files, str]:
    workspace = await home.workspaces.open(caller.reach(ref))
    await conversations.require_readable(home, caller, workspace.id, conversation)
    return _own_files(await _within(home, workspace, caller, conversation))


async def _within(home: Home, workspace: Workspace, caller: Caller, conversation: str) -> Workspace:
    scratch = [session_of(caller.name, conversation)] if workspace.release else []
    await home.workspaces.layers.pull(workspace.id, scratch)
    return home.workspaces.under(workspace, scratch)


def _own_files(workspace: Workspace) -> tuple[Files, str]:
    """Where a conversation's files are. The release beneath them is not for callers to download."""
    return (workspace.files.own, "") if isinstance(workspace.files, Layer) else (workspace.files, FOLDER)


def _store(workspace: Workspace, name: str, content: bytes) -> Entry:
    files, usual = workspace.files, PurePosixPath(FOLDER, name)
    other = usual.with_stem(f"{usual.stem[:50]}-{hashlib.sha256(content).hexdigest()[:8]}")
    with _choosing_a_name:
        for path in map(str, (usual, other)):
            if (entry := files.stat(path)) is None:
                _require_room(workspace, name, len(content))
                files.write(path, content)
                return files.stat(path) or Entry(path)
            if not entry.is_dir and entry.size == len(content) and files.read(path) == content:
                return entry
    # Clients send their files again with each message, and a tool has since changed this one.
    return entry or Entry(path)


def _require_room(workspace: Workspace, name: str, size: int) -> None:
    limits, (files, folder) = workspace.settings.limits, _own_files(workspace)
    if size > limits.file_mb * 1e6:
        raise TooLarge("file_too_large", f"{name!r} may be at most {limits.file_mb:g} MB.")
    if size + sum(entry.size for entry in files.walk(folder)) > limits.workspace_mb * 1e6:
        raise TooLarge("workspace_full", f"The files here may come to at most {limits.workspace_mb:g} MB.")
