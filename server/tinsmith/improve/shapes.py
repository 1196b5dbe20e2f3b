"""What `improve` is asked to do, its rounds, and its report."""

from typing import Literal

from pydantic import BaseModel, Field

from tinsmith.evals.definition import Eval
from tinsmith.evals.report import ModelName
from tinsmith.evals.summary import Comparison, TrialSummary
from tinsmith.files.text_diff import FileDiff
from tinsmith.runs.events import Event
from tinsmith.runs.kinds import Kind, RunInput
from tinsmith.runs.shapes import Note, Problem, Status, Verdict

MIN_TRIALS = 4
"""The fewest trials of a version. With fewer, even none passing against all passing is within the noise."""
PATIENCE = 3
_HELD_OUT_OFFSET = 1_000_000

Outcome = Literal["baseline", "gain", "no_gain", "regression", "refused", "no_gap"]
Rule = Literal["check", "unfinished", "gap", "broken", "one_change"]
Stop = Literal["plateau", "rounds", "budget"]


class ImprovePlan(BaseModel, extra="forbid"):
    eval: str
    trials: int = Field(10, ge=MIN_TRIALS, le=200, description="Seeds for each version; as many are held out")
    seed: int = Field(1, ge=0, lt=2**30, description="The first trial's; the others count up from it")
    rounds: int = Field(12, ge=1, le=100, description="The most changes to try")
    cost: float = Field(20.0, gt=0, allow_inf_nan=False, description="The total budget, in US dollars")
    tokens: int = Field(20_000_000, gt=0, lt=2**53, description="The total budget, in tokens")
    at_once: int = Field(4, ge=1, le=64)
    model: ModelName | None = Field(None, description="The builder's; by default, the workspace's")
    worker_model: ModelName | None = Field(None, description="By default, the workspace's")
    critic: bool = Field(True, description="Ask for an opinion where there is a rubric.md")
    critic_model: ModelName | None = Field(None, description="By default, the builder's")
    workflow: str | None = Field(None, description="The one that does the task; by default, the eval's name")

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.trials)

    @property
    def held_out(self) -> list[int]:
        return [seed + _HELD_OUT_OFFSET for seed in self.seeds]


class Spent(BaseModel):
    tokens: int = 0
    cost: float = Field(0.0, description="US dollars, over the runs whose price is known")
    unpriced: bool = Field(False, description="Some price is unknown, so `cost` is too low")


class Measurement(BaseModel):
    """A number that a builder may cite. Less is always better, so zero shows no gap."""

    signal: Literal["journal", "check", "critic"]
    name: str
    value: float
    meaning: str


class Score(BaseModel):
    """One version, on the seeds that every version meets."""

    workflow: str | None = Field(description="The workflow that did the work; null if the agent did")
    summary: TrialSummary
    measurements: list[Measurement]
    trials: list[str] = Field(description="Their runs, in the order of the seeds")


class Round(BaseModel):
    number: int
    outcome: Outcome = Field(description="A baseline or a gain is kept; anything else is rolled back")
    reason: str = Field(description="Why it had that outcome")
    rule: Rule | None = Field(None, description="The rule that refused it")
    base: int | None = Field(None, description="The round whose version it changed, and was compared with")
    builder: str | None = Field(None, description="The builder's run")
    gap: str | None = None
    evidence: Measurement | None = Field(None, description="What the builder cited, once verified")
    changes: list[str] = Field([], description='From the diff, such as "tool countErrors"')
    score: Score | None = Field(None, description="Null if it was not run")
    comparison: Comparison | None = Field(None, description="This version, less its base")
    spent: Spent = Field(Spent(), description="By the whole work, up to the end of this round")

    @property
    def kept(self) -> bool:
        return self.outcome in ("baseline", "gain")

    @property
    def unbeatable(self) -> bool:
        """Whether every trial passes with no model, so that no version could rank higher."""
        summary = self.score and self.score.summary
        return bool(summary and summary.success_rate == 1 and summary.tokens and not summary.tokens.total)


class RoundReview(Round):
    diff: list[FileDiff] = Field(description="Against its base")


class HeldOut(BaseModel):
    """The results on inputs that no builder saw, and that ranked no version."""

    zero: TrialSummary
    start: TrialSummary | None = Field(None, description="The workspace as it was found")
    best: TrialSummary
    comparison: Comparison = Field(description="The best version, less round zero")
    memorised: bool = Field(description="It does clearly worse here than on the seeds that chose it")


class Conclusion(BaseModel):
    stop: Stop
    summary: str = Field(description="The ceiling, and what came of the work, in a few sentences")
    comparison: Comparison = Field(description="The best version, less round zero, on the shared seeds")
    held_out: HeldOut | None = None
    proposal: str | None = None
    spent: Spent


class StepBegan(Event):
    type: Literal["improve_step"] = "improve_step"
    round: int | None = Field(description="Null for the held-out inputs")
    step: Literal["build", "run", "held_out"]


class RoundEnded(Event):
    type: Literal["improve_round"] = "improve_round"
    round: Round


class WorkStopped(Event):
    """No more rounds will be tried."""

    type: Literal["improve_stopped"] = "improve_stopped"
    stop: Stop


class Improvement(BaseModel):
    """The work so far. It can be read at any time, and has a `conclusion` once the run has succeeded."""

    version: Literal[1] = 1
    run: str
    workspace: str
    created: float
    status: Status
    verdict: Verdict
    error: Problem | None
    notes: list[Note]
    plan: ImprovePlan
    rounds: list[Round]
    best: int | None = Field(description="The number of the best round so far")
    now: StepBegan | None = Field(description="What is under way")
    conclusion: Conclusion | None

    @property
    def tried(self) -> int:
        """The rounds that count against the plan's. Baselines do not."""
        return sum(each.outcome != "baseline" for each in self.rounds)

    @property
    def gained(self) -> bool:
        return any(each.outcome == "gain" for each in self.rounds)


class ImproveInput(RunInput, frozen=True):
    plan: ImprovePlan
    eval: Eval


IMPROVE = Kind("improve", ImproveInput, Conclusion)
