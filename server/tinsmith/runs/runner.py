"""Starting, advancing and ending runs. What a run of each kind does is up to its driver.

The engine decides which replica has a durable run (see `holds`). Within a process, one task at a time
acts on the run.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import sqlalchemy as sa

from tinsmith.engine.durable import AT_ONCE, Queue
from tinsmith.errors import FAULT, Busy, Conflict, TinsmithError, Unavailable
from tinsmith.runs.awaited import note_awaited
from tinsmith.runs.call import Halted, Suspended
from tinsmith.runs.events import ApprovalAsked, Event, RunEnded, RunWaiting
from tinsmith.runs.holds import COMMAND, CUT_SHORT, DECIDED, GOING, INLINE, NOBODY, RUNNING, Condition
from tinsmith.runs.log import RunLog
from tinsmith.runs.run_store import RunStore
from tinsmith.runs.shapes import Note, Problem, Run, Status
from tinsmith.runs.unfinished import calls_cut_short, unknown_outcome
from tinsmith.store.database import Evicted
from tinsmith.store.tables.runs import runs

logger = logging.getLogger(__name__)

Drive = Callable[[RunLog], Awaitable[None]]
"""Continues a run from its events and sets its output. It is called again after an approval or a crash."""

ADVANCE = "advance"
CANCEL_SECONDS = 60
QUEUED_PER_CALLER = 1000
_INTERRUPTED = Problem(code="interrupted", message="The process that ran this ended before it did.")


class Stopped(TinsmithError):
    """A ceiling or a loop ended the run."""


class Runner:
    def __init__(self, run_store: RunStore, drive: Drive) -> None:
        self.run_store = run_store
        self.began = time.time()
        self._drive = drive
        self._tasks: dict[str, asyncio.Task[Run]] = {}
        self._driving: dict[str, Run] = {}
        """The runs whose task is inside its driver: the only place where a task is interrupted."""
        self.leaving = False
        """Whether this server is shutting down, and leaves its runs to a peer or to its next start."""
        self.observers: list[Callable[[RunLog], None]] = []
        """Each is told when a run ends or begins to wait."""

    def has(self, run_id: str) -> bool:
        return run_id in self._tasks

    @property
    def _is_full(self) -> bool:
        return len(self._tasks) >= AT_ONCE["runs"]

    def _must_queue(self, run: Run) -> bool:
        """A full replica still begins one run for each caller and workspace, so no crowd starves them."""
        if run.parent or not self._is_full:
            return False
        whose = run.caller, run.workspace
        return any((log.run.caller, log.run.workspace) == whose for log in self.run_store.live.values())

    async def require_room(self, caller: str) -> None:
        """Refuse a run that would join a long queue. Each caller has a share, so none shuts others out.

        `start` asks this. So does whoever first takes something for the run, such as a key or a loop.
        """
        if self._is_full and await self.run_store.holds.queued(caller) >= QUEUED_PER_CALLER:
            message = f"The server is full, and {QUEUED_PER_CALLER:,} of your runs wait in its queue already."
            raise Busy("busy", message, "Try again when some have ended.")

    async def start(self, run: Run, *first: Event) -> Run:
        """Begin a run in the background. Once this returns, the run survives a crash.

        It begins here, where its client listens, unless this replica is full. A child has its parent's place.
        """
        await self.run_store.database.require_writable()
        if not run.parent:
            await self.require_room(run.caller)
        log = RunLog(self.run_store, run)
        for event in first:
            log.record(event)
        await (self.enqueue(log, "runs") if self._must_queue(run) else self._start_here(log))
        return run

    async def enqueue(self, log: RunLog, queue: Queue) -> None:
        """Store a new run for any replica to take. A command does it itself."""
        if not self.run_store.engine:
            await self._start_here(log)
            return
        log.node, log.workflow = NOBODY, log.run.id
        note_awaited(log.run.id)
        await log.commit()
        await self.run_store.engine.enqueue(queue, ADVANCE, log.workflow, log.run.id)

    async def _start_here(self, log: RunLog) -> None:
        run = self._open(log).run
        log.make_durable()
        stored = asyncio.ensure_future(log.commit())

        async def drive_once_stored() -> Run:
            await asyncio.wait([stored])
            if failure := stored.exception():
                return await self._end(log, "failed", _problem(run, failure))
            return await self._proceed(log)

        self._spawn(run.id, drive_once_stored())
        await asyncio.shield(stored)

    async def perform(self, run: Run) -> Run:
        """Run until it ends or waits. It is not durable, and skips the commit, unless it has an effect."""
        await self.run_store.database.require_writable()
        return await asyncio.shield(
            self._spawn(run.id, self._proceed(self._open(RunLog(self.run_store, run))))
        )

    async def advance(self, workflow: str, run_id: str) -> None:
        """The engine's job: see a run to its end or an approval, if it still belongs to this workflow."""
        while task := self._tasks.get(run_id):
            await asyncio.wait([task])
        mine = RUNNING & (runs.c.workflow == workflow)
        await asyncio.shield(self._spawn(run_id, self._resume(run_id, mine, workflow)))
        await self.run_store.database.commit()

    async def wake(self, run_id: str, when: Condition = DECIDED) -> None:
        """Have a run hear a decision. If it was waiting, it is running again when this returns."""
        while run_id in self._tasks:
            if await self._is_driven(run_id):
                return  # it looks for decisions before it waits
        self._spawn(run_id, self._resume(run_id, when))
        await self._is_driven(run_id)

    async def reopen(self, run_id: str) -> None:
        """Have a run that ended without success go on from its events."""
        await self.wake(run_id, CUT_SHORT)

    async def cancel(self, run_id: str) -> Run:
        """End a run and its children, whichever process holds them."""
        deadline = time.monotonic() + CANCEL_SECONDS
        while not (run := await self._cancel_here(run_id)).finished:
            await self.run_store.holds.ask_to_cancel(run_id)
            if time.monotonic() > deadline:
                message = f"The process that holds run {run_id} has been asked to cancel it, and has not yet."
                raise Unavailable("not_cancelled", message, "Look at the run again in a while.")
            await asyncio.sleep(0.2)
        for child in await self.run_store.select(runs.c.parent == run_id, GOING):
            await self.cancel(child.id)
        return run

    async def take_turn(self, log: RunLog) -> None:
        """Wait until the earlier runs of this run's conversation have ended."""
        while ahead := await self.run_store.holds.ahead_of(log.run):
            await self.end_abandoned()
            if not self.run_store.engine and not (await self.run_store.get(ahead)).finished:
                message = f"Run {ahead} of this conversation has not ended."
                raise Conflict("conversation_busy", message, "Answer or cancel it.")
            if not (await self.run_store.wait(ahead)).finished:
                log.held_up = True
                log.note(Note(code="queued", message=f"Queued behind run {ahead}, which waits for a person."))
                await log.commit()
                self.run_store.broadcast(log.run.id, RunWaiting(run=log.run))
                await self.run_store.wait(ahead, through_approvals=True)
                log.held_up = False

    async def heed_cancellations(self) -> None:
        """Interrupt the runs here that another process has been told to cancel."""
        if self._driving:
            for run_id in await self.run_store.holds.asked_to_cancel():
                self._interrupt(run_id)

    async def end_abandoned(self) -> None:
        """End the runs that died with their process, and were not durable."""
        whose = sa.true() if self.run_store.engine else runs.c.node.startswith(COMMAND)
        for row in await self.run_store.holds.unattended(INLINE, whose):
            if not await self._is_driven(row.id):  # which waits for whoever is ending it already
                await asyncio.shield(
                    self._spawn(row.id, self._end_idle(row.id, "failed", _INTERRUPTED, INLINE))
                )

    async def close(self) -> None:
        """A server leaves its runs to a peer or to the next start. A command cancels its own."""
        self.leaving = self.run_store.engine is not None
        while self._tasks:
            for run_id in self._driving:
                self._interrupt(run_id)
            await asyncio.wait(self._tasks.values(), timeout=0.05)

    def _open(self, log: RunLog) -> RunLog:
        if log.run.id in self._tasks:
            raise Conflict("already_running", f"Run {log.run.id} is running already.")
        note_awaited(log.run.id)
        self.run_store.live[log.run.id] = log
        log.save()
        return log

    def _spawn(self, run_id: str, work: Awaitable[Run]) -> "asyncio.Task[Run]":
        def forget(task: "asyncio.Task[Run]") -> None:
            del self._tasks[run_id]
            self.run_store.live.pop(run_id, None)
            # After an outage or a shutdown the run is still in the database, for the engine to recover.
            if not task.cancelled() and not isinstance(task.exception(), TinsmithError | None):
                logger.error("Run %s was dropped", run_id, exc_info=task.exception())

        task = self._tasks[run_id] = asyncio.ensure_future(work)
        task.add_done_callback(forget)
        return task

    def _interrupt(self, run_id: str) -> None:
        run = self._driving.get(run_id)
        if run and not run.finished and not self._tasks[run_id].cancelling():
            self._tasks[run_id].cancel()

    async def _is_driven(self, run_id: str) -> bool:
        """Waits until the run's task is inside its driver, or gone."""
        while (task := self._tasks.get(run_id)) and run_id not in self._driving:
            await asyncio.wait([task], timeout=0.005)
        return task is not None

    async def _cancel_here(self, run_id: str) -> Run:
        """End a run, unless another process is at work on it."""
        while task := self._tasks.get(run_id):
            self._interrupt(run_id)
            await asyncio.wait([task], timeout=0.05)
        return await asyncio.shield(self._spawn(run_id, self._end_idle(run_id, "cancelled", None, GOING)))

    async def _resume(self, run_id: str, when: Condition, workflow: str | None = None) -> Run:
        log = await self._take_up(run_id, when, workflow)
        return await (self._proceed(log) if log else self.run_store.get(run_id))

    async def _take_up(self, run_id: str, when: Condition, workflow: str | None = None) -> RunLog | None:
        """Claim a run for one of the engine's workflows, or else for a new stretch, and read it back."""
        stretch = workflow or self.run_store.new_workflow()
        if self.leaving or not await self.run_store.holds.claim(run_id, when, stretch):
            return None
        log = await self._read_back(run_id)
        log.workflow = stretch
        self.run_store.live[run_id] = log
        return log

    async def _read_back(self, run_id: str) -> RunLog:
        """A run just claimed. Unanswered writes are marked now, for its code may not reach them again."""
        unanswered = await self.run_store.tapes.abandon(run_id)
        log = await self.run_store.load(run_id)
        log.note(*map(unknown_outcome, unanswered))
        return log

    async def _proceed(self, log: RunLog) -> Run:
        run = log.run
        try:
            await self._drive_until_waiting(log)
        except asyncio.CancelledError:
            if self.leaving:
                hint = f"Ask for run {run.id} later."
                raise Unavailable("shutting_down", "The server is shutting down.", hint, run=run.id) from None
            return await self._end(log, "cancelled")
        except Exception as error:
            status: Status = "stopped" if isinstance(error, Stopped) else "failed"
            return await self._end(log, status, _problem(run, error))
        if run.status != "waiting_approval":
            return await self._end(log, run.status if run.finished else "succeeded", run.error)
        # The run is nobody's now, so a decision that came meanwhile must claim it like any other.
        again = None
        with suppress(Unavailable):
            if await self.run_store.approvals.unheard(run.id):
                again = await self._take_up(run.id, DECIDED)
        return await self._proceed(again) if again else self._announce(log, RunWaiting(run=run))

    async def _drive_until_waiting(self, log: RunLog) -> None:
        run = self._driving[log.run.id] = log.run
        try:
            try:
                await self._drive(log)
            finally:
                del self._driving[run.id]
        except Suspended as wait:
            if log.erase_credentials:
                await log.erase_credentials(log)
            run.status, run.approval = "waiting_approval", wait.approval
            await log.commit()

    async def _end_idle(self, run_id: str, status: Status, error: Problem | None, when: Condition) -> Run:
        if not await self.run_store.holds.claim(run_id, when):
            return await self.run_store.get(run_id)
        return await self._end(await self._read_back(run_id), status, error)

    async def _end(self, log: RunLog, status: Status, error: Problem | None = None) -> Run:
        run = log.run
        run.status, run.error, run.approval, run.ended = status, error, None, time.time()
        if status != "succeeded":
            log.note(*calls_cut_short(log))
        try:
            await self._store_end(log)
        except Evicted:
            raise  # how the run ends is for its new holder to say
        except Unavailable:
            log.save()  # the row stays queued, and whoever waits still learns how the run ended
        except Exception:
            logger.exception("The end of run %s was not stored in full", run.id)
            log.save()
        return self._announce(log, RunEnded(run=run))

    async def _store_end(self, log: RunLog) -> None:
        if log.of(ApprovalAsked):
            await self.run_store.approvals.withdraw(log.run.id)
        # A caller's next request may go to another replica, which sees only what is stored.
        if log.durable or log.resumed or self.run_store.database.shared:
            await log.commit()
        else:
            log.save()
        if log.erase_credentials:
            await log.erase_credentials(log)

    def _announce(self, log: RunLog, event: RunEnded | RunWaiting) -> Run:
        self.run_store.live.pop(log.run.id, None)
        self.run_store.broadcast(log.run.id, event)
        for observer in self.observers:
            observer(log)
        return log.run


def _problem(run: Run, error: BaseException) -> Problem:
    error = error.error if isinstance(error, Halted) else error
    if isinstance(error, TinsmithError):
        return Problem.of(error)
    logger.error("Run %s failed", run.id, exc_info=error)
    return Problem.of(FAULT)
