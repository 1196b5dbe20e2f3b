"""Loops: how each stands, its ticks over time, what they cost, and how it has evolved."""

from fastapi import Request, Response

from tinsmith.api.routing import asker
from tinsmith.service import loop_editing, loops
from tinsmith.web.pages import PAGE_SIZE, action_router, attempt, next_page, page, page_router
from tinsmith.web.work import may_edit
from tinsmith.workspace.settings import LoopSettings

pages = page_router("/ui/w/{ref}/loops")
actions = action_router("/ui/w/{ref}/loops")


@pages.get("")
async def loops_page(request: Request, ref: str) -> Response:
    asker(request)[1].require("admin")
    listed = await loops.list_loops(*asker(request), ref)
    runnable, _broken = await attempt(loops.list_runnable(*asker(request), ref))
    return await page(request, "loops.html", loops=listed, runnable=runnable)


@pages.get("/{name}")
async def loop_page(
    request: Request, ref: str, name: str, before: str | None = None, skipped: bool = False
) -> Response:
    home, caller = asker(request)
    caller.require("admin")
    loop = await loops.get_loop(home, caller, ref, name)
    entries = await loops.history(home, caller, ref, name, limit=PAGE_SIZE, before=before, skipped=skipped)
    return await page(
        request,
        "loop.html",
        detail=loop,
        entries=entries,
        skipped=skipped,
        timeline=await loops.history(home, caller, ref, name, limit=PAGE_SIZE, skipped=False),
        editable=await may_edit(request, loop.workspace),
        older=next_page(request, entries, before=entries and entries[-1].run),
        days=await loops.days(home, caller, ref, name),
        changes=await loops.changes(home, caller, ref, name),
        failed=await loops.list_items(home, caller, ref, name, status="failed", limit=PAGE_SIZE),
    )


@pages.get("/{name}/settings")
async def settings_page(request: Request, ref: str, name: str) -> Response:
    asker(request)[1].require("admin")
    runnable, _broken = await attempt(loops.list_runnable(*asker(request), ref))
    loop = await loops.get_loop(*asker(request), ref, name)
    return await page(
        request,
        "loop_settings.html",
        detail=loop,
        defaults=LoopSettings(),
        runnable=runnable or [],
    )


@actions.post("/{name}/settings", status_code=204)
async def change_loop(request: Request, ref: str, name: str, edit: loop_editing.LoopEdit) -> None:
    await loop_editing.change_loop(*asker(request), ref, name, edit)
