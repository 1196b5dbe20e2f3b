"""Routes that describe a release's tools to other programs."""

import io
import zipfile
from typing import Annotated, Any

from fastapi import Query, Request, Response

from tinsmith.api.routing import asker, new_router, public_url
from tinsmith.service import exports

router = new_router("exports", "/workspaces/{id}")
Server = Annotated[
    str | None,
    Query(
        pattern=r"^https?://[A-Za-z0-9._~:/%\[\]-]+$", description="The server's URL, as the export names it"
    ),
]
_ZIP = {"content": {"application/zip": {"schema": {"type": "string", "format": "binary"}}}}


@router.get("/openapi.json")
async def export_openapi(request: Request, id: str, server: Server = None) -> dict[str, Any]:
    """An OpenAPI document of a release's own tools."""
    return await exports.openapi_document(*asker(request), id, _named(request, server))


@router.get("/skill", response_class=Response, responses={200: _ZIP})
async def export_skill(request: Request, id: str, server: Server = None) -> Response:
    """A release as an Agent Skills folder, zipped."""
    folder = await exports.skill_folder(*asker(request), id, _named(request, server))
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in folder.items():
            archive.writestr(path, content)
    return Response(packed.getvalue(), media_type="application/zip")


def _named(request: Request, server: str | None) -> str:
    return server.rstrip("/") if server else public_url(request)
