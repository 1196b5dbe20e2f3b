"""Routes for tests, the library and the history of changes."""

from typing import Annotated

from fastapi import Path, Query, Request, Response

from tinsmith.api.paging import Page
from tinsmith.api.routing import Limit, asker, json_response, link_next, new_router
from tinsmith.files.history import FileChange
from tinsmith.library.catalog import LibraryTool
from tinsmith.service import tools

router = new_router("tools", "/workspaces/{id}")
_LARGEST_NUMBER = 2**31 - 2
Number = Annotated[int, Path(ge=1, le=_LARGEST_NUMBER)]


@router.post(
    "/test",
    response_model=tools.TestRun,
    responses={202: {"model": tools.TestRun, "description": "A write waits for a person"}},
)
async def run_tests(request: Request, id: str, options: tools.TestOptions | None = None) -> Response:
    """Run `tools.test.js`, recording the tests that have no recording. Failing tests are still a 200."""
    report = await tools.run_tests(*asker(request), id, options or tools.TestOptions())
    return json_response(report, 202 if report.approval else 200)


@router.get("/library")
async def list_library(
    request: Request, id: str, page: Page, q: Annotated[str, Query(max_length=2000)] = ""
) -> list[tools.ListedTool]:
    """The tested tools that this workspace may import."""
    return page.of(await tools.list_library(*asker(request), id, q))


@router.post("/library/update")
async def update_pins(request: Request, id: str, name: str | None = None) -> list[str]:
    """Pin the newest version of every imported tool, or of one. The answer lists the imports that moved."""
    return await tools.update_pins(*asker(request), id, name)


@router.delete("/pins/{name}", status_code=204)
async def remove_pin(request: Request, id: str, name: str) -> None:
    """Remove the workspace's copy of a library tool. 409 while its code imports it."""
    await tools.remove_pin(*asker(request), id, name)


@router.get("/library/{name}/versions")
async def list_versions(request: Request, id: str, name: str, page: Page) -> list[LibraryTool]:
    """Every version of one of this workspace's own tools, the newest first."""
    return page.of(await tools.list_versions(*asker(request), id, name))


@router.get("/history")
async def list_changes(
    request: Request,
    response: Response,
    id: str,
    path: str | None = None,
    before: Annotated[int | None, Query(ge=1, le=_LARGEST_NUMBER)] = None,
    limit: Limit = 100,
) -> list[FileChange]:
    """Changes to the draft's code and prompt, the newest first."""
    page = await tools.list_changes(*asker(request), id, path=path, before=before, limit=limit)
    link_next(request, response, page, limit, before=page[-1].number if page else None)
    return page


@router.get("/history/{number}")
async def show_change(request: Request, id: str, number: Number) -> tools.ChangeShown:
    return await tools.show_change(*asker(request), id, number)


@router.post("/history/{number}/restore")
async def restore_change(request: Request, id: str, number: Number) -> FileChange:
    """Put the file back as this change left it."""
    return await tools.restore_change(*asker(request), id, number)
