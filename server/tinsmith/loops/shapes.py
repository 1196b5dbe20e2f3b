"""A loop, its history and its changes, as every front end shows them."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from tinsmith.improve import proposals
from tinsmith.runs.events import Event
from tinsmith.runs.kinds import Kind, RunInput
from tinsmith.runs.shapes import Problem, Status, Usage, Verdict
from tinsmith.workspace.settings import LoopSettings

Cause = Literal["schedule", "wake", "hand"]
ItemStatus = Literal["delivered", "queued", "working", "done", "failed"]


class LoopInput(RunInput, frozen=True):
    loop: str


class FiringInput(LoopInput, frozen=True):
    """The loop as it stood when a tick or an evolve run claimed it."""

    cursor: Any = None
    backlog: bool = False
    proposal: str | None = None
    cause: Cause = "hand"


class ItemInput(LoopInput, frozen=True):
    key: str
    work: Any
    message: str | None
    """For the agent. None in a loop that runs a tool."""
    judges: str | None = None
    """An earlier run, which the check could not judge. This one then only runs the check on it."""


class Verification(BaseModel):
    verdict: Verdict = "unchecked"
    opinion: bool = Field(False, description="A model gave the verdict, and no check did")
    reason: str | None = None
    evidence: Any = Field(None, description="What check.js returned, or the model's reasons")
    run: str | None = Field(None, description="The verifying model's own run")


class Verified(Event):
    """The last event of a run that did its work."""

    type: Literal["loop_verified"] = "loop_verified"
    verification: Verification
    usage: Usage = Field(default_factory=Usage, description="The verifier's")
    empty: bool = False
    denied: bool = False


class HistoryEntry(BaseModel):
    """One run in a loop's history. A tick with items is followed by an entry for each."""

    version: Literal[1] = 1
    run: str
    kind: Literal["tick", "item", "evolve"]
    time: float
    ended: float | None = None
    status: Status = "running"
    cause: Cause | None = Field(None, description="`wake` is a webhook, or work that was left over")
    tick: str | None = Field(None, description="The tick that handed out this item")
    key: str | None = None
    worked: bool = Field(False, description="The agent was woken, or the tool called")
    empty: bool = Field(False, description="The agent was woken, and had nothing to do")
    verdict: Verdict = "unchecked"
    verification: Verification | None = None
    summary: str = ""
    error: Problem | None = None
    usage: Usage = Field(default_factory=Usage, description="With the verifier's, and without its items'")
    proposal: str | None = Field(None, description="The change that an evolve run proposed")

    @property
    def failed(self) -> bool:
        checked = self.verification is not None and not self.verification.opinion
        return self.error is not None or (checked and self.verdict == "rejected")


class Item(BaseModel):
    key: str
    status: ItemStatus = Field(description="`delivered` is a webhook's body; `failed` has used its attempts")
    created: float
    attempts: int
    run: str | None
    error: str | None
    sent: dict[str, str] = Field(description="The writes of its ended attempts, each with its answer")
    work: Any = Field(description="Dropped once the item is done")


class Figures(BaseModel):
    """What a stretch of history cost and achieved."""

    ticks: int = 0
    skipped: int = 0
    working_runs: int = 0
    empty_wakeups: int = 0
    failed: int = 0
    approved: int = 0
    rejected: int = 0
    steps: int = 0
    tokens: int = 0
    cost: float | None = Field(0, description="US dollars; null when a price is unknown")
    cost_per_tick: float | None = None
    cost_per_run: float | None = None
    evolve_runs: int = 0
    evolve_cost: float | None = Field(0, description="Not part of `cost`")


class Day(Figures):
    day: str = Field(description="YYYY-MM-DD in the loop's time zone")


class Shadow(BaseModel):
    """How a proposed trigger has done beside the one in force."""

    ticks: int = 0
    skipped: int = Field(0, description="Ticks that it would have skipped")
    real_work: int = Field(0, description="Ticks that had real work")
    missed: list[str] = Field([], description="Real work that it would have skipped")
    errors: list[str] = []
    cursor: Any = None
    keys: list[str] = Field([], description="The latest keys that it gave")


class EvolveDetails(BaseModel):
    """The `details` of an evolve run's proposal."""

    loop: str
    concerns: list[str] = Field([], description="A change with any of these is never applied by itself")
    shadow: Shadow | None = None
    applied: float | None = None
    loop_removed: bool = Field(False, description="So a new loop of that name does not list it")

    def list_warnings(self) -> list[str]:
        """All that speaks against the change."""
        shadow = self.shadow or Shadow()
        missed = (f"Its trigger would have skipped real work: {each}" for each in shadow.missed)
        return [*self.concerns, *missed, *(f"Its trigger failed: {error}" for error in shadow.errors)]


class LoopChange(EvolveDetails):
    proposal: str
    run: str
    reason: str
    status: proposals.Status
    created: float
    files: list[str]
    warnings: list[str] = Field(description="Its concerns, and what its trigger has missed")
    before: Figures
    after: Figures | None = Field(description="While it was the latest change in force")


class Evolved(BaseModel):
    """An evolve run's output."""

    outcome: Literal["no_change", "proposed", "applied", "refused"]
    reason: str
    proposal: str | None = None
    concerns: list[str] = []


TICK = Kind("tick", FiringInput, object)
ITEM = Kind("item", ItemInput, object)
EVOLVE = Kind("evolve", FiringInput, Evolved)


class LoopStatus(BaseModel):
    workspace: str
    name: str
    status: Literal["idle", "running", "waiting_approval", "paused"]
    paused: str | None = Field(description="Why it is paused")
    schedule: str = Field(description="In words")
    next_tick: float | None
    failures: int = Field(description="In a row")
    items: dict[ItemStatus, int]
    cost_today: float | None = Field(description="Null when a price is unknown")
    runs_today: int
    last: HistoryEntry | None
    proposal: str | None = Field(description="An evolve run's change that waits for a decision")
    settings: LoopSettings


class LoopDetail(LoopStatus):
    contract: str
    state: str
    log: str = Field(description="Its latest lines")
    trigger: str | None
    check: str | None
    cursor: Any
