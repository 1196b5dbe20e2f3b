"""One budget over every builder, trial and critic of a run."""

from collections.abc import Sequence
from functools import reduce

from tinsmith.evals.shapes import TrialResult
from tinsmith.home import Home
from tinsmith.improve.shapes import ImprovePlan, Score, Spent
from tinsmith.runs.log import RunLog
from tinsmith.runs.runner import Stopped
from tinsmith.runs.shapes import Usage
from tinsmith.store.tables.runs import runs

_MARGIN = 1.25


class OutOfBudget(Stopped):
    def __init__(self) -> None:
        super().__init__("budget_spent", "The total budget is spent.", "Start again with a larger one.")


class ImproveBudget:
    def __init__(self, home: Home, log: RunLog, plan: ImprovePlan) -> None:
        self._home = home
        self._log = log
        self._run = log.run
        self._plan = plan
        self._children = Spent()
        self._counted: dict[str, Usage] = {}
        """Each child run's part in that total, as of the last recount."""
        self._reserved = Spent()

    async def recount(self) -> None:
        """Add up again what every child run has spent, including those that were cut short."""
        children = await self._home.run_store.select(runs.c.parent == self._run.id)
        self._counted = {child.id: child.usage for child in children}
        self._children = reduce(_plus, self._counted.values(), Spent())
        self._log.note(*(note for child in children for note in child.notes if note.code == "unknown_price"))

    @property
    def spent(self) -> Spent:
        return _plus(self._children, self._run.usage)

    def reserve(self, scores: Sequence[Score]) -> None:
        """Put by enough to try these versions once more, on the held-out seeds."""
        summaries = [score.summary for score in scores]
        self._reserved = Spent(
            tokens=int(_MARGIN * sum(each.tokens.total for each in summaries if each.tokens)),
            cost=_MARGIN * sum(each.cost.total for each in summaries if each.cost),
        )

    def allowance(self, sharing: int) -> dict[str, float]:
        """The limits for one child run, when `sharing` of them go at once. Raises if nothing is left."""
        own, spent = self._home.workspaces.settings(self._run.workspace).limits, self.spent
        tokens = (self._plan.tokens - self._reserved.tokens - spent.tokens) // sharing
        cost = (self._plan.cost - self._reserved.cost - spent.cost) / sharing
        if tokens <= 0 or cost <= 0:
            raise OutOfBudget
        return {"tokens": min(tokens, own.tokens), "cost": min(cost, own.cost)}

    def pay(self, result: TrialResult) -> None:
        counted = self._counted.pop(result.run, Usage())
        cost = None if result.cost is None else result.cost - (counted.cost or 0)
        self._children = _plus(self._children, Usage(tokens=result.tokens - counted.tokens, cost=cost))

    def cut_short(self, result: TrialResult) -> bool:
        """Whether this budget ended a trial, and not the workspace's limits.

        Its version is then not to blame.
        """
        own = self._home.workspaces.settings(self._run.workspace).limits
        code = result.error and result.error.code
        return (code == "token_limit" and result.tokens < own.tokens) or (
            code == "cost_limit" and (result.cost or 0) < own.cost
        )


def _plus(spent: Spent, use: Usage) -> Spent:
    unpriced = spent.unpriced or use.cost is None
    return Spent(tokens=spent.tokens + use.tokens, cost=spent.cost + (use.cost or 0), unpriced=unpriced)
