"""Specs that can be made again: from the URL that they came from, or from the tests' recordings."""

import asyncio
from dataclasses import replace

from pydantic import Field

from tinsmith.egress.notes import has_error_in_body
from tinsmith.egress.outgoing import media_type
from tinsmith.errors import Conflict, Invalid, NotFound
from tinsmith.home import Home
from tinsmith.people.caller import Caller
from tinsmith.releases.drift import Drift, spec_drift
from tinsmith.service.adding_specs import AddedSpec, add_spec, open_draft
from tinsmith.sources.converted.examples import Example, Payload
from tinsmith.sources.converted.formats import written
from tinsmith.sources.converted.inferring import infer
from tinsmith.sources.finding import Found
from tinsmith.sources.kinds import Router, source_of
from tinsmith.sources.messages import Message
from tinsmith.sources.openapi.diff import OperationChange
from tinsmith.sources.openapi.model import FORM
from tinsmith.testing import sound_recordings
from tinsmith.tools.remote_specs import find_through_gate
from tinsmith.tools.spec_versions import is_edited, update_source
from tinsmith.workspace.settings import RECORDINGS
from tinsmith.workspace.workspaces import Workspace


class UpdatedSpec(AddedSpec):
    changes: list[OperationChange]
    drift: list[Drift] = Field(description="How the tools of the active release fare with this version")
    report: str = Field(description="Both, as text")


async def save_requests(home: Home, caller: Caller, workspace_id: str, name: str) -> AddedSpec:
    """Describe the recorded requests that succeeded, and that no other spec describes."""
    draft = await open_draft(home, caller, workspace_id)
    others = Router(
        spec for spec in (await home.workspaces.catalog(draft)).specs.values() if spec.name != name
    )
    content = await asyncio.to_thread(_describe_recordings, draft, others)
    again = draft.settings.source_of(name) == RECORDINGS
    found = Found(f"{name}.json", content, source=RECORDINGS)
    return await add_spec(home, caller, workspace_id, found, name, replacing=again)


async def update_spec(
    home: Home,
    caller: Caller,
    workspace_id: str,
    name: str,
    fetched: Found | None = None,
    header: str | None = None,
) -> UpdatedSpec:
    """Replace a spec with today's version of it. The caller may have `fetched` that already.

    `header`, as "NAME: VALUE", is sent in place of the bound secret.
    """
    draft = await open_draft(home, caller, workspace_id)
    catalog = await home.workspaces.catalog(draft)
    old = None if name in catalog.errors else catalog.spec(name)
    source = update_source(catalog, name, draft.settings)
    if source is None:
        hint = "Give its new version to `tinsmith spec add --replace`."
        raise Invalid("no_source", f"{name} did not come from a URL, so it cannot be fetched again.", hint)
    if old and is_edited(old, draft.settings):
        message = f"{name} has been edited, and an update would discard the edits."
        again = (
            "save its recorded requests again"
            if source == RECORDINGS
            else "add its URL again, and replace it"
        )
        raise Conflict("spec_edited", message, f"To discard them, {again}. The history keeps your version.")
    if source == RECORDINGS:
        added = await save_requests(home, caller, workspace_id, name)
    else:
        found = fetched or await find_through_gate(home, draft, caller.name, name, source, header)
        found = replace(found, source=source)
        added = await add_spec(home, caller, workspace_id, found, name, replacing=True)
    new = (await home.workspaces.catalog(await home.workspaces.at(workspace_id, None))).spec(name)
    changes = await asyncio.to_thread(source_of(old).changes, new) if old else []
    drift = [each for each in await _drift(home, workspace_id) if each.spec == name]
    return UpdatedSpec(**dict(added), changes=changes, drift=drift, report=_report(added, changes, drift))


async def _drift(home: Home, workspace_id: str) -> list[Drift]:
    try:
        released = await home.workspaces.open(f"{workspace_id}@live")
    except NotFound:
        return []
    return await spec_drift(home, released)


def _report(spec: AddedSpec, changes: list[OperationChange], drift: list[Drift]) -> str:
    lines = [f"Updated {spec.name}." if spec.replaced else f"{spec.name} is up to date."]
    lines += [f"{'BREAKING ' * each.breaking}{each.operation}: {each.change}" for each in changes]
    lines += [
        f"The tool {each.tool} {'BREAKS' if each.breaking else 'is touched'}: {each.change} {each.why}"
        for each in drift
    ]
    return "\n".join(map(str.rstrip, lines))


def _describe_recordings(draft: Workspace, others: Router) -> bytes:
    examples = [
        Example(
            each.method,
            each.url,
            body=_payload(FORM, each.request_body),  # a recording has no request headers
            answers=[(each.status, _payload(media_type(each.headers), each.body))],
        )
        for recording in sound_recordings(draft.files).values()
        for each in recording.exchanges
        if 200 <= each.status < 300
        and not (each.rehearsed or has_error_in_body(each))
        and not others.match(Message(each.method, each.url, each.request_body))
    ]
    if not examples:
        message = "The recordings have no request that succeeded and that no spec describes."
        raise Invalid("no_operations", message, "Have the agent save a tool that calls the API first.")
    return written(RECORDINGS, infer("", examples))


def _payload(kind: str, content: bytes) -> Payload | None:
    return Payload.of(kind, content.decode(errors="replace")) if content else None
