"""A run, and the things that hang on it, as every front end shows them."""

import os
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from tinsmith.errors import TinsmithError

Status = Literal["running", "waiting_approval", "succeeded", "failed", "stopped", "cancelled", "skipped"]
Verdict = Literal["approved", "rejected", "unchecked"]
UNFINISHED = ("running", "waiting_approval")
_ARGUMENTS = "As JSON, if the body only wraps them. The operation that gets them follows the `#` in `url`"
_TITLES_SUMMED = 5


def new_id(prefix: str) -> str:
    """Ids sort by age, which keeps inserts at the end of an index and lets a list page by id."""
    return f"{prefix}_{time.time_ns() // 1000:013x}{os.urandom(6).hex()}"


def session_of(caller: str, conversation: str | None) -> str:
    return f"conversation:{conversation}/{caller}" if conversation else f"caller:{caller}"


class Mutable(BaseModel):
    """For shapes that every call fills in. Pydantic would only note which fields were set, and slowly."""

    __setattr__ = object.__setattr__


class Problem(BaseModel):
    model_config = ConfigDict(extra="allow")

    code: str
    message: str
    hint: str | None = None

    @classmethod
    def of(cls, error: TinsmithError) -> "Problem":
        return cls(**error.as_dict())


class Note(BaseModel):
    code: str
    message: str
    about: str | None = Field(
        None, exclude_if=lambda about: about is None, description="The URL or the part that it is about"
    )


class Usage(Mutable):
    steps: int = 0
    tokens: int = 0
    cost: float | None = Field(0.0, description="US dollars; null when a model's price is unknown")
    requests: int = 0
    throttled_seconds: float = 0.0


class Binding(BaseModel):
    """Where a secret may go: `Authorization` at this host, and one more place if one is named."""

    host: str
    header: str | None = None
    query: str | None = None
    path: str | None = Field(None, description="The start of the path, with {} for the secret")
    body: dict[str, str] | None = Field(None, description="One `field` of one `request`")

    @property
    def places(self) -> str:
        """Where in a request the secret goes, in words for a person."""
        named = [
            self.header and f"the header {self.header}",
            self.query and f"the query parameter {self.query}",
            self.path and f"the path {self.path}",
            self.body and f"the field {self.body['field']} of {self.body['request']}",
        ]
        return " or ".join(["Authorization", *(place for place in named if isinstance(place, str))])


class Question(BaseModel):
    """What a person is asked, with secrets as names."""

    kind: Literal["request", "confirm", "prompt", "package"] = "request"
    reason: str
    method: str | None = None
    url: str | None = None
    headers: list[tuple[str, str]] = []
    body: str | None = None
    arguments: str | None = Field(None, description=_ARGUMENTS)
    rule: str | None = Field(None, description='The rule that "always" adds to the settings')
    rule_tool: str | None = Field(None, description="The one tool that the rule is for, in a release")
    read_rule: str | None = Field(None, description='For an MCP tool: the rule that "read" adds to `reads`')
    plain: list[str] = Field([], description='The variables that "always" marks as plain')
    bind: dict[str, Binding] = Field({}, description='The secrets that "always" binds, and where to')
    doubtful: bool = Field(False, description="It may have been done already, so no rule grants it")
    changed: bool = Field(False, description="It or its record is not as a plan showed, so no rule grants it")

    def doubted(self, why: str) -> Self:
        return self.model_copy(update={"reason": f"{why} {self.reason}", "doubtful": True})


class PlannedWrite(BaseModel):
    """One step of a plan. A value that is not known yet reads `⟨id, known after step 1⟩`."""

    method: str
    url: str
    headers: list[tuple[str, str]] = []
    body: str | None = None
    arguments: str | None = Field(None, description=_ARGUMENTS)
    title: str = Field(description="The operation's summary; or else its method, host and path")
    granted: bool = Field(False, description="A rule grants it, so it alone would not have asked")
    warning: str | None = Field(None, description="It sends a secret where that is not bound")
    after: list[int] = Field([], description="The indexes of the writes that it depends on")
    skip_ends_script: bool = Field(False, description="Skipping the first of its operation ends the code")
    creates: bool = Field(False, description="Nothing is at its URL yet. Only for those who may answer")
    before: Any = Field(None, description="What it changes or removes. Only for those who may answer")


def summary_of(writes: Iterable[PlannedWrite]) -> str:
    counts = Counter(write.title for write in writes)
    parts = [title if count == 1 else f"{title} ({count:,} times)" for title, count in counts.items()]
    rest = sum(list(counts.values())[_TITLES_SUMMED:])
    return "; ".join(parts[:_TITLES_SUMMED]) + (f"; and {rest:,} more" if rest else "")


class Approval(Question):
    id: str = Field(default_factory=lambda: new_id("ask"))
    run: str
    workspace: str
    caller: str
    tool: str
    created: float = Field(default_factory=time.time)
    expires: float
    plan: list[PlannedWrite] = Field([], description="Every write that the call means to make")
    summary: str | None = Field(None, description="The plan in a line")
    plan_stopped: str | None = Field(None, description="Why there may be more writes than the plan lists")
    call: str | None = Field(None, description="The call that looked ahead to make the plan")
    decision: Literal["once", "always", "plan", "deny", "expired", "cancelled"] | None = None
    skip: list[int] = Field([], description="The indexes of the plan's skipped writes, in order")
    decided_by: str | None = None
    decision_reason: str | None = None

    def refuses(self, index: int) -> bool:
        """Whether the answer rules out this write of the plan."""
        at = bisect_left(self.skip, index)
        return self.decision in ("deny", "expired", "cancelled") or self.skip[at : at + 1] == [index]


WriteMode = Literal["send", "rehearse", "refuse"]
"""What becomes of a write to an API. One that is rehearsed is not sent, and gets a made-up answer."""


class RunOptions(BaseModel):
    """What a run may do, where that is not the usual. Only the server sets these, never a client."""

    model_config = ConfigDict(frozen=True)

    layers: tuple[str, ...] = Field(
        (), description="Laid over the workspace, lowest first; the last is written"
    )
    writes: WriteMode = "send"
    tools: Literal["all", "frozen", "reading"] = Field("all", description="A release is at most `frozen`")
    writable: tuple[str, ...] | None = Field(None, description="Globs: no other file may be written")
    instructions: str = Field("", description="Added to the system prompt")
    library: bool = Field(True, description="Whether the library's tools are on offer")
    model: tuple[str, ...] = ()
    limits: dict[str, float] = {}
    allow: tuple[str, ...] = Field((), description="Rules added to the settings' own")
    sent_before: tuple[str, ...] = Field(
        (), description="`METHOD URL` of the writes of earlier attempts at the same work, which must ask"
    )


class WrittenFile(BaseModel):
    size: int
    revision: str = Field(description="Names the content that the call left")


class Run(Mutable):
    id: str = Field(default_factory=lambda: new_id("run"))
    kind: str
    workspace: str
    release: int | None = None
    caller: str
    conversation: str | None = None
    parent: str | None = None
    input: Mapping[str, Any] = Field({}, description="Its shape depends on the kind. It never changes")
    terms: RunOptions = RunOptions()
    status: Status = "running"
    output: Any = None
    output_omitted: bool = Field(
        False, description="In a list: the output is large, so ask for the run itself"
    )
    error: Problem | None = None
    verdict: Verdict = "unchecked"
    approval: Approval | None = None
    notes: list[Note] = Field(default_factory=list)
    logs: list[str] = Field(default_factory=list)
    plan: list[Question] = Field(default_factory=list, description="The writes that were rehearsed, not sent")
    files: dict[str, WrittenFile] = Field(
        default_factory=dict, description="What a direct call wrote, by path"
    )
    usage: Usage = Field(default_factory=Usage)
    created: float = Field(default_factory=time.time)
    ended: float | None = None

    @property
    def layers(self) -> tuple[str, ...]:
        """Those of its terms; or, in a release, the scratch layer of its session."""
        scratch = () if self.release is None else (session_of(self.caller, self.conversation),)
        return self.terms.layers or scratch

    @property
    def finished(self) -> bool:
        return self.status not in UNFINISHED


class Result(BaseModel):
    """What a tool call gives, whoever made it."""

    ok: bool
    result: Any = None
    error: Problem | None = None
    logs: list[str] = Field(default_factory=list)
    notes: list[Note] = Field(default_factory=list)


class CallResult(Result):
    """What a direct call gives."""

    run: str
    approval: Approval | None = None
    files: dict[str, WrittenFile] = Field(default_factory=dict, description="Those that it wrote, by path")

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(
            ok=run.status == "succeeded",
            result=run.output,
            error=run.error,
            logs=run.logs,
            notes=run.notes,
            run=run.id,
            approval=run.approval,
            files=run.files,
        )
