"""A release as its reviewer sees it: its evidence, set against today's settings."""

from pydantic import BaseModel, Field

from tinsmith.home import Home
from tinsmith.releases import needs
from tinsmith.workspace.release import Needs, Release


class AskingWrite(BaseModel):
    tool: str
    rule: str


class Report(Release):
    workspace: str
    active: bool
    untested: list[str] = Field(description="Tools with no evidence. Every write of theirs asks")
    switched_off: list[str]
    asks: list[AskingWrite] = Field(description="Seen writes that will still wait for a person")
    missing: Needs = Field(description="What it needs and the settings do not give")


class Summary(BaseModel):
    release: int
    digest: str
    created: float
    created_by: str
    imported_from: str | None
    active: bool
    tools: list[str]
    untested: list[str]


async def report_on(home: Home, workspace_id: str, release: Release) -> Report:
    settings = home.workspaces.settings(workspace_id)
    return Report(
        **dict(release),
        workspace=workspace_id,
        active=(await home.workspaces.state(workspace_id)).release == release.release,
        untested=_untested(release),
        switched_off=[name for name, tool in settings.tools.items() if not tool.enabled],
        asks=[
            AskingWrite(tool=tool.name, rule=rule)
            for tool in release.tools
            for rule in needs.will_ask(settings, tool)
        ],
        missing=needs.missing(home, settings, release.needs),
    )


def summary_of(release: Release, active: int | None) -> Summary:
    tools = [tool.name for tool in release.tools]
    return Summary.model_validate(
        dict(release) | {"active": release.release == active, "tools": tools, "untested": _untested(release)}
    )


def _untested(release: Release) -> list[str]:
    return [tool.name for tool in release.tools if not tool.tested]
