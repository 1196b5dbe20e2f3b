"""Starting `improve`, taking it up again, and reading its rounds. All of it takes the role admin."""

import asyncio

from tinsmith.errors import Invalid, NotFound
from tinsmith.evals.definition import load_eval
from tinsmith.files.text_diff import diff_files
from tinsmith.home import Home
from tinsmith.improve.shapes import (
    IMPROVE,
    ImproveInput,
    Improvement,
    ImprovePlan,
    RoundEnded,
    RoundReview,
    StepBegan,
)
from tinsmith.improve.versions import Version, load
from tinsmith.people.caller import Caller
from tinsmith.people.limits import require_prices
from tinsmith.runs.shapes import Run, RunOptions
from tinsmith.service.resuming import long_run, take_up
from tinsmith.workflows.catalog import NAME

_UNBOUNDED = 10**9


async def start_improvement(home: Home, caller: Caller, ref: str, plan: ImprovePlan) -> Run:
    """It runs in the background. Its events `improve_step` and `improve_round` tell of progress."""
    caller.require("admin")
    workspace = await home.workspaces.open(ref)
    if ref != workspace.id:
        hint = f"Name it as {workspace.id}. If it is frozen, the work starts from its active release."
        raise Invalid("bad_request", "A workspace is improved as it is served now.", hint)
    eval_ = load_eval(home, workspace.id, plan.eval)
    if "check.js" not in eval_.scripts:
        message = f"{eval_.path('check.js')} is missing, so nothing could tell a gain from a loss."
        raise Invalid("bad_eval", message, "See docs/evals.md.")
    plan = plan.model_copy(update={"workflow": plan.workflow or eval_.name})
    if not NAME.fullmatch(name := plan.workflow or ""):
        hint = "Give another as `workflow`: up to 55 letters, digits, dashes and underscores."
        raise Invalid("bad_request", f"{name[:100]!r} cannot be a workflow's name.", hint)
    models = list(filter(None, [plan.model, plan.worker_model, plan.critic_model]))
    if not (plan.model and plan.worker_model):
        models += home.models.names(workspace.settings)
    if "cost" in plan.model_fields_set:
        require_prices(home, models, workspace.settings, "the budget in dollars")
    # The run's own model calls are the critic's, and only the total budget bounds them.
    terms = RunOptions(
        writes="rehearse",
        model=tuple(filter(None, [plan.critic_model or plan.model])),
        limits={"cost": plan.cost, "tokens": plan.tokens, "steps": _UNBOUNDED, "run_seconds": _UNBOUNDED},
    )
    given = ImproveInput(plan=plan, eval=eval_)
    return await home.runner.start(
        IMPROVE.new(given, workspace=workspace.id, caller=caller.name, terms=terms)
    )


async def resume_improvement(home: Home, caller: Caller, run_id: str) -> Run:
    """Take up work that was cancelled or that failed. The rounds and trials that had ended are kept."""
    return await take_up(home, caller, "improve", run_id)


async def get_improvement(home: Home, caller: Caller, run_id: str, *, wait: bool = False) -> Improvement:
    run = await long_run(home, caller, "improve", run_id)
    return await _improvement(home, await home.run_store.wait(run_id) if wait else run)


async def list_improvements(
    home: Home, caller: Caller, *, limit: int, before: str | None = None, workspace: str | None = None
) -> list[Improvement]:
    """Newest first."""
    caller.require("admin")
    page = await home.run_store.page(limit=limit, before=before, workspace=workspace, kind="improve")
    return [await _improvement(home, run) for run in page]


async def get_round(home: Home, caller: Caller, run_id: str, number: int) -> RoundReview:
    """One round with its diff, whether it was kept, rolled back or refused."""
    rounds = (await get_improvement(home, caller, run_id)).rounds
    if not 0 <= number < len(rounds):
        raise NotFound("not_found", f"Run {run_id} has no round {number}.", f"It has {len(rounds)}, from 0.")
    events = await home.run_store.events(run_id, types=("improve_version",))
    files = {event.round: event.files for event in events if isinstance(event, Version)}
    base = rounds[number].base
    old, new = await load(home, files[number if base is None else base]), await load(home, files[number])
    return RoundReview(**dict(rounds[number]), diff=await asyncio.to_thread(diff_files, old, new))


async def _improvement(home: Home, run: Run) -> Improvement:
    events = await home.run_store.events(run.id, types=("improve_step", "improve_round"))
    rounds = [event.round for event in events if isinstance(event, RoundEnded)]
    return Improvement(
        **run.model_dump(include={"workspace", "created", "status", "verdict", "error", "notes"}),
        run=run.id,
        plan=IMPROVE.input_of(run).plan,
        rounds=rounds,
        best=max((each.number for each in rounds if each.kept), default=None),
        now=events[-1] if events and isinstance(events[-1], StepBegan) and not run.finished else None,
        conclusion=run.output,
    )
