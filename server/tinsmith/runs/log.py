"""A run in progress: the one object through which its events are written."""

import re
from collections.abc import Awaitable, Callable
from typing import TypeVar

from pydantic_core import to_json

from tinsmith.runs.events import Event, Requested, TextDelta, ToolCalled, ToolReturned
from tinsmith.runs.run_writer import RunWriter
from tinsmith.runs.shapes import Note, Run
from tinsmith.store.tables.runs import audit, events, runs

E = TypeVar("E", bound=Event)
MAX_RUN_NOTES = 100
MAX_LISTED_OUTPUT_BYTES = 16_000
_PORT = re.compile(r":\d+$")


def without_port(host: str) -> str:
    return _PORT.sub("", host)


class RunLog:
    def __init__(self, run_store: RunWriter, run: Run, past: list[Event] | None = None) -> None:
        self.run_store = run_store
        self.run = run
        self.events = past or []
        self.resumed = past is not None
        """Whether the run was read back from the database, so that its calls may have tapes."""
        self.calls_begun = {event.call for event in self.of(ToolCalled)} if past else set()
        """The tool calls that had begun before this run was loaded."""
        self.draft: list[str] = []
        """The answer being written, for a watcher who joins in the middle of it."""
        self.held_up = False
        """Whether the run is queued behind one that waits for a person."""
        self.node = run_store.node
        self.workflow: str | None = None
        """The engine's workflow for this stretch of the run, up to its end or an approval."""
        self.erase_credentials: Callable[[RunLog], Awaitable[None]] | None = None
        """Set once code has sent one that it held in clear. It is called when the run ends or waits."""

    @property
    def durable(self) -> bool:
        """Whether a server is to go on with the run after a crash."""
        return self.workflow is not None

    def of(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    def record(self, event: E) -> E:
        event.seq = self.events[-1].seq + 1 if self.events else 1
        if isinstance(event, ToolReturned) and self.run.kind == "tool":
            # A direct call's result is its run's output. It is stored there alone, in the same batch.
            self.run.output = event.result.result
            self.save()
            data = event.model_dump_json(exclude={"result": {"result"}})
        else:
            data = event.model_dump_json()
        self.events.append(event)
        self.draft.clear()
        self.run_store.database.put(events, run=self.run.id, seq=event.seq, type=event.type, data=data)
        self.run_store.broadcast(self.run.id, event)
        return event

    def say(self, text: str) -> None:
        self.draft.append(text)
        self.run_store.broadcast(self.run.id, TextDelta(text=text))

    def note(self, *notes: Note) -> None:
        for note in notes:
            if note not in self.run.notes and len(self.run.notes) < MAX_RUN_NOTES:
                self.run.notes.append(note)

    def audit(self, request: Requested) -> None:
        self.run_store.database.put(
            audit,
            id=request.id,
            time=request.time,
            run=self.run.id,
            workspace=self.run.workspace,
            caller=self.run.caller,
            tool=request.tool,
            method=request.method,
            url=request.url,
            host=request.host,
            hostname=without_port(request.host),
            operation=request.operation,
            decision=request.decision,
            decided_by=request.decided_by,
            answer=request.answer,
            rule=request.rule if request.decision == "granted" else None,
            status=None if request.decision == "rehearsed" else request.status,  # no API gave that one
            error=request.error,
        )

    def save(self) -> None:
        """Store the run's own fields with the next batch."""
        run, output = self.run, to_json(self.run.output, inf_nan_mode="null")
        if apart := len(output) > MAX_LISTED_OUTPUT_BYTES:
            run = run.model_copy(update={"output": None, "output_omitted": True})
        self.run_store.database.put(
            runs,
            id=run.id,
            kind=run.kind,
            workspace=run.workspace,
            caller=run.caller,
            conversation=run.conversation,
            parent=run.parent,
            status=run.status,
            created=run.created,
            node=self.node,
            workflow=self.workflow,
            data=run.model_dump_json(),
            output=output.decode() if apart else None,
        )

    def make_durable(self) -> None:
        """From its next commit, this run goes on after a crash."""
        self.workflow = self.workflow or self.run_store.new_workflow()

    async def share_files(self) -> None:
        if self.run_store.share_files:
            await self.run_store.share_files(self.run)

    async def commit(self) -> None:
        await self.share_files()
        self.save()
        await self.run_store.database.commit()
