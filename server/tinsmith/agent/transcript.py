"""A conversation's events, as the messages that a model reads."""

from collections.abc import Iterable
from typing import Any

import orjson

from tinsmith.agent.events import Briefed, ModelReplied, Recalled, UserSaid
from tinsmith.runs.events import Event, ToolReturned
from tinsmith.runs.shapes import Result

Message = dict[str, Any]
TYPES = ("history", "message", "prompt", "model_call", "tool_result")
_NO_RESULT = "The run ended before this call did. What it had sent by then may have taken effect."


class Transcript:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.briefing = Briefed(system="", tools=[])
        self._messages: list[Message] = []
        self._awaited: dict[str, Message] = {}
        self.add(*events)

    @property
    def messages(self) -> list[Message]:
        return [{"role": "system", "content": self.briefing.system}, *self._messages]

    def add(self, *events: Event) -> None:
        for event in events:
            match event:
                case Briefed():
                    self.briefing = event
                case Recalled():
                    self._messages = list(event.messages)
                case UserSaid():
                    self._messages.append({"role": "user", "content": event.text})
                case ModelReplied(call=None):
                    # Results go in the order of the calls, and a cancelled call still needs one.
                    self._awaited = {
                        event.call_id(index): {"role": "tool", "tool_call_id": call.id, "content": _NO_RESULT}
                        for index, call in enumerate(event.reply.tool_calls)
                    }
                    self._messages += [event.reply.message, *self._awaited.values()]
                case ToolReturned() if event.call in self._awaited:
                    self._awaited[event.call]["content"] = as_text(event.result)


def as_text(result: Result) -> str:
    """Text stays text, since quoting a file as JSON costs tokens and is harder to read."""
    value = {"error": result.error.model_dump(exclude_none=True)} if result.error else result.result
    parts = [value if isinstance(value, str) and value else orjson.dumps(value).decode()]
    if result.logs:
        parts += ["[logs]", *result.logs]
    return "\n".join([*parts, *(f"[note: {note.code}] {note.message}" for note in result.notes)])
