"""What follows from a run's end: its entry, its item, the counts of failures, and perhaps a pause.

It is one transaction that counts once, so whoever first sees that a run has ended may settle it.
"""

import time

import sqlalchemy as sa
from pydantic_core import to_json

from tinsmith.agent.conversation import task_in
from tinsmith.errors import TinsmithError
from tinsmith.files.snapshot import Snapshot
from tinsmith.home import Home
from tinsmith.loops import queue
from tinsmith.loops.calling import CallChosen
from tinsmith.loops.definition import LOG, Loop, loop_name, loop_of
from tinsmith.loops.history import log_line, row_of, total_cost
from tinsmith.loops.memory import write_to_folder
from tinsmith.loops.shapes import HistoryEntry, Verified
from tinsmith.notify import outbox
from tinsmith.notify.shapes import News, cause_of
from tinsmith.releases.live import LIVE
from tinsmith.runs.kinds import RunInput
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import UNFINISHED, Problem, Run, RunOptions
from tinsmith.store.tables.loops import history, items, loops
from tinsmith.store.tables.runs import runs
from tinsmith.wording import counted
from tinsmith.workspace.settings import Settings
from tinsmith.workspace.workspaces import Workspace

START_SECONDS = 60
"""A run that was claimed this long ago and never stored died with its process."""
LEFTOVER_SECONDS = 300
_SUMMARY_CHARACTERS = 300
_NOT_ITS_FAULT = ("daily_budget", "interrupted", "shutting_down")
_OPEN = history.c.status.in_(UNFINISHED)
_OUT_OF_DATE = (
    sa.select(history, runs.c.id.label("stored"))
    .outerjoin(runs, runs.c.id == history.c.run)
    .where(_OPEN, (runs.c.status != history.c.status) | runs.c.id.is_(None))
    .order_by(history.c.time)
)


async def catch_up(home: Home, loop: Loop | None = None) -> None:
    """Settle the runs that ended with nobody waiting: after an approval, a cancellation or a crash."""
    for row in await home.database.rows(_OUT_OF_DATE.where(loop.owns(history)) if loop else _OUT_OF_DATE):
        entry = HistoryEntry.model_validate_json(row.data)
        if row.stored:
            await settle(home, await home.run_store.get(row.stored), entry)
        elif _died_unstored(home, entry):
            lost = Run(
                id=entry.run,
                kind=entry.kind,
                workspace=row.workspace,
                caller="",
                status="failed",
                input={"loop": row.loop},
            )
            lost.error = Problem(code="interrupted", message="The server ended before this run began.")
            await settle(home, lost, entry)


async def settle(home: Home, run: Run, begun: HistoryEntry) -> None:
    try:
        loop = await loop_of(home, run)
    except TinsmithError:  # a workspace that is gone or broken must not leave its loop held
        loop = Loop(Workspace(run.workspace, Snapshot({}), Settings()), loop_name(run))
    events = await home.run_store.events(run.id, types=("message", "loop_call", "loop_verified"))
    verified = next((event for event in events if isinstance(event, Verified)), None)
    entry = _entry(begun, run, verified)
    called = any(isinstance(event, CallChosen) for event in events)
    entry.worked = (called or bool(task_in(events))) and entry.kind != "evolve"

    def transact(connection: sa.Connection) -> _Consequences | None:
        change = history.update().where(history.c.run == run.id, _OPEN).values(row_of(loop.key, entry))
        if not (connection.execute(change).rowcount and run.finished):
            return None
        consequences = _Consequences(home, connection, loop, entry, denied=bool(verified and verified.denied))
        consequences.apply()
        return consequences

    applied = await home.database.write(transact)
    if applied and entry.status != "skipped":
        write_to_folder(home, loop, LOG, log_line(entry), append=True)
    if applied and applied.told_of_failure and home.run_store.engine:
        await _look_for_drift(home, loop)


async def _look_for_drift(home: Home, loop: Loop) -> None:
    """Start a live test, which sends no write. A release that begins to fail may have met a changed API."""
    if release := loop.workspace.release:
        whose = {"workspace": loop.workspace.id, "release": release.release, "caller": loop.caller}
        run = LIVE.new(RunInput(), terms=RunOptions(writes="rehearse"), **whose)
        await home.runner.enqueue(RunLog(home.run_store, run), "runs")


def _died_unstored(home: Home, entry: HistoryEntry) -> bool:
    """Whether a claimed run will never be stored. A database's only server knows that as it starts."""
    alone = home.serving and not home.database.shared
    return (alone and entry.time < home.runner.began) or abs(time.time() - entry.time) > START_SECONDS


def _entry(begun: HistoryEntry, run: Run, verified: Verified | None) -> HistoryEntry:
    entry = begun.model_copy(update={name: getattr(run, name) for name in ("status", "verdict", "error")})
    entry.ended, entry.usage = time.time() if run.finished else None, run.usage.model_copy()
    said = run.output
    if isinstance(said, dict) and entry.kind == "evolve":
        entry.proposal, said = said.get("proposal"), said.get("reason")
    elif said is not None and not isinstance(said, str):
        said = (isinstance(said, dict) and said.get("summary")) or to_json(said).decode()
    if verified:
        entry.verification, entry.empty = verified.verification, verified.empty
        entry.usage.steps += verified.usage.steps
        entry.usage.tokens += verified.usage.tokens
        entry.usage.cost = total_cost([entry.usage, verified.usage])
        if run.verdict != "approved":
            said = verified.verification.reason or said
    entry.summary = str(run.error.message if run.error else said or "")[:_SUMMARY_CHARACTERS]
    return entry


class _Consequences:
    """The changes to a loop's rows, and the notices, that follow from one run's end."""

    def __init__(
        self, home: Home, connection: sa.Connection, loop: Loop, entry: HistoryEntry, *, denied: bool
    ) -> None:
        self._home, self._connection, self._loop, self._entry = home, connection, loop, entry
        self._code = entry.error.code if entry.error else None
        # Neither a model's opinion nor a person's refusal is a reason to do the work again.
        rejected = entry.verification and entry.verdict == "rejected" and not entry.verification.opinion
        self._succeeded = entry.status == "succeeded" and (denied or not rejected)
        self._succeeded |= self._code == "denied"  # where an agent would go on, a tool ends with it
        self._excused = self._code in _NOT_ITS_FAULT
        self._cause = cause_of(entry.error)
        self.told_of_failure = False

    def apply(self) -> None:
        entry, every = self._entry, self._loop.settings.evolve_every
        if entry.kind == "evolve":
            self._change(runs_since_evolve=0, evolve_due=False)
        elif entry.worked and not self._loop.settings.run:
            since = loops.c.runs_since_evolve + 1
            # Another evolve run would replace an open change before its trigger had been tried.
            due = (since >= every) & loops.c.proposal.is_(None) if every else False
            self._change(runs_since_evolve=since, evolve_due=due)
        if entry.kind == "tick":
            self._count_failures()
        if entry.kind == "item":
            self._close_item()
        if entry.kind != "evolve":
            self._plan_leftovers()

    def _count_failures(self) -> None:
        """Count the ticks that fail in a row, and pause at the limit. A skipped one clears the trigger's."""
        if self._excused or self._entry.status == "cancelled":
            return
        if not (self._succeeded or self._entry.status == "skipped"):
            self._tell_if_first_failure()
        if self._code == "trigger_failed":
            self._change(trigger_failures=loops.c.trigger_failures + 1)
        elif self._entry.status == "skipped":
            self._change(trigger_failures=0)
        else:
            self._change(
                trigger_failures=0, work_failures=0 if self._succeeded else loops.c.work_failures + 1
            )
        limit = self._loop.settings.pause_after
        reason = f"{limit} ticks failed in a row. The last: {self._entry.summary}"
        too_many = (loops.c.trigger_failures >= limit) | (loops.c.work_failures >= limit)
        if self._change(too_many, loops.c.paused.is_(None), paused=reason):
            text = f"The loop is paused after {counted(limit, 'failed tick')} ({self._cause})."
            self._tell("paused", text)

    def _close_item(self) -> None:
        entry = self._entry
        this = self._loop.owns(items), items.c.key == entry.key
        if self._succeeded:
            self._connection.execute(
                items.update().where(*this).values(status="done", work="null", error=None, sent="{}")
            )
            return
        before = self._connection.execute(sa.select(items.c.attempts, items.c.sent).where(*this)).first()
        attempts, sent = before or (0, "{}")
        sent = queue.sent_with(self._connection, sent, entry.run)
        if not (attempts or self._excused or entry.status == "cancelled"):
            self._tell_if_first_failure()
        attempts += not self._excused
        given_up = entry.status == "cancelled" or attempts >= self._loop.settings.attempts
        change = {"status": "failed" if given_up else "queued", "attempts": attempts, "sent": sent}
        self._connection.execute(
            items.update().where(*this).values(error=entry.summary or entry.status, **change)
        )
        if given_up and entry.status != "cancelled":
            text = f"Item {entry.key} is set aside after {counted(attempts, 'attempt')} ({self._cause})."
            self._tell("item_failed", text)

    def _plan_leftovers(self) -> None:
        """Wake the loop again after an interrupted tick, or for a webhook's work that is left over."""
        settings = self._loop.settings
        clocked = settings.every or settings.cron
        interrupted = self._entry.cause if self._code == "interrupted" else None
        if interrupted == "schedule" and clocked:
            self._change(due=time.time())
        elif interrupted == "wake":
            self._change(wake=time.time())
        elif not settings.webhook_secret_env:
            return
        elif queue.has(self._connection, self._loop, "delivered"):
            unread = 0 if self._entry.status in ("succeeded", "skipped") else LEFTOVER_SECONDS
            self._change(loops.c.wake.is_(None), wake=time.time() + unread)
        elif not clocked and queue.has(self._connection, self._loop, "queued"):
            self._change(loops.c.wake.is_(None), wake=time.time() + LEFTOVER_SECONDS)

    def _change(self, *conditions: sa.ColumnElement[bool], **values: object) -> int:
        change = loops.update().where(self._loop.owns(loops), *conditions).values(values)
        return self._connection.execute(change).rowcount

    def _tell_if_first_failure(self) -> None:
        """Send a notice: once for a tick and all its items, and not again until a tick has done well."""
        failing = sa.select(loops.c.trigger_failures + loops.c.work_failures).where(self._loop.owns(loops))
        if self._connection.scalar(failing):
            return
        run, what = self._entry.run, self._loop.settings.run or "its contract"
        text = f"A run of {what} failed ({self._cause})."
        notice = self._loop.notice("run_failed", run, text, f"runs/{run}", run)
        notice.id = f"run_failed:{self._entry.tick or run}"
        self.told_of_failure = outbox.add(self._home, self._connection, notice)

    def _tell(self, event: News, text: str) -> None:
        run, page = self._entry.run, f"w/{self._loop.workspace.id}/loops/{self._loop.name}"
        outbox.add(self._home, self._connection, self._loop.notice(event, run, text, page, run))
