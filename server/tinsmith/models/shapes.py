"""What goes to a provider, and what comes back."""

import json
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import orjson
from pydantic import BaseModel, Field

from tinsmith.models.catalog import ModelFacts

Json = dict[str, Any]
Extra = Literal["reasoning", "media"]
"""What a prompt can do without, if a model refuses it."""


class ToolCall(BaseModel):
    id: str
    name: str
    arguments: str = Field(description="As the model wrote them, so perhaps not JSON")


class Reply(BaseModel):
    model: str = Field(description="The one that answered")
    message: Json = Field(description="The whole assistant message, to be stored and sent back unchanged")
    text: str = ""
    tool_calls: list[ToolCall] = []
    refused_calls: list[str] = Field([], description="Tools that it named in a turn which ended in a refusal")
    finish_reason: str = "stop"
    input_tokens: int = Field(0, description="Cached tokens included")
    output_tokens: int = 0
    cached_tokens: int = 0
    estimated: bool = Field(False, description="The server did not count the tokens")
    cost: float | None = Field(None, description="US dollars; null when the price is unknown")
    seconds: float = Field(0.0, description="The whole call, waits and failed attempts included")
    throttled_seconds: float = 0.0
    attempts: int = 1

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cut_by(self) -> str | None:
        """What ended it before the model had finished, in words."""
        return {"length": "its output limit", "content_filter": "a content filter"}.get(self.finish_reason)


@dataclass(frozen=True)
class ModelRequest:
    facts: ModelFacts
    messages: list[Json]
    tools: Sequence[Json]
    schema: Json | None
    watched: bool
    without: frozenset[Extra] = frozenset()
    responses_api: bool = False
    """The model has said that it takes tools only on OpenAI's Responses API."""

    @property
    def model(self) -> str:
        return self.facts.name

    def body(self) -> Json:
        """The fields of a chat completion that every provider is sent."""
        body: Json = {"messages": self.messages}
        if self.tools:
            body["tools"] = list(self.tools)
        if self.schema:
            answer = {"name": "answer", "schema": self.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": answer}
        return body


class Provider(Protocol):
    def chunks(self, request: ModelRequest) -> AsyncGenerator[Json, None]:
        """One attempt, as OpenAI's stream chunks or one whole completion. Raises `Failure`."""

    async def close(self) -> None: ...


def encode(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:
        # JavaScript can cut a string inside an emoji, and providers refuse the half that is left.
        return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def is_json_object(text: str) -> bool:
    try:
        return isinstance(orjson.loads(text), dict)
    except ValueError:
        return False
