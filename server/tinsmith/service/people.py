"""Tokens, and what a caller may know about themselves."""

from contextlib import suppress

from pydantic import Field

from tinsmith.errors import Conflict
from tinsmith.home import Home
from tinsmith.people.caller import Caller, Role
from tinsmith.people.limits import spending_of
from tinsmith.people.tokens import Allowance, NewToken, Reach, Token, TokenRequest, token_name
from tinsmith.service.approvals import decide
from tinsmith.service.versions import require_unchanged


class Me(Allowance):
    name: str
    role: Role
    workspaces: list[str]
    spent_today: float | None = Field(description="US dollars; counted only under a spending limit")


async def me(home: Home, caller: Caller) -> Me:
    return Me(
        name=caller.name,
        role=caller.role,
        workspaces=["*"] if caller.role == "admin" else sorted(caller.workspaces),
        per_minute=caller.per_minute,
        daily_cost=caller.daily_cost,
        spent_today=None if caller.daily_cost is None else (await spending_of(home, caller.name)).spent,
    )


async def create_token(home: Home, caller: Caller, request: TokenRequest) -> NewToken:
    caller.require("admin")
    left = []
    if not await home.people.tokens.is_held(request.name):
        left = await home.people.secrets.keys(request.name)
        await _deny_waiting(home, caller, request.name)
    token = await home.people.tokens.create(request, caller.name)
    if left:
        named = ", ".join(f"{key.name} in {key.workspace}" for key in left)
        token.warning = (
            f"An earlier {token.name} stored secrets, and this token will use them: {named}. "
            "If it is for someone else, revoke it and choose another name."
        )
    return token


async def _deny_waiting(home: Home, caller: Caller, name: str) -> None:
    """What an earlier holder of a name asked for cannot be allowed, and a new token must not change that."""
    for approval in await home.run_store.approvals.pending():
        if token_name(approval.caller) == name:
            with suppress(Conflict):
                await decide(home, caller, approval.id, "deny", "The token that asked no longer works.")


async def list_tokens(home: Home, caller: Caller, *, limit: int, before: str | None = None) -> list[Token]:
    """Newest first."""
    caller.require("admin")
    return await home.people.tokens.page(limit=limit, before=before)


async def change_token(home: Home, caller: Caller, token_id: str, reach: Reach, version: str) -> None:
    """Its secret stays, so whoever holds it need change nothing."""
    caller.require("admin")
    wanted = reach.model_dump(include=set(Reach.model_fields))

    def changed(token: Token) -> Token:
        require_unchanged("this token", token, version)
        TokenRequest(name=token.name, role=token.role, **wanted)  # raises if it makes no sense
        return token.model_copy(update=wanted)

    await home.people.tokens.change(token_id, changed)


async def revoke_tokens(home: Home, caller: Caller, id_or_name: str) -> list[Token]:
    """One token by its id, or all of a person's by their name."""
    caller.require("admin")
    return await home.people.tokens.revoke(id_or_name)
