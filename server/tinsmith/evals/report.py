"""What an eval is asked to do, and what it reports."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints

from tinsmith.evals.shapes import Arm, TrialEnded, TrialResult
from tinsmith.evals.summary import Comparison, TrialSummary, summarise
from tinsmith.runs.events import Event
from tinsmith.runs.kinds import Kind, RunInput
from tinsmith.runs.shapes import Note, Run

ModelName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Rival(BaseModel, extra="forbid"):
    """What differs from the workspace under test."""

    model: ModelName | None = None
    release: int | str | None = Field(None, description='A number, "live" or "draft"')


class EvalPlan(BaseModel, extra="forbid"):
    names: list[str] | None = Field(None, description="By default, every eval")
    trials: int = Field(3, ge=0, le=1000, description="For each eval. With 0, only the checks are checked")
    seed: int = Field(1, ge=0, lt=2**31, description="The first trial's; the others count up from it")
    at_once: int = Field(4, ge=1, le=64)
    model: ModelName | None = None
    workflow: str | None = Field(None, description="Try this workflow in the agent's place")
    against: Rival | None = Field(None, description="Tried on the same seeds, and compared")
    live: bool = Field(False, description="Send API writes, instead of rehearsing them")
    critic: bool = Field(True, description="Ask for an opinion where there is a rubric.md")
    critic_model: ModelName | None = None
    ablation: bool = Field(False, description="Compare a warm library, a cold one and a frozen one")

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.trials)


class EvalInput(RunInput, frozen=True):
    plan: EvalPlan
    arms: list[Arm]


EVAL = Kind("eval", EvalInput, dict[str, Any])
"""The kind of run that is an eval. Its output is the report, as `as_output` gives it."""


class Planned(Event):
    """In an eval's run: how many trials it will make."""

    type: Literal["eval_planned"] = "eval_planned"
    trials: int
    ended: int = 0
    """How many of them had ended before the run resumed."""


class Row(TrialSummary):
    """The figures of one arm: on one eval or, with no `eval`, on all."""

    arm: str
    eval: str | None = None


class Isolation(BaseModel):
    """What was looked at to show that the arms of an ablation share nothing."""

    holds: bool
    facts: list[str]


class EvalReport(TrialSummary):
    """What an eval found. The figures at the top are those of the first arm."""

    version: Literal[1] = 1
    run: str
    workspace: str
    created: float
    plan: EvalPlan
    broken: list[str] = Field(description="The evals whose check cannot be trusted. They score nobody")
    why_broken: dict[str, str]
    sound: list[str] = Field(description="The others")
    arms: list[Row]
    evals: list[Row]
    comparisons: list[Comparison] = Field(default_factory=list)
    isolation: Isolation | None = None
    limits: list[str] = Field([], description="What these numbers cannot tell")
    notes: list[Note]
    trials: list[TrialResult]


def as_output(report: EvalReport) -> dict[str, Any]:
    """The report as a run's output. Lists of runs read each output, so its trials are only named here."""
    return report.model_dump(mode="json", exclude={"trials"}) | {
        "trial_runs": [it.run for it in report.trials]
    }


def from_output(output: dict[str, Any], events: Iterable[Event]) -> EvalReport:
    ended = {event.result.run: event.result for event in events if isinstance(event, TrialEnded)}
    return EvalReport(**output, trials=[ended[run] for run in output["trial_runs"]])


def report_of(run: Run, vetted: Mapping[str, str | None], results: Sequence[TrialResult]) -> EvalReport:
    by_arm: dict[str, list[TrialResult]] = {}
    by_eval: dict[str, dict[str, list[TrialResult]]] = {name: {} for name in vetted}
    for result in results:
        by_arm.setdefault(result.arm, []).append(result)
        by_eval[result.eval].setdefault(result.arm, []).append(result)
    why_broken = {name: reason for name, reason in vetted.items() if reason}
    return EvalReport(
        **dict(summarise(next(iter(by_arm.values()), []))),
        run=run.id,
        workspace=run.workspace,
        created=run.created,
        plan=EVAL.input_of(run).plan,
        broken=list(why_broken),
        why_broken=why_broken,
        sound=[name for name in vetted if name not in why_broken],
        arms=[Row(**dict(summarise(own)), arm=arm) for arm, own in by_arm.items()],
        evals=[
            Row(**dict(summarise(own)), arm=arm, eval=name)
            for name, arms in by_eval.items()
            for arm, own in arms.items()
        ],
        notes=run.notes,
        trials=list(results),
    )
