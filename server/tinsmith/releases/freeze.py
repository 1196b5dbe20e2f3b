"""Freezing: a snapshot of the draft becomes a numbered, read-only release."""

import asyncio

from tinsmith.errors import Conflict, TinsmithError, TooLarge
from tinsmith.home import Home
from tinsmith.tools.context import inspection
from tinsmith.tools.own import own_tools
from tinsmith.workspace.files import Entry, Files
from tinsmith.workspace.release import Release, ReleasedTool
from tinsmith.workspace.settings import SETTINGS_FILE
from tinsmith.workspace.snapshot import Snapshot
from tinsmith.workspace.workspaces import State, Workspace

MAX_RELEASE_BYTES = 256 << 20


async def freeze(home: Home, workspace_id: str, by: str) -> Release:
    """Freezing what is already the active release gives that release again."""
    workspaces = home.workspaces
    state = await workspaces.state(workspace_id)
    active = (await workspaces.release(workspace_id, state.release))[0] if state.release else None
    if active and state.frozen and workspace_id not in workspaces.mounted:
        return active
    draft = await workspaces.at(workspace_id, None)
    snapshot = await take_snapshot(home, draft)
    try:
        tools = await own_tools(inspection(home, Workspace(workspace_id, snapshot, draft.settings), by))
    except TinsmithError as error:
        raise Conflict(
            "broken_tools", f"tools.js does not load: {error.message}", error.hint, **error.details
        ) from None
    if active and active.digest == snapshot.digest:
        await workspaces.set_state(State(id=workspace_id, frozen=True, release=active.release))
        return active
    released = [ReleasedTool(**tool.model_dump()) for tool in tools]
    release = Release(
        release=0, digest=snapshot.digest, created_by=by, files=snapshot.manifest, tools=released
    )
    return await workspaces.publish(workspace_id, release, snapshot)


async def take_snapshot(home: Home, draft: Workspace) -> Snapshot:
    """Everything but `data/`, hidden files and the settings, with the shared specs that the draft sees."""
    catalog = await home.workspaces.catalog(draft)
    shared = {path for source in catalog.sources.values() if source.shared for path in source.paths}

    def gather() -> Snapshot:
        own = list(draft.files.walk(skip=_left_out))
        if sum(entry.size for entry in own) > MAX_RELEASE_BYTES:
            largest = max(own, key=lambda entry: entry.size).path
            hint = f"Move large files, such as {largest}, under data/."
            raise TooLarge("release_too_large", f"A release is at most {MAX_RELEASE_BYTES >> 20} MB.", hint)
        specs: Files = home.workspaces.shared_specs
        contents = {f"specs/{path}": specs.read(path) for path in shared}
        return Snapshot(contents | {entry.path: draft.files.read(entry.path) for entry in own})

    return await asyncio.to_thread(gather)


def _left_out(entry: Entry) -> bool:
    return entry.name.startswith(".") or entry.path in ("data", SETTINGS_FILE)
