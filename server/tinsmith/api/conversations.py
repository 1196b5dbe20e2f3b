"""Routes for conversations and their files."""

from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import BaseModel

from tinsmith.api.files import download
from tinsmith.api.paging import Page
from tinsmith.api.routing import BYTES, Limit, Offset, asker, link_next, new_router, read_body
from tinsmith.files.base import Entry
from tinsmith.service import attachments, conversations, deleting

router = new_router("conversations", "/workspaces/{id}/conversations")
Owner = Annotated[
    str | None, Query(alias="caller", description="Whose conversation, for an admin, if several have this id")
]


class NewTitle(BaseModel):
    title: str


@router.get("")
async def list_conversations(
    request: Request, response: Response, id: str, limit: Limit = 100, offset: Offset = 0
) -> list[conversations.Conversation]:
    """The caller's own, newest first."""
    page = await conversations.list_conversations(*asker(request), id, limit=limit, offset=offset)
    link_next(request, response, page, limit, offset=offset + limit)
    return page


@router.patch("/{conversation}", status_code=204)
async def rename_conversation(
    request: Request, id: str, conversation: str, body: NewTitle, owner: Owner = None
) -> None:
    await conversations.rename(*asker(request), id, conversation, body.title, owner)


@router.delete("/{conversation}", status_code=204)
async def delete_conversation(request: Request, id: str, conversation: str, owner: Owner = None) -> None:
    """Cancel its turns, and delete it with its own files. Its runs stay."""
    await deleting.delete_conversation(*asker(request), id, conversation, owner)


@router.get("/{conversation}/files")
async def list_conversation_files(
    request: Request,
    id: str,
    conversation: str,
    page: Page,
    since: Annotated[float, Query(description="Only those changed later, such as a run's `created`")] = 0,
    owner: Owner = None,
) -> list[Entry]:
    """What was attached, and what the tools have written."""
    return page.of(await attachments.list_files(*asker(request), id, conversation, since, owner))


@router.delete("/{conversation}/files", status_code=204)
async def remove_conversation_files(
    request: Request, id: str, conversation: str, owner: Owner = None
) -> None:
    """Remove all of the files that it has in a release, which makes room for others."""
    await attachments.remove_files(*asker(request), id, conversation, owner)


@router.get("/{conversation}/files/{path:path}", response_class=Response, responses={200: BYTES})
async def read_conversation_file(
    request: Request, id: str, conversation: str, path: str, owner: Owner = None
) -> Response:
    return download(*await attachments.read_file(*asker(request), id, conversation, path, owner))


@router.delete("/{conversation}/files/{path:path}", status_code=204)
async def remove_conversation_file(request: Request, id: str, conversation: str, path: str) -> None:
    await attachments.remove_file(*asker(request), id, conversation, path)


@router.put("/{conversation}/files/{path:path}", openapi_extra={"requestBody": BYTES})
async def attach_file(request: Request, id: str, conversation: str, path: str) -> attachments.Attachment:
    """Store a file under data/. Name the `path` that comes back in a message's `attachments`."""
    home, caller = asker(request)
    caller.reach(id)  # before a large body is read
    content = await read_body(request, attachments.MAX_BYTES)
    return await attachments.attach(home, caller, id, conversation, path, content)
