"""What the host answered to one call. Resuming a call and replaying a test both read it back."""

import secrets
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

# Past this, reads are not kept and are made again when the call resumes. Effects are always kept.
MAX_READ_BYTES = 32 << 20


@dataclass(slots=True)
class Answer:
    data: dict[str, Any] = field(default_factory=dict)
    body: bytes = b""


@dataclass(slots=True)
class Slot:
    """One question to the host. An effect goes from `asked` through `sent` to `answered` or `unknown`."""

    seq: int
    key: str
    state: Literal["asked", "sent", "answered", "unknown"]
    answer: Answer
    effect: str | None = None
    """For what must not happen twice, a few words that tell a person what it was."""


class Tape:
    """Slots are found by key, not by position, because concurrent requests do not finish in a fixed order."""

    def __init__(self, slots: Iterable[Slot] = (), *, sealed: bool = False) -> None:
        self.slots = list(slots)
        self.sealed = sealed
        """A sealed tape is all there is: what it lacks must not be fetched."""
        self.unsaved: dict[int, Slot] = {}
        self._ahead: dict[str, deque[Slot]] = defaultdict(deque)
        self._constants: dict[str, str] = {}
        self._read_bytes = 0
        for slot in self.slots:
            self._ahead[slot.key].append(slot)

    def take(self, key: str) -> Slot | None:
        queue = self._ahead.get(key)
        return queue.popleft() if queue else None

    def add(self, key: str, answer: Answer, effect: str | None = None) -> Slot:
        slot = Slot(len(self.slots), key, "answered", answer, effect)
        self.slots.append(slot)
        self.unsaved[slot.seq] = slot
        return slot

    def recall(self, key: str) -> Answer | None:
        """The next recorded answer to this read."""
        slot = self.take(key)
        return slot.answer if slot else None

    def remember(self, key: str, answer: Answer) -> None:
        if self._read_bytes + len(answer.body) <= MAX_READ_BYTES:
            self._read_bytes += len(answer.body)
            self.add(key, answer)

    def constant(self, key: str, read: Callable[[], str]) -> str:
        """Text that must not change during the call, however often it is asked for."""
        if key not in self._constants:
            answer = self.recall(key) or self.add(key, Answer({"text": read()})).answer
            self._constants[key] = answer.data["text"]
        return self._constants[key]

    def start(self, name: str) -> tuple[float, str]:
        """The clock and random seed with which a piece of code begins."""
        key = f"start {name}"
        answer = self.recall(key)
        if answer is None:
            answer = self.add(key, Answer({"clock": time.time(), "seed": secrets.token_hex(16)})).answer
        return answer.data["clock"], answer.data["seed"]

    @property
    def effects_ahead(self) -> list[Slot]:
        """Effects from before the call resumed that it has not yet come to again."""
        return [slot for queue in self._ahead.values() for slot in queue if slot.effect]
