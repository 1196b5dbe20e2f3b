"""A conversation's events, as the messages that a model reads. The same events give the same messages."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import orjson

from tinsmith.agent.events import Briefed, ModelReplied, Recalled, Reminded, Shortened, Shown, UserSaid
from tinsmith.models.history import MEDIA
from tinsmith.models.shapes import encode
from tinsmith.runs.events import Event, ToolReturned
from tinsmith.runs.shapes import Result

Message = dict[str, Any]
TYPES = (
    "history",
    "message",
    "prompt",
    "model_call",
    "tool_result",
    "reminder",
    "shown",
    "context_shortened",
)
HISTORY = "@history"
SAVED_TOOLS = "saved_tools"
"""The code of the note that lists the saved tools."""
_NO_RESULT = "The run ended before this call did. What it had sent by then may have taken effect."
# An image costs about the same however many bytes it takes.
_IMAGE_BYTES = 6000
# A PDF costs by the page, and its size is the only sign of their number.
_PDF_SHRINKAGE = 20
_ENTRY_OVERHEAD = 500


@dataclass(slots=True)
class TranscriptMessage:
    """One message: all of it, and what the model is still shown."""

    index: int
    whole: Message
    shown: Message = field(init=False)
    size: int = field(init=False)

    def __post_init__(self) -> None:
        self.show(self.whole)

    @property
    def role(self) -> str:
        return str(self.whole.get("role"))

    @property
    def file_name(self) -> str:
        return f"{self.index + 1:04}.txt"

    def show(self, message: Message) -> None:
        self.shown, self.size = message, size_of(message)

    def rewrite(self, content: str) -> None:
        self.whole = {**self.whole, "content": content}
        self.show(self.whole)

    def remind(self, words: str) -> None:
        self.whole = {**self.whole, "content": f"{text_of(self.whole)}\n{words}"}
        self.show({**self.shown, "content": f"{text_of(self.shown)}\n{words}"})

    def attach(self, media: dict[str, str]) -> None:
        """Add an image or PDF. It replaces one of the same path, as when a call is repeated after a crash."""
        others = [each for each in self.whole.get(MEDIA, ()) if each["path"] != media["path"]]
        self.whole = {**self.whole, MEDIA: [*others, media]}
        self.show(self.whole)

    def clipped(self, characters: int) -> Message:
        """The message cut to its start and its end, with a pointer to the file that has all of it."""
        text, path = text_of(self.whole), f"{HISTORY}/{self.file_name}"
        message = {**self.whole, "content": text or self.whole.get("content")}
        if len(text) > characters:
            gap = f"[{len(text) - characters:,} characters are left out here. All of it is in {path}]"
            head = characters * 2 // 3
            message["content"] = f"{text[:head]}\n{gap}\n{text[len(text) - characters + head :]}"
        for media in message.pop(MEDIA, ()):
            message["content"] += f"\n[{media['path']} is no longer shown. cat it to see it again.]"
        if calls := self.whole.get("tool_calls"):
            stand_in = {"arguments": encode({"left_out": f"These arguments are in {path}"}).decode()}
            message["tool_calls"] = [
                {**call, "function": call["function"] | stand_in}
                if len(call["function"]["arguments"]) > characters // len(calls)
                else call
                for call in calls
            ]
        return message


class Transcript:
    """The messages of a conversation, built up from its events."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.briefing = Briefed(system="", tools=[])
        self.entries: list[TranscriptMessage] = []
        self.dropped = 0
        """Entries before this one are not shown, but for those in `kept`."""
        self.kept: list[TranscriptMessage] = []
        self.shortened = False
        self.refused: dict[str, int] = {}
        self.measured: tuple[int, int] | None = None
        """The latest prompt that a provider counted, in bytes and in tokens."""
        self.told_of_tools: str | None = None
        """The latest list of saved tools: None if there was none, and empty if it may have been cut out."""
        self.briefing_size = 0
        self._awaited: dict[str, TranscriptMessage] = {}
        self._entries_size = self._held = 0
        self.add(*events)

    @property
    def messages(self) -> list[Message]:
        recent = [entry.shown for entry in self.entries[self.dropped :]]
        return [{"role": "system", "content": self.briefing.system}, *self._instead_of_dropped(), *recent]

    @property
    def size(self) -> int:
        """About the bytes of the next prompt."""
        return self.briefing_size + self._entries_size

    @property
    def held(self) -> int:
        """About the memory that it takes."""
        return self.briefing_size + self._held

    def add(self, *events: Event) -> None:
        for event in events:
            match event:
                case Briefed():
                    self.briefing, self.briefing_size = event, len(encode([event.system, event.tools]))
                case Recalled():
                    self.entries, self.kept, self.dropped, self._entries_size = [], [], 0, 0
                    for message in event.messages:
                        self._append(message)
                case UserSaid():
                    self._append({"role": "user", "content": event.text})
                # Providers refuse a history that has an empty message in it.
                case ModelReplied(call=None, is_empty=False):
                    self._add_turn(event)
                case ToolReturned() if entry := self._awaited.get(event.call):
                    self._entries_size -= entry.size
                    entry.rewrite(as_text(event.result))
                    self._count(entry)
                # Not a message of its own: some providers take no user's message after a tool's.
                case Reminded() if self.entries:
                    self.entries[-1].remind(f"[note: {event.code}] {event.text}")
                    self.told_of_tools = event.text if event.code == SAVED_TOOLS else self.told_of_tools
                    self._recount()
                case Shown():
                    entry = self._awaited[event.call] if event.call else self.entries[-1]
                    entry.attach(event.media.model_dump())
                    self._held += len(event.media.base64)
                    self._recount()
                case Shortened():
                    self._shorten(event)

    def _append(self, message: Message) -> TranscriptMessage:
        entry = TranscriptMessage(len(self.entries), message)
        self.entries.append(entry)
        self._count(entry)
        return entry

    def _count(self, entry: TranscriptMessage) -> None:
        self._entries_size += entry.size
        self._held += _ENTRY_OVERHEAD + len(encode(entry.whole))

    def _add_turn(self, event: ModelReplied) -> None:
        reply = event.reply
        if reply.input_tokens and not reply.estimated:
            self.measured = self.size, reply.input_tokens
        self._append(reply.message)
        # Results go in the order of the calls, and a cancelled call still needs one.
        self._awaited = {
            event.call_id(index): self._append(
                {"role": "tool", "tool_call_id": call.id, "content": _NO_RESULT}
            )
            for index, call in enumerate(reply.tool_calls)
        }

    def _shorten(self, event: Shortened) -> None:
        for index, characters in event.clipped.items():
            self.entries[index].show(self.entries[index].clipped(characters))
        self.dropped, self.kept = event.dropped, [self.entries[index] for index in event.kept]
        self.told_of_tools = self.told_of_tools and ""
        self.shortened, self.refused = True, self.refused | event.refused
        self._recount()

    def _recount(self) -> None:
        self._entries_size = sum(entry.size for entry in (*self.kept, *self.entries[self.dropped :]))

    def _instead_of_dropped(self) -> list[Message]:
        """The message that stands for the dropped ones.

        It is only one, since some models need the roles to alternate.
        """
        if not self.dropped:
            return []
        said = [text_of(entry.shown) for entry in self.kept]
        last = self.entries[self.dropped - 1].file_name
        gap = f"[Earlier messages are left out here. They are files in {HISTORY}/, up to {last}.]"
        message: Message = {"role": "user", "content": "\n\n".join([*said[:1], gap, *said[1:]])}
        media = [each for entry in self.kept for each in entry.shown.get(MEDIA, ())]
        return [{**message, MEDIA: media} if media else message]


def text_of(message: Message) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        return "\n".join(str(part.get("text", "") if isinstance(part, dict) else part) for part in content)
    return str(content)


def size_of(message: Message) -> int:
    if MEDIA in message:
        sizes = (len(each["base64"]) * each["media_type"].endswith("pdf") for each in message[MEDIA])
        rest = {key: value for key, value in message.items() if key != MEDIA}
        return size_of(rest) + sum(max(size // _PDF_SHRINKAGE, _IMAGE_BYTES) for size in sizes)
    if not isinstance(parts := message.get("content"), list):
        return len(encode(message))
    images = sum(isinstance(part, dict) and "image_url" in part for part in parts)
    return len(encode({**message, "content": text_of(message)})) + images * _IMAGE_BYTES


def as_text(result: Result) -> str:
    """A tool's result as the model reads it. Text is not quoted as JSON, which would cost tokens."""
    value = (
        {"error": result.error.model_dump(exclude_none=True, exclude={"about"})}
        if result.error
        else result.result
    )
    parts = [value if isinstance(value, str) and value else orjson.dumps(value).decode()]
    if result.logs:
        parts += ["[logs]", *_collapsed(result.logs)]
    return "\n".join([*parts, *(f"[note: {note.code}] {note.message}" for note in result.notes)])


def _collapsed(lines: list[str]) -> list[str]:
    """The lines, with a repeated one given once with its count, where that is shorter."""
    kept = []
    for line, same in groupby(lines):
        count = len(list(same))
        kept.append(min("\n".join([line] * count), f"{line}\n[{count} times in a row]", key=len))
    return kept
