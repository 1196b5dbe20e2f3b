"""Where a run stands, folded from its events. Running and resuming use the same fold."""

from dataclasses import dataclass, field
from typing import Any

from tinsmith.runs.events import Event, ToolReturned
from tinsmith.runs.shapes import Result
from tinsmith.workflows.events import Answered, Change, StateEntered, StateLeft
from tinsmith.workflows.parsing import REJECTIONS
from tinsmith.workflows.shapes import State, Workflow


@dataclass
class Visit:
    """One stay in a state, with whatever of its work is done."""

    name: str
    state: State
    call: str
    result: Result | None = None
    answers: dict[int, dict[str, Any]] = field(default_factory=dict)

    def change(self, context: dict[str, Any]) -> Change:
        if self.state.run and self.result:
            return Change(**self.result.result)
        if self.state.each:
            rows = [self.answers[index] for index in range(len(self.answers))]
            columns = self.state.sets or [self.name]
            return Change.between(context, {name: [row[name] for row in rows] for name in columns})
        return Change.between(context, self.answers.get(0, {}))


class Progress:
    def __init__(self, workflow: Workflow, context: dict[str, Any]) -> None:
        self.workflow = workflow
        self.context = context
        self.next: str | None = workflow.start
        self.visit: Visit | None = None
        self.transitions = 0
        self.rejections: dict[str, list[str]] = {}
        """Each gate's reasons since it last approved."""
        self.judgement: StateLeft | None = None
        """What the last gate said."""
        self.unjudged: dict[str, None] = {}
        """The fields that have changed since then."""
        self._read = 0

    @property
    def reasons(self) -> list[str]:
        return [reason for reasons in self.rejections.values() for reason in reasons]

    def values(self) -> dict[str, Any]:
        """What a state sees."""
        return self.context | {REJECTIONS: reasons} if (reasons := self.reasons) else self.context

    def catch_up(self, events: list[Event]) -> None:
        for event in events[self._read :]:
            match event:
                case StateEntered(state=name):
                    self.visit = Visit(name, self.workflow.states[name], str(event.seq))
                case ToolReturned() if self.visit and event.call == self.visit.call:
                    self.visit.result = event.result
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
