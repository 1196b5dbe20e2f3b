"""Routes for a workspace's files."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import Header, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from tinsmith.api.paging import Page
from tinsmith.api.routing import BYTES, asker, new_router
from tinsmith.files.base import Entry
from tinsmith.service import files

router = new_router("files", "/workspaces/{id}/files")


class NewPath(BaseModel):
    to: str


@router.get("")
async def list_files(request: Request, id: str, page: Page, path: str = "") -> list[Entry]:
    return page.of(await files.list_files(*asker(request), id, path))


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


@router.patch("/{path:path}")
async def rename_file(request: Request, id: str, path: str, body: NewPath) -> Entry:
    """Give a file another path. If a file is there already, the answer is 412."""
    return await files.rename_file(*asker(request), id, path, body.to)


@router.delete("/{path:path}", status_code=204)
async def delete_file(request: Request, id: str, path: str, version: str | None = None) -> None:
    """With `version`, a file that has changed since that ETag is kept."""
    await files.delete_file(*asker(request), id, path, version)


def download(entry: Entry, chunks: Iterator[bytes]) -> Response:
    """A browser must never run what an agent wrote, nor a proxy keep one person's file for the next."""
    headers = {
        "Cache-Control": "no-store",
        "ETag": f'"{entry.version}"',
        "Content-Disposition": "attachment",
        "Content-Security-Policy": "sandbox",
        "X-Content-Type-Options": "nosniff",
    }
    return StreamingResponse(chunks, headers=headers, media_type="application/octet-stream")
