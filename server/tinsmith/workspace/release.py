"""What is recorded about a release, beside its files."""

import time
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field

TOOLS_FILE = "tools.js"


class WorkspaceState(BaseModel):
    id: str
    frozen: bool = False
    release: int | None = None


class Tool(BaseModel):
    """A tool's contract."""

    name: str
    description: str = ""
    parameters: dict[str, Any] = {"type": "object"}
    tested: bool = False
    primitive: bool = False
    asynchronous: bool = True


class UsedOperation(BaseModel):
    """A kind of request that a tool's tests saw it make."""

    rule: str
    method: str
    host: str
    path: str = Field(description="The spec's template; or the path as it was sent, if no spec has it")
    spec: str | None = None
    operation: str | None = None
    write: bool = False
    rehearsed: bool = Field(False, description="Its answers came from the spec: the real API never saw it")
    query: bool = Field(
        False,
        description="Its description says that it only reads, though it is a POST",
        exclude_if=lambda query: not query,
    )
    """Left out when false, so that a release of the first version still packs to the same bytes."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def title(self) -> str:
        _, mark, mutations = self.rule.partition("#")
        has_template = self.spec and not self.path.startswith("#")
        return f"{self.method} {self.path}{mark}{mutations}" if has_template else self.rule


class ReleasedTool(Tool):
    reason: str | None = Field(None, description="Why it does not count as tested")
    tests: list[str] = []
    operations: list[UsedOperation] = []
    writes: list[str] = Field([], description="The writes that its tests saw it make, as rules")


class Needs(BaseModel):
    """The settings that a release ran under, narrowed to what it uses. Stating them grants nothing."""

    model_config = ConfigDict(extra="forbid")

    hosts: list[str] = []
    writes: list[str] = Field([], description="Seen writes that passed without asking")
    tool_writes: dict[str, list[str]] = Field({}, description="The same, where one tool alone had the grant")
    reads: list[str] = []
    writing_gets: list[str] = Field(
        [], description="The `writes` setting: GETs that count as writes", exclude_if=lambda rules: not rules
    )
    """Left out when empty, so that a release of the first version still packs to the same bytes."""
    graphql: list[str] = []
    secrets: dict[str, Any] = Field({}, description="Where each may be sent; never its value")
    base_urls: dict[str, str] = {}
    schedules: dict[str, dict[str, Any]] = {}


class Evidence(BaseModel):
    """All that follows from a release's files and needs, so anyone can work it out again."""

    digest: str
    files: dict[str, str] = Field(description="Each file's SHA-256")
    tools: list[ReleasedTool]
    tests: list[str] = Field([], description="They all passed")
    workflows: list[str] = []
    ungated: list[str] = Field([], description="The workflows whose runs nothing checks")
    responses: dict[str, int] = Field({}, description="How many real responses it holds, by host")
    needs: Needs = Needs()

    def matches(self, other: "Evidence") -> bool:
        return all(getattr(self, name) == getattr(other, name) for name in Evidence.model_fields)


class BrokenTool(BaseModel):
    """A tool that was frozen with a spec whose change breaks it."""

    tool: str
    operation: str
    change: str
    since: int = Field(description="The release whose specs it was built against")


class Release(Evidence):
    version: Literal[1] = 1
    release: int = 0
    created: float = Field(default_factory=time.time)
    created_by: str
    untested_writes: list[str] = Field([], description="Made here of late, and by none of the tests")
    imported_from: str | None = Field(None, description="The workspace that its bundle names")
    replaced: int | None = Field(None, description="The release that was live when it was made")
    broken: list[BrokenTool] = []

    @property
    def predecessor(self) -> int:
        """The release to compare it with, or 0. The first version did not note which one it replaced."""
        return self.release - 1 if self.replaced is None else self.replaced
