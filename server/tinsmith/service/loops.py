"""Watching and steering loops, and receiving their webhooks."""

import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

import orjson

from tinsmith.errors import Conflict, Invalid, TinsmithError
from tinsmith.home import Home
from tinsmith.loops import firing, memory, queue, webhooks
from tinsmith.loops.calling import runnable
from tinsmith.loops.changes import list_changes
from tinsmith.loops.definition import CHECK, CONTRACT, TRIGGER, Loop, loops_in, open_loop
from tinsmith.loops.history import entries, eventful, figures, latest_log
from tinsmith.loops.schedule import midnight
from tinsmith.loops.settling import catch_up
from tinsmith.loops.shapes import Day, HistoryEntry, Item, ItemStatus, LoopChange, LoopDetail, LoopStatus
from tinsmith.loops.status import statuses
from tinsmith.people.caller import Caller
from tinsmith.runs.shapes import Run
from tinsmith.service.calls import without_secrets
from tinsmith.store.tables import loops as tables
from tinsmith.tools.context import inspection


async def list_loops(home: Home, caller: Caller, workspace_id: str | None = None) -> list[LoopStatus]:
    """With no workspace, those of every workspace whose settings can be read."""
    caller.require("admin", "approver")
    found = (
        loops_in(await home.workspaces.open(await _workspace_id(home, workspace_id))) if workspace_id else []
    )
    for each in () if workspace_id else home.workspaces.ids():
        with suppress(Invalid):
            found += loops_in(await home.workspaces.open(each))
    await catch_up(home)
    return await statuses(home, found)


async def list_runnable(home: Home, caller: Caller, workspace_id: str) -> list[str]:
    """The tools and workflows that a loop can run."""
    caller.require("admin")
    workspace = await home.workspaces.open(await _workspace_id(home, workspace_id))
    return list(await runnable(inspection(home, workspace, caller.name)))


async def get_loop(home: Home, caller: Caller, workspace_id: str, name: str) -> LoopDetail:
    loop = await _open_to_read(home, caller, workspace_id, name)
    return LoopDetail(
        **dict(await _status(home, loop)),
        contract=loop.text(CONTRACT) or "",
        state=await memory.read_state(home, loop),
        log=await latest_log(home, loop),
        trigger=loop.text(TRIGGER),
        check=loop.text(CHECK),
        cursor=orjson.loads((await firing.ensure_row(home, loop)).cursor),
    )


async def history(
    home: Home,
    caller: Caller,
    workspace_id: str,
    name: str,
    *,
    limit: int = 100,
    before: str | None = None,
    skipped: bool = True,
) -> list[HistoryEntry]:
    """Newest first. Without `skipped`, the ticks that found nothing to do are left out."""
    loop = await _open_to_read(home, caller, workspace_id, name)
    earlier = [tables.history.c.run < before] if before else []
    return await (entries if skipped else eventful)(home, loop, *earlier, limit=limit)


async def days(home: Home, caller: Caller, workspace_id: str, name: str, *, days: int = 30) -> list[Day]:
    """Oldest first, with the days on which nothing happened."""
    loop = await _open_to_read(home, caller, workspace_id, name)
    zone = ZoneInfo(loop.settings.timezone)
    today = datetime.fromtimestamp(midnight(loop.settings, time.time()), zone)
    return [
        Day(day=str(start.date()), **dict(await figures(home, loop, start.timestamp(), end.timestamp())))
        for start, end in pairwise(today + timedelta(days=ahead) for ahead in range(1 - days, 2))
    ]


async def changes(home: Home, caller: Caller, workspace_id: str, name: str) -> list[LoopChange]:
    return await list_changes(home, await _open_to_read(home, caller, workspace_id, name))


async def list_items(
    home: Home,
    caller: Caller,
    workspace_id: str,
    name: str,
    *,
    status: ItemStatus | None = None,
    limit: int = 100,
    offset: int = 0,
) -> list[Item]:
    """With no status, those that are not done."""
    loop = await _open_to_read(home, caller, workspace_id, name)
    wanted = tables.items.c.status.in_([status] if status else ["delivered", "queued", "working", "failed"])
    return await queue.select(home, loop, wanted, limit=limit, offset=offset)


async def tick(home: Home, caller: Caller, workspace_id: str, name: str, *, wait: bool = True) -> Run:
    loop = await _open_to_change(home, caller, workspace_id, name)
    await home.runner.require_room(caller.name)
    return await firing.by_hand(home, loop, wait=wait)


async def evolve(home: Home, caller: Caller, workspace_id: str, name: str, *, wait: bool = True) -> Run:
    loop = await _open_to_change(home, caller, workspace_id, name)
    if loop.settings.run:
        raise Conflict("no_agent", f"{name} runs {loop.settings.run}, and has no contract to evolve.")
    await home.runner.require_room(caller.name)
    return await firing.by_hand(home, loop, evolve=True, wait=wait)


async def pause(home: Home, caller: Caller, workspace_id: str, name: str) -> LoopStatus:
    """A run under way goes on, and no other starts."""
    loop = await _open_to_change(home, caller, workspace_id, name)
    await firing.pause(home, loop, f"{caller.name} paused it.")
    return await _status(home, loop)


async def resume(home: Home, caller: Caller, workspace_id: str, name: str) -> LoopStatus:
    loop = await _open_to_change(home, caller, workspace_id, name)
    await firing.resume(home, loop)
    return await _status(home, loop)


async def retry(home: Home, caller: Caller, workspace_id: str, name: str) -> LoopStatus:
    """Queue again the items that were set aside."""
    loop = await _open_to_change(home, caller, workspace_id, name)
    await catch_up(home, loop)
    await firing.retry(home, loop)
    return await _status(home, loop)


async def receive_hook(
    home: Home, workspace_id: str, name: str, headers: Mapping[str, str], body: bytes
) -> str:
    """There is no caller: the signature or the token is the proof. Gives the delivery's key."""
    try:
        loop = await open_loop(home, await _workspace_id(home, workspace_id), name)
    except TinsmithError as error:
        raise error if error.status >= 500 else webhooks.unsigned() from None
    key = webhooks.delivery_key(home, loop, headers, body)
    payload: Any = body.decode("utf-8-sig", "replace")
    with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
        payload = orjson.loads(orjson.dumps(orjson.loads(payload)))  # what nests too deep to store stays text
    payload = await without_secrets(home, Caller(loop.caller, "caller"), loop.workspace, payload)
    await webhooks.receive(home, loop, key, payload)
    return key


async def _workspace_id(home: Home, ref: str) -> str:
    """The workspace's id. A release may be named while it is the one that is served."""
    workspace_id, at, _ = ref.partition("@")
    if at and (await home.workspaces.open(ref)).release != (await home.workspaces.open(workspace_id)).release:
        message = "A loop belongs to its workspace, and runs on whichever version is served."
        raise Invalid("bad_request", message, f"Name {workspace_id[:100]}, with no release.")
    return workspace_id


async def _open_to_read(home: Home, caller: Caller, workspace_id: str, name: str) -> Loop:
    caller.require("admin", "approver")
    loop = await open_loop(home, await _workspace_id(home, workspace_id), name)
    await catch_up(home, loop)
    return loop


async def _open_to_change(home: Home, caller: Caller, workspace_id: str, name: str) -> Loop:
    caller.require("admin")
    return await open_loop(home, await _workspace_id(home, workspace_id), name)


async def _status(home: Home, loop: Loop) -> LoopStatus:
    [status] = await statuses(home, [loop])
    return status
