"""What the host answered to one call. Resuming a call and replaying a test both read it back."""

import secrets
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from tinsmith.errors import TinsmithError
from tinsmith_sandbox import Delivery

# Past this, the bodies of reads are not kept, and are read again when the call resumes.
MAX_READ_BYTES = 32 << 20

_asking: ContextVar["tuple[Tape, str] | None"] = ContextVar("asking", default=None)


@dataclass(slots=True)
class Answer:
    data: dict[str, Any] = field(default_factory=dict)
    body: bytes = b""

    @classmethod
    def failed(cls, error: TinsmithError) -> "Answer":
        return cls({"error": error.as_dict()})

    def unwrap(self) -> "Answer":
        """Itself, unless it holds a failure, which is raised."""
        if "error" in self.data:
            raise TinsmithError(**self.data["error"])
        return self


@dataclass(slots=True, eq=False)
class Slot:
    """One question to the host. An effect goes from `asked` through `sent` to `answered` or `unknown`."""

    seq: int
    key: str
    state: Literal["asked", "sent", "answered", "unknown"]
    answer: Answer
    effect: str | None = None
    """For what must not happen twice, a few words that tell a person what it was."""
    place: str | None = None
    """Which of the code's requests asked. With none, any that has the same key may take it."""
    variant: str = ""
    """Tells apart questions that share a key, as a request's headers do."""

    @property
    def is_request(self) -> bool:
        """Whether it is keyed by an HTTP method and a URL."""
        return self.key.partition(" ")[0].isupper()

    @property
    def is_model_answer(self) -> bool:
        """Whether it holds the answer to an `llm()` call."""
        return self.key.startswith("llm ")


class Tape:
    """A slot is found by its key and its place. The order of delivery is kept by `TapedDeliveries`."""

    def __init__(self, slots: Iterable[Slot] = (), *, sealed: bool = False) -> None:
        self.slots = list(slots)
        self.sealed = sealed
        """A sealed tape is all there is: what it lacks must not be fetched."""
        self.unsaved: dict[int, Slot] = {}
        self.borrowed_order: list[Delivery] = []
        """For a test: the order in which its recording was heard."""
        self.dropped: list[tuple[str | None, str]] = []
        """The place and description of each request whose answer the code did not stay for."""
        self.reading: set[str] = set()
        """The places of the requests that the gate has let pass as reads."""
        self.clock_stopped = False
        """Answers do not move the code's clock: while it looks ahead, and while its plan is applied."""
        self._ahead: dict[str, deque[Slot]] = defaultdict(deque)
        self._effects_ahead = {slot.seq: slot for slot in self.slots if slot.effect}
        self._constants: dict[str, str] = {}
        self._read_bytes = sum(len(slot.answer.body) for slot in self.slots)
        for slot in self.slots:
            self._ahead[slot.key].append(slot)

    @property
    def place(self) -> str:
        """The request that this task is serving. Empty for what the host asks by itself."""
        tape, place = _asking.get() or (None, "")
        return place if tape is self else ""

    def enter(self, place: str) -> None:
        _asking.set((self, place))

    def peek(self, key: str, variant: str = "") -> Slot | None:
        """What `take` would give."""
        here = (self.place, variant)
        fitting = (
            slot for slot in self.ahead(key) if slot.place is None or (slot.place, slot.variant) == here
        )
        return next(fitting, None)

    def take(self, key: str, variant: str = "") -> Slot | None:
        return self._remove(self.peek(key, variant))

    def borrow(self, key: str, variant: str = "") -> Slot | None:
        """Take any slot with this key, preferring this variant. The code may have been edited since."""
        ahead = self.ahead(key)
        return self._remove(next((s for s in ahead if s.variant == variant), next(iter(ahead), None)))

    def ahead(self, key: str) -> Iterable[Slot]:
        """The slots with this key, from before the call resumed, that have not been taken."""
        return self._ahead.get(key, ())

    def add(self, key: str, answer: Answer, effect: str | None = None, variant: str = "") -> Slot:
        slot = Slot(len(self.slots), key, "answered", answer, effect, self.place, variant)
        self.slots.append(slot)
        self.unsaved[slot.seq] = slot
        return slot

    def keep(self, key: str, answer: Answer, place: str | None) -> None:
        """An answer for a question that is still to come."""
        self.add(key, answer).place = place

    def recall(self, key: str, variant: str = "") -> Answer | None:
        """The recorded answer to this read."""
        slot = self.take(key, variant)
        return slot.answer if slot else None

    def has_room(self, body: bytes) -> bool:
        return not body or self._read_bytes + len(body) <= MAX_READ_BYTES

    def remember(self, key: str, answer: Answer, variant: str = "") -> None:
        if self.has_room(answer.body):
            self._read_bytes += len(answer.body)
            self.add(key, answer, variant=variant)

    async def answer(self, key: str, ask: Callable[[], Awaitable[Answer]]) -> Answer:
        """The recorded answer, or else a new one. A failure is an answer too, since code may catch it."""
        if (answer := self.recall(key) or self.recall(f"failed {key}")) is None:
            try:
                answer = await ask()
            except TinsmithError as error:
                self.add(f"failed {key}", Answer.failed(error))
                raise
            self.add(key, answer)
        return answer.unwrap()

    def constant(self, key: str, read: Callable[[], str]) -> str:
        """Text that must not change during the call, however often it is asked for."""
        if key not in self._constants:
            if slot := self.borrow(key):
                self._constants[key] = slot.answer.unwrap().data["text"]
            else:
                try:
                    self._constants[key] = read()
                except TinsmithError as error:
                    self.add(key, Answer.failed(error))
                    raise
                self.add(key, Answer({"text": self._constants[key]}))
        return self._constants[key]

    def start(self, name: str) -> tuple[float, str]:
        """The clock and random seed with which a piece of code begins."""
        key = f"start {name}"
        answer = self.recall(key)
        if answer is None:
            answer = self.add(key, Answer({"clock": time.time(), "seed": secrets.token_hex(16)})).answer
        return answer.data["clock"], answer.data["seed"]

    def now(self) -> float:
        """The time for a new answer. It stands still until the code has come back to where it stopped."""
        return 0.0 if self._effects_ahead or self.clock_stopped else time.time()

    @property
    def effects_ahead(self) -> list[Slot]:
        """Effects from before the call resumed that it has not yet come to again."""
        return list(self._effects_ahead.values())

    def give_up(self, place: str) -> None:
        """The code has made this request and no longer waits for it, so its effects are not still to come."""
        for slot in self.effects_ahead:
            if slot.place == place:
                self._remove(slot)

    def _remove(self, slot: Slot | None) -> Slot | None:
        if slot:
            self._ahead[slot.key].remove(slot)
            self._effects_ahead.pop(slot.seq, None)
        return slot
