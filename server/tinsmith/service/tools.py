"""A workspace's tests, its view of the library, and the history of its code."""

import asyncio
from collections.abc import Iterable

from pydantic import BaseModel, Field

from tinsmith.errors import Invalid, NotFound, TinsmithError, restored
from tinsmith.files import history
from tinsmith.files.history import FileChange
from tinsmith.files.paths import clean
from tinsmith.files.text_diff import diff_text
from tinsmith.home import Home
from tinsmith.library import catalog
from tinsmith.library.catalog import LibraryTool
from tinsmith.library.search import rank
from tinsmith.people.caller import Caller
from tinsmith.runs.shapes import Approval, Run
from tinsmith.service.calls import new_run
from tinsmith.service.files import pin_imports_of
from tinsmith.testing import TestReport, runner
from tinsmith.testing.draft import TEST
from tinsmith.testing.draft import TestOptions as TestOptions
from tinsmith.testing.recordings import recording_path
from tinsmith.testing.suite import Suite
from tinsmith.tools import library_pins
from tinsmith.tools.context import inspection
from tinsmith.tools.history import changing, notice_edits
from tinsmith.tools.own import own_tools
from tinsmith.workspace.workspaces import frozen


class TestRun(TestReport):
    run: str
    approval: Approval | None = Field(None, description="A write waits; the run's output will be the report")


class ListedTest(BaseModel):
    name: str
    ignored: bool
    recorded: bool


class ListedTool(LibraryTool):
    path: str = Field(description="What to import")


class ChangeShown(FileChange):
    content: str | None
    diff: str = Field(description="From the file's version before")


async def start_tests(home: Home, caller: Caller, ref: str, options: TestOptions) -> Run:
    """Run the tests, and return when the run ends or waits. A release's tests only replay."""
    caller.require("admin")
    workspace = await home.workspaces.open(ref)
    if workspace.release and (options.rerecord or options.send_writes):
        raise frozen(ref)
    return await home.runner.perform(new_run(TEST, options, workspace, caller))


async def run_tests(home: Home, caller: Caller, ref: str, options: TestOptions) -> TestRun:
    run = await start_tests(home, caller, ref, options)
    if run.error:
        raise restored(**run.error.model_dump())
    if run.status == "cancelled":
        raise TinsmithError("cancelled", f"Run {run.id} was cancelled.")
    return TestRun(**(run.output or {}), run=run.id, approval=run.approval)


async def list_tests(home: Home, caller: Caller, ref: str) -> list[ListedTest]:
    """The tests that `tools.test.js` declares. None is run, and nothing is sent."""
    caller.require("admin")
    context = inspection(home, await home.workspaces.open(ref), caller.name)
    with Suite(context, {tool.name: tool for tool in await own_tools(context)}).in_new_processes() as suite:
        found = await runner.list_tests(suite)
    files = context.workspace.files
    return [
        ListedTest(name=name, ignored=index is None, recorded=bool(files.stat(recording_path(name))))
        for name, index in found.items()
    ]


async def list_library(home: Home, caller: Caller, ref: str, query: str = "") -> list[ListedTool]:
    """What this workspace may import; with a query, what fits it, best first."""
    offered = await catalog.visible_tools(home, _workspace_id(home, caller, ref))
    tools = {path: entry.tool for path, entry in offered.items()}
    paths = [path for path, _ in rank(query, tools)] if query.strip() else offered
    return [ListedTool(**dict(offered[path]), path=path) for path in paths]


async def list_versions(home: Home, caller: Caller, ref: str, name: str) -> list[LibraryTool]:
    found = await catalog.versions(home, _workspace_id(home, caller, ref), name)
    if not found:
        raise NotFound(
            "not_found", f"{ref} never had a tested tool {name[:100]!r}.", "See `tinsmith library list`."
        )
    return found


async def list_pins(home: Home, caller: Caller, ref: str) -> dict[str, library_pins.PinState]:
    """The library tools that the draft has a copy of, by name."""
    draft = await home.workspaces.at(_workspace_id(home, caller, ref), None)
    return await library_pins.pin_states(inspection(home, draft, caller.name))


async def update_pins(home: Home, caller: Caller, ref: str, name: str | None = None) -> list[str]:
    draft = await home.workspaces.at(await draft_id(home, caller, ref), None)
    return await library_pins.update_pins(inspection(home, draft, caller.name), name)


async def remove_pin(home: Home, caller: Caller, ref: str, name: str) -> None:
    folder = home.workspaces.folder(await draft_id(home, caller, ref))
    await asyncio.to_thread(library_pins.remove_pin, folder, name)


async def list_changes(
    home: Home,
    caller: Caller,
    ref: str,
    *,
    path: str | None = None,
    before: int | None = None,
    limit: int = 100,
) -> list[FileChange]:
    workspace_id = _workspace_id(home, caller, ref)
    await notice_edits(home, workspace_id)
    return await history.changes(
        home.database, workspace_id, path=path and clean(path), before=before, limit=limit
    )


async def current_changes(home: Home, caller: Caller, ref: str, among: Iterable[FileChange]) -> set[int]:
    """The number of the latest change to each of these changes' files."""
    workspace_id = _workspace_id(home, caller, ref)
    return {
        latest.number
        for path in {change.path for change in among}
        for latest in await history.changes(home.database, workspace_id, path=path, limit=1)
    }


async def show_change(home: Home, caller: Caller, ref: str, number: int) -> ChangeShown:
    workspace_id = _workspace_id(home, caller, ref)
    change = await _change(home, workspace_id, number)
    earlier = await history.changes(home.database, workspace_id, path=change.path, before=number, limit=1)
    old = await history.content_of(home.database, earlier[0]) if earlier else None
    new = await history.content_of(home.database, change)
    before, after = ((content or b"").decode("utf-8-sig", "replace") for content in (old, new))
    diff = await asyncio.to_thread(diff_text, before, after, change.path, change.path)
    return ChangeShown(**dict(change), content=None if new is None else after, diff=diff)


async def restore_change(home: Home, caller: Caller, ref: str, number: int) -> FileChange:
    """Put a file back as that change left it. This is a change too, so it can be undone."""
    workspace_id = await draft_id(home, caller, ref)
    change = await _change(home, workspace_id, number)
    content = await history.content_of(home.database, change)
    if content is None:
        hint = f"Restore an earlier change: see `tinsmith history list {ref} --path {change.path}`."
        raise Invalid("nothing_to_restore", f"Change {number} removed {change.path}.", hint)
    async with changing(home, workspace_id, [change.path], caller.name):
        home.workspaces.folder(workspace_id).write(change.path, content)
    await pin_imports_of(home, caller, workspace_id, change.path)
    return (await history.changes(home.database, workspace_id, path=change.path, limit=1))[0]


async def _change(home: Home, workspace_id: str, number: int) -> FileChange:
    for change in await history.changes(home.database, workspace_id, before=number + 1, limit=1):
        if change.number == number:
            return change
    raise NotFound("not_found", f"{workspace_id} has no change {number}.", "See `tinsmith history list`.")


def _workspace_id(home: Home, caller: Caller, ref: str) -> str:
    caller.require("admin")
    workspace_id = ref.partition("@")[0]
    home.workspaces.folder(workspace_id)
    return workspace_id


async def draft_id(home: Home, caller: Caller, ref: str) -> str:
    if _workspace_id(home, caller, ref) != ref:
        raise frozen(ref)
    home.workspaces.require_own(ref)
    await home.workspaces.require_draft(ref)
    return ref
