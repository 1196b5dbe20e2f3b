"""Freezing: a snapshot of the draft is tested, and becomes a numbered, read-only release."""

import asyncio
import os
from collections.abc import Collection, Mapping
from contextlib import suppress

from tinsmith.egress.scrub import MIN_SECRET_LENGTH
from tinsmith.errors import Conflict, TinsmithError, restored
from tinsmith.files.layer import Layer
from tinsmith.home import Home
from tinsmith.library.registry import tested_now
from tinsmith.releases.contents import colliding, draft_files
from tinsmith.releases.drift import broken_tools
from tinsmith.releases.evidence import Examination, examine, require_passing
from tinsmith.runs.shapes import RunOptions, new_id
from tinsmith.sources.asking import require_fit_to_release
from tinsmith.testing import TestResult, sound_recordings
from tinsmith.testing.draft import TEST, TestOptions
from tinsmith.testing.gaps import untested_writes
from tinsmith.testing.masking import masked
from tinsmith.testing.recordings import FOLDER
from tinsmith.testing.registration import register
from tinsmith.tools.access import TESTS_FILE
from tinsmith.tools.context import inspection
from tinsmith.workspace.release import Release
from tinsmith.workspace.workspaces import Workspace, WorkspaceState


async def freeze(home: Home, workspace_id: str, by: str) -> Release:
    """Test the draft, and make it the active release. A frozen workspace just gives its active release."""
    workspaces = home.workspaces
    served = await workspaces.open(workspace_id)
    if served.release and workspace_id not in workspaces.mounted:
        return served.release
    draft = await workspaces.at(workspace_id, None)
    found = await _examine_recorded(home, draft, by, keep=workspace_id not in workspaces.mounted)
    require_passing(found.report, f"{workspace_id} was not frozen")
    await register(inspection(home, draft, by), found.report)
    return await _publish(home, workspace_id, found, by)


async def preview(home: Home, workspace_id: str, by: str) -> Workspace:
    """The release that a freeze would make, even with failing tests. Nothing of it is kept."""
    draft = await home.workspaces.at(workspace_id, None)
    return await _candidate(home, workspace_id, await _examine_recorded(home, draft, by, keep=False), by)


async def unfreeze(home: Home, workspace_id: str, by: str) -> WorkspaceState:
    """Go back to the draft.

    If it came in a bundle or a proposal, its tests are replayed to fill the library.
    """
    state = await home.workspaces.change_state(workspace_id, frozen=False)
    with suppress(TinsmithError):  # a broken draft must still open, to be mended
        draft = await home.workspaces.at(workspace_id, None)
        if draft.files.stat(TESTS_FILE) and not await tested_now(home.database, draft):
            await register(inspection(home, draft, by), (await examine_draft(home, draft)).report)
    return state


async def release_files(
    home: Home, workspace_id: str, files: Mapping[str, bytes], by: str, *, replacing: int
) -> Release:
    """Test these files and make them the active release. The draft is neither read nor changed."""
    found = await examine(home, workspace_id, files, home.workspaces.settings(workspace_id))
    require_passing(found.report, f"{workspace_id} stays at release {replacing}")
    return await _publish(home, workspace_id, found, by, replacing)


async def _publish(
    home: Home, workspace_id: str, found: Examination, by: str, replacing: int | None = None
) -> Release:
    """Store a release and activate it. It is kept for good and sent to others, so it must hold no secret."""
    if path := colliding(found.snapshot.contents):
        message = f"{path} has the name of another file or folder, on systems that ignore case."
        raise Conflict("colliding_names", message, "Rename one of them.")
    for name in home.workspaces.settings(workspace_id).bound_secrets:
        value = os.fsencode(home.config.environ.get(name, "").strip())
        for path, content in found.snapshot.contents.items() if len(value) >= MIN_SECRET_LENGTH else ():
            if value in content:
                hint = f'Take it out. Code gets it with Deno.env.get("{name}").'
                raise Conflict("secret_in_file", f"{path} holds the value of {name}.", hint)
    candidate = await _candidate(home, workspace_id, found, by)
    specs, settings = (await home.workspaces.catalog(candidate)).specs, candidate.settings
    for api, url in (settings.base_urls | found.evidence.needs.base_urls).items():
        require_fit_to_release(url, specs.get(api), lists_itself=api in settings.listing_urls)
    release = candidate.release
    assert release
    return await home.workspaces.publish(workspace_id, release, found.snapshot, replacing=replacing)


async def _candidate(home: Home, workspace_id: str, found: Examination, by: str) -> Workspace:
    """The release, before it has a number."""
    workspaces = home.workspaces
    live = (await workspaces.state(workspace_id)).release
    release = Release(
        **dict(found.evidence),
        created_by=by,
        untested_writes=found.report.untested_writes,
        replaced=live or 0,
    )
    candidate = Workspace(workspace_id, found.snapshot, workspaces.settings(workspace_id), release)
    if live:
        release.broken = await broken_tools(
            home, candidate, (await workspaces.release(workspace_id, live))[0]
        )
    return candidate


async def _examine_recorded(home: Home, draft: Workspace, by: str, *, keep: bool) -> Examination:
    """Test the draft, recording first whatever it lacks. The draft gets those recordings only with `keep`."""
    found = await examine_draft(home, draft)
    unmasked = await asyncio.to_thread(_is_unmasked, found, draft.settings.mask)
    if unmasked or any(map(_lacks_recording, found.report.tests)):
        found = await _record_and_examine(home, draft, by, () if keep else (new_id("recordings"),))
    found.report.untested_writes = await untested_writes(inspection(home, draft, by), found.report)
    return found


async def examine_draft(home: Home, draft: Workspace) -> Examination:
    """Test the draft as it would be released. Unused recordings are left out, as they hold real data."""
    files = await draft_files(home, draft)
    found = await examine(home, draft.id, files, draft.settings)
    unused = {
        entry.path for entry in found.snapshot.entries(FOLDER) if not entry.is_dir
    } - found.report.sources.keys()
    if found.failures or not unused:
        return found
    return await examine(home, draft.id, {p: files[p] for p in files if p not in unused}, draft.settings)


def _is_unmasked(found: Examination, fields: Collection[str]) -> bool:
    """Whether a recording is from before `mask` named one of its fields. Raises if it cannot be masked."""
    code = "\n".join(text for path, text in found.report.sources.items() if not path.startswith(f"{FOLDER}/"))
    recordings = sound_recordings(found.snapshot).values() if fields else ()
    return any(masked(recording, fields, code) != recording for recording in recordings)


def _lacks_recording(test: TestResult) -> bool:
    code = test.error and test.error.code
    return code == "not_recorded" or (
        code not in (None, "bad_workflow", "bad_contract") and test.recording is None
    )


async def _record_and_examine(home: Home, draft: Workspace, by: str, layers: tuple[str, ...]) -> Examination:
    """Record the tests in a run, and test the draft again. Recording sends reads, and no write."""
    draft = home.workspaces.under(draft, layers)
    try:
        run = await home.runner.perform(
            TEST.new(TestOptions(), workspace=draft.id, caller=by, terms=RunOptions(layers=layers))
        )
        if run.output is None:
            waiting = {
                "code": "tests_waiting",
                "message": f"Recording the tests waits for a person, in {run.id}.",
            }
            raise restored(**run.error.model_dump() if run.error else waiting)
        found = await examine_draft(home, draft)
        if (recorded := TEST.output_of(run)).failed:
            found.report.tests = recorded.tests  # they say why, where a replay only misses their recordings
        return found
    finally:
        if isinstance(draft.files, Layer):
            draft.files.discard()
