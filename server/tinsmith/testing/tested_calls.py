"""One tool call in a test: where its answers come from, and all that it heard."""

from dataclasses import dataclass, field, replace
from typing import Any

from tinsmith.egress.exchange import Exchange, from_answer
from tinsmith.errors import TinsmithError
from tinsmith.runs.deliveries import order_on
from tinsmith.runs.tape import Answer, Slot, Tape
from tinsmith.testing.recordings import CallOrigin
from tinsmith_sandbox import Delivery

Turn = tuple[str, int]
"""A tool, and how often the test had called it before."""


@dataclass(frozen=True)
class AnswerSource:
    """Answers that a call gets before any API is asked."""

    tape: Tape
    origin: CallOrigin | None = None
    order: list[Delivery] = field(default_factory=list)


class CallRecorder(Tape):
    """One call's tape. It keeps all that the call was told, whether by its source or by an API."""

    def __init__(
        self, slots: list[Slot], source: AnswerSource, beginning: tuple[float, str], *, sealed: bool
    ) -> None:
        super().__init__(slots, sealed=sealed)
        self.borrowed_order = source.order
        self._source = source.tape
        self._beginning = beginning
        self._borrowed: list[Slot] = []
        self._asked: dict[str, int] = {}
        self._places: dict[str | None, int] = {}
        self.masked_keys: dict[str, str] = {}
        """For each request, the key that the source has it under, if the source masks its fields."""
        self.missed: TinsmithError | None = None

    def enter(self, place: str) -> None:
        self._places[place] = len(self._places)
        super().enter(place)

    def take(self, key: str, variant: str = "") -> Slot | None:
        self._asked.setdefault(key, len(self._asked))
        return super().take(key, variant)

    def now(self) -> float:
        """Always zero, since time stands still in a test."""
        return 0.0

    def start(self, name: str) -> tuple[float, str]:
        """The call's clock and seed.

        They go on the tape, so that a later recording can reuse this call's write.
        """
        if not self.take(f"start {name}"):
            self.add(f"start {name}", Answer({"clock": self._beginning[0], "seed": self._beginning[1]}))
        return self._beginning

    def recall(self, key: str, variant: str = "") -> Answer | None:
        if answer := super().recall(key, variant):
            return answer
        if slot := self._source.borrow(self.masked_keys.get(key, key), variant):
            self._asked.setdefault(slot.key, self._asked[key])
            self._borrowed.append(replace(slot, place=self.place))
        return slot.answer if slot else None

    @property
    def heard(self) -> list[Slot]:
        """The call's answers in the order of asking, since concurrent requests are answered in any."""
        return sorted(
            [*self._borrowed, *self.slots],
            key=lambda slot: (self._asked.get(slot.key, len(self._asked)), self._places.get(slot.place, 0)),
        )

    @property
    def order(self) -> list[Delivery]:
        """The order in which the call was handed its answers and timers."""
        return [*self.borrowed_order, *order_on(self.slots, self._beginning[1])]


@dataclass
class TestedCall:
    """One call of a tool in a test, or the test file's own run, with all that it heard."""

    turn: Turn
    tape: CallRecorder
    origin: CallOrigin | None
    arguments: list[Any] = field(default_factory=list)
    ending: dict[str, Any] = field(default_factory=dict)
    """How the call ended, as the tools' process reported it."""
    error: TinsmithError | None = None

    @property
    def value(self) -> Any:
        return self.ending.get("value")

    @property
    def answer(self) -> dict[str, Any]:
        """What the test is told."""
        fields = ("code", "message", "hint", "about")
        refused = self.error and {name: getattr(self.error, name) for name in fields}
        return self.ending | {"refused": refused}

    @property
    def tool(self) -> str:
        return self.turn[0]

    @property
    def exchanges(self) -> list[Exchange]:
        return [exchange for slot in self.tape.heard if (exchange := from_answer(slot.answer))]
