"""A loop's timer is a delayed workflow, named by the loop and the time, so replicas set it only once.

No timer is ever cancelled. It does nothing if its loop is paused, at work, removed or not due by then.
"""

import asyncio
import logging
import time
from typing import Any

import sqlalchemy as sa

from tinsmith.errors import TinsmithError
from tinsmith.home import Home
from tinsmith.loops.definition import loop_name, open_loop
from tinsmith.loops.firing import when_due
from tinsmith.loops.history import FREE
from tinsmith.loops.schedule import in_words, planned
from tinsmith.loops.settling import catch_up
from tinsmith.loops.shapes import EVOLVE, ITEM, TICK
from tinsmith.runs.handover import SWEEP_SECONDS
from tinsmith.runs.log import RunLog
from tinsmith.store.tables.loops import loops
from tinsmith.workspace.settings import LoopSettings

logger = logging.getLogger(__name__)
WAKE = "wake_loop"
EARLY_SECONDS = 2
"""DBOS begins a delayed workflow up to this late, so a timer begins early and waits for the rest."""
CLOCK_SET_BACK_SECONDS = 900


async def wake_when_due(home: Home, _workflow: str, workspace_id: str, name: str, due: float) -> None:
    """The engine's job for a timer: wait until the loop is due, and fire it."""
    await asyncio.sleep(min(due - time.time(), EARLY_SECONDS))
    if not home.runner.leaving:
        await _fire_or_set_timers(home, _named(workspace_id, name), now=due)


def note_run_end(home: Home, log: RunLog) -> None:
    """Mark a loop as changed when its run ends or waits. An inline tick is left to whoever asked for it."""
    if (log.durable or log.resumed) and any(kind.includes(log.run) for kind in (TICK, ITEM, EVOLVE)):
        home.changed_loops.put_nowait((log.run.workspace, loop_name(log.run)))


async def follow_changes(home: Home) -> None:
    """For each loop that has changed, settle the runs that have ended, and fire it or set its timer."""
    while True:
        changed = await home.changed_loops.get()
        await catch_up(home)
        await _fire_or_set_timers(home, _named(*changed))


async def hand_over(home: Home) -> None:
    """Set any timer that is needed soon. A crash, a command or a change of the clock can leave none."""
    await catch_up(home)
    now = time.time()
    set_back = loops.select().where(loops.c.planned > now + CLOCK_SET_BACK_SECONDS)
    for row in await home.database.rows(set_back):
        await _replan(home, row, _settings_of(home, row), wake=row.wake and now)
    soon = now + 2 * SWEEP_SECONDS
    await _fire_or_set_timers(home, (loops.c.due < soon) | (loops.c.wake < soon) | loops.c.evolve_due)


async def _fire_or_set_timers(home: Home, which: sa.ColumnElement[bool], now: float = 0) -> None:
    """Fire those of these loops that are due, and set the timers of the others."""
    timers: dict[str, tuple[str, str, float]] = {}
    query = loops.select().where(which, loops.c.paused.is_(None), FREE).order_by(loops.c.planned)
    for row in await home.database.rows(query):
        now, due = max(now, time.time()), min(filter(None, (row.due, row.wake)), default=None)
        if row.evolve_due or (due and due <= now):
            await _fire(home, row, now)
        elif due:
            timers[f"{row.workspace}/{row.loop}@{due}"] = row.workspace, row.loop, due
    if engine := home.run_store.engine:
        for timer in await engine.unknown(timers):
            delay = timers[timer][2] - time.time() - EARLY_SECONDS
            await engine.enqueue("loops", WAKE, timer, *timers[timer], delay=delay)


async def _fire(home: Home, row: Any, now: float) -> None:
    """Start the run of a loop that is due. One with broken settings stays due until they are mended."""
    try:
        loop = await open_loop(home, row.workspace, row.loop)
        if in_words(loop.settings) == row.schedule:
            await when_due(home, loop, row, now)
        else:
            await _replan(home, row, loop.settings)
    except TinsmithError as error:
        logger.warning("Loop %s/%s did not fire: %s", row.workspace, row.loop, error.message)
        if error.code == "not_found":
            await _replan(home, row, _settings_of(home, row), wake=None, evolve_due=False)
    except Exception:
        logger.exception("Loop %s/%s failed", row.workspace, row.loop)


async def _replan(home: Home, row: Any, settings: LoopSettings, **more: object) -> None:
    """Begin a loop's schedule afresh, from now. `more` sets other columns of its row."""
    change = loops.update().where(_named(row.workspace, row.loop))
    await home.database.execute(change.values(**planned(settings, time.time()), **more))
    home.changed_loops.put_nowait((row.workspace, row.loop))


def _settings_of(home: Home, row: Any) -> LoopSettings:
    """A loop's settings, or the defaults, which have no schedule, if they cannot be read."""
    try:
        return home.workspaces.settings(row.workspace).loop(row.loop)
    except TinsmithError:
        return LoopSettings()


def _named(workspace_id: str, name: str) -> sa.ColumnElement[bool]:
    return (loops.c.workspace == workspace_id) & (loops.c.loop == name)
