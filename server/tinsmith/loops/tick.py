"""A tick: the trigger, and then no run, or its own work, or a run for each item."""

from collections import Counter
from typing import Any, Literal

import sqlalchemy as sa

from tinsmith.agent.conversation import task_in
from tinsmith.errors import TinsmithError
from tinsmith.home import Home
from tinsmith.loops import changes, memory, queue, work
from tinsmith.loops.calling import CallChosen
from tinsmith.loops.definition import TRIGGER, Loop, loop_of, open_loop
from tinsmith.loops.history import entries
from tinsmith.loops.settling import catch_up
from tinsmith.loops.shapes import FiringInput, HistoryEntry, Item, Verified
from tinsmith.loops.trigger import TriggerResult, run_trigger
from tinsmith.loops.verifier import require_sound_check
from tinsmith.runs.events import Event
from tinsmith.runs.log import RunLog
from tinsmith.runs.runner import Stopped
from tinsmith.runs.shapes import Note
from tinsmith.store.tables.loops import history, items
from tinsmith.store.tables.runs import runs
from tinsmith.tools.context import open_context

DELIVERIES_PER_TICK = 20


class Triggered(Event):
    type: Literal["loop_triggered"] = "loop_triggered"
    keys: list[str]
    """Of the new items, which are in the queue."""
    works: bool
    """Whether the tick itself is the run."""
    work: Any = None
    shadow: changes.ShadowResult | None = None


async def drive(home: Home, log: RunLog, given: FiringInput) -> object:
    run, loop = log.run, await loop_of(home, log.run)
    [found] = log.of(Triggered) or [log.record(await _trigger(home, loop, log, given))]
    if found.keys or given.backlog:
        await _work_through_items(home, loop, log)
    if found.works:
        message: str | None = task_in(log.events) or None
        if not (message or log.of(CallChosen)):
            await require_sound_check(home, loop, log)
            run.terms = await work.options_for_work(home, loop, run.terms)
            message = await work.message_for(home, loop, found.work)
            log.make_durable()
            await log.commit()
        await work.do_and_verify(home, loop, log, message, found.work)
    if given.proposal:
        real = found.works and not log.of(Verified)[-1].empty
        await changes.review(home, loop, log, given.proposal, found.shadow, found.keys, real_work=real)
    if not found.works:
        await _conclude(home, loop, log, handed_out=bool(found.keys or given.backlog))
    return run.output


async def _trigger(home: Home, loop: Loop, log: RunLog, given: FiringInput) -> Triggered:
    delivered = []
    if given.backlog:
        await catch_up(home, loop)
        delivered = await queue.select(home, loop, items.c.status == "delivered", limit=DELIVERIES_PER_TICK)
    woken = given.cause == "wake"
    if woken and not delivered:  # for items that were left over, or for nothing any more
        return Triggered(keys=[], works=False)
    bodies, cursor = [each.work for each in delivered], given.cursor
    await memory.copy_state_in(home, loop)
    shadow = (
        await changes.run_shadow_trigger(home, loop, log, given.proposal, bodies) if given.proposal else None
    )
    if not loop.has(TRIGGER):
        if delivered:
            await queue.requeue(home, loop, "delivered")
        return Triggered(keys=[], works=not delivered, shadow=shadow)
    found = await run_trigger(await open_context(home, log, "trigger", TRIGGER), loop, cursor, bodies)
    if delivered and found.work is not None:
        # The webhook will not call again, so this work must be an item, to be kept if it fails.
        found = TriggerResult(cursor=cursor, items={f"work:{delivered[0].key}": found.work})
    keys = await queue.unknown(home, loop, list(found.items))
    if keys or delivered or found.cursor != cursor:
        new = {key: found.items[key] for key in keys}
        await queue.add(home, loop, new, found.cursor, [each.key for each in delivered])
    return Triggered(keys=keys, works=found.work is not None, work=found.work, shadow=shadow)


async def _work_through_items(home: Home, loop: Loop, log: RunLog) -> None:
    """Run the queued items one at a time, since they share a state. One that asks is left waiting."""
    tick = log.run
    begun = await _handed_out(home, loop, log)
    for child in (
        await home.run_store.page(limit=None, parent=tick.id, status="running") if log.resumed else ()
    ):
        await home.run_store.wait(child.id)
    for place in range(len(begun), loop.settings.items_per_tick):
        waiting = await queue.select(home, loop, items.c.status == "queued", items.c.tick != tick.id, limit=1)
        if waiting and place == 0:
            await require_sound_check(home, loop, log)
        if not (waiting and await _work_on(home, loop, log, waiting[0])):
            break
    await catch_up(home, loop)


async def _work_on(home: Home, loop: Loop, log: RunLog, item: Item) -> bool:
    """Run one item. Gives False if the loop has been paused or deleted, or has spent its budget."""
    try:
        loop = await open_loop(home, loop.workspace.id, loop.name)
        run = await work.new_item_run(home, loop, item, log.run.id)
    except TinsmithError as error:
        log.note(Note(code=error.code, message=f"{error.message} The other items stay in the queue."))
        return False
    log.make_durable()
    await log.commit()
    if not await queue.hand_out(home, loop, item, run):
        return False
    await home.runner.enqueue(RunLog(home.run_store, run), "runs")
    await home.run_store.wait(run.id)
    await catch_up(home, loop)
    return True


async def _handed_out(home: Home, loop: Loop, log: RunLog) -> list[HistoryEntry]:
    children = sa.select(runs.c.id).where(runs.c.parent == log.run.id)
    return (await entries(home, loop, history.c.run.in_(children)))[::-1]


async def _conclude(home: Home, loop: Loop, log: RunLog, *, handed_out: bool) -> None:
    """Sum up a tick's items. It fails only if all did, so that one bad item does not pause the loop."""
    run = log.run
    done = await _handed_out(home, loop, log) if handed_out else []
    if done:
        outcomes = Counter("rejected" if each.verdict == "rejected" else each.status for each in done)
        summary = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
        listed = [each.model_dump(include={"key", "run", "status", "verdict"}) for each in done]
        run.output = {"summary": f"Items: {summary}.", "items": listed}
        verdicts = {each.verdict for each in done}
        run.verdict = (
            "rejected" if "rejected" in verdicts else "approved" if verdicts == {"approved"} else "unchecked"
        )
    for note in run.notes:
        if note.code in ("daily_budget", "unknown_price"):
            raise Stopped(note.code, note.message)
    if not done:
        run.status = "skipped"
    elif all(each.failed for each in done):
        if all(each.error and each.error.code == "daily_budget" for each in done):
            raise Stopped("daily_budget", done[-1].summary)
        raise TinsmithError("items_failed", f"Every item failed. The last: {done[-1].summary}")
