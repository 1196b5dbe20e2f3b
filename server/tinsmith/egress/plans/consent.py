"""Finds each of a call's writes in the plans that a person has answered. A step is used once."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tinsmith.egress.outgoing import Outgoing
from tinsmith.egress.plans.made_up import Reference, references
from tinsmith.egress.plans.steps import STEPS, Step, plan_key
from tinsmith.runs.approvals import Approvals
from tinsmith.runs.consent import USED_STEP, Listing, UsedStep
from tinsmith.runs.shapes import Approval, Note, summary_of
from tinsmith.runs.tape import Tape
from tinsmith.runs.unfinished import listed


@dataclass
class Plan:
    """A plan that a person was asked about, and which of its steps the code has come to."""

    approval: Approval
    steps: list[Step]
    used: dict[int, UsedStep] = field(default_factory=dict)
    changed: set[int] = field(default_factory=set)
    """The steps whose shown fields are no longer as they were shown."""

    def __post_init__(self) -> None:
        # The steps still open, by key. Those with references have no key yet, and are under None.
        self._open: dict[str | None, dict[int, Step]] = defaultdict(dict)
        self._at_place: dict[str, list[int]] = defaultdict(list)
        self._refused: dict[str | None, list[int]] = defaultdict(list)
        self._refused_addresses: set[tuple[str, str]] = set()
        for index, step in enumerate(self.steps):
            self._at_place[step.place].append(index)
            if self.approval.refuses(index):
                self._refused[step.key if step.is_known else None].append(index)
                if not any(references(step.url)):
                    self._refused_addresses.add((step.method, str(step.url[0])))
            if index not in self.used:
                self._open[step.key if step.is_known else None][index] = step

    @property
    def left(self) -> list[int]:
        return [index for index in range(len(self.steps)) if index not in self.used]

    def fitting(self, request: Outgoing, key: str, place: str) -> Iterator[int]:
        same = self._open.get(key, {})
        here = {at: same[at] for at in self._at_place[place] if at in same}
        for steps in (here, same, self._open[None]):
            yield from (at for at, step in steps.items() if step.matches(request, key, self._real_value))

    def refused_as(self, request: Outgoing, key: str) -> int | None:
        """The refused step that this is, even if the code has been told so before."""
        indexes = (*self._refused.get(key, ()), *self._refused[None])
        return next((at for at in indexes if self.steps[at].matches(request, key, self._real_value)), None)

    def refuses_one_like(self, request: Outgoing) -> bool:
        """Whether a person refused a write with this method and URL, whatever its headers and body."""
        return (request.method, request.target.url) in self._refused_addresses or any(
            self.steps[at].goes_where(request, self._real_value) for at in self._refused[None]
        )

    def use(self, index: int) -> UsedStep:
        step = self.steps[index]
        del self._open[step.key if step.is_known else None][index]
        used = self.used[index] = UsedStep(self.approval, index)
        return used

    def _real_value(self, reference: Reference) -> Any:
        slot = used.slot if (used := self.used.get(reference.step)) else None
        if slot is None or not 200 <= slot.answer.data.get("status", 0) < 300:
            return None
        try:
            value = json.loads(slot.answer.body)
            for name in reference.path:
                value = value[name]
        except (ValueError, LookupError, TypeError, RecursionError):
            return None
        return value


class Plans:
    """A call's plans.

    Only the latest allows a write, but what was refused in an earlier one stays refused.
    """

    def __init__(self, plans: list[Plan], tape: Tape, *, looking_ahead: bool) -> None:
        self._plans = plans
        self._looking_ahead = looking_ahead
        self._tape = tape
        self.recheck: Callable[[Outgoing, int | None], Awaitable[None]] | None = None
        """Told of each write and its step, to bring the applied plan's `changed` up to date."""
        self._finding = asyncio.Lock()
        self._stop_clock()

    @classmethod
    async def on(cls, tape: Tape, approvals: Approvals, *, looking_ahead: bool = False) -> "Plans":
        plans = []
        for slot in tape.slots:
            if slot.key.startswith(plan_key("")):
                approval = await approvals.get(slot.key.removeprefix(plan_key("")))
                marks = (mark.answer.data for mark in tape.ahead(f"{USED_STEP} {approval.id}"))
                used = {m["step"]: UsedStep(approval, m["step"], tape.slots[m["slot"]]) for m in marks}
                plans.append(Plan(approval, STEPS.validate_json(slot.answer.body), used))
        return cls(plans, tape, looking_ahead=looking_ahead)

    @property
    def applying(self) -> Plan | None:
        latest = self._plans[-1] if self._plans and not self._looking_ahead else None
        return latest if latest and latest.approval.decision == "plan" else None

    async def find_to_send(self, request: Outgoing, key: str, warning: str | None) -> Listing:
        async with self._finding:  # writes keep their order while records are read
            if self.recheck and (plan := self.applying):
                await self.recheck(request, next(plan.fitting(request, key, self._tape.place), None))
            return self.find(request, key, warning)

    def find(self, request: Outgoing, key: str, warning: str | None) -> Listing:
        """What the plans say of a write.

        Its step is then used up, and a refused one also refuses every retry.
        """
        if self._plans and (latest := self._plans[-1].approval).decision is None:
            return Listing(waiting=latest)
        changed = has_allowed_twin = False
        for plan in reversed(self._plans):
            for index in plan.fitting(request, key, self._tape.place):
                step = plan.steps[index]
                if plan.approval.refuses(index):
                    return self._use(plan, index)
                has_allowed_twin = True
                if plan is self.applying and step.warning == warning and plan.used.keys() >= set(step.after):
                    if index not in plan.changed:
                        return self._use(plan, index)
                    changed = True
        for plan in () if has_allowed_twin else self._plans:
            if (refused := plan.refused_as(request, key)) is not None:
                return Listing(UsedStep(plan.approval, refused))
        like_refused = any(plan.refuses_one_like(request) for plan in self._plans)
        return Listing(unlisted=self.applying is not None, changed=changed, like_refused=like_refused)

    def outcome(self, *, denied: bool) -> Note | None:
        """What became of the steps. `denied` is whether the call ended with that error."""
        allowed = [plan for plan in self._plans if plan.approval.decision == "plan"]
        sent, skipped, left = [], [], []
        for plan in allowed:
            for index, write in enumerate(plan.approval.plan):
                slot = used.slot if (used := plan.used.get(index)) else None
                if plan.approval.refuses(index):
                    skipped.append(f"{write.method} {write.url}")
                elif slot and slot.answer.data.get("sent"):
                    sent.append(write)
                elif plan is self._plans[-1]:  # what an earlier one left, a later one listed again
                    left.append(f"{write.method} {write.url}")
        parts = [f"Sent {len(sent):,}: {summary_of(sent)}." if sent else "Sent none."]
        if skipped:
            parts.append(f"Skipped {len(skipped):,}: {listed(skipped)}.")
        if skipped and denied:
            parts.append("Skipping ended the script.")
        if left:
            parts.append(f"Left {len(left):,}, not sent: {listed(left)}.")
        return Note(code="plan_applied", message=" ".join(parts)) if allowed else None

    def _use(self, plan: Plan, index: int) -> Listing:
        used = plan.use(index)
        self._stop_clock()
        return Listing(used)

    def _stop_clock(self) -> None:
        """Stop the code's clock while planned writes remain, as it stood still in the look-ahead.

        A write that holds the time is then the one that was shown.
        """
        plan = self.applying
        self._tape.clock_stopped = self._looking_ahead or bool(plan and len(plan.used) < len(plan.steps))
