"""A loop's history: an entry for every run from the moment it is claimed, and what they add up to."""

import math
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple, get_args

import sqlalchemy as sa

from tinsmith.home import Home
from tinsmith.loops.definition import Loop
from tinsmith.loops.schedule import midnight
from tinsmith.loops.shapes import Figures, HistoryEntry
from tinsmith.people.limits import require_prices
from tinsmith.runs.runner import Stopped
from tinsmith.runs.shapes import UNFINISHED, Status, Usage
from tinsmith.store.tables.loops import history, loops

LOG_ENTRIES = 200
# Whether a loop has no run under way.
# Asked as "has ended" and not as "is not running": of two claims at once on Postgres, the second sees the
# first's `latest`, but not yet its entry.
FREE = loops.c.latest.is_(None) | sa.exists().where(
    history.c.run == loops.c.latest, *(history.c.status != status for status in UNFINISHED)
)
NOT_SKIPPED = history.c.status.in_([status for status in get_args(Status) if status != "skipped"])
"""Every status but `skipped`. They are spelt out, so that the index can be used."""
SPENT = (
    sa.func.coalesce(sa.func.sum(history.c.cost), 0),
    sa.func.count().filter(history.c.worked),
    sa.func.count().filter(history.c.cost.is_(None)),
)


class LoopSpending(NamedTuple):
    cost: float = 0
    runs: int = 0
    unpriced: int = 0
    """Runs whose cost is unknown, and is not in `cost`."""


def row_of(key: dict[str, str], entry: HistoryEntry) -> dict[str, Any]:
    columns = {"run": entry.run, "status": entry.status, "time": entry.time, "worked": entry.worked}
    return key | columns | {"cost": entry.usage.cost, "data": entry.model_dump_json()}


async def entries(
    home: Home, loop: Loop, *conditions: sa.ColumnElement[bool], limit: int | None = None
) -> list[HistoryEntry]:
    """Newest first."""
    query = sa.select(history.c.data).where(loop.owns(history), *conditions)
    rows = await home.database.rows(query.order_by(history.c.run.desc()).limit(limit))
    return [HistoryEntry.model_validate_json(row.data) for row in rows]


async def eventful(
    home: Home, loop: Loop, *conditions: sa.ColumnElement[bool], limit: int | None = None
) -> list[HistoryEntry]:
    """Newest first, less the skipped ticks."""
    query = sa.select(history.c.data).where(loop.owns(history), NOT_SKIPPED, *conditions)
    rows = await home.database.rows(query.order_by(history.c.time.desc()).limit(limit))
    return [HistoryEntry.model_validate_json(row.data) for row in rows]


async def allowance(home: Home, loop: Loop) -> dict[str, float]:
    """The limits that keep one more run within the day's budget. Raises Stopped when that is spent."""
    settings = loop.settings
    today = history.c.time >= midnight(settings, time.time())
    [totals] = await home.database.rows(sa.select(*SPENT).where(loop.owns(history), NOT_SKIPPED, today))
    spent = LoopSpending(*totals)
    if "daily_cost" in settings.model_fields_set and (spent.unpriced or not settings.run):
        models = home.models.names(loop.workspace.settings)
        require_prices(home, models, loop.workspace.settings, f"loops.{loop.name}.daily_cost")
    # The default bounds a model whose price is unknown. A tool may well run every minute.
    counts_runs = not settings.run or spent.unpriced or "daily_runs" in settings.model_fields_set
    for name, used in (("daily_cost", spent.cost), ("daily_runs", spent.runs if counts_runs else 0)):
        if used >= (budget := getattr(settings, name)):
            hint = f"It starts again at midnight ({settings.timezone}). Or raise loops.{loop.name}.{name}."
            raise Stopped("daily_budget", f"The loop has reached its {name} of {budget:g}.", hint)
    left = settings.daily_cost - spent.cost
    return {"cost": left} if left < loop.workspace.settings.limits.cost else {}


async def figures(home: Home, loop: Loop, since: float, until: float = math.inf) -> Figures:
    """What the loop did and spent in a period. Evolve runs, the price of a change, are counted apart."""
    during = history.c.time >= since, history.c.time < until
    count = sa.select(sa.func.count()).where(loop.owns(history), history.c.status == "skipped", *during)
    [[skipped]], stretch = await home.database.rows(count), await eventful(home, loop, *during)
    runs = [entry for entry in stretch if entry.kind != "evolve"]
    evolves = [entry for entry in stretch if entry.kind == "evolve"]
    ticks, worked = skipped + sum(run.kind == "tick" for run in runs), [run for run in runs if run.worked]
    cost = total_cost(run.usage for run in runs)
    return Figures(
        ticks=ticks,
        skipped=skipped,
        working_runs=len(worked),
        empty_wakeups=sum(run.empty for run in worked),
        failed=sum(run.error is not None and run.error.code != "items_failed" for run in runs),
        approved=sum(run.verdict == "approved" for run in worked),
        rejected=sum(run.verdict == "rejected" for run in worked),
        steps=sum(run.usage.steps for run in runs),
        tokens=sum(run.usage.tokens for run in runs),
        cost=cost,
        cost_per_tick=cost / ticks if ticks and cost is not None else None,
        cost_per_run=cost / len(worked) if worked and cost is not None else None,
        evolve_runs=len(evolves),
        evolve_cost=total_cost(run.usage for run in evolves),
    )


def total_cost(usages: Iterable[Usage]) -> float | None:
    """Unknown if any part is."""
    costs = [usage.cost for usage in usages]
    return None if None in costs else sum(filter(None, costs))


def log_line(entry: HistoryEntry) -> str:
    """An entry of log.md. It is one line, so that no text from an API or a model can pose as another."""
    when = datetime.fromtimestamp(entry.time, UTC).strftime("%Y-%m-%d %H:%M:%SZ")
    what = f"item {entry.key}" if entry.key else entry.kind
    verdict = "" if entry.verdict == "unchecked" else f", {entry.verdict}"
    opinion = " (opinion)" if verdict and entry.verification and entry.verification.opinion else ""
    line = f"- {when} {entry.run} {what} {entry.status}{verdict}{opinion}: {entry.summary}"
    return " ".join(line.split()) + "\n"


async def latest_log(home: Home, loop: Loop) -> str:
    ended = await eventful(home, loop, history.c.status.not_in(UNFINISHED), limit=LOG_ENTRIES)
    return "".join(map(log_line, reversed(ended)))
