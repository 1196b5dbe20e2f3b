"""The typed events of a run. Other packages add their own by subclassing `Event`."""

import time
from typing import Any, ClassVar, Literal

from pydantic import ConfigDict, Field

from tinsmith.runs.shapes import Approval, Mutable, Result, Run, new_id


class Event(Mutable):
    kinds: ClassVar[dict[str, type["Event"]]] = {}

    type: str
    seq: int = 0
    time: float = Field(default_factory=time.time)

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        Event.kinds[cls.model_fields["type"].default] = cls


class OtherEvent(Event):
    """An event of a type that this version does not know. It keeps its fields, so it can still be shown."""

    model_config = ConfigDict(extra="allow")


def load_event(data: dict[str, Any]) -> Event:
    return Event.kinds.get(data["type"], OtherEvent).model_validate(data)


class RunStarted(Event):
    type: Literal["run_started"] = "run_started"
    run: Run


class TextDelta(Event):
    """Part of an answer being written. It is sent to those who watch, and never stored."""

    type: Literal["text_delta"] = "text_delta"
    text: str


class ToolCalled(Event):
    type: Literal["tool_call"] = "tool_call"
    call: str
    name: str
    arguments: Any


class ToolReturned(Event):
    type: Literal["tool_result"] = "tool_result"
    call: str
    name: str
    result: Result
    seconds: float = 0.0


class Requested(Event):
    """One outbound request, sent or not. It is also a row of the audit."""

    type: Literal["request"] = "request"
    id: str = Field(default_factory=lambda: new_id("req"))
    call: str = ""
    tool: str = ""
    method: str
    url: str
    host: str
    operation: str | None = None
    decision: Literal["read", "granted", "approved", "asked", "denied", "refused", "rehearsed"]
    decided_by: str | None = Field(None, description="The person who approved or denied it")
    answer: str | None = Field(None, description="The approval's decision, such as once, always or deny")
    rule: str | None = Field(None, description="The rule of the settings that grants this write, if one does")
    status: int | None = None
    error: str | None = None
    error_in_body: bool = Field(False, description="Of a write: its body says that it failed")
    seconds: float = 0.0
    throttled_seconds: float = 0.0


class ApprovalAsked(Event):
    type: Literal["approval_asked"] = "approval_asked"
    call: str
    approval: Approval


class ApprovalDecided(Event):
    type: Literal["approval_decided"] = "approval_decided"
    call: str
    approval: Approval


class RunWaiting(Event):
    type: Literal["run_waiting"] = "run_waiting"
    run: Run


class RunEnded(Event):
    type: Literal["run_ended"] = "run_ended"
    run: Run
