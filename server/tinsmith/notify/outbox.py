"""A notice is stored with the change that it tells of, moved to the engine's queue, and tried until taken."""

import logging
import time
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from tinsmith.errors import Invalid, NotFound, TinsmithError
from tinsmith.home import Home
from tinsmith.notify.destinations import Destination, deliver, destinations_of
from tinsmith.notify.shapes import Notice, of_approval
from tinsmith.runs.shapes import Approval
from tinsmith.store.tables.notices import notices

logger = logging.getLogger(__name__)
SEND = "send_notice"
HAND_OVER_SECONDS = 1
ATTEMPTS = 12
FIRST_DELAY_SECONDS = 2
LONGEST_DELAY_SECONDS = 6 * 3600
REMEMBERED_SECONDS = 30 * 86_400


def add(home: Home, connection: sa.Connection, notice: Notice) -> bool:
    """Store a notice in the caller's transaction. Returns whether it is new and has somewhere to go."""
    if not _is_wanted(home, notice):
        return False
    insert = home.database.insert(notices).values(_row(notice)).on_conflict_do_nothing()
    return connection.execute(insert.returning(notices.c.id)).first() is not None


async def tell(home: Home, notice: Notice) -> None:
    if _is_wanted(home, notice):
        await home.database.write(lambda connection: add(home, connection, notice))


def tell_of_approval(home: Home, asked: Approval) -> None:
    """Store an approval's notice, in the same batch as the approval."""
    if _is_wanted(home, notice := of_approval(asked)):
        home.database.put(notices, **_row(notice))


async def hand_over(home: Home) -> None:
    """Queue a job for each destination of each waiting notice.

    A job's id is fixed, so replicas that do this at once make it only once.
    """
    engine, database = home.run_store.engine, home.database
    assert engine
    waiting = notices.select().where(notices.c.queued.is_(None))
    for row in await database.rows(waiting, flush=False):
        notice = Notice.model_validate_json(row.data)
        with suppress(Invalid):  # it waits until its workspace's settings are mended
            for destination in _destinations(home, notice):
                await _enqueue(home, notice, destination.id, 0)
            now = time.time()
            await database.execute(notices.update().where(notices.c.id == row.id).values(queued=now, data=""))
            await database.execute(notices.delete().where(notices.c.queued < now - REMEMBERED_SECONDS))


async def send(home: Home, _workflow: str, stored: dict[str, Any], destination_id: str, attempt: int) -> None:
    """Try one destination, as a job of the engine.

    A failure queues the next try, after three times as long.
    """
    notice = Notice.model_validate(stored)
    if attempt and notice.event == "approval" and (await home.run_store.approvals.get(notice.about)).decision:
        return
    try:
        for destination in _destinations(home, notice):
            if destination.id == destination_id:
                await deliver(home, destination, notice)
    except TinsmithError as error:
        logger.warning("A notice of %s was not sent: %s", notice.workspace, error.message)
        if attempt + 1 < ATTEMPTS:
            await _enqueue(home, notice, destination_id, attempt + 1)


async def _enqueue(home: Home, notice: Notice, destination_id: str, attempt: int) -> None:
    assert home.run_store.engine
    delay = min(FIRST_DELAY_SECONDS * 3 ** (attempt - 1), LONGEST_DELAY_SECONDS) if attempt else 0
    workflow = f"{notice.id}/{destination_id}/{attempt}"
    await home.run_store.engine.enqueue(
        "timers", SEND, workflow, notice.model_dump(), destination_id, attempt, delay=delay
    )


def _destinations(home: Home, notice: Notice) -> list[Destination]:
    try:
        return destinations_of(home.workspaces.settings(notice.workspace), notice)
    except NotFound:
        return []


def _is_wanted(home: Home, notice: Notice) -> bool:
    """Whether the notice has somewhere to go. If the settings cannot be read just now, it may have."""
    with suppress(TinsmithError):
        return bool(_destinations(home, notice))
    return True


def _row(notice: Notice) -> dict[str, Any]:
    return {"id": notice.id, "data": notice.model_dump_json(), "queued": None}
