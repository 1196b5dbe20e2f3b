"""A workspace's files, as the operator reads and changes them."""

from collections.abc import AsyncIterable, Iterator
from contextlib import suppress

from starlette.concurrency import iterate_in_threadpool

from tinsmith.errors import Forbidden, Invalid, NotFound, TinsmithError, TooLarge, did_you_mean
from tinsmith.files.base import Entry, Files, is_a_directory, read_only
from tinsmith.files.encoding import decode
from tinsmith.files.folder import Folder
from tinsmith.files.paths import clean
from tinsmith.home import Home
from tinsmith.people.caller import Caller
from tinsmith.service.versions import Stale
from tinsmith.tools import history
from tinsmith.tools.access import is_loop_file
from tinsmith.tools.context import inspection
from tinsmith.tools.file_checks import check_file
from tinsmith.tools.library_pins import pin_imports
from tinsmith.tools.view import view
from tinsmith.workflows.catalog import check_written, workflow_name
from tinsmith.workspace.settings import SETTINGS_FILE, Limits, parse_settings
from tinsmith.workspace.workspaces import frozen

DATA = "data"
MAX_CHECKED_BYTES = 1 << 20


async def list_files(home: Home, caller: Caller, ref: str, path: str = "") -> list[Entry]:
    path = clean(path)
    files = await _readable(home, caller, ref, path)
    entries = list(files.walk(path, skip=lambda entry: entry.name == ".git"))
    if not (path or "@" in ref or isinstance(files, Folder)):
        entries += await list_files(home, caller, ref, DATA)
    return entries


async def read_file(home: Home, caller: Caller, ref: str, path: str) -> tuple[Entry, Iterator[bytes]]:
    path = clean(path)
    files = await _readable(home, caller, ref, path)
    if (entry := _existing(files, path)).is_dir:
        raise is_a_directory(path)
    return entry, files.chunks(path)


async def write_file(
    home: Home,
    caller: Caller,
    ref: str,
    path: str,
    chunks: AsyncIterable[bytes],
    *,
    version: str | None = None,
) -> Entry:
    """With `version`, it refuses to overwrite a change made since that version was read."""
    path = _file_path(path)
    folder = await editable(home, caller, ref, path)
    checked = path == SETTINGS_FILE or workflow_name(path)
    limit = MAX_CHECKED_BYTES if checked else _file_limit(home, ref)
    writer, size, content = folder.open_writer(path), 0, b""
    try:
        async for chunk in chunks:
            size += len(chunk)
            if size > limit:
                raise TooLarge("file_too_large", f"{path!r} may be at most {limit / 1e6:g} MB.")
            writer.write(chunk)
            content += chunk if checked else b""
        if path == SETTINGS_FILE:
            home.gate.check(parse_settings(decode(path, content)))
        elif checked:
            await check_written(inspection(home, await home.workspaces.open(ref), caller.name), path, content)
        async with history.changing(home, ref, [path], caller.name):
            await editable(home, caller, ref, path)  # a freeze may have come during the upload
            if version is not None and version != (folder.stat(path) or Entry(path)).version:
                raise _stale(path, version)
            writer.close()
    finally:
        writer.abort()
    await pin_imports_of(home, caller, ref, path)
    return folder.stat(path) or Entry(path)


async def pin_imports_of(home: Home, caller: Caller, workspace_id: str, path: str) -> None:
    """Pin the library tools that a person's code imports, as is done for the agent's."""
    if history.is_kept(path):
        with suppress(Invalid):  # with broken settings, the next test or freeze does it
            draft = await home.workspaces.at(workspace_id, None)
            await pin_imports(inspection(home, draft, caller.name), [path])


async def check(home: Home, caller: Caller, ref: str, path: str) -> None:
    """Raises what keeps a module or a workflow from being used, with its file and line."""
    caller.require("admin")
    workspace = await home.workspaces.open(ref)
    if not workspace.release and not path.startswith("@") and workspace.files.stat(path := clean(path)):
        await check_file(inspection(home, workspace, caller.name), path)


async def name_new_file(home: Home, caller: Caller, ref: str, typed: str) -> tuple[str, bool]:
    """The path that it would have, and whether that is free."""
    path = _file_path(typed)
    entry = (await editable(home, caller, ref, path)).stat(path)
    if entry and entry.is_dir:
        raise _names_a_folder(f"{path}/")
    return path, entry is None


def _file_path(typed: str) -> str:
    if typed.endswith("/"):
        raise _names_a_folder(typed)
    return clean(typed)


def _names_a_folder(typed: str) -> Invalid:
    hint = f"Name a file in it, such as {typed[:200]}notes.md."
    return Invalid("bad_path", f"{typed[:200]!r} names a folder.", hint)


async def delete_file(home: Home, caller: Caller, ref: str, path: str, version: str | None = None) -> None:
    """With `version`, it refuses to delete a file that has changed since that version was read."""
    path = clean(path)
    folder = await editable(home, caller, ref, path)
    if not path or (_existing(folder, path).is_dir and folder.entries(path)):
        raise is_a_directory(path)
    async with history.changing(home, ref, [path], caller.name):
        if version not in (None, _existing(folder, path).version):
            raise Stale("stale_form", f"{path!r} has changed since you read it, so it was kept.")
        folder.remove(path)


async def rename_file(home: Home, caller: Caller, ref: str, path: str, to: str) -> Entry:
    """Save a file under a new path, with all of a save's checks, and delete the old. It replaces nothing."""
    await editable(home, caller, ref, path := clean(path))
    if path == SETTINGS_FILE:
        raise Forbidden("protected", "The workspace's settings must keep this name.")
    entry, chunks = await read_file(home, caller, ref, path)
    if (to := _file_path(to.strip())) == path:
        return entry
    renamed = await write_file(home, caller, ref, to, iterate_in_threadpool(chunks), version="")
    try:
        await delete_file(home, caller, ref, path, entry.version)
    except Stale:
        await delete_file(home, caller, ref, to)
        raise
    return renamed


def _stale(path: str, version: str) -> Stale:
    if not version:
        return Stale(
            "stale_file", f"There is a file {path!r} already.", "Change that one, or use another name."
        )
    return Stale("stale_file", f"{path!r} has changed since you read it.", "Read it again, then save.")


def _existing(files: Files, path: str) -> Entry:
    """A path's entry, or else an error for a person. The usual hint names the agent's tools."""
    if entry := files.stat(path):
        return entry
    beside = (entry.path for entry in files.entries(path.rpartition("/")[0]))
    raise NotFound("not_found", f"There is no file {path!r}.", did_you_mean(path, beside))


async def _readable(home: Home, caller: Caller, ref: str, path: str) -> Files:
    caller.require("admin")
    workspace_id = ref.partition("@")[0]
    # A release leaves these out, and a freeze must not put the draft's results out of reach.
    if "@" not in ref and path.partition("/")[0] == DATA:
        return home.workspaces.folder(workspace_id)
    # Broken settings must not keep the operator from the files.
    if path == SETTINGS_FILE or ("@" not in ref + path and not (await home.workspaces.state(ref)).frozen):
        return home.workspaces.folder(workspace_id)
    workspace = await home.workspaces.open(ref)
    return (
        await view(inspection(home, workspace, caller.name), path)
        if path.startswith("@")
        else workspace.files
    )


async def editable(home: Home, caller: Caller, ref: str, path: str) -> Folder:
    """The draft's folder, if this caller may change this path in it now."""
    caller.require("admin")
    workspace_id, at, _ = ref.partition("@")
    folder = home.workspaces.folder(workspace_id)
    home.workspaces.require_own(workspace_id)
    if path != SETTINGS_FILE:
        if at:
            raise frozen(ref)
        await home.workspaces.require_draft(workspace_id)
    if path.startswith("@"):
        raise read_only(path)
    if is_loop_file(path.split("/"), "log.md") and folder.stat(f"{path.rpartition('/')[0]}/contract.md"):
        hint = "Put notes in the loop's state.md. To remove a loop, delete its contract.md first."
        raise Forbidden("protected", f"{path!r} is what happened, and only the server adds to it.", hint)
    return folder


def _file_limit(home: Home, workspace_id: str) -> float:
    try:
        return home.workspaces.settings(workspace_id).limits.file_mb * 1e6
    except TinsmithError:
        return Limits().file_mb * 1e6
