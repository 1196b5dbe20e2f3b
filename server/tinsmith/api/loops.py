"""Routes for loops, and the webhook that wakes one."""

from typing import Annotated

from fastapi import Query, Request, Response

from tinsmith.api.calls import WAITING
from tinsmith.api.paging import Page
from tinsmith.api.routing import (
    BYTES,
    Limit,
    Offset,
    Wait,
    asker,
    json_response,
    link_next,
    new_router,
    read_body,
)
from tinsmith.loops.shapes import Day, HistoryEntry, Item, ItemStatus, LoopChange, LoopDetail, LoopStatus
from tinsmith.loops.webhooks import MAX_BODY_BYTES
from tinsmith.runs.shapes import Run
from tinsmith.service import loop_editing, loops

router = new_router("loops")
_LOOP = "/workspaces/{id}/loops/{name}"


@router.post(f"{_LOOP}/tick", response_model=Run, responses=WAITING)
async def tick_loop(request: Request, id: str, name: str, wait: Wait = True) -> Response:
    """Gives the run once it ends or waits. A loop that is paused, or in the middle of a tick, is 409."""
    run = await loops.tick(*asker(request), id, name, wait=wait)
    return json_response(run, 200 if run.finished else 202)


@router.get("/loops")
async def list_all_loops(request: Request, page: Page) -> list[LoopStatus]:
    return page.of(await loops.list_loops(*asker(request)))


@router.get("/workspaces/{id}/loops")
async def list_loops(request: Request, id: str, page: Page) -> list[LoopStatus]:
    return page.of(await loops.list_loops(*asker(request), id))


@router.post("/workspaces/{id}/loops", status_code=201)
async def add_loop(request: Request, id: str, new: loop_editing.NewLoop) -> LoopStatus:
    return await loop_editing.add_loop(*asker(request), id, new)


@router.delete(_LOOP, status_code=204)
async def remove_loop(request: Request, id: str, name: str) -> None:
    """Cancels its runs under way, and removes its settings, files, queue and history."""
    await loop_editing.remove_loop(*asker(request), id, name)


@router.get(_LOOP)
async def get_loop(request: Request, id: str, name: str) -> LoopDetail:
    return await loops.get_loop(*asker(request), id, name)


@router.get(f"{_LOOP}/history")
async def get_loop_history(
    request: Request, response: Response, id: str, name: str, limit: Limit = 100, before: str | None = None
) -> list[HistoryEntry]:
    """Ticks, items and evolve runs, newest first."""
    page = await loops.history(*asker(request), id, name, limit=limit, before=before)
    link_next(request, response, page, limit, before=page and page[-1].run)
    return page


@router.get(f"{_LOOP}/days")
async def get_loop_days(
    request: Request, id: str, name: str, page: Page, days: Annotated[int, Query(ge=1, le=366)] = 30
) -> list[Day]:
    """Cost and verdicts for each day, oldest first."""
    return page.of(await loops.days(*asker(request), id, name, days=days))


@router.get(f"{_LOOP}/changes")
async def list_loop_changes(request: Request, id: str, name: str, page: Page) -> list[LoopChange]:
    """What evolve runs proposed, with cost and verdicts before and after."""
    return page.of(await loops.changes(*asker(request), id, name))


@router.get(f"{_LOOP}/items")
async def list_loop_items(
    request: Request,
    response: Response,
    id: str,
    name: str,
    status: ItemStatus | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> list[Item]:
    """With no status, those that are not done."""
    page = await loops.list_items(*asker(request), id, name, status=status, limit=limit, offset=offset)
    link_next(request, response, page, limit, offset=offset + limit)
    return page


@router.post(f"{_LOOP}/evolve")
async def evolve_loop(request: Request, id: str, name: str, wait: Wait = True) -> Run:
    return await loops.evolve(*asker(request), id, name, wait=wait)


@router.post(f"{_LOOP}/pause")
async def pause_loop(request: Request, id: str, name: str) -> LoopStatus:
    return await loops.pause(*asker(request), id, name)


@router.post(f"{_LOOP}/resume")
async def resume_loop(request: Request, id: str, name: str) -> LoopStatus:
    return await loops.resume(*asker(request), id, name)


@router.post(f"{_LOOP}/retry")
async def retry_loop_items(request: Request, id: str, name: str) -> LoopStatus:
    """Queue again the items that were set aside."""
    return await loops.retry(*asker(request), id, name)


@router.post("/hooks/{id}/{name}", status_code=202, openapi_extra={"security": [], "requestBody": BYTES})
async def receive_hook(request: Request, id: str, name: str) -> dict[str, str]:
    """Takes a signature in place of a token. A delivery that was received before is 409."""
    body = await read_body(request, MAX_BODY_BYTES)
    return {"key": await loops.receive_hook(request.scope["home"], id, name, request.headers, body)}
