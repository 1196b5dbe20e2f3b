"""A run's events as a tree: run, model call, tool call, request. It is as large as the events, no more."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from pydantic import BaseModel, Field

from tinsmith.agent.events import LoopDetected, ModelFailed, ModelReplied, Shown
from tinsmith.runs.events import ApprovalAsked, ApprovalDecided, Event, Requested, ToolCalled, ToolReturned
from tinsmith.runs.run_store import RunStore
from tinsmith.runs.shapes import Problem, Run

_RUN_DETAIL = {
    "workspace",
    "release",
    "caller",
    "conversation",
    "input",
    "output",
    "verdict",
    "notes",
    "usage",
}


class Span(BaseModel):
    kind: Literal["run", "model_call", "tool_call", "request", "approval", "event"]
    name: str = Field(description="A run's kind, a model, a tool, a method and URL, or an event's type")
    run: str
    seq: int = Field(0, description="Its event. A model call's prompt is at /runs/{run}/prompts/{seq}")
    started: float
    seconds: float | None = Field(None, description="Null if it has not ended, or took no time")
    status: str | None = Field(None, description="A run's status, a decision, or ok, error or unfinished")
    error: Problem | None = None
    tokens: int | None = None
    cost: float | None = Field(None, description="US dollars; with `tokens`, null means an unknown price")
    throttled_seconds: float = 0.0
    detail: dict[str, Any] = {}
    children: list["Span"] = []

    def walk(self) -> Iterator["Span"]:
        """This span and all below it, each before its children."""
        yield self
        for child in self.children:
            yield from child.walk()


async def load_trace(
    run_store: RunStore, run: Run, *, children: bool = True, caller: str | None = None
) -> Span:
    """A run's trace, with its child runs. With `caller`, only that caller's child runs are shown."""
    root = trace_of(run, await run_store.events(run.id))
    if children:
        for child in await run_store.page(limit=None, parent=run.id, caller=caller):
            span = await load_trace(run_store, child, caller=caller)
            root.children.append(span)
        root.children.sort(key=lambda span: span.started)
    return root


def trace_of(run: Run, events: Iterable[Event]) -> Span:
    """The trace of one run, without its child runs."""
    tree = _Tree(run)
    for event in events:
        tree.add(event)
    return tree.root


class _Tree:
    def __init__(self, run: Run) -> None:
        self.root = Span(
            kind="run",
            name=run.kind,
            run=run.id,
            started=run.created,
            seconds=run.ended and run.ended - run.created,
            status=run.status,
            error=run.error,
            tokens=run.usage.tokens,
            cost=run.usage.cost,
            throttled_seconds=run.usage.throttled_seconds,
            detail=run.model_dump(include=_RUN_DETAIL),
        )
        self._homes: dict[str | None, Span] = {}
        """By a tool call's id: the model call that asked for it, and once it has begun, its own span."""
        self._approvals: dict[str, Span] = {}

    def add(self, event: Event) -> None:
        match event:
            case ModelReplied():
                span = self._place(event, "model_call", event.reply.model, **_replied(event))
                if event.call is None:
                    self._homes |= {event.call_id(n): span for n in range(len(event.reply.tool_calls))}
            case ModelFailed():
                self._place(event, "model_call", event.model, **_failed(event))
            case ToolCalled():
                detail = {"call": event.call, "arguments": event.arguments}
                span = self._place(event, "tool_call", event.name, status="unfinished", detail=detail)
                self._homes[event.call] = span
            case ToolReturned() if event.call in self._homes:
                span, result = self._homes[event.call], event.result
                span.seconds, span.error = event.time - span.started, result.error
                span.status = "ok" if result.ok else "error"
                span.detail |= result.model_dump(include={"result", "logs", "notes"})
            case Requested():
                self._place(event, "request", f"{event.method} {event.url}", **_requested(event))
            case ApprovalAsked(approval=approval):
                span = self._place(event, "approval", approval.reason, status="unfinished")
                self._approvals[approval.id] = span
            case ApprovalDecided(approval=approval) if approval.id in self._approvals:
                span = self._approvals[approval.id]
                span.seconds, span.status = event.time - span.started, approval.decision
                span.detail = approval.model_dump(include={"id", "decided_by", "decision_reason"})
            case Shown():
                self._place(event, "event", event.type, detail=event.media.model_dump(exclude={"base64"}))
            case _:
                detail = event.model_dump(mode="json", exclude={"type", "seq", "time"})
                status = (
                    ("stopped" if event.stopped else "warned") if isinstance(event, LoopDetected) else None
                )
                self._place(event, "event", event.type, status=status, detail=detail)

    def _place(self, event: Event, kind: Any, name: str, **fields: Any) -> Span:
        span = Span(
            kind=kind, name=name, run=self.root.run, seq=event.seq, **{"started": event.time} | fields
        )
        call = getattr(event, "call", None)
        # A workflow's state adds its own number to the id of the agent's call.
        lineage = (call, call.rpartition(".")[0]) if isinstance(call, str) else ()
        next(filter(None, map(self._homes.get, lineage)), self.root).children.append(span)
        return span


def _replied(event: ModelReplied) -> dict[str, Any]:
    reply = event.reply
    shown = {
        "text",
        "finish_reason",
        "input_tokens",
        "output_tokens",
        "cached_tokens",
        "estimated",
        "attempts",
    }
    return {
        "started": event.time - reply.seconds,
        "seconds": reply.seconds,
        "status": "ok",
        "tokens": reply.tokens,
        "cost": reply.cost,
        "throttled_seconds": reply.throttled_seconds,
        "detail": reply.model_dump(include=shown),
    }


def _failed(event: ModelFailed) -> dict[str, Any]:
    return {
        "started": event.time - event.seconds,
        "seconds": event.seconds,
        "status": "error",
        "error": event.error,
        "throttled_seconds": event.throttled_seconds,
        **({"tokens": event.tokens, "cost": event.cost} if event.tokens else {}),
    }


def _requested(event: Requested) -> dict[str, Any]:
    return {
        "seconds": event.seconds,
        "status": event.decision,
        "error": Problem(code=event.error, message=event.error) if event.error else None,
        "throttled_seconds": event.throttled_seconds,
        "detail": event.model_dump(include={"method", "url", "host", "operation", "status", "tool"}),
    }
