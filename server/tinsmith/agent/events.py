"""The events of talking to a model. Together they give the exact prompt of every model call."""

from typing import Any, Literal

from tinsmith.models import Reply
from tinsmith.runs.events import Event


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


class ModelReplied(Event):
    type: Literal["model_call"] = "model_call"
    reply: Reply
    call: str | None = None
    """The tool call that asked, when it was not the agent's own turn."""
    messages: list[dict[str, Any]] | None = None
    """The whole prompt, when it was not the conversation."""

    def call_id(self, index: int) -> str:
        """Ours, because a model's ids can repeat."""
        return f"{self.seq}.{index}"
