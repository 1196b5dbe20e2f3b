"""Erasing what the database remembers of a loop, so that a new one of its name starts afresh."""

from contextlib import suppress

import sqlalchemy as sa

from tinsmith.errors import Conflict, NotFound
from tinsmith.home import Home
from tinsmith.improve import deciding
from tinsmith.loops.changes import disown_changes
from tinsmith.loops.definition import Loop
from tinsmith.loops.history import entries
from tinsmith.runs.shapes import UNFINISHED
from tinsmith.store.tables.loops import history, items, loops


async def has_run(home: Home, loop: Loop) -> bool:
    """Whether a loop of this name has ticked, and has not been forgotten since."""
    query = sa.select(loops.c.loop).where(loop.owns(loops), loops.c.latest.is_not(None))
    return bool(await home.database.rows(query))


async def forget(home: Home, loop: Loop, by: str) -> None:
    """Cancel its runs under way, discard its open proposal, and erase its cursor, keys and history.

    The runs themselves stay, with their audit.
    """
    for entry in await entries(home, loop, history.c.status.in_(UNFINISHED)):
        with suppress(NotFound):  # it was claimed, and never began
            await home.runner.cancel(entry.run)
    proposed = sa.select(loops.c.proposal).where(loop.owns(loops), loops.c.proposal.is_not(None))
    for row in await home.database.rows(proposed):
        with suppress(Conflict):  # it has been decided
            await deciding.discard(home, row.proposal, by)
    await disown_changes(home, loop)

    def erase(connection: sa.Connection) -> None:
        for table in (items, history, loops):
            connection.execute(table.delete().where(loop.owns(table)))

    await home.database.write(erase)
