"""Drift: which tools a change in a spec touches, and which of those it breaks."""

import asyncio
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import BaseModel, Field

from tinsmith.egress.exchange import Exchange
from tinsmith.egress.moves import Moves, sent_elsewhere
from tinsmith.egress.outgoing import media_type
from tinsmith.errors import Invalid, NotFound
from tinsmith.home import Home
from tinsmith.library.extract import Extractor
from tinsmith.releases.environment import moves_of
from tinsmith.releases.evidence import Classifier, replay_context
from tinsmith.releases.fields import Holder, holders_by_schema, objects_at
from tinsmith.releases.needs import as_settings
from tinsmith.releases.probe import Probe, Reliance, json_of, open_probe
from tinsmith.releases.touching import ChangeGroup, grouped, touching
from tinsmith.sources.kinds import source_of
from tinsmith.sources.names import names_word
from tinsmith.sources.openapi.diff import OperationChange
from tinsmith.sources.openapi.model import Operation, essence, is_json
from tinsmith.sources.openapi.spec import Spec
from tinsmith.testing import sound_recordings
from tinsmith.tools.access import TOOLS_FILE
from tinsmith.tools.context import Context
from tinsmith.tools.own import describe
from tinsmith.workspace.catalog import Catalog
from tinsmith.workspace.release import BrokenTool, Release, ReleasedTool
from tinsmith.workspace.workspaces import Workspace

Verdict = tuple[bool, str]
RELIANCES: dict[Reliance, Verdict] = {
    "reads": (True, "It reads that field."),
    "passes_on": (False, "It passes that field on without reading it."),
    "ignores": (False, "It does not read that field."),
    "unknown": (False, "Nothing shows that it reads that field."),
}


class Drift(BaseModel):
    tool: str
    operation: str
    change: str
    breaking: bool = Field(description="Whether it breaks this tool")
    checked: bool = Field(True, description="False if the saved spec was used, since none was fetched")
    unreachable: bool = Field(False, description="The API describes itself, and did not do so today")
    why: str = ""
    field: str | None = None
    spec: str | None = None


@dataclass(frozen=True)
class _User:
    """A tool that uses a changed operation, with its source and its recorded requests to that operation."""

    tool: ReleasedTool
    source: str
    operation: Operation | None
    exchanges: list[Exchange]


async def spec_drift(home: Home, released: Workspace, today: Catalog | None = None) -> list[Drift]:
    """Compare today's specs, by default the draft's, with a release's. What breaks a tool comes first."""
    assert released.release
    today = today or await home.workspaces.catalog(await home.workspaces.at(released.id, None))
    found = await _drift(home, released, released, today)
    for since in sorted({each.since for each in released.release.broken}):
        found += [each for each in await _unmended(home, released, since, today) if each not in found]
    return sorted(found, key=lambda drift: not drift.breaking)


async def broken_tools(home: Home, candidate: Workspace, live: Release) -> list[BrokenTool]:
    """The tools of a release to be that are still broken by changes in the specs since the live one.

    The new release has today's specs, so comparing it with them would show no drift.
    """
    specs, found = await home.workspaces.catalog(candidate), {}
    for since in sorted({live.release, *(each.since for each in live.broken)}):
        for each in await _unmended(home, candidate, since, specs):
            facts = each.model_dump(include={"tool", "operation", "change"})
            found[each.tool, each.operation, each.change] = BrokenTool(since=since, **facts)
    return list(found.values())


async def _unmended(home: Home, released: Workspace, since: int, today: Catalog) -> list[Drift]:
    """How today's specs break the tools that are still as they were built for an earlier release."""
    try:
        found = await _drift(home, released, await home.workspaces.at(released.id, since), today)
    except (NotFound, Invalid):  # a spec is gone or unreadable, which leaves nothing to compare
        return []
    return [each for each in found if each.breaking]


async def _drift(home: Home, released: Workspace, baseline: Workspace, today: Catalog) -> list[Drift]:
    """How the tools of `released` fare, with the changes from the specs of `baseline` to today's."""
    assert released.release and baseline.release
    tools, old = released.release.tools, await home.workspaces.catalog(baseline)
    used = {use.spec for tool in baseline.release.tools for use in tool.operations} | today.specs.keys()
    send_to = sent_elsewhere(released.settings)
    changes = [
        group
        for name, spec in old.specs.items()
        if name in used
        for group in await asyncio.to_thread(_changes, spec, today, send_to)
    ]
    if not changes:
        return []
    # Recordings were made with the base URLs of their day.
    then = replace(baseline, settings=as_settings(released.release.needs))
    classify = Classifier(await home.workspaces.catalog(then), then.settings)
    context, earlier = _replaying(home, released), _replaying(home, baseline)
    sources, old_sources = await _sources(context), await _sources(earlier)
    old_times = {each.time for kept in sound_recordings(baseline.files).values() for each in kept.exchanges}
    today = today.with_aliases(moves_of(released.release, released.settings, today).urls)
    found = []
    async with open_probe(context) as probe:
        for tool in tools:
            source, made = sources[tool.name], [(classify(each), each) for each in probe.exchanges(tool.name)]
            for group, own in await asyncio.to_thread(touching, changes, tool, source, made, old):
                reworked = source != old_sources.get(tool.name) and old_times.isdisjoint(e.time for e in own)
                if reworked and all(today.match(each.method, each.url) for each in own):
                    continue
                for change in group.changes:
                    breaking, why = await _judge(change, _User(tool, source, group.operation, own), probe)
                    if not own:
                        why = f"No test makes this request, so it is judged from the source. {why}".strip()
                    facts = change.model_dump(include={"operation", "change", "field"})
                    if own and not group.operation:  # a type has changed, and this is how the tool reaches it
                        facts["operation"] = classify(own[0]).operation
                    found.append(Drift(tool=tool.name, breaking=breaking, why=why, spec=group.spec, **facts))
    return found


def _replaying(home: Home, released: Workspace) -> Context:
    return replay_context(home, released, sound_recordings(released.files).values())


def _changes(old: Spec, today: Catalog, send_to: Moves) -> list[ChangeGroup]:
    """How a spec differs today. A renamed spec is found by its title; one that is broken or gone raises."""
    namesakes = [spec for spec in today.specs.values() if spec.title == old.title]
    renamed = old.name not in today.specs | today.errors and len(namesakes) == 1
    new = namesakes[0] if renamed else today.spec(old.name)
    return grouped(old, source_of(_as_served(old, send_to)).changes(_as_served(new, send_to)))


def _as_served(spec: Spec, send_to: Moves) -> Spec:
    """The spec with the host that its requests reach here, so one fetched from there is no change."""
    real = send_to.urls(spec.base_url or spec.api.server)
    return Spec(spec.name, spec.api, real[0]) if real else spec


async def _sources(context: Context) -> dict[str, str]:
    """Each tool's code, with that of the helpers and tools that it rests on."""
    assert context.workspace.release
    tools = context.workspace.release.tools
    extractor = Extractor((await describe(context, TOOLS_FILE)).sources)
    return await asyncio.to_thread(lambda: {tool.name: extractor.logic(tool.name) for tool in tools})


async def _judge(change: OperationChange, user: _User, probe: Probe) -> Verdict:
    if not change.breaking:
        return False, ""
    if change.media_type and user.exchanges:
        uses = any(_has_media_type(exchange, change.place, change.media_type) for exchange in user.exchanges)
        return uses, "" if uses else "It uses another type."
    if change.required and change.field is None and user.exchanges:
        lacks = not all(exchange.request_body for exchange in user.exchanges)
        return lacks, "It sends none." if lacks else "It sends one."
    if change.field is None or change.place is None or change.place == "path":
        return True, ""
    if change.place == "response":
        return await _judge_response_field(change.field, user, probe)
    return _judge_request_field(change.field, change.place, user, required=change.required)


async def _judge_response_field(field: str, user: _User, probe: Probe) -> Verdict:
    *parents, name = field.split(".")
    keys = {exchange.key for exchange in user.exchanges}

    def find(exchange: Exchange, data: Any) -> Iterator[Holder]:
        if user.operation and exchange.key in keys:
            yield from holders_by_schema(user.operation, data, tuple(parents))

    reliance = await probe.reliance(user.tool.name, name, find)
    if reliance == "unknown" and names_word(user.source, name):
        return True, "Its code names that field, which no recording holds."
    if reliance == "ignores" and names_word(user.source, name):
        return False, "Its tests never read that field. Its code has the name, so check its other branches."
    return RELIANCES[reliance]


def _judge_request_field(field: str, place: str, user: _User, *, required: bool) -> Verdict:
    *parents, name = field.split(".")
    if place in ("header", "cookie") or not user.exchanges:
        sent = [names_word(user.source.lower(), name.lower())]  # recordings hold no request headers
    else:
        sent = [
            name in holder for each in user.exchanges for holder in objects_at(_sent(each, place), parents)
        ]
    if required:
        return (False, "It sends that already.") if all(sent) else (True, "It does not always send that.")
    if any(sent):
        return True, "It sends that."
    properties, needed = (user.tool.parameters.get(key) or () for key in ("properties", "required"))
    if name in properties and name not in needed:
        return True, f"It takes an optional `{name}`, which its tests leave out."
    return False, "It does not send that."


def _sent(exchange: Exchange, place: str) -> Any:
    """The query or the body, as data."""
    if place == "request" and (data := json_of(exchange.request_body)) is not None:
        return data
    text = (
        exchange.request_body.decode(errors="replace") if place == "request" else urlsplit(exchange.url).query
    )
    names = re.findall(r'; name="([^"]*)"', text) or [
        name for name, _ in parse_qsl(text, keep_blank_values=True)
    ]
    fields: Holder = {}
    for name in names:
        holder = fields
        for step in re.findall(r"[^\[\].]+", name):  # filter[state] and filter.state are nested
            holder = holder.setdefault(step, {})
        fields.setdefault(name, {})
    return fields


def _has_media_type(exchange: Exchange, side: str | None, gone: str) -> bool:
    if side == "response":
        return media_type(exchange.headers) == essence(gone)
    return bool(exchange.request_body) and is_json(gone) == (json_of(exchange.request_body) is not None)
