"""Erasing old runs, conversations, loop history and audit rows. By default everything is kept."""

import asyncio
import math
import time
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from tinsmith.home import Home
from tinsmith.runs.shapes import UNFINISHED, session_of
from tinsmith.store.tables.loops import history, loops
from tinsmith.store.tables.runs import approvals, audit, conversations, events, runs, tapes

SWEEP_SECONDS = 3600
# Small transactions, so that the events of runs under way are not kept waiting.
BATCH = 200
_DAY = 86_400
_KEY = sa.tuple_(conversations.c.id, conversations.c.workspace, conversations.c.caller)


def start(home: Home) -> None:
    run_age, audit_age = _age(home, "TINSMITH_RETENTION_DAYS"), _age(home, "TINSMITH_AUDIT_RETENTION_DAYS")

    async def erase_old() -> None:
        if run_age:
            await erase_runs(home, time.time() - run_age)
        if audit_age:
            await erase_audit(home, time.time() - audit_age)

    if run_age or audit_age:
        home.every(SWEEP_SECONDS, erase_old)


async def erase_runs(home: Home, before: float) -> None:
    """A conversation is kept whole while it is in use, and a child run for as long as its parent."""
    other = runs.alias()
    in_use = sa.exists().where(
        other.c.conversation == runs.c.conversation,
        other.c.workspace == runs.c.workspace,
        other.c.caller == runs.c.caller,
        (other.c.created >= before) | other.c.status.in_(UNFINISHED),
    )
    old = sa.select(runs.c.id).where(
        runs.c.created < before,
        runs.c.status.not_in(UNFINISHED),
        ~in_use,
        ~sa.exists().where(other.c.id == runs.c.parent),
        # A loop that has not yet seen how a run ended would do its item again.
        ~sa.exists().where(history.c.run == runs.c.id, history.c.status.in_(UNFINISHED)),
    )
    await _erase_all(home, old)
    has_runs = sa.exists().where(sa.tuple_(runs.c.conversation, runs.c.workspace, runs.c.caller) == _KEY)
    await erase_conversations(home, conversations.c.created < before, ~has_runs)
    await _erase_loop_history(home, before)


async def erase_runs_of(home: Home, workspace_id: str) -> None:
    """Erase all of a workspace's runs that have ended, and its conversations."""
    ended = runs.c.status.not_in(UNFINISHED)
    await _erase_all(home, sa.select(runs.c.id).where(runs.c.workspace == workspace_id, ended))
    await erase_conversations(home, conversations.c.workspace == workspace_id)


async def erase_audit(home: Home, before: float) -> None:
    old = sa.select(audit.c.id).where(audit.c.time < before).order_by(audit.c.id).limit(10 * BATCH)
    while rows := await home.database.rows(old):
        await home.database.execute(audit.delete().where(audit.c.id.in_([row.id for row in rows])))


async def _erase_all(home: Home, run_ids: sa.Select[str]) -> None:
    while rows := await home.database.rows(run_ids.order_by(runs.c.id).limit(BATCH)):
        await _erase(home, [row.id for row in rows])


async def _erase(home: Home, run_ids: Sequence[str]) -> None:
    def transact(connection: sa.Connection) -> None:
        # A write whose fate is unknown must still ask before it is sent again.
        settled = (tapes.c.state != "unknown") | tapes.c.fingerprint.is_(None)
        connection.execute(tapes.delete().where(tapes.c.run.in_(run_ids), settled))
        for column in (events.c.run, approvals.c.run, runs.c.id):
            connection.execute(column.table.delete().where(column.in_(run_ids)))

    await home.database.write(transact)


async def _erase_loop_history(home: Home, before: float) -> None:
    """Today's entries are a loop's spending, in any time zone, and its latest one says that it is free."""
    old = sa.select(history.c.run).where(
        history.c.time < min(before, time.time() - 2 * _DAY),
        history.c.status.not_in(UNFINISHED),
        history.c.run.not_in(sa.select(loops.c.latest).where(loops.c.latest.is_not(None))),
    )
    while rows := await home.database.rows(old.order_by(history.c.run).limit(10 * BATCH)):
        await home.database.execute(history.delete().where(history.c.run.in_([row.run for row in rows])))


async def erase_conversations(home: Home, *which: sa.ColumnElement[bool]) -> None:
    """Erase these conversations, each with the files that are its own."""
    while rows := await home.database.rows(conversations.select().where(*which).limit(BATCH)):
        await erase_scratch_files(home, [(row.workspace, session_of(row.caller, row.id)) for row in rows])
        erased = _KEY.in_([(row.id, row.workspace, row.caller) for row in rows])
        await home.database.execute(conversations.delete().where(erased, *which))


async def erase_scratch_files(home: Home, sessions: Iterable[tuple[str, str]]) -> None:
    """Erase what these sessions, each given with its workspace, have written in releases.

    Do this while the rows that name the sessions remain, since a layer cannot be found without its name.
    """
    workspaces = home.workspaces

    def discard_all() -> None:
        for workspace_id, session in sessions:
            workspaces.layer(workspace_id, session, workspaces.shared_specs).discard()  # any base will do

    await asyncio.to_thread(discard_all)
    await workspaces.layers.erase_discarded()


def _age(home: Home, variable: str) -> float | None:
    wanted = "a number of days above 0, or unset to keep everything"
    days = home.config.number(variable, lambda days: 0 < days < math.inf, wanted)
    return days and days * _DAY
