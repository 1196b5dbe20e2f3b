"""A release as its reviewer sees it: its evidence, set against today's settings."""

import asyncio
from collections import Counter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from pydantic import BaseModel, Field

from tinsmith.egress.allowances import counted_as_reads, reachable
from tinsmith.egress.overlap import spelled
from tinsmith.files.base import Files
from tinsmith.files.text_diff import FileDiff
from tinsmith.home import Home
from tinsmith.releases import needs
from tinsmith.releases.destinations import HostDestination, destinations_of
from tinsmith.releases.diff import ReleaseDifference
from tinsmith.releases.environment import as_run_here
from tinsmith.releases.permissions import ToolPermissions, permissions_of
from tinsmith.releases.warnings import ReleaseWarning, warnings_about
from tinsmith.testing import sound_recordings
from tinsmith.testing.private import private_in
from tinsmith.workspace.release import Needs, Release
from tinsmith.workspace.settings import PrivateKind


class AskingWrite(BaseModel):
    tool: str
    rule: str


class ReleaseReport(Release):
    """A release, with what it may do under today's settings.

    Its rules name the hosts that it reaches here.
    """

    workspace: str
    active: bool
    untested: list[str] = Field(description="Tools with no evidence")
    switched_off: list[str]
    from_real_calls: list[str] = Field(description="The tests that replay a call which was really made")
    private: dict[PrivateKind, int] = Field(
        description="How many private values its recordings hold in clear"
    )
    asks: list[AskingWrite] = Field(description="Seen writes that will still wait for a person")
    permissions: dict[str, ToolPermissions] = Field(description="What each tool may write, by its name")
    may_read: list[str] = Field(description="What any of its tools may read, whatever their tests did")
    warnings: list[ReleaseWarning]
    missing: Needs = Field(description="What it needs and the settings do not give")
    destinations: list[HostDestination]


class ReleaseDiff(BaseModel):
    old: str
    new: str
    findings: list[ReleaseDifference] = Field(description="The weightiest first")
    files: list[FileDiff]
    warnings: list[ReleaseWarning] = Field([], description="Of a draft: what else its freeze would warn of")


class ReleaseSummary(BaseModel):
    release: int
    digest: str
    created: float
    created_by: str
    imported_from: str | None
    active: bool
    tools: list[str]
    untested: list[str]


class _Recorded(NamedTuple):
    """What a report says of a release's recordings. Those never change, and are slow to search."""

    from_real_calls: list[str]
    private: dict[PrivateKind, int]


_recorded: WeakKeyDictionary[Files, _Recorded] = WeakKeyDictionary()


async def report_on(home: Home, workspace_id: str, release: Release) -> ReleaseReport:
    released = await home.workspaces.at(workspace_id, release.release)
    settings, catalog = released.settings, await home.workspaces.catalog(released)
    destinations, release = destinations_of(released, catalog), as_run_here(release, settings, catalog)
    permissions = await permissions_of(home, released)
    policy = home.gate.policy(settings)
    if (files := released.files) not in _recorded:
        _recorded[files] = await asyncio.to_thread(_read_recordings, files)
    return ReleaseReport(
        **dict(release),
        workspace=workspace_id,
        active=(await home.workspaces.state(workspace_id)).release == release.release,
        untested=_untested(release),
        switched_off=[name for name, tool in settings.tools.items() if not tool.enabled],
        from_real_calls=_recorded[files].from_real_calls,
        private=_recorded[files].private,
        asks=[
            AskingWrite(tool=tool, rule=write.rule)
            for tool, permitted in permissions.items()
            for write in permitted.writes
            if write.outcome in ("asks", "partly")
        ],
        permissions=permissions,
        may_read=[spelled(rule) for rule in (*reachable(policy), *counted_as_reads(policy))],
        warnings=await warnings_about(home, released, permissions),
        missing=needs.missing(home, settings, release.needs),
        destinations=destinations,
    )


def summary_of(release: Release, active: int | None) -> ReleaseSummary:
    tools = [tool.name for tool in release.tools]
    return ReleaseSummary.model_validate(
        dict(release) | {"active": release.release == active, "tools": tools, "untested": _untested(release)}
    )


def _read_recordings(files: Files) -> _Recorded:
    recordings = sound_recordings(files).values()
    found = {value: kind for recording in recordings for value, kind in private_in(recording).items()}
    return _Recorded(
        from_real_calls=[each.test for each in recordings if any(call.origin for call in each.calls)],
        private=dict(sorted(Counter(found.values()).items())),
    )


def _untested(release: Release) -> list[str]:
    return [tool.name for tool in release.tools if not tool.tested]
