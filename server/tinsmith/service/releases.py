"""Freezing, reviewing, moving and activating releases, and finding where their APIs have drifted."""

import asyncio
from collections.abc import Sequence

from tinsmith.errors import Conflict
from tinsmith.files.snapshot import Snapshot
from tinsmith.home import Home
from tinsmith.improve.repair import REPAIR, repair_terms
from tinsmith.people.caller import Caller
from tinsmith.releases import bundle, deploy
from tinsmith.releases import freeze as freezing
from tinsmith.releases.diff import diff_contents, findings_between
from tinsmith.releases.drift import Drift
from tinsmith.releases.live import LIVE, LiveReport
from tinsmith.releases.permissions import ToolPermissions, permissions_of
from tinsmith.releases.report import ReleaseDiff, ReleaseReport, ReleaseSummary, report_on, summary_of
from tinsmith.releases.servers import drift_today
from tinsmith.releases.warnings import warnings_about
from tinsmith.runs.holds import GOING
from tinsmith.runs.kinds import RunInput
from tinsmith.runs.shapes import Run
from tinsmith.service.calls import new_run
from tinsmith.store.tables.runs import runs
from tinsmith.workspace.release import Release
from tinsmith.workspace.workspaces import Workspace, WorkspaceState, frozen

DRAFT = "draft"


async def freeze(home: Home, caller: Caller, workspace_id: str) -> ReleaseReport:
    """Failing tests refuse it. Tests with no recording are recorded first, which sends no write."""
    _require_changeable(home, caller, workspace_id)
    return await report_on(home, workspace_id, await freezing.freeze(home, workspace_id, caller.name))


async def unfreeze(home: Home, caller: Caller, workspace_id: str) -> WorkspaceState:
    """The draft can be edited again. Callers go on getting the active release."""
    _require_changeable(home, caller, workspace_id)
    return await freezing.unfreeze(home, workspace_id, caller.name)


async def list_releases(
    home: Home, caller: Caller, workspace_id: str, *, limit: int | None = None, before: int | None = None
) -> list[ReleaseSummary]:
    """Newest first."""
    caller.require("admin")
    state = await home.workspaces.state(workspace_id.partition("@")[0])
    releases = await home.workspaces.releases(state.id, limit=limit, before=before)
    return [summary_of(release, state.release) for release in releases]


async def get_release(home: Home, caller: Caller, workspace_id: str, number: int | str) -> ReleaseReport:
    """Here and below, `number` may be "live"."""
    release, _ = await _release(home, caller, workspace_id, number)
    return await report_on(home, workspace_id, release)


async def activate(home: Home, caller: Caller, workspace_id: str, number: int | str) -> ReleaseReport:
    _require_changeable(home, caller, workspace_id)
    release, _ = await _release(home, caller, workspace_id, number)
    await home.workspaces.change_state(workspace_id, release=release.release)
    return await report_on(home, workspace_id, release)


async def delete_release(home: Home, caller: Caller, workspace_id: str, number: int | str) -> None:
    """Delete a release that is not live, and on which no run is under way. Its runs and their audit stay."""
    _require_changeable(home, caller, workspace_id)
    release, _ = await _release(home, caller, workspace_id, number)
    going = await home.run_store.select(runs.c.workspace == workspace_id, GOING, large_outputs=False)
    for run in going:
        if run.release == release.release:
            message = f"Run {run.id} is under way on release {run.release}."
            raise Conflict("release_in_use", message, "Let it end, or cancel it.", run=run.id)
    await home.workspaces.delete_release(workspace_id, release.release)


async def diff(
    home: Home, caller: Caller, workspace_id: str, new: int | str, old: int | str | None = None
) -> ReleaseDiff:
    """Either side may be "draft". With no `old`: the release that `new` replaced, or would."""
    after = await _version(home, caller, workspace_id, new)
    assert after.release
    nothing = Release(digest="", files={}, tools=[], created_by="")
    old = old or (await home.workspaces.predecessor(after.id, after.release) or nothing).release
    before = await _version(home, caller, workspace_id, old) if old else None
    warnings = await warnings_about(home, after, await permissions_of(home, after)) if new == DRAFT else []
    return ReleaseDiff(
        old=_name(before) if before else "nothing",
        new=_name(after),
        findings=findings_between((before and before.release) or nothing, after.release),
        files=await diff_contents(home, workspace_id, _snapshot(before), _snapshot(after)),
        warnings=[warning for warning in warnings if warning.code != "new_write"],  # the findings have those
    )


async def permissions(home: Home, caller: Caller, ref: str) -> dict[str, ToolPermissions]:
    """Of each tool of a release. A draft has no evidence, so nothing is said of its tools."""
    workspace = await home.workspaces.open(caller.reach(ref))
    return await permissions_of(home, workspace) if workspace.release else {}


async def export_bundle(
    home: Home, caller: Caller, workspace_id: str, number: int | str
) -> tuple[str, bytes]:
    """A file name, and the bundle."""
    release, snapshot = await _release(home, caller, workspace_id, number)
    packed = await asyncio.to_thread(bundle.pack, workspace_id, release, snapshot)
    return f"{workspace_id}-{release.release}.tar.gz", packed


async def import_bundle(
    home: Home,
    caller: Caller,
    workspace_id: str | None,
    packed: bytes,
    *,
    accept: bool = False,
    mappings: Sequence[str] = (),
) -> ReleaseReport:
    """With no id, into the workspace that the bundle names. Either is created if need be."""
    caller.require("admin")
    return await deploy.import_bundle(
        home, packed, caller.name, workspace_id=workspace_id, accept=accept, mappings=mappings
    )


async def preview_import(
    home: Home, caller: Caller, workspace_id: str | None, packed: bytes, *, mappings: Sequence[str] = ()
) -> deploy.ImportPreview:
    """It changes nothing."""
    caller.require("admin")
    return await deploy.preview_import(home, packed, workspace_id=workspace_id, mappings=mappings)


async def drift(home: Home, caller: Caller, ref: str) -> list[Drift]:
    """Today's specs against the active release's, or those of `id@N`."""
    caller.require("admin")
    return await drift_today(
        home, await home.workspaces.open(ref if "@" in ref else f"{ref}@live"), caller.name
    )


async def test_live(home: Home, caller: Caller, ref: str) -> LiveReport:
    caller.require("admin")
    run = await home.runner.perform(
        new_run(LIVE, RunInput(), await home.workspaces.open(ref), caller, rehearse=True)
    )
    run = await home.run_store.wait(run.id, through_approvals=True)
    if run.status != "succeeded":
        raise Conflict(
            **run.error.model_dump() if run.error else {"code": run.status, "message": "It was cancelled."}
        )
    return LIVE.output_of(run)


async def repair(home: Home, caller: Caller, workspace_id: str) -> Run:
    """It runs in the background. Its output names the proposal, if there is one."""
    _require_changeable(home, caller, workspace_id)
    home.workspaces.settings(workspace_id)
    return await home.runner.start(
        REPAIR.new(RunInput(), workspace=workspace_id, caller=caller.name, terms=repair_terms())
    )


def _require_changeable(home: Home, caller: Caller, workspace_id: str) -> None:
    caller.require("admin")
    home.workspaces.require_own(workspace_id)
    if "@" in workspace_id:
        raise frozen(workspace_id[:100])


async def _release(
    home: Home, caller: Caller, workspace_id: str, number: int | str
) -> tuple[Release, Snapshot]:
    caller.require("admin")
    workspace = await home.workspaces.open(f"{workspace_id}@{number}")
    assert workspace.release
    return await home.workspaces.release(workspace_id, workspace.release.release)


async def _version(home: Home, caller: Caller, workspace_id: str, number: int | str) -> Workspace:
    caller.require("admin")
    if number == DRAFT:
        return await freezing.preview(home, workspace_id, caller.name)
    return await home.workspaces.open(f"{workspace_id}@{number}")


def _name(version: Workspace) -> str:
    number = version.release and version.release.release
    return f"{version.id}@{number}" if number else f"{version.id} (draft)"


def _snapshot(version: Workspace | None) -> Snapshot:
    return version.files if version and isinstance(version.files, Snapshot) else Snapshot({})
