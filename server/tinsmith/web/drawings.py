"""A workflow, laid out: one column of states, with jumps ahead on its right and returns on its left."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tinsmith.workflows.journal import Transition
from tinsmith.workflows.shapes import Workflow

BOX_WIDTH, BOX_HEIGHT, PITCH, LANE = 200, 46, 80, 22
_MARGIN = 12
_STUCK = ("failed", "unfinished")


@dataclass(frozen=True)
class Box:
    name: str | None
    """None is the end."""
    about: str
    y: int
    outcome: str | None


@dataclass(frozen=True)
class Arrow:
    path: str
    title: str
    rejects: bool
    taken: int


@dataclass(frozen=True)
class Machine:
    boxes: list[Box]
    arrows: list[Arrow]
    left: int
    width: int
    height: int
    box: tuple[int, int] = BOX_WIDTH, BOX_HEIGHT


def draw_machine(workflow: Workflow, journal: Sequence[Transition] = ()) -> Machine:
    rows = {name: row for row, name in enumerate([*_in_order(workflow), None])}
    taken = Counter(
        (step.state, step.to, step.outcome == "rejected") for step in journal if step.outcome not in _STUCK
    )
    lanes: dict[bool, list[list[range]]] = {True: [], False: []}
    arrows = []
    ways = sorted(_ways(workflow), key=lambda way: abs(rows[way[1]] - rows[way[0]]))
    for source, target, rejects, condition in ways:
        start, end = rows[source], rows[target]
        if end == start + 1 and not rejects:
            path = f"M{BOX_WIDTH // 2} {start * PITCH + BOX_HEIGHT}V{end * PITCH}"
        else:
            path = _detour(
                start, end, _free_lane(lanes[end > start], range(min(start, end), max(start, end) + 1))
            )
        count = taken[source, target, rejects]
        title = f"{source} to {target or 'the end'}, {condition}" + (f"; taken {count}×" if count else "")
        arrows.append(Arrow(path, title, rejects, count))
    left, right = (len(lanes[ahead]) * LANE + _MARGIN for ahead in (False, True))
    outcomes = {step.state: step.outcome for step in journal}
    visits = Counter(step.state for step in journal)
    boxes = [
        Box(name, _about(workflow, name, visits[name]) if name else "", row * PITCH, outcomes.get(name or ""))
        for name, row in rows.items()
    ]
    return Machine(boxes, arrows, left, left + BOX_WIDTH + right, (len(rows) - 1) * PITCH + BOX_HEIGHT)


def _in_order(workflow: Workflow) -> list[str]:
    order = [workflow.start]
    for name in order:
        order += [target for target in dict.fromkeys(workflow.states[name].targets) if target not in order]
    return list(dict.fromkeys([*order, *workflow.states]))


def _ways(workflow: Workflow) -> Iterator[tuple[str, str | None, bool, str]]:
    """Source, target, whether it is a rejection, and when it is taken."""
    for name, state in workflow.states.items():
        for branch in state.next:
            yield name, branch.to, False, f"when {branch.when}" if branch.when else "next"
        if state.on_reject:
            yield name, state.on_reject, True, "when rejected"
        if state.may_end:
            yield name, None, False, "otherwise" if state.next else "next"


def _free_lane(lanes: list[list[range]], rows: range) -> int:
    """The nearest lane that no other arrow uses beside these rows."""
    for number, used in enumerate(lanes, 1):
        if all(other.stop <= rows.start or rows.stop <= other.start for other in used):
            used.append(rows)
            return number
    lanes.append([rows])
    return len(lanes)


def _detour(start: int, end: int, lane: int) -> str:
    ahead = end > start
    side, out = (BOX_WIDTH, BOX_WIDTH + lane * LANE) if ahead else (0, -lane * LANE)
    leaves, arrives = start * PITCH + BOX_HEIGHT * 2 // 3, end * PITCH + BOX_HEIGHT // 3
    return f"M{side} {leaves}H{out}V{arrives}H{side}"


def _about(workflow: Workflow, name: str, visits: int) -> str:
    state = workflow.states[name]
    does = (
        f"{state.kind} {state.tool}"
        if state.tool
        else f"model, each of {state.each}"
        if state.each
        else "model"
    )
    return f"{visits}× · {does}" if visits > 1 else does
