"""Where a run stands, folded from its events. Running and resuming use the same fold."""

from dataclasses import dataclass, field
from typing import Any

from tinsmith.runs.events import Event, ToolReturned
from tinsmith.runs.shapes import Note, Result
from tinsmith.workflows.events import (
    Answered,
    ContextUpdate,
    StateEntered,
    StateLeft,
    WorkflowBegan,
    WorkflowEvent,
)
from tinsmith.workflows.parsing import REJECTIONS
from tinsmith.workflows.shapes import State

NO_GATE = (
    "No gate judged this run, so it is unchecked. "
    "A clean journal proves nothing: it shows that the states ran, not that the result is right."
)


@dataclass
class Visit:
    """One stay in a state, with whatever of its work is done."""

    name: str
    state: State
    call: str
    result: Result | None = None
    answers: dict[int, dict[str, Any]] = field(default_factory=dict)

    def change(self, context: dict[str, Any]) -> ContextUpdate:
        if self.state.run and self.result:
            return ContextUpdate(**self.result.result)
        if self.state.each:
            rows = [self.answers[index] for index in range(len(self.answers))]
            columns = self.state.sets or [self.name]
            return ContextUpdate.between(context, {name: [row[name] for row in rows] for name in columns})
        return ContextUpdate.between(context, self.answers.get(0, {}))


class Progress:
    """Where a workflow stands: its context, its next state and what its gates have said."""

    def __init__(self, began: WorkflowBegan) -> None:
        self.workflow = began.workflow
        self.call = began.call
        self.context = began.context
        self.next: str | None = began.workflow.start
        self.visit: Visit | None = None
        self.transitions = 0
        self.rejections: dict[str, list[str]] = {}
        """Each gate's reasons since it last approved."""
        self.judgement: StateLeft | None = None
        """What the last gate said."""
        self.unjudged: dict[str, None] = {}
        """The fields that have changed since the last gate."""
        self.notes: list[Note] = []
        """The notes of the states' tool calls."""
        self._read = began.seq

    @property
    def rejection(self) -> str | None:
        """Why the finished run's result must not be used, if its last gate rejected it."""
        last = self.judgement
        if last and last.outcome == "rejected":
            return f"The gate {last.state} rejected the result: {last.reason}"
        return None

    @property
    def doubt(self) -> str | None:
        """Why the finished run's result is unchecked, if it is."""
        if self.judgement is None:
            return NO_GATE
        if self.unjudged:
            gate, fields = self.judgement.state, ", ".join(list(self.unjudged)[:20])
            return f"The context changed after the gate {gate} approved it, and nothing checked: {fields}."
        return None

    @property
    def reasons(self) -> list[str]:
        return [reason for reasons in self.rejections.values() for reason in reasons]

    def values(self) -> dict[str, Any]:
        """What a state sees."""
        return self.context | {REJECTIONS: reasons} if (reasons := self.reasons) else self.context

    def catch_up(self, events: list[Event]) -> None:
        for event in events[self._read :]:
            match event:
                case WorkflowEvent() if event.call != self.call:
                    pass  # an agent may call several at once
                case StateEntered(state=name):
                    self.visit = Visit(name, self.workflow.states[name], event.call_id)
                case ToolReturned() if self.visit and event.call == self.visit.call:
                    self.visit.result = event.result
                    self.notes += event.result.notes
                case Answered() if self.visit:
                    self.visit.answers[event.index] = event.fields
                case StateLeft() if self.visit:
                    self._leave(self.visit, event)
        self._read = len(events)

    def _leave(self, visit: Visit, left: StateLeft) -> None:
        self.context = visit.change(self.context).applied_to(self.context)
        self.visit, self.next = None, left.to
        self.transitions += 1
        self.unjudged |= dict.fromkeys(left.changed)
        if left.outcome != "done":
            self.judgement, self.unjudged = left, {}
            earlier = self.rejections.pop(left.state, [])
            if left.reason is not None:
                self.rejections[left.state] = [*earlier, left.reason]
