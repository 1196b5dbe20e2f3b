"""Makes each of a call's changes to files exactly once, through restarts and among replicas."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import sqlalchemy as sa

from tinsmith.errors import TinsmithError, Unavailable
from tinsmith.files.base import read_only
from tinsmith.files.folder import Folder
from tinsmith.files.journal import FileOperation, Journal, Locked, Outcome, Receipt
from tinsmith.files.layer import Layer
from tinsmith.runs.call import Halted
from tinsmith.runs.shapes import UNFINISHED, WrittenFile
from tinsmith.runs.tape import Answer
from tinsmith.store.tables.runs import runs
from tinsmith.tools.context import Context

T = TypeVar("T")
LOCK_SECONDS = 20
MAX_FILES_LISTED = 1000
_DIRECT = ("tool", "workflow")  # the files of any other run are its conversation's
# Past this many runs in a journal, those that have ended lose their receipts.
_RUNS_WITH_RECEIPTS = 16


async def once(context: Context, key: str, change: Callable[[Receipt], Awaitable[Outcome]]) -> Outcome:
    """Make a change, unless the call made it before it resumed. Its outcome or error goes on the tape."""
    call, tape = context.call, context.call.tape
    slot = tape.take(key)
    resumed = slot is not None
    slot = slot or tape.add(key, Answer({"pending": secrets.token_hex(8)}))
    if pending := slot.answer.data.get("pending"):
        receipt = Receipt(context.run.id, call.id, pending)
        async with context.home.lock("file change", receipt.run, receipt.call):
            try:
                outcome = await _unlocked(lambda: _journal(context).outcome(receipt)) if resumed else None
                if outcome is None:
                    await _store_tape(context)
                    outcome = await change(receipt)
            except TinsmithError as error:
                if error.code in ("database_unavailable", "evicted"):
                    # The change may have been made, and code that caught this would make it again.
                    raise Halted(error) from error
                outcome = {"error": error.as_dict()}
            if touched := outcome.pop("touched", None):
                _list_written(context, *touched)
            slot.answer = Answer(outcome)
            tape.unsaved[slot.seq] = slot
    return slot.answer.unwrap().data


async def apply(context: Context, change: FileOperation, receipt: Receipt | None, *also: str) -> Outcome:
    """Make a change while nobody else makes one. `also` names the other paths that it touches."""
    journal, files = _journal(context), context.workspace.files
    if receipt and context.run.kind in _DIRECT and not _is_temporary(context):
        receipt = replace(receipt, facts={**receipt.facts, "touched": [change.path, *also]})
    ended = await _ended(context, await _unlocked(journal.runs))
    layers, make = context.home.workspaces.layers, partial(journal.apply, change, receipt, ended)
    if isinstance(files, Layer) and layers.shares(files):
        return await _unlocked(lambda: layers.change(files, [change.path, *also], make))
    return await _unlocked(make)


def _journal(context: Context) -> Journal:
    files = context.workspace.files
    if isinstance(files, Layer):
        return files.journal
    if isinstance(files, Folder):
        return Journal(context.home.workspaces.journals / context.workspace.id, files, files)
    raise read_only(context.workspace.id)


def _list_written(context: Context, path: str, moved_to: str | None = None) -> None:
    """Keep the run's `files` in step with a change, so that its caller can download them."""
    files, written = context.workspace.files, context.run.files
    if files.stat(path) is None:
        for gone in [each for each in written if f"{each}/".startswith(f"{path}/")]:
            del written[gone]
    if changed := files.stat(moved_to or path):
        for entry in files.walk(moved_to) if moved_to and changed.is_dir else [changed]:
            if not entry.is_dir and (entry.path in written or len(written) < MAX_FILES_LISTED):
                written[entry.path] = WrittenFile(size=entry.size, revision=files.revision(entry.path))


def _is_temporary(context: Context) -> bool:
    """Whether the call's changes are thrown away, as a test's and a look-ahead's are."""
    files = context.workspace.files
    return isinstance(files, Layer) and files.place.parent != context.home.workspaces.layers.root


async def _store_tape(context: Context) -> None:
    """Commit the call's tape before a change, so that after a crash the call finds the same receipt."""
    home, call = context.home, context.call
    if call.log.durable and not _is_temporary(context):
        home.run_store.tapes.save(context.run, call.id, call.tape)
        call.log.save()
        await home.database.commit()


async def _ended(context: Context, run_ids: list[str]) -> set[str]:
    """The runs among these that have ended, and so need no receipts. Empty while the journal is small."""
    if len(run_ids) <= _RUNS_WITH_RECEIPTS:
        return set()
    query = sa.select(runs.c.id).where(runs.c.id.in_(run_ids), runs.c.status.in_(UNFINISHED))
    unfinished = {row.id for row in await context.home.database.rows(query, flush=False)}
    return set(run_ids) - unfinished - context.home.run_store.live.keys()


async def _unlocked(use_journal: Callable[[], T | Awaitable[T]]) -> T:
    """Call `use_journal`, and try again for as long as another process has the journal locked."""
    deadline = time.monotonic() + LOCK_SECONDS
    while time.monotonic() < deadline:
        try:
            result = use_journal()
            return await result if isinstance(result, Awaitable) else result
        except Locked:
            await asyncio.sleep(0.005)
    raise Unavailable(
        "files_locked", "Another process has not finished a change to these files.", "Try again."
    )
