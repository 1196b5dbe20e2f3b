"""Starting an eval, taking it up again, and reading its report. All of it takes the role admin."""

from pydantic import BaseModel

from tinsmith.errors import Conflict, Invalid, Unavailable
from tinsmith.evals import export
from tinsmith.evals.definition import Eval, eval_names, load_evals
from tinsmith.evals.report import EVAL, EvalInput, EvalPlan, EvalReport, Rival, from_output
from tinsmith.evals.shapes import Arm, TrialResult
from tinsmith.evals.trials import result_of
from tinsmith.home import Home
from tinsmith.people.caller import Caller
from tinsmith.runs.shapes import Run, RunOptions, Status, Verdict
from tinsmith.service.calls import new_run
from tinsmith.service.resuming import long_run, take_up
from tinsmith.service.workflows import get_workflow
from tinsmith.workspace.workspaces import Workspace

MAX_TRIALS = 10_000
_CRITICS_CEILINGS = {"steps", "tokens", "cost", "run_seconds"}


class PastEval(BaseModel):
    run: str
    workspace: str
    created: float
    status: Status
    verdict: Verdict
    plan: EvalPlan
    success_rate: float | None = None
    passed: int = 0
    scored: int = 0
    broken: list[str] = []


async def list_evals(home: Home, caller: Caller, ref: str) -> list[Eval]:
    caller.require("admin")
    workspace = await home.workspaces.open(ref)
    return load_evals(home, workspace.id) if eval_names(home.workspaces.folder(workspace.id)) else []


async def start_eval(home: Home, caller: Caller, ref: str, plan: EvalPlan) -> Run:
    """It runs in the background. Its events tell of each trial, and its output is the rest of the report."""
    caller.require("admin")
    workspace = await home.workspaces.open(ref)
    evals = load_evals(home, workspace.id, plan.names or ())
    for eval_ in evals if plan.names else ():
        eval_.require_readable()
    plan = plan.model_copy(update={"names": [eval_.name for eval_ in evals]})
    trials = len(evals) * plan.trials
    if trials > MAX_TRIALS:
        raise Invalid("bad_request", f"That is {trials:,} trials, and an eval has at most {MAX_TRIALS:,}.")
    if plan.ablation and (plan.live or plan.against or plan.workflow):
        raise Invalid("bad_request", "An ablation has arms of its own, and never sends a write.")
    if plan.ablation:
        workspace = await home.workspaces.at(workspace.id, None)
    if plan.workflow:
        await get_workflow(home, caller, ref, plan.workflow)
    arms = await _arms(home, workspace, plan) if plan.trials else []
    run = new_run(EVAL, EvalInput(plan=plan, arms=arms), workspace, caller)
    # The eval's own model calls are the critic's, which has one run's allowance for each trial.
    allowance = workspace.settings.limits.model_dump(include=_CRITICS_CEILINGS)
    run.terms = RunOptions(
        model=tuple(filter(None, [plan.critic_model or plan.model])),
        limits={name: ceiling * max(trials, 1) for name, ceiling in allowance.items()},
    )
    return await home.runner.start(run)


async def resume_eval(home: Home, caller: Caller, run_id: str) -> Run:
    """Take up an eval that was cancelled or cut short. The trials that had ended are kept."""
    return await take_up(home, caller, "eval", run_id)


async def get_report(home: Home, caller: Caller, run_id: str, *, wait: bool = False) -> EvalReport:
    run = await long_run(home, caller, "eval", run_id)
    if wait:
        run = await home.run_store.wait(run_id)
    if run.status == "succeeded":
        return from_output(run.output, await home.run_store.events(run_id, types=("trial_ended",)))
    resume = f"Take it up with `tinsmith eval --resume {run_id}`."
    if run.error:
        raise Unavailable(run.error.code, run.error.message, f"{run.error.hint or ''} {resume}".lstrip())
    hint = resume if run.finished else f"Follow it at /runs/{run_id}/events."
    raise Conflict("not_finished", f"Eval {run_id} is {run.status}, and has no report.", hint)


async def get_trial(home: Home, caller: Caller, run_id: str) -> TrialResult:
    """What its check said of a trial that has ended, and the likely cause if it failed."""
    await long_run(home, caller, "trial", run_id)
    return result_of(await home.run_store.load(run_id))


async def list_reports(
    home: Home, caller: Caller, *, limit: int, before: str | None = None, workspace: str | None = None
) -> list[PastEval]:
    caller.require("admin")
    page = await home.run_store.page(limit=limit, before=before, workspace=workspace, kind="eval")
    return [
        PastEval.model_validate(
            {**dict(run), "run": run.id, "plan": EVAL.input_of(run).plan, **(run.output or {})}
        )
        for run in page
    ]


async def write_up(home: Home, caller: Caller, run_id: str) -> str:
    caller.require("admin")
    return await export.write_up(home, await home.run_store.get(run_id))


async def _arms(home: Home, workspace: Workspace, plan: EvalPlan) -> list[Arm]:
    subject = _arm(home, workspace, plan.model, plan)
    if plan.against is None:
        return [subject]
    rival = _arm(
        home, await _rivals_version(home, workspace, plan.against), plan.against.model or plan.model, plan
    )
    if rival.name == subject.name:
        raise Invalid("bad_request", f"Both sides are {subject.name}.", "Name another model or release.")
    return [subject, rival]


async def _rivals_version(home: Home, workspace: Workspace, rival: Rival) -> Workspace:
    if rival.release == "draft":
        return await home.workspaces.at(workspace.id, None)
    return (
        workspace if rival.release is None else await home.workspaces.open(f"{workspace.id}@{rival.release}")
    )


def _arm(home: Home, workspace: Workspace, model: str | None, plan: EvalPlan) -> Arm:
    release = workspace.release.release if workspace.release else None
    terms = RunOptions(writes="send" if plan.live else "rehearse", model=(model,) if model else ())
    # A workflow may need no model at all.
    worker = plan.workflow or model or home.models.names(workspace.settings)[0]
    name = " ".join(filter(None, [worker, plan.workflow and model, f"@{release}" if release else None]))
    arm = Arm(name=name, release=release, terms=terms)
    return arm.by_workflow(plan.workflow) if plan.workflow else arm
