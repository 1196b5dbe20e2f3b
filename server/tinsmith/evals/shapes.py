"""Who is tried, and what comes of one trial."""

from typing import Literal, Self

from pydantic import BaseModel, Field

from tinsmith.evals.definition import Eval
from tinsmith.runs.events import Event
from tinsmith.runs.kinds import Kind, RunInput
from tinsmith.runs.shapes import Approval, Problem, RunOptions, Status, Verdict

Cause = Literal[
    "wrong_tool",
    "wrong_arguments",
    "misread_result",
    "looped",
    "gave_up",
    "unverified_answer",
    "hit_budget",
    "throttled",
    "infrastructure",
]
APART: tuple[Cause, ...] = ("throttled", "infrastructure")
"""The causes that are not the worker's doing. Such trials are counted, and not scored."""
PathQuestion = Literal["right_tools", "sensible_order", "no_repeats", "stopped_in_time"]
_SELF_CHECKS = {
    "nothing": "The check must reject an empty answer.",
    "solution": "The check must approve what solution.js returns, as it is or as text.",
    "solution_as_text": "The check must approve what solution.js returns, here as text.",
}


class Assignment(RunInput, frozen=True):
    """Who does a trial's task, and with what."""

    worker: str = Field("agent", description="One of `app.WORKERS`")
    workflow: str | None = Field(None, description="For the worker `workflow`")
    brief: str = Field("", description="For the worker `builder`")


class Arm(Assignment, frozen=True):
    """One way of doing the task. Arms meet the same seeds, so their trials can be paired."""

    name: str = Field(description="Unique under the parent run: it is part of each trial's id")
    release: int | None = None
    terms: RunOptions = Field(RunOptions(writes="rehearse"), description="Its layers lie below the inputs")

    def by_workflow(self, name: str) -> Self:
        """A copy in which a workflow does the task in the agent's place."""
        return self.model_copy(update={"worker": "workflow", "workflow": name})


class TrialInput(Assignment, frozen=True):
    eval: Eval
    seed: int
    arm: str

    @property
    def self_check(self) -> str | None:
        """What the trial must show, if it tests the eval's check and not a worker."""
        return _SELF_CHECKS.get(self.worker)

    @property
    def title(self) -> str:
        what = f"Self-check by {self.arm}" if self.self_check else self.arm
        return f"{self.eval.name}, seed {self.seed}: {what}"


TRIAL = Kind("trial", TrialInput, object)


class PathFinding(BaseModel):
    ok: bool
    evidence: str


class Opinion(BaseModel):
    """What a critic model thinks. It decides nothing."""

    score: int = Field(ge=1, le=5, description="Against the rubric; 5 is best")
    comment: str
    path: dict[PathQuestion, str] = {}


class TrialResult(BaseModel):
    run: str
    eval: str
    arm: str
    seed: int
    status: Status
    verdict: Verdict
    success: bool | None = Field(
        description="Null when it is not scored: unchecked, or a cause that is apart"
    )
    reasons: list[str] = Field([], description="Why the check rejected it")
    crash: str | None = Field(None, description="What the check crashed with on this answer, if it did")
    error: Problem | None = None
    cause: Cause | None = None
    evidence: str | None = Field(None, description="What in the trace points to the cause")
    steps: int = 0
    tokens: int = 0
    cost: float | None = None
    seconds: float = 0.0
    throttled_seconds: float = 0.0
    path: dict[PathQuestion, PathFinding] = Field({}, description="Facts, from the trace")
    opinion: Opinion | None = None


class Checked(Event):
    """In a trial: what its check said."""

    type: Literal["checked"] = "checked"
    verdict: Verdict
    reasons: list[str] = Field(default_factory=list)
    crash: str | None = None


class TrialEnded(Event):
    """In the parent of a trial."""

    type: Literal["trial_ended"] = "trial_ended"
    result: TrialResult


class TrialWaiting(Event):
    """In the parent of a live trial that waits for a person."""

    type: Literal["trial_waiting"] = "trial_waiting"
    approval: Approval


class Vetted(Event):
    """In the parent: whether an eval's check can be trusted."""

    type: Literal["vetted"] = "vetted"
    eval: str
    broken: str | None = None
    crash_on_nothing: str | None = Field(None, description="How the check crashed on doing nothing")
