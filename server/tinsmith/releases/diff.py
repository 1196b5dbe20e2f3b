"""What changed from one release to another: first what it can now do, then the text."""

import asyncio
from collections.abc import Iterator
from typing import Any, Literal, get_args

import orjson
from pydantic import BaseModel, Field

from tinsmith.files.snapshot import Snapshot
from tinsmith.files.text_diff import FileDiff, diff_files
from tinsmith.home import Home
from tinsmith.packages import pins
from tinsmith.releases.contents import spec_paths
from tinsmith.tools.access import PROMPT_FILE
from tinsmith.workspace.release import Evidence, Needs, ReleasedTool, UsedOperation
from tinsmith.workspace.settings import Settings
from tinsmith.workspace.workspaces import Workspace

Weight = Literal["write", "access", "evidence", "contract", "other"]
"""The weightiest first."""
_NEEDS = {
    "hosts": "the host",
    "writes": "a grant for",
    "tool_writes": "grants for",
    "reads": "to count as a read",
    "writing_gets": "to count as a write",
    "graphql": "the GraphQL endpoint",
    "secrets": "the variable",
    "base_urls": "a base URL for",
    "schedules": "a schedule for",
}


class ReleaseDifference(BaseModel):
    weight: Weight = Field(
        description="A new write, wider access, lost evidence, a changed contract, or other"
    )
    tool: str | None = None
    text: str


def findings_between(old: Evidence, new: Evidence) -> list[ReleaseDifference]:
    before, after = ({tool.name: tool for tool in side.tools} for side in (old, new))
    found = [
        ReleaseDifference(weight=weight, tool=name, text=f"`{name}` {text}")
        for name in after | before
        for weight, text in _tool_findings(before.get(name), after.get(name))
    ]
    found += _need_findings(old.needs, new.needs)
    found += _package_findings(old, new)
    if old.files.get(PROMPT_FILE) != new.files.get(PROMPT_FILE):
        found.append(ReleaseDifference(weight="contract", text=f"The instructions in {PROMPT_FILE} changed"))
    return sorted(found, key=lambda finding: get_args(Weight).index(finding.weight))


async def diff_contents(home: Home, workspace_id: str, old: Snapshot, new: Snapshot) -> list[FileDiff]:
    """The text diff of two releases.

    A spec or a package is only named, since its text would bury the code.
    """
    specs: set[str] = set()
    for snapshot in (old, new):
        specs |= await spec_paths(home, Workspace(workspace_id, snapshot, Settings()))
    unshown = dict.fromkeys(specs, "a spec, whose drift says what has changed")
    unshown |= dict.fromkeys(filter(pins.is_bundle, {*old.contents, *new.contents}), "a package's code")
    return await asyncio.to_thread(diff_files, old.contents, new.contents, unshown)


def _tool_findings(old: ReleasedTool | None, new: ReleasedTool | None) -> Iterator[tuple[Weight, str]]:
    if new is None:
        yield "contract", "was removed"
        return
    if old is None:
        yield ("contract", "is new") if new.tested else ("evidence", f"is new, and untested: {new.reason}")
    elif old.tested != new.tested:
        yield ("other", "is now tested") if new.tested else ("evidence", f"is now untested: {new.reason}")
    before, after = _by_rule(old), _by_rule(new)
    hosts = {use.host for use in before.values()}
    for rule, use in after.items():
        if rule not in before:
            where = f" on {use.host}" if use.spec and hosts and use.host not in hosts else ""
            how = " (rehearsed, never sent)" if use.rehearsed else ""
            yield "write" if use.write else "access", f"gains `{use.title}`{where}{how}"
        elif use.rehearsed and not before[rule].rehearsed:
            yield "evidence", f"now only rehearses `{use.title}`"
    yield from (
        ("other", f"no longer uses `{use.title}`") for rule, use in before.items() if rule not in after
    )
    if old:
        yield from (("evidence", f"lost the test {name!r}") for name in old.tests if name not in new.tests)
        yield from (("contract", text) for text in _contract_changes(old, new))


def _by_rule(tool: ReleasedTool | None) -> dict[tuple[str, bool], UsedOperation]:
    return {(use.rule, use.write): use for use in (tool.operations if tool else ())}


def _contract_changes(old: ReleasedTool, new: ReleasedTool) -> list[str]:
    before, after = _parameters(old), _parameters(new)
    changes = [f"no longer takes `{name}`" for name in before if name not in after]
    for name, (required, schema) in after.items():
        if name not in before or required != before[name][0]:
            changes.append(f"now {'requires' if required else 'takes an optional'} `{name}`")
        elif schema != before[name][1]:
            changes.append(f"takes a different `{name}`: {_spelled(schema)}")
    if not changes and old.parameters != new.parameters:
        changes.append("has different parameters")
    return changes + ["has a new description"] * (old.description != new.description)


def _parameters(tool: ReleasedTool) -> dict[str, tuple[bool, Any]]:
    properties, required = tool.parameters.get("properties"), tool.parameters.get("required")
    return {
        name: (isinstance(required, list) and name in required, schema)
        for name, schema in (properties.items() if isinstance(properties, dict) else ())
    }


def _need_findings(old: Needs, new: Needs) -> Iterator[ReleaseDifference]:
    for field, noun in _NEEDS.items():
        before, after = (_as_mapping(getattr(needs, field)) for needs in (old, new))
        for name, value in after.items():
            if name not in before or before[name] != value:
                detail = "" if value is None else f": {_spelled(value)}"
                yield ReleaseDifference(weight="access", text=f"It now needs {noun} `{name}`{detail}")
        for name in before:
            if name not in after:
                yield ReleaseDifference(weight="other", text=f"It no longer needs {noun} `{name}`")


def _package_findings(old: Evidence, new: Evidence) -> Iterator[ReleaseDifference]:
    before, after = pins.digests_by_package(old.files), pins.digests_by_package(new.files)
    for name, digests in after.items():
        if name not in before:
            yield ReleaseDifference(weight="access", text=f"It now uses the package `{name}`")
        elif digests != before[name]:
            yield ReleaseDifference(weight="access", text=f"The code of the package `{name}` changed")
    for name in before:
        if name not in after:
            yield ReleaseDifference(weight="other", text=f"It no longer uses the package `{name}`")


def _as_mapping(need: list[str] | dict[str, Any]) -> dict[str, Any]:
    return need if isinstance(need, dict) else dict.fromkeys(need)


def _spelled(value: Any) -> str:
    return orjson.dumps(value).decode()
