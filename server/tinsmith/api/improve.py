"""Routes for `improve` and its rounds."""

from typing import Annotated, Literal

from fastapi import Body, Request, Response

from tinsmith.api.routing import Limit, Wait, asker, json_response, link_next, new_router
from tinsmith.improve.report import as_html
from tinsmith.improve.shapes import Improvement, ImprovePlan, RoundReview
from tinsmith.runs.shapes import Run
from tinsmith.service import improve

router = new_router("improve")


@router.post("/workspaces/{id}/improve", response_model=Improvement, responses={202: {"model": Run}})
async def start_improvement(
    request: Request,
    id: str,
    plan: Annotated[ImprovePlan, Body()],
    wait: Wait = True,
) -> Response:
    """Change one thing a round until the eval's numbers stop moving, and propose the best version."""
    run = await improve.start_improvement(*asker(request), id, plan)
    if not wait:
        return json_response(run, 202)
    return json_response(await improve.get_improvement(*asker(request), run.id, wait=True))


@router.get("/improvements")
async def list_improvements(
    request: Request,
    response: Response,
    workspace: str | None = None,
    limit: Limit = 100,
    before: str | None = None,
) -> list[Improvement]:
    """Newest first."""
    page = await improve.list_improvements(*asker(request), limit=limit, before=before, workspace=workspace)
    link_next(request, response, page, limit, before=page and page[-1].run)
    return page


@router.get("/improvements/{id}", response_model=Improvement, responses={200: {"content": {"text/html": {}}}})
async def get_improvement(request: Request, id: str, format: Literal["json", "html"] = "json") -> Response:
    """The rounds so far, and the conclusion once there is one."""
    report = await improve.get_improvement(*asker(request), id)
    return Response(as_html(report), media_type="text/html") if format == "html" else json_response(report)


@router.get("/improvements/{id}/rounds/{number}")
async def get_round(request: Request, id: str, number: int) -> RoundReview:
    """One version from the archive: its numbers, diff and reason."""
    return await improve.get_round(*asker(request), id, number)


@router.post("/improvements/{id}/resume", status_code=202)
async def resume_improvement(request: Request, id: str) -> Run:
    """Take up work that was cancelled or that failed. The rounds and trials that had ended are kept."""
    return await improve.resume_improvement(*asker(request), id)
