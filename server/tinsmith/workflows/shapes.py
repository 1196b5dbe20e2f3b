"""A workflow as its file describes it. States that do the same are equal, however they were typed."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
    model_validator,
)

StateKind = Literal["run", "prompt", "gate"]
Text = Annotated[str, StringConstraints(min_length=1)]
Schema = dict[str, JsonValue]
_OPTIONS: dict[StateKind, set[str]] = {
    "run": set(),
    "prompt": {"sets", "each", "concurrency"},
    "gate": {"on_reject", "retries"},
}


class Shape(BaseModel):
    # A misspelt `on_reject` must not pass for a gate that has none.
    model_config = ConfigDict(extra="forbid", frozen=True)


class Branch(Shape):
    when: Text | None = None
    to: Text


def _branches(value: Any) -> Any:
    if isinstance(value, str | dict):
        value = [value]
    if isinstance(value, list):
        return [{"to": branch} if isinstance(branch, str) else branch for branch in value]
    return () if value is None else value


def _schema(value: Any) -> Any:
    return {"type": value} if isinstance(value, str) else value


class State(Shape):
    run: Text | None = Field(None, description="An own tool, whose result is merged into the context")
    prompt: Text | None = Field(None, description="A template, for a model")
    sets: dict[Text, Annotated[Schema, BeforeValidator(_schema)]] = Field(
        {}, description="The fields that the model gives, with their JSON Schema"
    )
    each: Text | None = Field(None, description="A list: the prompt is asked for each of its items")
    concurrency: int = Field(4, ge=1, le=16)
    gate: Text | None = Field(None, description="An own tool that throws to reject")
    on_reject: Text | None = None
    retries: int = Field(2, ge=0, le=100)
    next: Annotated[tuple[Branch, ...], BeforeValidator(_branches)] = ()

    @property
    def kind(self) -> StateKind:
        return "run" if self.run else "prompt" if self.prompt else "gate"

    @property
    def tool(self) -> str | None:
        return self.run or self.gate

    @property
    def may_end(self) -> bool:
        return all(branch.when for branch in self.next)

    @property
    def targets(self) -> list[str]:
        return [branch.to for branch in self.next] + ([self.on_reject] if self.on_reject else [])

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _OPTIONS) != 1:
            raise ValueError("a state has exactly one of run, prompt and gate")
        for kind, options in _OPTIONS.items():
            for option in sorted(options if kind != self.kind else ()):
                if getattr(self, option) != State.model_fields[option].default:
                    raise ValueError(f"{option} belongs to a {kind} state, and this is a {self.kind} state")
        return self


class Workflow(Shape):
    version: Literal[1] = 1
    description: str = ""
    parameters: Schema = Field({"type": "object"}, description="The JSON Schema of the first context")
    max_transitions: int = Field(1000, ge=1, le=10_000)
    start: Text
    states: dict[Text, State] = Field(min_length=1)

    @property
    def tools(self) -> set[str]:
        return {state.tool for state in self.states.values() if state.tool}

    @property
    def gated(self) -> bool:
        return any(state.gate for state in self.states.values())
