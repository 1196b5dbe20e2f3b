"""One budget over every builder, trial and critic of a run."""

from collections.abc import Sequence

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


class Purse:
    def __init__(self, home: Home, log: RunLog, plan: ImprovePlan) -> None:
        self._home = home
        self._log = log
        self._run = log.run
        self._plan = plan
        self._children: dict[str, Usage | TrialResult] = {}
        self._reserved = Spent()

    async def recount(self) -> None:
        """Runs that were cut short have spent too."""
        children = await self._home.ledger.select(runs.c.parent == self._run.id)
        self._children = {child.id: child.usage for child in children}
        self._log.note(*(note for child in children for note in child.notes if note.code == "unknown_price"))

    @property
    def spent(self) -> Spent:
        uses = [self._run.usage, *self._children.values()]
        return Spent(
            tokens=sum(use.tokens for use in uses),
            cost=sum(use.cost or 0 for use in uses),
            unpriced=any(use.cost is None for use in uses),
        )

    def reserve(self, scores: Sequence[Score]) -> None:
        """Put by enough to try these versions once more, on the held-out seeds."""
        summaries = [score.summary for score in scores]
        self._reserved = Spent(
            tokens=int(_MARGIN * sum(each.tokens.total for each in summaries if each.tokens)),
            cost=_MARGIN * sum(each.cost.total for each in summaries if each.cost),
        )

    def allowance(self, sharing: int) -> dict[str, float]:
        """The limits of one run, of which this many go at once."""
        own, spent = self._home.workspaces.settings(self._run.workspace).limits, self.spent
        tokens = (self._plan.tokens - self._reserved.tokens - spent.tokens) // sharing
        cost = (self._plan.cost - self._reserved.cost - spent.cost) / sharing
        if tokens <= 0 or cost <= 0:
            raise OutOfBudget
        return {"tokens": min(tokens, own.tokens), "cost": min(cost, own.cost)}

    def pay(self, result: TrialResult) -> None:
        self._children[result.run] = result

    def cut_short(self, result: TrialResult) -> bool:
        """Whether this budget ended it, and not the workspace's limits. Its version is not to blame."""
        own = self._home.workspaces.settings(self._run.workspace).limits
        code = result.error and result.error.code
        return (code == "token_limit" and result.tokens < own.tokens) or (
            code == "cost_limit" and (result.cost or 0) < own.cost
        )
