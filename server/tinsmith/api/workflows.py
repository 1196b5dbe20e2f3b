"""Routes for workflows."""

from functools import partial

from fastapi import Request, Response

from tinsmith.api.calls import WAITING, Key, settled_run, started_once
from tinsmith.api.paging import Page
from tinsmith.api.routing import JsonObject, asker, new_router
from tinsmith.api.streams import EVENTS, run_stream
from tinsmith.runs.shapes import Run
from tinsmith.service import workflows
from tinsmith.workflows.journal import WorkflowJournal
from tinsmith.workflows.shapes import Workflow

router = new_router("workflows")


@router.get("/workspaces/{id}/workflows")
async def list_workflows(request: Request, id: str, page: Page) -> list[workflows.Listed]:
    """Each is checked, and a broken one is listed with its faults."""
    return page.of(await workflows.list_workflows(*asker(request), id))


@router.get("/workspaces/{id}/workflows/{name}")
async def get_workflow(request: Request, id: str, name: str) -> Workflow:
    return await workflows.get_workflow(*asker(request), id, name)


@router.post(
    "/workspaces/{id}/workflows/{name}",
    response_model=Run,
    responses={200: EVENTS, **WAITING},
)
async def run_workflow(
    request: Request,
    id: str,
    name: str,
    context: JsonObject,
    stream: bool = False,
    rehearse: bool = False,
    key: Key = None,
) -> Response:
    """The body is the first context. Gives the run once it ends or waits; with `stream`, its events."""
    home, caller = asker(request)
    start = partial(workflows.start_workflow, home, caller, id, name, context, rehearse=rehearse)
    run = await started_once(request, key, context, start)
    return run_stream(home.run_store.follow(run.id)) if stream else await settled_run(home, run)


@router.get("/runs/{id}/journal")
async def get_journal(request: Request, id: str) -> WorkflowJournal:
    """A workflow's transitions, with the time, re-entries and stalls of each state."""
    return await workflows.get_journal(*asker(request), id)
