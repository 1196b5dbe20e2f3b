"""The events of a workflow's run. They hold the first context, and then only what each state changed."""

from typing import Any, Literal

import orjson
from pydantic import BaseModel, Field

from tinsmith.runs.events import Event
from tinsmith.workflows.shapes import Workflow


class ContextUpdate(BaseModel):
    """What a tool state did to the context. It is the result of that state's call."""

    sets: dict[str, Any] = {}
    extends: dict[str, Any] = Field({}, description="What was added to the end of a list or a text")

    @classmethod
    def between(cls, context: dict[str, Any], fields: dict[str, Any]) -> "ContextUpdate":
        change = cls()
        for name, new in fields.items():
            old = context.get(name)
            if name in context and same(old, new):
                continue
            if old and isinstance(old, list | str) and type(new) is type(old) and same(old, new[: len(old)]):
                change.extends[name] = new[len(old) :]
            else:
                change.sets[name] = new
        return change

    @property
    def fields(self) -> list[str]:
        return [*self.sets, *self.extends]

    def applied_to(self, context: dict[str, Any]) -> dict[str, Any]:
        return context | self.sets | {name: context[name] + tail for name, tail in self.extends.items()}


def same(one: Any, other: Any) -> bool:
    """Whether two values are equal as JSON. To Python, 1 and true are equal too."""
    return (
        bool(one == other)
        and len({orjson.dumps(it, option=orjson.OPT_SORT_KEYS) for it in (one, other)}) == 1
    )


class WorkflowEvent(Event):
    type: str = "workflow_event"
    call: str | None = None
    """The agent's tool call, where the workflow is one and not a run of its own."""


class WorkflowBegan(WorkflowEvent):
    """A workflow has begun. The run keeps to this definition, whatever happens to the file."""

    type: Literal["workflow"] = "workflow"
    name: str
    workflow: Workflow
    context: dict[str, Any]


class StateEntered(WorkflowEvent):
    type: Literal["state_entered"] = "state_entered"
    state: str

    @property
    def call_id(self) -> str:
        """The id of the state's tool call, or of its model calls."""
        return f"{self.call}.{self.seq}" if self.call else str(self.seq)


class Answered(WorkflowEvent):
    """A model's answer to a prompt, or to the prompt for one item. A restart does not ask for it again."""

    type: Literal["state_answer"] = "state_answer"
    index: int
    fields: dict[str, Any]


class StateLeft(WorkflowEvent):
    type: Literal["state_left"] = "state_left"
    state: str
    to: str | None
    outcome: Literal["done", "approved", "rejected"]
    reason: str | None = None
    changed: list[str] = Field(default_factory=list)
