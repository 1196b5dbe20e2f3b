"""The files of a conversation: those that a person attaches, and those that its tools leave.

In a release they are in the conversation's private layer. In a draft they are the workspace's own `data/`.
"""

import asyncio
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import PurePosixPath

from tinsmith.errors import Conflict, Invalid, NotFound, TooLarge
from tinsmith.files.base import Entry, Files
from tinsmith.files.layer import Layer
from tinsmith.files.paths import clean
from tinsmith.home import Home
from tinsmith.people.caller import Caller
from tinsmith.runs.shapes import session_of
from tinsmith.service import conversations
from tinsmith.service.files import DATA
from tinsmith.tools.access import Access
from tinsmith.tools.quotas import Quota
from tinsmith.workspace.workspaces import Workspace

MAX_BYTES = 100 << 20
MAX_AT_ONCE = 100


@dataclass(frozen=True)
class Attachment(Entry):
    new: bool = False
    """False if this very file was there already."""


async def attach(
    home: Home, caller: Caller, ref: str, conversation_id: str, name: str, content: bytes
) -> Attachment:
    """Store a file under `data/`, beginning the conversation if it is new. No other file is replaced."""
    workspace = await home.workspaces.open(caller.reach(ref))
    if not (name := clean(name.replace("\\", "/").rpartition("/")[2])):
        raise Invalid("bad_path", "An attachment needs a file name.")
    Access(workspace.settings, frozen=workspace.release is not None).require_changeable(f"{DATA}/{name}")
    await conversations.join(home, caller, workspace.id, conversation_id)
    workspace = await _within(home, workspace, caller.name, conversation_id)
    async with home.lock("attachments"):  # two uploads must not take the same name
        path = await asyncio.to_thread(_path_for, workspace.files, name, content)
        if new := workspace.files.stat(path) is None:
            await _store(Quota(home, workspace, caller.name, conversation_id), path, content)
    await _share(home, workspace)
    return Attachment(**asdict(workspace.files.stat(path) or Entry(path)), new=new)


async def list_files(
    home: Home, caller: Caller, ref: str, conversation_id: str, since: float = 0, owner: str | None = None
) -> list[Entry]:
    files, folder = await _visible(home, caller, ref, conversation_id, owner)
    return await asyncio.to_thread(lambda: [entry for entry in files.walk(folder) if entry.modified > since])


async def read_file(
    home: Home, caller: Caller, ref: str, conversation_id: str, path: str, owner: str | None = None
) -> tuple[Entry, Iterator[bytes]]:
    files, folder = await _visible(home, caller, ref, conversation_id, owner)
    entry = _file_in(files, folder, path)
    return entry, files.chunks(entry.path)


async def remove_file(home: Home, caller: Caller, ref: str, conversation_id: str, path: str) -> None:
    """Take back an attachment, so that the agent cannot read it. One that is gone already is no error."""
    workspace = await home.workspaces.open(caller.reach(ref))
    conversation = await conversations.get_conversation(home, caller, ref, conversation_id, None)
    workspace = await _within(home, workspace, conversation.caller, conversation_id)
    files, folder = _own_files(workspace)
    if files.stat(clean(path)) is None:
        return
    path = _file_in(files, folder, path).path
    quota = Quota(home, workspace, conversation.caller, conversation_id)
    async with quota.removing(path) if workspace.release else nullcontext():
        await asyncio.to_thread(files.remove, path)
    await _share(home, workspace)


async def remove_files(
    home: Home, caller: Caller, ref: str, conversation_id: str, owner: str | None = None
) -> None:
    """Empty the conversation's private layer. A draft's `data/` is not one conversation's, and stays."""
    conversation = await conversations.get_conversation(home, caller, ref, conversation_id, owner)
    if (await home.workspaces.state(conversation.workspace)).release is None:
        hint = f"Delete each one among the workspace's files, under {DATA}/."
        raise Conflict("not_released", "In a draft, a conversation has no files of its own.", hint)
    live = await home.workspaces.open(f"{conversation.workspace}@live")
    workspace = await _within(home, live, conversation.caller, conversation_id)
    files, _ = _own_files(workspace)
    async with Quota(home, workspace, conversation.caller, conversation_id).emptying():
        for entry in files.entries(""):
            await asyncio.to_thread(files.remove, entry.path)
    await _share(home, workspace)


async def find_attached(
    home: Home, caller: Caller, workspace: Workspace, conversation_id: str, paths: Sequence[str]
) -> list[Entry]:
    conversations.require_valid_id(conversation_id)
    files, _ = _own_files(await _within(home, workspace, caller.name, conversation_id))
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


async def _visible(
    home: Home, caller: Caller, ref: str, conversation_id: str, owner: str | None
) -> tuple[Files, str]:
    workspace = await home.workspaces.open(caller.reach(ref))
    conversation = await conversations.get_conversation(home, caller, ref, conversation_id, owner)
    return _own_files(await _within(home, workspace, conversation.caller, conversation_id))


async def _within(home: Home, workspace: Workspace, owner: str, conversation_id: str) -> Workspace:
    scratch = [session_of(owner, conversation_id)] if workspace.release else []
    await home.workspaces.layers.pull(workspace.id, scratch)
    return home.workspaces.under(workspace, scratch)


async def _share(home: Home, workspace: Workspace) -> None:
    """Store the conversation's files in the database, since the next request may go to another replica."""
    await home.workspaces.layers.push(workspace.id, workspace.layers)
    await home.database.commit()


def _own_files(workspace: Workspace) -> tuple[Files, str]:
    """Where a conversation's files are. The release beneath them is not for callers to download."""
    return (workspace.files.own, "") if isinstance(workspace.files, Layer) else (workspace.files, DATA)


def _file_in(files: Files, folder: str, path: str) -> Entry:
    entry = files.stat(path := clean(path))
    if entry is None or entry.is_dir or not PurePosixPath(path).is_relative_to(folder):
        raise NotFound("not_found", f"This conversation has no file {path[:200]!r}.")
    return entry


def _path_for(files: Files, name: str, content: bytes) -> str:
    """Where an attachment goes. The same file always gets the same path, since clients send it again."""
    usual = PurePosixPath(DATA, name)
    entry = files.stat(str(usual))
    if entry is None or (
        not entry.is_dir and entry.size == len(content) and files.read(entry.path) == content
    ):
        return str(usual)
    return str(usual.with_stem(f"{usual.stem[:50]}-{hashlib.sha256(content).hexdigest()[:8]}"))


async def _store(quota: Quota, path: str, content: bytes) -> None:
    workspace = quota.workspace
    if len(content) > (most := workspace.settings.limits.file_mb) * 1e6:
        raise TooLarge("file_too_large", f"{path!r} may be at most {most:g} MB.")
    await quota.home.sizes.grow(workspace, path, len(content))
    async with quota.writing(path, len(content)) if workspace.release else nullcontext():
        await asyncio.to_thread(workspace.files.write, path, content)
