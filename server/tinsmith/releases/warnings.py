"""What a reviewer would want to know of a release before callers get it."""

from collections.abc import Iterator, Mapping
from typing import Literal

from pydantic import BaseModel

from tinsmith.home import Home
from tinsmith.releases.diff import findings_between
from tinsmith.releases.permissions import ToolPermissions
from tinsmith.workspace.release import Release
from tinsmith.workspace.workspaces import Workspace


class ReleaseWarning(BaseModel):
    code: Literal["breaking_drift", "new_write", "write_not_tested"]
    tool: str | None = None
    message: str


async def warnings_about(
    home: Home, released: Workspace, permissions: Mapping[str, ToolPermissions]
) -> list[ReleaseWarning]:
    release = released.release
    assert release
    found = [
        ReleaseWarning(
            code="breaking_drift",
            tool=each.tool,
            message=f"`{each.tool}` is broken by a change to `{each.operation}`. {each.change}",
        )
        for each in release.broken
    ]
    if replaced := await home.workspaces.predecessor(released.id, release):
        found += _new_writes(release, replaced)
    return [*found, *_untested_writes(release, permissions)]


def _new_writes(release: Release, replaced: Release) -> Iterator[ReleaseWarning]:
    for finding in findings_between(replaced, release):
        if finding.weight == "write":
            message = f"{finding.text}. It had no such write in release {replaced.release}."
            yield ReleaseWarning(code="new_write", tool=finding.tool, message=message)


def _untested_writes(
    release: Release, permissions: Mapping[str, ToolPermissions]
) -> Iterator[ReleaseWarning]:
    for tool, permitted in permissions.items():
        for write in permitted.unmade:
            message = f"The code of `{tool}` has `{write}`, which no test makes. It will wait for a person."
            yield ReleaseWarning(code="write_not_tested", tool=tool, message=message)
    for rule in release.untested_writes:
        message = (
            f"The workspace has made `{rule}`, which no test makes. It asks, unless that tool is granted it."
        )
        yield ReleaseWarning(code="write_not_tested", message=message)
