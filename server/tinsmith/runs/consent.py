"""How a call is stopped, and what it is told of a person's consent."""

from dataclasses import dataclass

from tinsmith.errors import Forbidden, TinsmithError
from tinsmith.runs.events import Requested
from tinsmith.runs.shapes import Approval, Question
from tinsmith.runs.tape import Slot

USED_STEP = "used step"
LOOK_AHEAD_STOPPED = "look_ahead_stopped"


class Suspended(Exception):
    """The call waits for a person. It holds no process, and will run again from the top, on its tape."""

    def __init__(self, approval: Approval) -> None:
        super().__init__(approval.reason)
        self.approval = approval


class Halted(Exception):
    """Ends the call with an error that its code cannot catch."""

    def __init__(self, error: TinsmithError) -> None:
        super().__init__(error.message)
        self.error = error


@dataclass(slots=True)
class Effect:
    """Something that a call is about to do, at most once."""

    key: str
    variant: str
    place: str
    tool: str
    question: Question
    request: Requested | None
    asked: Slot | None
    """Its slot, if a person has been asked about it."""

    @property
    def description(self) -> str:
        """A request's method and address, without the operation that a person is shown after its `#`."""
        question = self.question
        return f"{question.method} {question.url}".partition("#")[0] if self.request else question.kind


class NeedsPlan(Exception):
    """A write needs a person. The call ends, and looks ahead before anyone is asked."""

    def __init__(self, effect: Effect) -> None:
        super().__init__(effect.question.reason)
        self.effect = effect


@dataclass(slots=True)
class UsedStep:
    """The step of a plan that a write turned out to be."""

    approval: Approval
    index: int
    slot: Slot | None = None


@dataclass(frozen=True, slots=True)
class Listing:
    """What a call's plans say of one write."""

    step: UsedStep | None = None
    waiting: Approval | None = None
    """A plan that had no answer when the call resumed."""
    unlisted: bool = False
    """A plan is being applied, and does not have it."""
    changed: bool = False
    """The plan has it, but its record is no longer as it was shown."""
    like_refused: bool = False
    """A person refused a write with its method and URL."""

    @property
    def overrides_rules(self) -> bool:
        return self.changed or self.like_refused

    @property
    def why_not(self) -> str | None:
        if self.changed:
            return "Someone has changed this record since the plan was shown."
        if self.like_refused:
            return "A person refused another write to this URL."
        return "The code went on to a write that the plan did not have." if self.unlisted else None


def look_ahead_stopped(why: str) -> Halted:
    return Halted(TinsmithError(LOOK_AHEAD_STOPPED, why))


def refusal(approval: Approval) -> Forbidden:
    if approval.decision not in ("deny", "plan"):
        return Forbidden("approval_expired", "Nobody answered in time, so this was not done.")
    did = "denied this" if approval.decision == "deny" else "skipped this write"
    reason = f": {approval.decision_reason}" if approval.decision_reason else "."
    return Forbidden("denied", f"A person {did}{reason}", "Do not try another way round.")
