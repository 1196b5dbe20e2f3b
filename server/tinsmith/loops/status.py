"""How loops stand now, read for any number of them in a few queries."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tinsmith.home import Home
from tinsmith.improve.proposals import get_proposal
from tinsmith.loops.definition import Loop
from tinsmith.loops.history import FREE, NOT_SKIPPED, SPENT, LoopSpending
from tinsmith.loops.schedule import in_words, midnight
from tinsmith.loops.scheduler import plan
from tinsmith.loops.shapes import HistoryEntry, ItemStatus, LoopStatus
from tinsmith.store.tables.loops import history, items, loops
from tinsmith.workspace.settings import LoopSettings

Key = tuple[str, str]


async def statuses(home: Home, listed: Sequence[Loop]) -> list[LoopStatus]:
    rows, counts, spent = await _rows(home, listed), await _counts(home, listed), await _spent(home, listed)
    return [
        await _status(home, loop, rows[key], counts[key], spent.get(key, LoopSpending()))
        for loop in listed
        for key in [_key(loop)]
    ]


def shown_settings(loop: Loop) -> LoopSettings:
    """The loop's settings as people see them: with no URL under `notify`, since that is often a secret."""
    hidden = {"notify": "HOOK_HIDDEN"} if "/" in (loop.settings.notify or "") else {}
    return loop.settings.model_copy(update=hidden)


async def _rows(home: Home, listed: Sequence[Loop]) -> dict[Key, Any]:
    """A loop whose settings have only just changed is planned first, so that its next tick is known."""
    latest = history.alias()
    query = (
        sa.select(loops, FREE.label("free"), latest.c.data.label("last"))
        .outerjoin(latest, latest.c.run == loops.c.latest)
        .where(_near(loops, listed))
    )
    rows = {(row.workspace, row.loop): row for row in await home.database.rows(query)}
    stale = [
        loop
        for loop in listed
        if _key(loop) not in rows or rows[_key(loop)].schedule != in_words(loop.settings)
    ]
    if not stale:
        return rows
    await plan(home, {_key(loop): loop.settings for loop in stale})
    return {(row.workspace, row.loop): row for row in await home.database.rows(query)}


async def _counts(home: Home, listed: Sequence[Loop]) -> dict[Key, dict[ItemStatus, int]]:
    columns = items.c.workspace, items.c.loop, items.c.status
    query = sa.select(*columns, sa.func.count()).where(_near(items, listed)).group_by(*columns)
    counts: dict[Key, dict[ItemStatus, int]] = defaultdict(dict)
    for workspace, loop, status, count in await home.database.rows(query):
        counts[workspace, loop][status] = count
    return counts


async def _spent(home: Home, listed: Sequence[Loop]) -> dict[Key, LoopSpending]:
    """One query for each time zone."""
    now, columns = time.time(), (history.c.workspace, history.c.loop)
    by_midnight: dict[float, list[Loop]] = defaultdict(list)
    for loop in listed:
        by_midnight[midnight(loop.settings, now)].append(loop)
    spent: dict[Key, LoopSpending] = {}
    for start, group in by_midnight.items():
        today = _near(history, group), NOT_SKIPPED, history.c.time >= start
        rows = await home.database.rows(sa.select(*columns, *SPENT).where(*today).group_by(*columns))
        found = {(workspace, loop): LoopSpending(*totals) for workspace, loop, *totals in rows}
        spent |= {key: found[key] for key in map(_key, group) if key in found}
    return spent


async def _status(
    home: Home, loop: Loop, row: Any, counts: dict[ItemStatus, int], spent: LoopSpending
) -> LoopStatus:
    settings, last = shown_settings(loop), HistoryEntry.model_validate_json(row.last) if row.last else None
    undecided = row.proposal and (await get_proposal(home, row.proposal)).status == "open"
    waits = last and last.status == "waiting_approval"
    wakes = filter(None, [row.schedule, settings.webhook_secret_env and "webhook"])
    return LoopStatus(
        workspace=loop.workspace.id,
        name=loop.name,
        status="paused" if row.paused else "idle" if row.free else "waiting_approval" if waits else "running",
        paused=row.paused,
        schedule=", ".join(wakes) or "by hand",
        next_tick=None if row.paused else min(filter(None, (row.due, row.wake)), default=None),
        failures=max(row.trigger_failures, row.work_failures),
        items=counts,
        cost_today=None if spent.unpriced else spent.cost,
        runs_today=spent.runs,
        last=last,
        proposal=row.proposal if undecided else None,
        settings=settings,
    )


def _key(loop: Loop) -> Key:
    return loop.workspace.id, loop.name


def _near(table: sa.Table, listed: Sequence[Loop]) -> sa.ColumnElement[bool]:
    """The rows of these loops, and perhaps of their namesakes in each other's workspaces."""
    workspaces, names = {loop.workspace.id for loop in listed}, {loop.name for loop in listed}
    return table.c.workspace.in_(workspaces) & table.c.loop.in_(names)
