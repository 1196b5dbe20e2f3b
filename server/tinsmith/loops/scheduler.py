"""Noticing that a schedule has changed. It is in a file that anyone may edit, so the files are polled."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from tinsmith.errors import TinsmithError
from tinsmith.home import Home
from tinsmith.loops.schedule import planned
from tinsmith.runs.handover import SWEEP_SECONDS
from tinsmith.store.tables.loops import loops
from tinsmith.workspace.settings import LoopSettings, Settings

LOOK_SECONDS = 1.0
_SCAN_SECONDS_PER_WORKSPACE = 0.01


class Scheduler:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._planned: dict[str, Settings] = {}
        self._next_scan = 0.0

    async def notice_changes(self) -> None:
        """Plan the loops whose settings have changed. Many workspaces are scanned less often."""
        if time.monotonic() < self._next_scan:
            return
        workspace_ids = self._home.workspaces.ids()
        changed: dict[str, Settings] = {}
        for workspace_id in workspace_ids:
            with suppress(TinsmithError):  # told when one of its loops is due
                settings = self._home.workspaces.settings(workspace_id)
                if settings is not self._planned.get(workspace_id):
                    changed[workspace_id] = settings
                    await asyncio.sleep(0)  # it has just been parsed
        # A schedule that was taken out is dropped when it next comes due.
        wanted = {
            (each, name): settings.loop(name) for each, settings in changed.items() for name in settings.loops
        }
        if wanted:
            await plan(self._home, wanted)
        known = self._planned | changed
        self._planned = {each: known[each] for each in workspace_ids if each in known}
        self._next_scan = time.monotonic() + min(30, len(workspace_ids) * _SCAN_SECONDS_PER_WORKSPACE)


async def plan(home: Home, wanted: Mapping[tuple[str, str], LoopSettings]) -> None:
    """Bring rows, by workspace and name, in line with settings. An unchanged schedule keeps its time."""
    now = time.time()
    rows: list[dict[str, Any]] = [
        {"workspace": workspace_id, "loop": name, **planned(settings, now)}
        for (workspace_id, name), settings in sorted(wanted.items())  # replicas lock rows in one order
    ]
    insert = home.database.insert(loops)
    upsert = insert.on_conflict_do_update(
        index_elements=["workspace", "loop"],
        set_={name: insert.excluded[name] for name in ("schedule", "planned", "due")},
        where=loops.c.schedule != insert.excluded.schedule,
    )
    await home.database.write(lambda connection: connection.execute(upsert, rows).close())
    for row in rows:
        if row["due"] and row["due"] < now + 2 * SWEEP_SECONDS:  # the hand-over is in time for the others
            home.changed_loops.put_nowait((row["workspace"], row["loop"]))
