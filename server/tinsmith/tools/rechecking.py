"""Notices the records that someone else has changed since a plan showed them."""

import time
from collections import deque
from itertools import accumulate, islice

from tinsmith.egress.outgoing import Outgoing
from tinsmith.egress.plans.consent import Plan
from tinsmith.egress.plans.steps import Before, Step
from tinsmith.tools.before import READS_AT_ONCE, read_before
from tinsmith.tools.context import Context

FRESH_SECONDS = 2.0


class RecordChecker:
    """Reads every record when the code resumes, and again before its write unless that was just now."""

    def __init__(self, context: Context, plan: Plan) -> None:
        self._context = context
        self._plan = plan
        self._read_at: dict[int, float] = {}
        self._recent_writes: deque[float] = deque(maxlen=READS_AT_ONCE)
        self._written: set[str] = set()
        """The URLs of the call's own writes, and all above them: a new comment changes its issue."""

    async def check_all(self) -> None:
        plan = self._plan
        left = (index for index in plan.left if not plan.approval.refuses(index))
        await self._check({index: plan.steps[index] for index in left if plan.steps[index].before})

    async def before_write(self, request: Outgoing, index: int | None) -> None:
        """Read a write's record again if that is due, with those that the code will soon reach."""
        self._recent_writes.append(now := time.monotonic())
        if index is not None and self._is_due(index, now):
            steps, pace = self._plan.steps, sum(now - at < FRESH_SECONDS for at in self._recent_writes)
            due = (at for at in range(index, len(steps)) if self._is_due(at, now))
            await self._check({at: steps[at] for at in islice(due, pace)})
        self._written.update(accumulate(_address(request.target.url).split("/"), "{}/{}".format))

    def _is_due(self, index: int, now: float) -> bool:
        plan = self._plan
        if now - self._read_at.get(index, now) < FRESH_SECONDS or index in plan.used or index in plan.changed:
            return False
        return _address(str(plan.steps[index].url[0])) not in self._written

    async def _check(self, shown: dict[int, Step]) -> None:
        now = await read_before(self._context, shown)
        differing = {index: step for index, step in shown.items() if now.get(index) != step.before}
        again = await read_before(self._context, differing)
        self._plan.changed |= {
            at for at, step in differing.items() if _has_changed(step.before, now.get(at), again.get(at))
        }
        self._read_at |= dict.fromkeys(shown, time.monotonic())


def _address(url: str) -> str:
    return url.partition("?")[0].rstrip("/")


def _has_changed(*reads: Before | None) -> bool:
    """Whether a record has changed, given what the plan showed and two fresh reads.

    A field that differs even between the two fresh reads, as a signed link does, is nobody's change.
    """
    records = [read.value for read in reads if read and isinstance(read.value, dict)]
    if len(records) < len(reads):
        return True
    shown, now, again = records
    return any(shown.get(name) != now.get(name) == again.get(name) for name in {*shown, *now})
