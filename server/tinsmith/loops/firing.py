"""Starting a tick or an evolve run. One conditional update claims the loop, on any number of replicas."""

import time
from contextlib import suppress
from typing import Any, Literal

import orjson
import sqlalchemy as sa

from tinsmith.errors import Conflict, NotFound
from tinsmith.home import Home
from tinsmith.loops import queue
from tinsmith.loops.definition import Loop
from tinsmith.loops.evolve import new_evolve_run
from tinsmith.loops.history import FREE, entries, row_of
from tinsmith.loops.schedule import next_due
from tinsmith.loops.settling import catch_up, settle
from tinsmith.loops.shapes import TICK, Cause, FiringInput, HistoryEntry
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import Run, new_id
from tinsmith.store.tables.loops import history, loops

_BACKLOG: sa.ColumnElement[bool] = sa.literal_column(
    "EXISTS (SELECT 1 FROM loop_items WHERE loop_items.workspace = loops.workspace"
    " AND loop_items.loop = loops.loop AND loop_items.status IN ('delivered', 'queued', 'working'))"
)
_CLAIM = (
    loops.update()
    .where(loops.c.workspace == sa.bindparam("in_workspace"), loops.c.loop == sa.bindparam("name"), FREE)
    .returning(loops, _BACKLOG.label("backlog"))
)
_CLAIM_ACTIVE = _CLAIM.where(loops.c.paused.is_(None))
_BEGIN = history.insert()


async def ensure_row(home: Home, loop: Loop) -> Any:
    """The loop's row, made if it has none."""
    query = sa.select(loops).where(loop.owns(loops))
    while not (rows := await home.database.rows(query)):
        await home.database.execute(home.database.insert(loops).values(loop.key).on_conflict_do_nothing())
    return rows[0]


async def by_hand(home: Home, loop: Loop, *, evolve: bool = False, wait: bool = True) -> Run:
    """Gives the run once it ends or waits, or without `wait` once it has begun.

    A paused loop may be evolved, since that does none of its work.
    """

    async def attempt() -> Run | None:
        if evolve:
            return await _fire(home, loop, "evolve", "hand", _CLAIM, wait=wait)
        return await _fire(home, loop, "tick", "hand", _CLAIM_ACTIVE, wait=wait)

    if run := await attempt():
        return run
    await home.runner.end_abandoned()
    if wait and not evolve:
        await _wait_for_evolve_run(home, loop)
    await catch_up(home, loop)
    row = await ensure_row(home, loop)
    if row.paused and not evolve:
        hint = f"Resume it with `tinsmith loop resume {loop.workspace.id} {loop.name}`."
        raise Conflict("loop_paused", f"{loop.name} is paused. {row.paused}", hint)
    if run := await attempt():
        return run
    latest = (await ensure_row(home, loop)).latest
    message = f"Run {latest} of {loop.name} has not ended, and ticks never overlap."
    raise Conflict("loop_busy", message, "Wait for it, answer its approval, or cancel it.", run=latest)


async def when_due(home: Home, loop: Loop, row: Any, now: float) -> None:
    """Queue the run that is due, on the first replica to ask. `row` is the loop as it was found."""
    claim = _CLAIM_ACTIVE.where(loops.c.latest.is_not_distinct_from(row.latest))
    if row.evolve_due:
        await _fire(home, loop, "evolve", "schedule", claim)
    elif row.due is not None and row.due <= now:
        claim = claim.values(due=next_due(loop.settings, now, row.due), planned=now, wake=None)
        await _fire(home, loop, "tick", "schedule", claim)
    else:
        await _fire(home, loop, "tick", "wake", claim.values(wake=None))


async def pause(home: Home, loop: Loop, reason: str) -> None:
    await ensure_row(home, loop)
    await home.database.execute(loops.update().where(loop.owns(loops)).values(paused=reason))


async def resume(home: Home, loop: Loop) -> None:
    """End a pause. The ticks missed meanwhile become one, and the items that failed are tried again."""
    change = loops.update().where(loop.owns(loops), loops.c.paused.is_not(None))
    if await home.database.execute(change.values(paused=None, trigger_failures=0, work_failures=0)):
        await retry(home, loop)


async def retry(home: Home, loop: Loop) -> None:
    """Queue again the items that were set aside, and have the loop's timer set."""
    if await queue.requeue(home, loop, "failed") and loop.settings.webhook_secret_env:
        await home.database.execute(loops.update().where(loop.owns(loops)).values(wake=time.time()))
    home.changed_loops.put_nowait((loop.workspace.id, loop.name))


async def _wait_for_evolve_run(home: Home, loop: Loop) -> None:
    """Wait if an evolve run holds the loop. It starts by itself, so it should not turn a tick away."""
    for latest in await entries(home, loop, history.c.run == (await ensure_row(home, loop)).latest):
        if latest.kind == "evolve":
            with suppress(NotFound):  # it died before it began
                await home.run_store.wait(latest.run)


async def _fire(
    home: Home, loop: Loop, kind: Literal["tick", "evolve"], cause: Cause, claim: Any, *, wait: bool = False
) -> Run | None:
    """Claim the loop, and start its run. Gives None if the claim fails."""
    entry = HistoryEntry(run=new_id("run"), kind=kind, time=time.time(), cause=cause)

    def transact(connection: sa.Connection) -> Any:
        names = {"in_workspace": loop.workspace.id, "name": loop.name, "latest": entry.run}
        if claimed := connection.execute(claim, names).first():
            connection.execute(_BEGIN, row_of(loop.key, entry))
        return claimed

    if not (found := await home.database.write(transact)):
        return None
    given = FiringInput(
        loop=loop.name,
        cursor=orjson.loads(found.cursor),
        backlog=bool(found.backlog),
        proposal=found.proposal,
        cause=cause,
    )
    run = (
        new_evolve_run(loop, given, entry.run)
        if kind == "evolve"
        else loop.new_run(TICK, given, id=entry.run)
    )
    if cause != "hand":
        await home.runner.enqueue(RunLog(home.run_store, run), "ticks")
        return run
    if not wait:
        return await home.runner.start(run)
    run = await home.runner.perform(run)
    if in_vain := run.status == "skipped" and not (found.trigger_failures or found.backlog):
        # Nothing follows from it, so it needs no second transaction.
        entry.status, entry.ended, entry.usage = run.status, time.time(), run.usage
        home.database.put(history, **row_of(loop.key, entry))
    else:
        await settle(home, run, entry)
    dues = found.due, found.wake, next_due(loop.settings, entry.time)  # its schedule may be new
    came_due = any(due and due <= time.time() + 1 for due in dues)
    # A timer or a webhook that came meanwhile found the loop busy.
    if not in_vain or came_due or loop.settings.webhook_secret_env:
        home.changed_loops.put_nowait((loop.workspace.id, loop.name))
    return run
