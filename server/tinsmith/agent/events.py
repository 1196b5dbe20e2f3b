"""The events of talking to a model. Together they give the exact prompt of every model call."""

from typing import Any, Literal

from pydantic import Field

from tinsmith.models import Reply
from tinsmith.models.media import Media
from tinsmith.runs.events import Event
from tinsmith.runs.shapes import Problem

Pattern = Literal["repeated_call", "repeated_error", "nothing_new"]


class UserSaid(Event):
    type: Literal["message"] = "message"
    text: str


class Recalled(Event):
    """Earlier messages that the client keeps, as with OpenAI's protocol."""

    type: Literal["history"] = "history"
    messages: list[dict[str, Any]]


class Briefed(Event):
    """The system prompt and tools of the conversation's model calls from here on."""

    type: Literal["prompt"] = "prompt"
    system: str
    tools: list[dict[str, Any]]


class ModelCalled(Event):
    """What a call that was answered and one that failed have in common. `time` is when it ended."""

    type: str = "model_called"
    call: str | None = None
    """The tool call that asked, when it was not the agent's own turn."""
    messages: list[dict[str, Any]] | None = None
    """The whole prompt, when it was not the conversation."""
    answer_schema: dict[str, Any] | None = None
    clock: float = 0.0
    """The seconds of `limits.run_seconds` that the run had used."""


class ModelReplied(ModelCalled):
    type: Literal["model_call"] = "model_call"
    reply: Reply

    @property
    def model(self) -> str:
        return self.reply.model

    @property
    def is_empty(self) -> bool:
        return not (self.reply.tool_calls or self.reply.text.strip())

    def call_id(self, index: int) -> str:
        """Ours, because a model's ids can repeat."""
        return f"{self.seq}.{index}"


class ModelFailed(ModelCalled):
    """No model in the chain answered, or not in the time that the run had left."""

    type: Literal["model_failed"] = "model_failed"
    model: str
    error: Problem
    seconds: float
    throttled_seconds: float = 0.0
    tokens: int = 0
    cost: float | None = 0.0
    """Both are estimates, for a call that was ended while the model worked."""
    said: str = ""
    """The part of an answer that had been streamed by then. People are shown it, and models are not."""


class FilesChanged(Event):
    """What a call's code wrote, moved or removed."""

    type: Literal["files_changed"] = "files_changed"
    call: str
    paths: list[str]


class Reminded(Event):
    """Tinsmith's own words to the model. They are added to the last message."""

    type: Literal["reminder"] = "reminder"
    code: str
    text: str


class Shown(Event):
    """An image or PDF, as the model is shown it. The file may change, and the prompt must not."""

    type: Literal["shown"] = "shown"
    media: Media
    call: str | None = None
    """The `cat` that opened it, unless it came with the user's message."""


class LoopDetected(Event):
    type: Literal["loop"] = "loop"
    pattern: Pattern
    message: str
    calls: list[str]
    """The tool calls that show it."""
    stopped: bool
    """Whether the run was stopped. The first time, the agent is only warned."""


class Shortened(Event):
    """The conversation was made to fit the model's context. Messages are counted from 0."""

    type: Literal["context_shortened"] = "context_shortened"
    clipped: dict[int, int] = Field(default_factory=dict)
    """For each message that was cut, the characters still shown."""
    dropped: int = 0
    """The index of the first message that is still shown, apart from those in `kept`."""
    kept: list[int] = Field(default_factory=list)
    """The earlier messages that are still shown."""
    refused: dict[str, int] = Field(default_factory=dict)
    """A model that refused the prompt as too long, with that prompt's size in bytes."""
