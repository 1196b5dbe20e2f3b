"""Routes for a workspace's files."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import Header, Request, Response
from fastapi.responses import StreamingResponse

from tinsmith.api.routing import BYTES, Limit, Offset, asker, link_next, new_router
from tinsmith.service import files
from tinsmith.workspace.files import Entry

router = new_router("files", "/workspaces/{id}/files")


@router.get("")
async def list_files(
    request: Request, response: Response, id: str, path: str = "", limit: Limit = 1000, offset: Offset = 0
) -> list[Entry]:
    page = (await files.list_files(*asker(request), id, path))[offset : offset + limit]
    link_next(request, response, page, limit, offset=offset + limit)
    return page


@router.get("/{path:path}", response_class=Response, responses={200: BYTES})
async def read_file(request: Request, id: str, path: str) -> Response:
    return download(*await files.read_file(*asker(request), id, path))


@router.put("/{path:path}", openapi_extra={"requestBody": BYTES})
async def write_file(
    request: Request, id: str, path: str, if_match: Annotated[str | None, Header()] = None
) -> Entry:
    """With `If-Match`, a file that has changed since that ETag is not overwritten."""
    version = if_match and if_match.strip('"')
    return await files.write_file(*asker(request), id, path, request.stream(), version=version)


@router.delete("/{path:path}", status_code=204)
async def delete_file(request: Request, id: str, path: str) -> None:
    await files.delete_file(*asker(request), id, path)


def download(entry: Entry, chunks: Iterator[bytes]) -> Response:
    """A browser must never run what an agent wrote."""
    headers = {
        "ETag": f'"{entry.version}"',
        "Content-Disposition": "attachment",
        "Content-Security-Policy": "sandbox",
        "X-Content-Type-Options": "nosniff",
    }
    return StreamingResponse(chunks, headers=headers, media_type="application/octet-stream")
