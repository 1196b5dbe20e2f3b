"""Starting, advancing and ending runs. What a run of each kind does is up to its driver."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from tinsmith.errors import Conflict, TinsmithError, Unavailable
from tinsmith.runs.call import Halted, Suspended
from tinsmith.runs.events import ApprovalAsked, RunEnded, RunWaiting
from tinsmith.runs.ledger import Ledger
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import UNFINISHED, Note, Problem, Run, Status
from tinsmith.store.tables.runs import runs

logger = logging.getLogger(__name__)

Driver = Callable[[RunLog], Awaitable[None]]
"""Continues a run from its events and sets its output. It is called again after an approval or a crash."""


class Stopped(TinsmithError):
    """A ceiling or a loop ended the run."""


def command_node() -> str:
    return f"command:{os.getpid()}"


class Runner:
    def __init__(self, ledger: Ledger, drive: Driver) -> None:
        self.ledger = ledger
        self._drive = drive
        self._tasks: dict[str, asyncio.Task[Run]] = {}
        self._closing = False
        self.observers: list[Callable[[RunLog], None]] = []
        """Each is told when a run ends or begins to wait."""

    async def start(self, run: Run) -> Run:
        """Begin a run in the background. Once this returns, the run survives a crash."""
        log = RunLog(self.ledger, run)
        stored = asyncio.get_running_loop().create_future()

        async def store_then_drive() -> Run:
            try:
                await log.make_durable()
                await log.commit()
            except TinsmithError as outage:
                run.status, run.error = "failed", Problem.of(outage)
                log.save()
                self.ledger.live.pop(run.id)
                stored.set_result(outage)
                return run
            except asyncio.CancelledError:
                stored.set_result(None)
                return await self._interrupted(log)
            stored.set_result(None)
            return await self._proceed(log)

        self.ledger.live[run.id] = log
        self._spawn(run.id, store_then_drive())
        if outage := await asyncio.shield(stored):
            raise outage
        return run

    async def perform(self, run: Run) -> Run:
        """Run until it ends or waits. It skips the engine and the commit, unless it has an effect."""
        log = self.ledger.live[run.id] = RunLog(self.ledger, run)
        log.save()
        return await asyncio.shield(self._spawn(run.id, self._proceed(log)))

    async def advance(self, run_id: str) -> None:
        """Continue a run from its events, as far as it can go. Calling this twice does no harm."""
        await asyncio.shield(self._tasks.get(run_id) or self._spawn(run_id, self._resume(run_id)))

    async def wake(self, run_id: str) -> None:
        """Have a run hear a decision. If it was waiting, it is running again when this returns."""
        while (task := self._tasks.get(run_id)) and not self._is_driving(run_id):
            await asyncio.wait([task], timeout=0.01)
        if run_id not in self._tasks:
            woken = asyncio.Event()
            self._spawn(run_id, self._resume(run_id, woken)).add_done_callback(lambda _: woken.set())
            await woken.wait()

    async def cancel(self, run_id: str) -> Run:
        while task := self._tasks.get(run_id):
            if self._is_driving(run_id) and not task.cancelling():
                task.cancel()
            await asyncio.wait([task], timeout=0.05)
        run = await self._spawn(run_id, self._end_idle(run_id, "cancelled"))
        for child in await self.ledger.select(runs.c.parent == run_id, runs.c.status.in_(UNFINISHED)):
            await self.cancel(child.id)
        return run

    async def take_turn(self, log: RunLog) -> None:
        """Wait until the earlier runs of this run's conversation have ended."""
        run = log.run
        earlier = (runs.c.conversation == run.conversation, runs.c.id < run.id, runs.c.status.in_(UNFINISHED))
        while ahead := await self.ledger.select(*earlier):
            await self.end_abandoned()
            first = ahead[-1]
            if not self.ledger.engine and not (await self.ledger.get(first.id)).finished:
                raise Conflict(
                    "conversation_busy",
                    f"Run {first.id} of this conversation has not ended.",
                    "Answer or cancel it.",
                )
            if not (await self.ledger.wait(first.id)).finished:
                log.held_up = True
                log.note(
                    Note(code="queued", message=f"Queued behind run {first.id}, which waits for a person.")
                )
                await log.commit()
                self.ledger.broadcast(run.id, RunWaiting(run=run))
                await self.ledger.wait(first.id, through_approvals=True)
                log.held_up = False

    async def sweep(self) -> None:
        """Expire overdue approvals, and wake the runs whose decision came just before a crash."""
        approvals = self.ledger.approvals
        for approval in await approvals.overdue():
            with suppress(Conflict):
                await approvals.decide(approval, "expired", None)
        for run_id in await approvals.unheard():
            await self.wake(run_id)
        await self.end_abandoned()

    async def end_abandoned(self) -> None:
        """End the runs that died with their process, and that the engine was never given."""
        query = runs.select().where(runs.c.status == "running", ~runs.c.durable)
        for row in await self.ledger.database.rows(query.with_only_columns(runs.c.id, runs.c.node)):
            if row.id not in self._tasks and (row.node == self.ledger.node or _is_dead_command(row.node)):
                error = Problem(code="interrupted", message="The process that ran this ended before it did.")
                await self._spawn(row.id, self._end_idle(row.id, "failed", error, unless="waiting_approval"))

    async def close(self) -> None:
        """A server leaves its runs to the next start. A command cancels its own."""
        self._closing = self.ledger.engine is not None
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _spawn(self, run_id: str, work: Awaitable[Run]) -> "asyncio.Task[Run]":
        """One task at a time acts on a run."""
        task = self._tasks[run_id] = asyncio.ensure_future(work)

        def forget(_: object) -> None:
            del self._tasks[run_id]
            self.ledger.live.pop(run_id, None)

        task.add_done_callback(forget)
        return task

    def _is_driving(self, run_id: str) -> bool:
        log = self.ledger.live.get(run_id)
        return log is not None and log.run.status == "running"

    async def _resume(self, run_id: str, woken: asyncio.Event | None = None) -> Run:
        run = await self.ledger.get(run_id)
        approvals = self.ledger.approvals
        if run.finished:
            if woken:
                await approvals.mark_heard(run_id)
            return run
        if run.status == "waiting_approval" and not await approvals.unheard(run_id):
            return run
        log = await self.ledger.load(run_id)
        # Without `woken`, it is the engine that calls, so the run is in its hands already.
        log.durable = woken is None
        await self._hear(log)
        self.ledger.live[run_id] = log
        if woken:
            woken.set()
        return await self._proceed(log)

    async def _hear(self, log: RunLog) -> None:
        await log.make_durable()
        log.run.status, log.run.approval, log.resumed = "running", None, True
        await log.commit()
        await self.ledger.approvals.mark_heard(log.run.id)

    async def _proceed(self, log: RunLog) -> Run:
        run = log.run
        try:
            while await self._drive_until_waiting(log):
                await log.commit()
                if not await self.ledger.approvals.unheard(run.id):
                    return self._announce(log, RunWaiting(run=run))
                await self._hear(log)
        except asyncio.CancelledError:
            return await self._interrupted(log)
        except Halted as halt:
            return await self._end(log, "failed", Problem.of(halt.error))
        except TinsmithError as error:
            return await self._end(
                log, "stopped" if isinstance(error, Stopped) else "failed", Problem.of(error)
            )
        except Exception:
            logger.exception("Run %s failed", run.id)
            fault = Problem(
                code="internal_error", message="Tinsmith failed.", hint="The server's log has the cause."
            )
            return await self._end(log, "failed", fault)
        return await self._end(log, run.status if run.finished else "succeeded", run.error)

    async def _drive_until_waiting(self, log: RunLog) -> bool:
        try:
            await self._drive(log)
        except Suspended as wait:
            log.run.status, log.run.approval = "waiting_approval", wait.approval
            return True
        return False

    async def _interrupted(self, log: RunLog) -> Run:
        if self._closing:
            raise Unavailable(
                "shutting_down", "The server is shutting down.", f"Ask for run {log.run.id} later."
            )
        return await self._end(log, "cancelled")

    async def _end_idle(
        self, run_id: str, status: Status, error: Problem | None = None, unless: str = ""
    ) -> Run:
        log = await self.ledger.load(run_id)
        if log.run.finished or log.run.status == unless:
            return log.run
        for effect in await self.ledger.tapes.abandon(run_id):
            log.note(Note(code="outcome_unknown", message=f"{effect} was sent, and may have taken effect."))
        return await self._end(log, status, error)

    async def _end(self, log: RunLog, status: Status, error: Problem | None = None) -> Run:
        run = log.run
        run.status, run.error, run.approval, run.ended = status, error, None, time.time()
        log.save()
        # In an outage the rows stay queued, and whoever waits still learns how the run ended.
        with suppress(Unavailable):
            if log.of(ApprovalAsked):
                for approval in await self.ledger.approvals.pending(run=run.id):
                    with suppress(Conflict):
                        await self.ledger.approvals.decide(approval, "cancelled", None)
            if log.durable or log.resumed:
                await self.ledger.database.commit()
        return self._announce(log, RunEnded(run=run))

    def _announce(self, log: RunLog, event: RunEnded | RunWaiting) -> Run:
        self.ledger.live.pop(log.run.id, None)
        self.ledger.broadcast(log.run.id, event)
        for observer in self.observers:
            observer(log)
        return log.run


def _is_dead_command(node: str) -> bool:
    kind, _, pid = node.partition(":")
    if kind != "command":
        return False
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    return False
