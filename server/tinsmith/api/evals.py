"""Routes for evals and their reports."""

from typing import Annotated, Literal

from fastapi import Body, Request, Response

from tinsmith.api.paging import Page
from tinsmith.api.routing import Limit, Wait, asker, json_response, link_next, new_router
from tinsmith.evals.definition import Eval
from tinsmith.evals.export import as_html, as_junit
from tinsmith.evals.report import EvalPlan, EvalReport
from tinsmith.runs.shapes import Run
from tinsmith.service import evals

router = new_router("evals")


@router.get("/workspaces/{id}/evals")
async def list_evals(request: Request, id: str, page: Page) -> list[Eval]:
    return page.of(await evals.list_evals(*asker(request), id))


@router.post("/workspaces/{id}/evals", response_model=EvalReport, responses={202: {"model": Run}})
async def run_evals(
    request: Request,
    id: str,
    plan: Annotated[EvalPlan, Body()],
    wait: Wait = True,
) -> Response:
    """Check the checks, run the trials, and report."""
    run = await evals.start_eval(*asker(request), id, plan)
    if not wait:
        return json_response(run, 202)
    return json_response(await evals.get_report(*asker(request), run.id, wait=True))


@router.get("/evals")
async def list_reports(
    request: Request,
    response: Response,
    workspace: str | None = None,
    limit: Limit = 100,
    before: str | None = None,
) -> list[evals.PastEval]:
    """Newest first."""
    page = await evals.list_reports(*asker(request), limit=limit, before=before, workspace=workspace)
    link_next(request, response, page, limit, before=page and page[-1].run)
    return page


@router.get(
    "/evals/{id}",
    response_model=EvalReport,
    responses={200: {"content": {"text/html": {}, "application/xml": {}}}},
)
async def get_report(
    request: Request, id: str, format: Literal["json", "html", "junit"] = "json"
) -> Response:
    report = await evals.get_report(*asker(request), id)
    if format == "html":
        return Response(as_html(report), media_type="text/html")
    if format == "junit":
        return Response(as_junit(report), media_type="application/xml")
    return json_response(report)


@router.post("/evals/{id}/resume", status_code=202)
async def resume_eval(request: Request, id: str) -> Run:
    """Take up an eval that was cancelled or cut short. The trials that had ended are kept."""
    return await evals.resume_eval(*asker(request), id)


@router.get(
    "/runs/{id}/write-up", response_class=Response, responses={200: {"content": {"text/markdown": {}}}}
)
async def write_up(request: Request, id: str) -> Response:
    """What went wrong in a run, with its full trace."""
    return Response(await evals.write_up(*asker(request), id), media_type="text/markdown")
