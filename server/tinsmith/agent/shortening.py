"""Deciding what gives way when a conversation outgrows its model's context.

It is cut to half of the room at once, so that the prompts that follow share a prefix to cache.
"""

from tinsmith.agent.events import Shortened
from tinsmith.agent.transcript import Transcript, TranscriptMessage, size_of

# The rest of the context is for the reply, and for error in the estimate.
FULL = 0.8
_BYTES_PER_TOKEN, _FEWEST_BYTES_PER_TOKEN, _MOST_BYTES_PER_TOKEN = 3.0, 1.0, 4.0
_GLIMPSE = 150
_LEAST_ROOM = 1000


def shorten(transcript: Transcript, model: str, context: int, *, refused: bool = False) -> Shortened | None:
    """The event that makes a conversation fit. None if it fits already, or nothing can give way.

    `refused` says that the model has just found it too long.
    """
    known = transcript.size if refused else transcript.refused.get(model, float("inf"))
    room = int(FULL * min(context * _bytes_per_token(transcript), known)) - transcript.briefing_size
    if transcript.size - transcript.briefing_size <= room or room < _LEAST_ROOM:
        return None
    plan = _Plan(transcript)
    plan.fit(room)
    if plan.size(plan.shown) >= transcript.size - transcript.briefing_size:
        return None
    return Shortened(
        clipped=plan.clipped,
        dropped=plan.dropped,
        kept=[entry.index for entry in plan.shown if entry.index < plan.dropped],
        refused={model: transcript.size} if refused else {},
    )


def _bytes_per_token(transcript: Transcript) -> float:
    if transcript.measured is None:
        return _BYTES_PER_TOKEN
    size, tokens = transcript.measured
    return min(max(size / tokens, _FEWEST_BYTES_PER_TOKEN), _MOST_BYTES_PER_TOKEN)


class _Plan:
    """Works out which messages to clip and which to drop."""

    def __init__(self, transcript: Transcript) -> None:
        self.shown = [*transcript.kept, *transcript.entries[transcript.dropped :]]
        self.dropped = transcript.dropped
        self.clipped: dict[int, int] = {}
        self._sizes = {entry.index: entry.size for entry in self.shown}
        said = [entry.index for entry in self.shown if entry.role == "user"]
        self._task = said[-1]
        self._never_dropped = {said[0], self._task}
        turns = (
            entry.index for entry in self.shown if entry.role == "assistant" and entry.index > self._task
        )
        self._last_step = max(turns, default=self.shown[-1].index + 1)

    def size(self, entries: list[TranscriptMessage]) -> int:
        return sum(self._sizes[entry.index] for entry in entries)

    def fit(self, room: int) -> None:
        """Clip and drop until `room` bytes are enough.

        The task and the last step are cut only if they must be.
        """
        fresh = [entry for entry in self.shown if self._is_fresh(entry)]
        old = [entry for entry in self.shown if not self._is_fresh(entry)]
        if self.size(fresh) > room - min(self.size(old), room // 8):
            self._share(fresh, room // 2)
        goal = min(room - self.size(fresh), max(room // 2 - self.size(fresh), room // 4))
        excess = self.size(old) - goal
        for entry in old:
            if excess > 0 and entry.role == "tool":
                excess -= self._clip(entry, _GLIMPSE)
        for entry in old:
            if excess > 0 and entry.role != "tool":
                excess -= self._clip_to(entry, goal // 3)
        if excess > 0:
            self._drop(old, excess)

    def _is_fresh(self, entry: TranscriptMessage) -> bool:
        return entry.index == self._task or entry.index >= self._last_step

    def _share(self, entries: list[TranscriptMessage], room: int) -> None:
        """Clip these messages to fit `room`.

        Each gets an equal part, and what a short one leaves goes to the rest.
        """
        for position, entry in enumerate(sorted(entries, key=lambda entry: entry.size)):
            self._clip_to(entry, room // (len(entries) - position))
            room -= self._sizes[entry.index]

    def _clip_to(self, entry: TranscriptMessage, size: int) -> int:
        characters = size
        while self._sizes[entry.index] > size:
            # A character can take several bytes, and the pointer to the rest takes some.
            clipped = size_of(entry.clipped(max(characters, _GLIMPSE)))
            if clipped <= size or characters <= _GLIMPSE:
                return self._clip(entry, max(characters, _GLIMPSE))
            characters = characters * min(size, clipped * 9 // 10) // clipped
        return 0

    def _clip(self, entry: TranscriptMessage, characters: int) -> int:
        """Clip a message to this many characters, and say how many bytes that saves."""
        saved = max(self._sizes[entry.index] - size_of(entry.clipped(characters)), 0)
        if saved:
            self._sizes[entry.index] -= saved
            self.clipped[entry.index] = characters
        return saved

    def _drop(self, old: list[TranscriptMessage], excess: int) -> None:
        """Drop the oldest messages, up to one of the agent's turns, so that no result loses its call."""
        self.dropped = self._last_step
        for entry in old:
            if excess <= 0 and entry.role == "assistant":
                self.dropped = entry.index
                break
            if entry.index not in self._never_dropped:
                excess -= self._sizes[entry.index]
        self.shown = [
            entry for entry in self.shown if entry.index >= self.dropped or entry.index in self._never_dropped
        ]
