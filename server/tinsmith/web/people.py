"""Who may come in, and with what: tokens, and each person's own secrets."""

import time
from typing import get_args

from fastapi import Request, Response

from tinsmith.api.routing import asker
from tinsmith.people.tokens import Reach, TokenRole
from tinsmith.service import people, secrets
from tinsmith.web.pages import PAGE_SIZE, action_router, next_page, page, page_router

pages = page_router("/ui")
actions = action_router("/ui")


class TokenEdit(Reach):
    version: str


@pages.get("/tokens")
async def tokens_page(request: Request, before: str | None = None, edit: str = "") -> Response:
    found = await people.list_tokens(*asker(request), limit=PAGE_SIZE, before=before)
    older = next_page(request, found, before=found and found[-1].id)
    shown = {"roles": get_args(TokenRole), "older": older, "before": before, "edit": edit}
    return await page(request, "tokens.html", tokens=found, now=time.time(), **shown)


@actions.post("/tokens/{id}", status_code=204)
async def change_token(request: Request, id: str, edit: TokenEdit) -> None:
    await people.change_token(*asker(request), id, edit, edit.version)


@pages.get("/w/{ref}/secrets")
async def own_secrets_page(request: Request, ref: str) -> Response:
    return await page(request, "secrets.html", secrets=await secrets.list_secrets(*asker(request), ref))
