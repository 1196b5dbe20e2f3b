"""Routes for releases, bundles, drift and proposals."""

from typing import Annotated

from fastapi import Path, Query, Request, Response

from tinsmith.api.paging import Page
from tinsmith.api.routing import BYTES, Limit, asker, link_next, new_router, read_body
from tinsmith.improve.proposals import Proposal, Review, Status
from tinsmith.releases.bundle import MAX_BUNDLE_BYTES
from tinsmith.releases.deploy import ImportPreview
from tinsmith.releases.drift import Drift
from tinsmith.releases.live import LiveReport
from tinsmith.releases.report import ReleaseDiff, ReleaseReport, ReleaseSummary
from tinsmith.runs.shapes import Run
from tinsmith.service import proposals, releases
from tinsmith.workspace.workspaces import WorkspaceState

router = new_router("releases")
Number = Annotated[str, Path(description='A release\'s number, or "live"')]
Accept = Annotated[bool, Query(description="Add what the bundle needs to the settings")]
Mappings = Annotated[
    tuple[str, ...], Query(alias="map", description="OLD=NEW: send a host's requests to another")
]


@router.post("/workspaces/{id}/freeze")
async def freeze(request: Request, id: str) -> ReleaseReport:
    """Failing tests are 409."""
    return await releases.freeze(*asker(request), id)


@router.post("/workspaces/{id}/unfreeze")
async def unfreeze(request: Request, id: str) -> WorkspaceState:
    return await releases.unfreeze(*asker(request), id)


@router.get("/workspaces/{id}/releases")
async def list_releases(
    request: Request,
    response: Response,
    id: str,
    limit: Limit = 100,
    before: Annotated[int | None, Query(ge=0, lt=2**31)] = None,
) -> list[ReleaseSummary]:
    page = await releases.list_releases(*asker(request), id, limit=limit, before=before)
    link_next(request, response, page, limit, before=page and page[-1].release)
    return page


@router.get("/workspaces/{id}/releases/{n}")
async def get_release(request: Request, id: str, n: Number) -> ReleaseReport:
    return await releases.get_release(*asker(request), id, n)


@router.delete("/workspaces/{id}/releases/{n}", status_code=204)
async def delete_release(request: Request, id: str, n: Number) -> None:
    """409 if it is live, or a run is under way on it."""
    await releases.delete_release(*asker(request), id, n)


@router.get("/workspaces/{id}/releases/{n}/diff")
async def diff_releases(request: Request, id: str, n: Number, against: str | None = None) -> ReleaseDiff:
    """Against the release that it replaced, by default. Either side may be "draft"."""
    return await releases.diff(*asker(request), id, n, against)


@router.post("/workspaces/{id}/releases/{n}/activate")
async def activate_release(request: Request, id: str, n: Number) -> ReleaseReport:
    return await releases.activate(*asker(request), id, n)


@router.get(
    "/workspaces/{id}/releases/{n}/bundle",
    response_class=Response,
    responses={200: {"content": {"application/gzip": {}}}},
)
async def export_bundle(request: Request, id: str, n: Number) -> Response:
    name, packed = await releases.export_bundle(*asker(request), id, n)
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(packed, media_type="application/gzip", headers=headers)


@router.post("/workspaces/{id}/releases", status_code=201, openapi_extra={"requestBody": BYTES})
async def import_bundle_into(
    request: Request, id: str, accept: Accept = False, mappings: Mappings = ()
) -> ReleaseReport:
    """Verifies the bundle, creates the workspace if need be, and activates the release."""
    packed = await _bundle_in(request)
    return await releases.import_bundle(*asker(request), id, packed, accept=accept, mappings=mappings)


@router.post("/releases", status_code=201, openapi_extra={"requestBody": BYTES})
async def import_bundle(request: Request, accept: Accept = False, mappings: Mappings = ()) -> ReleaseReport:
    """Into the workspace that the bundle names."""
    packed = await _bundle_in(request)
    return await releases.import_bundle(*asker(request), None, packed, accept=accept, mappings=mappings)


@router.post("/releases/preview", openapi_extra={"requestBody": BYTES})
async def preview_import(
    request: Request, workspace: str | None = None, mappings: Mappings = ()
) -> ImportPreview:
    """Which secret would go to which host, and what accepting the bundle would add. It changes nothing."""
    return await releases.preview_import(
        *asker(request), workspace, await _bundle_in(request), mappings=mappings
    )


@router.get("/workspaces/{id}/drift")
async def find_drift(request: Request, id: str, page: Page) -> list[Drift]:
    """Today's specs against the active release's."""
    return page.of(await releases.drift(*asker(request), id))


@router.post("/workspaces/{id}/test/live")
async def test_live(request: Request, id: str) -> LiveReport:
    """Repeats the recorded reads against the real APIs, and reports changes of shape. It sends no write."""
    return await releases.test_live(*asker(request), id)


@router.post("/workspaces/{id}/repair")
async def repair_tools(request: Request, id: str) -> Run:
    """Has the agent mend the tools that drift broke. The run's `output.proposal` waits for a person."""
    home, caller = asker(request)
    return await home.run_store.wait((await releases.repair(home, caller, id)).id)


@router.get("/proposals")
async def list_proposals(
    request: Request,
    response: Response,
    workspace: str | None = None,
    status: Status | None = None,
    limit: Limit = 100,
    before: str | None = None,
) -> list[Proposal]:
    page = await proposals.list_proposals(
        *asker(request), workspace=workspace, status=status, limit=limit, before=before
    )
    link_next(request, response, page, limit, before=page and page[-1].id)
    return page


@router.get("/proposals/{id}")
async def get_proposal(request: Request, id: str) -> Review:
    return await proposals.get_proposal(*asker(request), id)


@router.post("/proposals/{id}/apply")
async def apply_proposal(request: Request, id: str) -> Proposal:
    """409 if its files have changed since, or if a frozen workspace's tests fail with it."""
    return await proposals.apply(*asker(request), id)


@router.post("/proposals/{id}/discard")
async def discard_proposal(request: Request, id: str) -> Proposal:
    return await proposals.discard(*asker(request), id)


@router.post("/proposals/{id}/revert")
async def revert_proposal(request: Request, id: str) -> Proposal:
    return await proposals.revert(*asker(request), id)


async def _bundle_in(request: Request) -> bytes:
    _, caller = asker(request)
    caller.require("admin")  # before so large a body is read
    return await read_body(request, MAX_BUNDLE_BYTES)
