"""A workspace's files and their history, its operations, its tools, the library and packages."""

import asyncio
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import Query, Request, Response

from tinsmith.api.routing import Offset, asker
from tinsmith.api.tools import Number
from tinsmith.api.workspaces import Words
from tinsmith.files.base import Entry
from tinsmith.service import authoring, calls, files, packages, specs, tools, workspaces
from tinsmith.tools.access import TOOLS_FILE
from tinsmith.web.pages import PAGE_SIZE, attempt, fragment, next_page, page, page_router
from tinsmith.workspace.settings import SETTINGS_FILE

pages = page_router("/ui/w/{ref}")
MAX_SHOWN_BYTES = 1_000_000
_MOST_FILES = 1000
_BOM = "\ufeff"


@pages.get("/files")
@pages.get("/files/{path:path}")
async def files_page(request: Request, ref: str, edit: bool = False, new: str = "") -> Response:
    home, caller = asker(request)
    # Broken settings hide a frozen workspace's files, and this is the page that mends them.
    caller.require("admin")
    path = request.path_params.get("path", "")
    is_new, misnamed = False, None
    if new.strip():
        named, misnamed = await attempt(files.name_new_file(home, caller, ref, new.strip()))
        path, is_new = named or ("", False)
    listed, unlisted = await attempt(files.list_files(home, caller, ref))
    entries = [entry for entry in listed or () if not entry.is_dir]
    entries.sort(key=lambda entry: (entry.path.rpartition("/")[0], entry.name))
    opened = None
    if is_new or (path == SETTINGS_FILE and not home.workspaces.folder(ref.partition("@")[0]).stat(path)):
        edit, opened = True, _opened(Entry(path), iter([authoring.first_text(path).encode()]))
    elif path:
        opened = await asyncio.to_thread(_opened, *await files.read_file(home, caller, ref, path))
    _, broken = await attempt(files.check(home, caller, ref, path)) if path else (None, None)
    editable, _ = await attempt(files.editable(home, caller, ref, path))
    return await page(
        request,
        "files.html",
        ref=ref,
        files=entries[:_MOST_FILES],
        others=len(entries[_MOST_FILES:]),
        unlisted=unlisted,
        file=opened,
        broken=broken,
        new=new,
        exists=bool(new and path and not is_new),
        misnamed=misnamed,
        editable=editable is not None,
        editing=edit and editable is not None,
    )


@pages.get("/history")
async def history_page(
    request: Request, ref: str, path: str | None = None, before: Annotated[int | None, Query(lt=2**31)] = None
) -> Response:
    changes = await tools.list_changes(*asker(request), ref, path=path, before=before, limit=PAGE_SIZE)
    older = next_page(request, changes, before=changes and changes[-1].number)
    current = await tools.current_changes(*asker(request), ref, changes)
    return await page(request, "history.html", changes=changes, current=current, only=path, older=older)


@pages.get("/history/{number}")
async def change_diff(request: Request, ref: str, number: Number) -> Response:
    change = await tools.show_change(*asker(request), ref, number)
    current = await tools.current_changes(*asker(request), ref, [change])
    return await fragment(request, "change.html", change=change, current=current, ref=ref)


@pages.get("/operations")
async def operations_page(
    request: Request, ref: str, q: Words = "", spec: str = "", offset: Offset = 0
) -> Response:
    found = await specs.find_operations(*asker(request), ref, spec or None, q, limit=PAGE_SIZE, offset=offset)
    return await page(
        request,
        "operations.html",
        specs=await specs.list_specs(*asker(request), ref),
        operations=found,
        query=q,
        chosen=spec,
        more=next_page(request, found, offset=offset + PAGE_SIZE),
    )


@pages.get("/tools")
async def tools_page(request: Request, ref: str) -> Response:
    in_library = await tools.list_library(*asker(request), ref)
    offered, unlisted = await attempt(calls.list_tools(*asker(request), ref))
    _, broken = await attempt(files.check(*asker(request), ref, TOOLS_FILE))
    workspace_id = ref.partition("@")[0]
    own = {entry.tool.name: entry for entry in in_library if entry.provenance.workspace == workspace_id}
    shown = {"tools": offered or [], "broken": unlisted or broken, "in_library": own}
    return await page(request, "tools.html", ref=ref, **shown)


@pages.get("/tests")
async def tests_list(request: Request, ref: str) -> Response:
    asker(request)[1].require("admin")
    tests, broken = await attempt(tools.list_tests(*asker(request), ref))
    state = await workspaces.get_workspace(*asker(request), ref)
    return await fragment(request, "tests.html", ref=ref, tests=tests, broken=broken, frozen=state.frozen)


@pages.get("/library")
async def library_page(request: Request, ref: str, q: Words = "", offset: Offset = 0) -> Response:
    found = (await tools.list_library(*asker(request), ref, q))[offset : offset + PAGE_SIZE]
    more = next_page(request, found, offset=offset + PAGE_SIZE)
    return await page(
        request,
        "library.html",
        entries=found,
        pins=await tools.list_pins(*asker(request), ref),
        shares=(await asker(request)[0].workspaces.open(ref)).settings.share,
        query=q,
        more=more,
    )


@pages.get("/packages")
async def packages_page(request: Request, ref: str) -> Response:
    found = await packages.list_packages(*asker(request), ref)
    return await page(request, "packages.html", ref=ref, packages=found)


def _opened(entry: Entry, chunks: Iterator[bytes]) -> dict[str, Any]:
    """A text area drops a BOM and turns CRLF into LF, so the editor is told what to put back."""
    try:
        text = b"".join(chunks).decode() if entry.size <= MAX_SHOWN_BYTES else None
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        return {"entry": entry, "text": None}
    return {"entry": entry, "text": text.removeprefix(_BOM), "bom": text[:1] == _BOM, "crlf": "\r\n" in text}
