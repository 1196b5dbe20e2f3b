"""What each tool of a release may write under today's settings. Every report shows this one answer."""

import asyncio
from collections.abc import Iterator
from typing import Literal
from weakref import WeakKeyDictionary

from pydantic import BaseModel, Field

from tinsmith.egress.allowances import counted_as_reads, reachable, unasked_writes
from tinsmith.egress.outgoing import Outgoing, prepare
from tinsmith.egress.overlap import common, fewest, holds, sample, spelled
from tinsmith.egress.policy import Policy
from tinsmith.egress.rules import Rule, parse_rule
from tinsmith.files.base import Files
from tinsmith.home import Home
from tinsmith.packages import pins
from tinsmith.releases.environment import as_run_here
from tinsmith.testing.code_writes import Mentions, mentions_by_tool
from tinsmith.tools.access import CODE_SUFFIXES
from tinsmith.workspace.release import Release, ReleasedTool, UsedOperation
from tinsmith.workspace.workspaces import Workspace

Outcome = Literal["granted", "partly", "asks", "refused"]
_A_QUERY = [("content-type", "application/json")], b'{"query": "{ a }"}'
_mentions: WeakKeyDictionary[Files, dict[str, Mentions]] = WeakKeyDictionary()


class WritePermission(BaseModel):
    rule: str
    outcome: Outcome = Field(description="`granted` never asks; `partly` asks for all but `only`")
    only: list[str] = []
    seen: UsedOperation | None = Field(None, description="How its tests made it, if they did")


class ToolPermissions(BaseModel):
    writes: list[WritePermission] = Field(description="Any write that is not here asks a person")
    unmade: list[str] = Field(description="Writes that its code seems to make, and that no test does")
    only_reads: bool = Field(description="It is tested, and nothing shows or grants it a write")


async def permissions_of(home: Home, released: Workspace) -> dict[str, ToolPermissions]:
    """What each tool of a release may do, by tool. The rules name the hosts that it reaches here."""
    assert released.release
    policy, found = home.gate.policy(released.settings), {}
    reads = counted_as_reads(policy)
    catalog, files = await home.workspaces.catalog(released), released.files.bottom
    here = as_run_here(released.release, released.settings, catalog)
    if files not in _mentions:
        _mentions[files] = await asyncio.to_thread(_read_code, files, released.release)
    for tool, as_run in zip(released.release.tools, here.tools, strict=True):
        writes = writes_of(policy, as_run)
        known = [*reads, *(parse_rule(write.rule) for write in writes)]
        unmade = _mentions[files][tool.name].unmade_writes(catalog, tool.operations, known)
        only_reads = tool.tested and not (writes or unmade)
        found[tool.name] = ToolPermissions(writes=writes, unmade=unmade, only_reads=only_reads)
    return found


def _read_code(files: Files, release: Release) -> dict[str, Mentions]:
    code = (path for path in release.files if path.endswith(CODE_SUFFIXES) and not pins.is_bundle(path))
    return mentions_by_tool({path: files.text(path) for path in code}, (tool.name for tool in release.tools))


def writes_of(policy: Policy, tool: ReleasedTool) -> list[WritePermission]:
    """The writes that a tool's tests made, and then any others that it is granted, each with its outcome."""
    granted, places = unasked_writes(policy, tool.name, frozenset(tool.writes)), reachable(policy)
    passing, writes = [*granted, *counted_as_reads(policy)], []
    for rule, use in _seen_writes(policy, tool):
        part = fewest(common([rule], passing))
        if holds(part, rule):
            writes.append(WritePermission(rule=spelled(rule), outcome="granted", seen=use))
        else:
            outcome: Outcome = "partly" if part else "asks" if common([rule], places) else "refused"
            only = list(map(spelled, part))
            writes.append(WritePermission(rule=spelled(rule), outcome=outcome, only=only, seen=use))
    listed = [parse_rule(write.rule) for write in writes]
    others = (rule for rule in granted if not holds(listed, rule))
    return writes + [WritePermission(rule=spelled(rule), outcome="granted") for rule in others]


def _seen_writes(policy: Policy, tool: ReleasedTool) -> Iterator[tuple[Rule, UsedOperation]]:
    """The writes that a tool's tests made, and any of their reads that the settings now count as writes."""
    for use in tool.operations:
        rule = parse_rule(use.rule)
        if use.write:
            yield rule, use
        elif use.query or (rule.fields and holds(policy.reads, rule)):
            continue
        elif write := policy.as_declared_write(_request_like(use.method, rule)):
            yield parse_rule(f"{write.method} {use.rule.partition(' ')[2]}"), use


def _request_like(method: str, rule: Rule) -> Outgoing:
    """A request that fits a rule. Its body is a query, which only a GraphQL endpoint looks at."""
    return prepare(method, sample(rule).url, *_A_QUERY)
