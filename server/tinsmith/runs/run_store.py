"""Reading runs: one, a page of them, and their events as they happen."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

import orjson
import sqlalchemy as sa
from pydantic_core import from_json

from tinsmith.errors import NotFound
from tinsmith.runs.awaited import note_awaited
from tinsmith.runs.events import Event, RunEnded, RunStarted, RunWaiting, TextDelta, load_event
from tinsmith.runs.log import RunLog
from tinsmith.runs.run_writer import RunWriter
from tinsmith.runs.shapes import Run
from tinsmith.store.cipher import Cipher
from tinsmith.store.database import Database
from tinsmith.store.tables.runs import events, runs

POLL_SECONDS = 1.0


class RunStore(RunWriter):
    def __init__(self, database: Database, node: str, cipher: Cipher) -> None:
        super().__init__(database, node, cipher)
        self.live: dict[str, RunLog] = {}
        """The runs that this process is advancing."""

    async def get(self, run_id: str) -> Run:
        for run in await self.select(runs.c.id == run_id):
            return run
        raise no_such_run(run_id)

    async def select(
        self, *conditions: sa.ColumnElement[bool], limit: int | None = None, large_outputs: bool = True
    ) -> list[Run]:
        """Newest first."""
        query = sa.select(runs.c.data, runs.c.output if large_outputs else sa.null()).where(*conditions)
        return [
            _run_of(*row) for row in await self.database.rows(query.order_by(runs.c.id.desc()).limit(limit))
        ]

    async def page(
        self, *, limit: int | None, before: str | None = None, large_outputs: bool = True, **equal: Any
    ) -> list[Run]:
        conditions = _filters(runs, before, equal)
        if conversation := equal.get("conversation"):
            # Or SQLite would walk all of a caller's or a workspace's runs, to save sorting these few.
            other = runs.alias()
            conditions.append(runs.c.id.in_(sa.select(other.c.id).filter_by(conversation=conversation)))
        return await self.select(*conditions, limit=limit, large_outputs=large_outputs)

    async def events(
        self, of: str | sa.Select[str], after: int = 0, types: tuple[str, ...] = ()
    ) -> list[Event]:
        """The events of one run, or of those whose ids a query selects, in order."""
        runs_named = events.c.run == of if isinstance(of, str) else events.c.run.in_(of)
        query = sa.select(events.c.run, events.c.data).where(runs_named, events.c.seq > after)
        if types:
            query = query.where(events.c.type.in_(types))
        rows = await self.database.rows(query.order_by(events.c.run, events.c.seq))
        stored = [(row.run, orjson.loads(row.data)) for row in rows]
        for run_id, data in stored:
            if data["type"] == "tool_result" and "result" not in data["result"]:  # see RunLog.record
                data["result"]["result"] = (await self.get(run_id)).output
        return [load_event(data) for _, data in stored]

    async def load(self, run_id: str) -> RunLog:
        return RunLog(self, await self.get(run_id), await self.events(run_id))

    async def wait(self, run_id: str, *, through_approvals: bool = False) -> Run:
        """The run, once it has ended or waits for a person."""
        note_awaited(run_id)
        with self._watch(run_id, everything=False) as queue:
            while True:
                log = self.live.get(run_id)
                run = log.run if log else await self.get(run_id)
                paused = log.held_up if log else run.status == "waiting_approval"
                if (run.finished and not log) or (paused and not through_approvals):
                    return run
                async for event in self._heard(run_id, queue):
                    if isinstance(event, RunEnded):
                        return event.run
                    if isinstance(event, RunWaiting):
                        break

    async def follow(
        self, run_id: str, after: int = 0, *, through_approvals: bool = False
    ) -> AsyncGenerator[Event]:
        """The run's events after number `after`, up to its end or until it waits for a person."""
        with self._watch(run_id, everything=True) as queue:
            log = self.live.get(run_id)
            # The text so far belongs after the events so far; the queue holds whatever comes later.
            draft, so_far = ("".join(log.draft), list(log.events)) if log else ("", None)
            run = await self.get(run_id)
            yield RunStarted(run=run)
            announced = None
            while True:
                if so_far is None or run.status != "running":
                    so_far, draft = await self.events(run_id, after=after), ""
                for event in so_far:
                    if event.seq > after:
                        after = event.seq
                        yield event
                so_far = None
                if run.finished:
                    yield RunEnded(run=run)
                    return
                if run.status == "waiting_approval" or (log and log.held_up):
                    if announced != [run.approval]:
                        announced = [run.approval]
                        yield RunWaiting(run=run)
                    if not through_approvals:
                        return
                if draft:
                    yield TextDelta(text=draft)
                    draft = ""
                ended = None
                async for event in self._heard(run_id, queue):
                    if type(event) is TextDelta:
                        yield event
                        continue
                    ended = event.run if isinstance(event, RunEnded) else None
                    # After a gap, the events that another replica wrote are in the database.
                    if isinstance(event, RunEnded | RunWaiting) or event.seq > after + 1:
                        break
                    if event.seq > after:
                        # A number that a client has seen must not be given out again after a crash.
                        await self.database.commit()
                        after = event.seq
                        yield event
                log, run = self.live.get(run_id), ended or await self.get(run_id)

    async def _heard(self, run_id: str, queue: asyncio.Queue[Event]) -> AsyncGenerator[Event]:
        """Broadcast events. It ends when it is time to look in the database for a run advanced elsewhere."""
        while True:
            try:
                async with asyncio.timeout(POLL_SECONDS):
                    event = await queue.get()
            except TimeoutError:
                if run_id not in self.live:
                    return
            else:
                yield event
                while not queue.empty():
                    yield queue.get_nowait()


def no_such_run(run_id: str) -> NotFound:
    return NotFound("not_found", f"There is no run {run_id!r}.", "GET /runs lists them.")


def _run_of(data: str, output: str | None) -> Run:
    run = Run.model_validate_json(data)
    if output is not None:
        run.output, run.output_omitted = from_json(output), False
    return run


def _filters(table: sa.Table, before: str | None, equal: dict[str, Any]) -> list[sa.ColumnElement[bool]]:
    conditions = [table.c[name] == value for name, value in equal.items() if value is not None]
    return [*conditions, table.c.id < before] if before else conditions
