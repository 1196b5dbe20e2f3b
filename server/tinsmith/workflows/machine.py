"""Running a workflow. It can be entered at any point, since all that it knows is in the run's events."""

import asyncio
from typing import Any

import orjson

from tinsmith.agent.model_caller import ModelCaller
from tinsmith.checks import judge
from tinsmith.digests import digest_of
from tinsmith.errors import Invalid, TinsmithError
from tinsmith.home import Home
from tinsmith.runs.events import Requested
from tinsmith.runs.kinds import Kind, RunInput
from tinsmith.runs.log import RunLog
from tinsmith.runs.runner import Stopped
from tinsmith.runs.shapes import Note, Problem
from tinsmith.tools.context import Context, open_context
from tinsmith.workflows import templates
from tinsmith.workflows.catalog import first_context, runnable_workflow
from tinsmith.workflows.events import StateEntered, StateLeft, WorkflowBegan
from tinsmith.workflows.progress import Progress, Visit
from tinsmith.workflows.shapes import State
from tinsmith.workflows.states import ask_model, call_state_tool

MAX_INPUT_BYTES = 16_000


class WorkflowInput(RunInput, frozen=True):
    workflow: str
    context: Any
    """The first context, or the SHA-256 of one that is only in the run's first event."""


WORKFLOW = Kind("workflow", WorkflowInput, dict[str, Any])


async def workflow_input(
    context: Context, name: str, given: Any
) -> tuple[WorkflowInput, list[WorkflowBegan]]:
    """A run's input and first events. A large context is an event, as the row is often rewritten."""
    if len(encoded := orjson.dumps(given)) <= MAX_INPUT_BYTES:
        return WorkflowInput(workflow=name, context=given), []
    digest = f"sha256:{digest_of(encoded)}"
    return WorkflowInput(workflow=name, context=digest), [await _beginning(context, name, given)]


async def drive(home: Home, log: RunLog, given: WorkflowInput) -> dict[str, Any]:
    """Run a workflow. The run's output is the context, however it ends."""
    run, progress = log.run, resumed(log)
    if progress is None:
        progress = await begin(await open_context(home, log, "workflow", ""), given.workflow, given.context)
    try:
        await advance(home, log, ModelCaller(home, log), progress)
    except TinsmithError:
        run.output = progress.context
        raise
    if progress.rejection:
        hint = f"`tinsmith workflow journal {run.id}` shows each attempt."
        run.status, run.verdict = "failed", "rejected"
        run.error = Problem(code="rejected", message=progress.rejection, hint=hint)
    elif progress.doubt:
        log.note(Note(code="unchecked", message=progress.doubt))
    else:
        run.verdict = "approved"
    return progress.context


async def begin(context: Context, name: str, given: Any, *, call: str | None = None) -> Progress:
    return Progress(context.call.log.record(await _beginning(context, name, given, call)))


async def _beginning(context: Context, name: str, given: Any, call: str | None = None) -> WorkflowBegan:
    workflow = await runnable_workflow(context, name)
    return WorkflowBegan(
        call=call, name=name, workflow=workflow, context=first_context(name, workflow, given)
    )


def resumed(log: RunLog, call: str | None = None) -> Progress | None:
    for began in log.of(WorkflowBegan):
        if began.call == call:
            progress = Progress(began)
            progress.catch_up(log.events)
            return progress
    return None


async def advance(home: Home, log: RunLog, model_caller: ModelCaller, progress: Progress) -> None:
    """Go from state to state, until one has no next."""
    try:
        async with model_caller.in_time():
            while progress.next:
                await _step(home, log, model_caller, progress, progress.next)
    except TinsmithError as error:
        raise _placed(error, progress) from None


async def _step(home: Home, log: RunLog, model_caller: ModelCaller, progress: Progress, name: str) -> None:
    if progress.visit is None:
        if progress.transitions >= (ceiling := progress.workflow.max_transitions):
            hint = "The journal shows the cycle. If it is meant, raise max_transitions in the workflow."
            raise Stopped(
                "transition_limit", f"The run reached its ceiling on transitions: {ceiling:,}.", hint
            )
        log.record(StateEntered(call=progress.call, state=name))
        progress.catch_up(log.events)
    visit = progress.visit
    assert visit
    if visit.state.prompt:
        await ask_model(model_caller, log, progress, visit, visit.state.prompt)
    elif visit.state.tool and visit.result is None:
        context = await open_context(home, log, visit.call, visit.state.tool, model_caller.llm)
        await call_state_tool(context, progress, visit)
    progress.catch_up(log.events)
    log.record(await _departure(log, progress, visit))
    progress.catch_up(log.events)


async def _departure(log: RunLog, progress: Progress, visit: Visit) -> StateLeft:
    state, error = visit.state, visit.result and visit.result.error
    if error and state.gate:
        requests = (request for request in log.of(Requested) if request.call == visit.call)
        judged = judge(state.gate, None, error, requests)
        if judged.verdict == "rejected":
            may_retry = len(progress.rejections.get(visit.name, ())) < state.retries
            to, reason = state.on_reject if may_retry else None, judged.reason
            return StateLeft(call=progress.call, state=visit.name, to=to, outcome="rejected", reason=reason)
        error = error.model_copy(update={"message": judged.reason})
    if error:
        raise TinsmithError(**error.model_dump())
    change = visit.change(progress.context)
    return StateLeft(
        call=progress.call,
        state=visit.name,
        to=await _branch(state, change.applied_to(progress.values())),
        outcome="approved" if state.gate else "done",
        changed=change.fields,
    )


async def _branch(state: State, values: dict[str, Any]) -> str | None:
    for branch in state.next:
        if branch.when is None or await asyncio.to_thread(templates.evaluate, branch.when, values):
            return branch.to
    return None


def _placed(error: TinsmithError, progress: Progress) -> TinsmithError:
    error.details["state"] = progress.next
    if error.code == "bad_template":
        fields = ", ".join(list(progress.context)[:50]) or "nothing"
        hint = error.hint or f"On entering the state, the context held: {fields}."
        message = f"A template of state {progress.next} failed: {error.message}."
        return Invalid(error.code, message, hint, state=progress.next)
    return error
