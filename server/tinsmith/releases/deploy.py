"""Serving what was made elsewhere: importing a bundle, and `serve --frozen`."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, Field

from tinsmith.errors import Invalid
from tinsmith.files.snapshot import Snapshot
from tinsmith.home import Home
from tinsmith.people.caller import ADMIN
from tinsmith.releases import needs
from tinsmith.releases.bundle import Bundle, read_bundle, unpack
from tinsmith.releases.contents import edits_between, own_files, write_edits
from tinsmith.releases.destinations import HostDestination, destinations_of, parse_mappings, with_mappings
from tinsmith.releases.environment import as_run_here
from tinsmith.releases.freeze import freeze
from tinsmith.releases.report import ReleaseReport, report_on
from tinsmith.releases.verify import stated_settings, verify
from tinsmith.tools import history
from tinsmith.workspace.editing import editing, table
from tinsmith.workspace.release import Evidence, Needs, Release
from tinsmith.workspace.settings import SETTINGS_FILE, Settings
from tinsmith.workspace.workspaces import Workspace

logger = logging.getLogger(__name__)
_UNBOUND = 'Every use of %s will wait for a person. Under [secrets] in %s, add %s = ["HOST"], or "plain".'


class ImportPreview(BaseModel):
    """What importing a bundle would do. Its tests have not been replayed yet."""

    workspace: str
    digest: str
    destinations: list[HostDestination]
    missing: Needs = Field(description="What accepting it would add to the settings")


async def preview_import(
    home: Home, packed: bytes, *, workspace_id: str | None = None, mappings: Sequence[str] = ()
) -> ImportPreview:
    bundle = await asyncio.to_thread(unpack, packed)
    arriving, _ = await _arriving(home, bundle, workspace_id, mappings)
    catalog = await home.workspaces.catalog(arriving)
    return ImportPreview(
        workspace=arriving.id,
        digest=bundle.manifest.digest,
        destinations=destinations_of(arriving, catalog),
        missing=needs.missing(home, arriving.settings, await _real_needs(home, arriving)),
    )


async def import_bundle(
    home: Home,
    packed: bytes,
    by: str,
    *,
    workspace_id: str | None = None,
    accept: bool = False,
    mappings: Sequence[str] = (),
) -> ReleaseReport:
    """Verify a bundle and activate it. Nothing is created, stored or granted until it has passed."""
    workspaces = home.workspaces
    bundle = await asyncio.to_thread(unpack, packed)
    arriving, send_to = await _arriving(home, bundle, workspace_id, mappings)
    workspace_id = arriving.id
    evidence = await verify(home, bundle, arriving.settings.limits)
    if workspace_id not in workspaces.ids():
        workspaces.create(workspace_id)
    with editing(workspaces.folder(workspace_id)) as document:
        for host, origin in send_to.items():
            table(document, "hosts", host)["send_to"] = origin
    if accept:
        needs.adopt(home, workspace_id, await _real_needs(home, arriving))
    await _update_untouched_draft(home, workspace_id, bundle.snapshot, by)
    release = Release(**dict(evidence), created_by=by, imported_from=bundle.manifest.workspace)
    return await report_on(
        home, workspace_id, await workspaces.publish(workspace_id, release, bundle.snapshot)
    )


async def serve_frozen(
    home: Home, source: Path, *, accept: bool = False, mappings: Sequence[str] = ()
) -> ReleaseReport:
    """Serve a folder or a bundle, which nobody can change or replace while this server runs."""
    workspaces = home.workspaces
    if not source.is_dir():
        report = await import_bundle(home, read_bundle(source), ADMIN.name, accept=accept, mappings=mappings)
        workspaces.mounted[report.workspace] = workspaces.folder(report.workspace).root
        return report
    if mappings:
        message = f"{source} is never written to, so --map cannot be used."
        raise Invalid("bad_mapping", message, f"Set send_to in its {SETTINGS_FILE}.")
    workspace_id = workspaces.mount(source)
    report = await report_on(home, workspace_id, await freeze(home, workspace_id, ADMIN.name))
    _, snapshot = await workspaces.release(workspace_id, report.release)
    named = needs.variables_named(snapshot) & home.config.environ.keys()
    for name in sorted(named - workspaces.settings(workspace_id).secrets.keys()):
        logger.warning(_UNBOUND, name, source / SETTINGS_FILE, name)
    return report


async def _arriving(
    home: Home, bundle: Bundle, workspace_id: str | None, mappings: Sequence[str]
) -> tuple[Workspace, dict[str, str]]:
    """The workspace as the import would leave it, and the `send_to` that it would write for each host."""
    workspaces, workspace_id = home.workspaces, workspace_id or bundle.manifest.workspace
    workspaces.require_own(workspace_id)
    stated_settings(home, bundle.manifest)
    settings = workspaces.settings(workspace_id) if workspace_id in workspaces.ids() else Settings()
    stated = Release(
        **{name: getattr(bundle.manifest, name) for name in Evidence.model_fields}, created_by=""
    )
    arriving = Workspace(workspace_id, bundle.snapshot, settings, stated)
    send_to = parse_mappings(mappings, arriving, await workspaces.catalog(arriving))
    arriving = replace(arriving, settings=with_mappings(settings, send_to))
    home.gate.policy(arriving.settings)
    return arriving, send_to


async def _real_needs(home: Home, arriving: Workspace) -> Needs:
    assert arriving.release
    return as_run_here(arriving.release, arriving.settings, await home.workspaces.catalog(arriving)).needs


async def _update_untouched_draft(home: Home, workspace_id: str, snapshot: Snapshot, by: str) -> None:
    """Put an imported release's files in the draft, so that unfreezing gives what is being served.

    A draft with work of its own is left alone.
    """
    folder = home.workspaces.folder(workspace_id)
    draft = await asyncio.to_thread(own_files, folder)
    released = {release.digest for release in await home.workspaces.releases(workspace_id)}
    if not draft or (await asyncio.to_thread(Snapshot, draft)).digest in released:
        edits = edits_between(draft, snapshot.contents)
        async with history.changing(home, workspace_id, edits, by):
            await asyncio.to_thread(write_edits, folder, edits)
