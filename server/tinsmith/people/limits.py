"""Each caller's rate and spending limits. They are counted in the database, so replicas share them."""

import math
import time
from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa
from cachetools import TTLCache

from tinsmith.errors import Busy, TinsmithError
from tinsmith.home import Home
from tinsmith.people.caller import ADMIN, Caller
from tinsmith.people.recent import Recent
from tinsmith.runs.runner import Stopped
from tinsmith.store.tables.people import meters
from tinsmith.workspace.settings import SETTINGS_FILE, Settings

_MINUTE, _DAY = 60, 86_400


class Spending(NamedTuple):
    daily_cost: float | None = None
    spent: float = 0


async def admit(home: Home, caller: Caller) -> None:
    """Raises Busy unless this caller may start a run now, and counts the run."""
    if caller is ADMIN:
        return
    counts = home.people.meters
    if (await counts.spending.get(caller.name)).daily_cost != caller.daily_cost:
        await counts.set_daily_cost(caller)
    _require_some_left(await counts.spending.get(caller.name), Busy)
    if caller.per_minute and (wait := await counts.start_run(caller.name, caller.per_minute)):
        message = f"You may start {caller.per_minute:,} runs a minute."
        raise Busy("rate_limit", message, f"Try again in {wait} s.", retry_after=wait)


async def require_funds(home: Home, caller: str, models: Iterable[str], settings: Settings) -> None:
    """Stop the run if its caller has spent today's allowance. Checked before each model call."""
    spending = await spending_of(home, caller)
    if spending.daily_cost is None:
        return
    _require_some_left(spending, Stopped)
    require_prices(home, models, settings, "your spending limit")


def require_prices(home: Home, models: Iterable[str], settings: Settings, limit: str) -> None:
    """Stop unless each model's calls can be counted against a `limit` that a person has set in dollars."""
    for model in models:
        if not home.models.has_known_cost(model, settings):
            raise Stopped(
                "unknown_price",
                f"{model} has no known price to count against {limit}.",
                f'An admin can set input_price and output_price under [models."{model}"] in {SETTINGS_FILE}. '
                "For a free model, both are 0.",
            )


async def spend(home: Home, caller: str, cost: float | None) -> None:
    if cost and (await spending_of(home, caller)).daily_cost is not None:
        await home.people.meters.add_cost(caller, cost)


async def spending_of(home: Home, caller: str) -> Spending:
    return Spending() if caller == ADMIN.name else await home.people.meters.spending.get(caller)


def _require_some_left(spending: Spending, refusal: type[TinsmithError]) -> None:
    if spending.daily_cost is not None and spending.spent >= spending.daily_cost:
        raise refusal(
            "spending_limit",
            f"You have spent ${spending.spent:,.2f} today, and your limit is ${spending.daily_cost:,.2f}.",
            "It starts again at midnight UTC. An admin can raise it.",
            retry_after=math.ceil(_DAY - time.time() % _DAY),
        )


def _today() -> int:
    return int(time.time() // _DAY)


class Meters:
    def __init__(self, home: Home) -> None:
        self._database = home.database
        self.spending = Recent(self._load_spending)
        # So that a flood of refused requests never reaches the database.
        self._refused_until: TTLCache[tuple[str, int], float] = TTLCache(10_000, _MINUTE)

    async def start_run(self, caller: str, per_minute: int) -> int:
        """Count a run and return 0, or else return the seconds to wait.

        A minute's worth may come at once. After that they are evenly spaced.
        """
        now, gap = time.time(), _MINUTE / per_minute
        if self._refused_until.get((caller, per_minute), 0) <= now:
            statement = self._database.insert(meters).values(caller=caller, due=now + gap)
            statement = statement.on_conflict_do_update(
                index_elements=["caller"],
                set_={"due": sa.case((meters.c.due > now, meters.c.due), else_=now) + gap},
                # The slack is for rounding, which would refuse the last run of a burst.
                where=meters.c.due <= now + _MINUTE - 0.99 * gap,
            ).returning(meters.c.due)
            if await self._database.write(lambda connection: connection.execute(statement).first()):
                return 0
            (row,) = await self._database.rows(meters.select().where(meters.c.caller == caller), flush=False)
            self._refused_until[caller, per_minute] = row.due + gap - _MINUTE
        return max(1, math.ceil(self._refused_until[caller, per_minute] - now))

    async def set_daily_cost(self, caller: Caller) -> None:
        limit = {"daily_cost": caller.daily_cost}
        statement = self._database.insert(meters).values(caller=caller.name, **limit)
        await self._database.execute(statement.on_conflict_do_update(index_elements=["caller"], set_=limit))
        self.spending.forget(caller.name)

    async def add_cost(self, caller: str, cost: float) -> None:
        today = _today()
        spent = sa.case((meters.c.day == today, meters.c.spent), else_=0.0) + cost
        await self._database.execute(
            meters.update().where(meters.c.caller == caller).values(day=today, spent=spent)
        )
        self.spending.forget(caller)

    async def _load_spending(self, caller: str) -> Spending:
        for row in await self._database.rows(meters.select().where(meters.c.caller == caller), flush=False):
            return Spending(row.daily_cost, row.spent if row.day == _today() else 0)
        return Spending()
