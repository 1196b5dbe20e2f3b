"""What a run did, state by state. It measures efficiency; only a gate says anything about the result."""

import time
from typing import Literal

from pydantic import BaseModel, Field

from tinsmith.agent.events import ModelReplied
from tinsmith.errors import NotFound
from tinsmith.home import Home
from tinsmith.runs.events import ApprovalAsked, ApprovalDecided, Event
from tinsmith.runs.shapes import Problem, Run, Status, Usage, Verdict
from tinsmith.workflows.events import StateEntered, StateLeft, WorkflowBegan
from tinsmith.workflows.progress import NO_GATE
from tinsmith.workflows.shapes import StateKind, Workflow


class Transition(BaseModel):
    """One stay in a state, and where it led."""

    state: str
    to: str | None = Field(None, description="Null where the run ended, or has not yet moved on")
    outcome: Literal["done", "approved", "rejected", "failed", "unfinished"] = "unfinished"
    reason: str | None = None
    changed: list[str] = Field([], description="The context fields that it changed")
    stalled: bool = Field(False, description="It came back here, and nothing had changed since the last time")
    call: str = Field(description="The id of its tool call or model calls, in the events and the trace")
    began: float
    seconds: float = Field(0.0, description="Less the time spent waiting for a person")
    steps: int = 0
    tokens: int = 0


class StateTotals(BaseModel):
    kind: StateKind
    visits: int
    reentries: int
    stalls: int
    rejections: int
    seconds: float
    steps: int
    tokens: int


class WorkflowJournal(BaseModel):
    run: str
    workspace: str
    name: str
    workflow: Workflow | None = Field(description="As it was when the run began; null if it did not load")
    status: Status
    verdict: Verdict
    error: Problem | None
    usage: Usage
    transitions: list[Transition]
    states: dict[str, StateTotals]
    reentries: int
    stalls: int
    clean: bool = Field(description="It ran to its end with no rejection and no stall")
    report: str


class _Worked(BaseModel):
    """What the inputs of a workflow's run and of a trial have in common."""

    workflow: str | None = None


async def read_journal(home: Home, run: Run) -> WorkflowJournal:
    """The journal of a workflow's run, or of a trial in which a workflow was the worker."""
    if not _Worked.model_validate(run.input).workflow:
        raise NotFound("not_found", f"Run {run.id} is a {run.kind} run, and only workflows have a journal.")
    kinds = (WorkflowBegan, StateEntered, StateLeft, ModelReplied, ApprovalAsked, ApprovalDecided)
    types = tuple(kind.model_fields["type"].default for kind in kinds)
    return journal_of(run, await home.run_store.events(run.id, types=types))


def journal_of(run: Run, events: list[Event]) -> WorkflowJournal:
    workflow = next((event.workflow for event in events if isinstance(event, WorkflowBegan)), None)
    transitions = _transitions(run, events)
    visits: dict[str, list[Transition]] = {name: [] for name in (workflow.states if workflow else ())}
    for transition in transitions:
        visits[transition.state].append(transition)
    states = {name: _totals(workflow.states[name].kind, visits[name]) for name in visits} if workflow else {}
    troubled = any(totals.stalls or totals.rejections for totals in states.values())
    return WorkflowJournal(
        run=run.id,
        workspace=run.workspace,
        name=_Worked.model_validate(run.input).workflow or "",
        workflow=workflow,
        status=run.status,
        verdict=run.verdict,
        error=run.error,
        usage=run.usage,
        transitions=transitions,
        states=states,
        reentries=sum(totals.reentries for totals in states.values()),
        stalls=sum(totals.stalls for totals in states.values()),
        clean=run.status == "succeeded" and not troubled,
        report=_report(run, transitions),
    )


def _transitions(run: Run, events: list[Event]) -> list[Transition]:
    transitions: list[Transition] = []
    changes, changes_on_entry = 0, dict[str, int]()
    working_since: float | None = None
    for event in events:
        if isinstance(event, StateEntered):
            stalled = changes_on_entry.get(event.state) == changes
            changes_on_entry[event.state] = changes
            transitions.append(
                Transition(state=event.state, stalled=stalled, call=event.call_id, began=event.time)
            )
        if not transitions:
            continue
        now = transitions[-1]
        if working_since is not None:
            now.seconds += event.time - working_since
        working_since = None if isinstance(event, ApprovalAsked | StateLeft) else event.time
        if isinstance(event, ModelReplied):
            now.steps += 1
            now.tokens += event.reply.tokens
        elif isinstance(event, StateLeft):
            now.to, now.outcome = event.to, event.outcome
            now.reason, now.changed = event.reason, event.changed
            changes += bool(event.changed)
    if working_since is not None:
        transitions[-1].seconds += (run.ended or time.time()) - working_since
        if run.error:
            transitions[-1].outcome, transitions[-1].reason = "failed", run.error.message
    return transitions


def _totals(kind: StateKind, visits: list[Transition]) -> StateTotals:
    return StateTotals(
        kind=kind,
        visits=len(visits),
        reentries=max(len(visits) - 1, 0),
        stalls=sum(visit.stalled for visit in visits),
        rejections=sum(visit.outcome == "rejected" for visit in visits),
        seconds=sum(visit.seconds for visit in visits),
        steps=sum(visit.steps for visit in visits),
        tokens=sum(visit.tokens for visit in visits),
    )


def _report(run: Run, transitions: list[Transition]) -> str:
    if run.status != "succeeded":
        return run.error.message if run.error else f"The run is {run.status.replace('_', ' for ')}."
    gates = [visit.state for visit in transitions if visit.outcome == "approved"]
    doubts = [note.message for note in run.notes if note.code == "unchecked"]
    if not gates:
        return NO_GATE
    return doubts[0] if doubts else f"The gate {gates[-1]} approved the final context."
