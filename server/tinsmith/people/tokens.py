"""Bearer tokens. Only their hashes are stored."""

import re
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, StringConstraints, model_validator

from tinsmith.errors import Invalid, NotFound
from tinsmith.home import Home
from tinsmith.people.caller import ADMIN
from tinsmith.people.recent import Recent
from tinsmith.runs.shapes import new_id
from tinsmith.store.cipher import digest
from tinsmith.store.tables.people import tokens

PREFIX = "tsm_"
TokenRole = Literal["admin", "approver", "caller", "gateway"]
# With no colon, a name cannot pass for one that a gateway or an OIDC issuer vouched for.
_NAME = r"^[a-z0-9][a-z0-9._@+-]{0,99}$"
WorkspaceName = Annotated[str, StringConstraints(pattern=r"^(\*|[^\s@*,/]{1,100})$")]


class Allowance(BaseModel, allow_inf_nan=False, defer_build=True):
    per_minute: int | None = Field(None, ge=1, le=1_000_000, description="Runs started in a minute")
    daily_cost: float | None = Field(None, ge=0, description="US dollars of model calls, from midnight UTC")


class Reach(Allowance):
    """What can be changed in a token that has been handed out."""

    workspaces: list[WorkspaceName] = Field([], max_length=1000, description='Those they may use, or "*"')


class Rights(Reach):
    name: str = Field(description="Tokens with one name are one person", json_schema_extra={"pattern": _NAME})
    role: TokenRole = "caller"


class TokenRequest(Rights, extra="forbid"):
    days: float | None = Field(None, gt=0, le=36_500, description="How long it lasts; by default, for ever")

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if not re.fullmatch(_NAME, self.name):
            raise Invalid("bad_request", "A name is up to 100 lower-case letters, digits and . _ @ + -")
        if self.name == ADMIN.name:
            raise Invalid("bad_request", 'The name "admin" belongs to TINSMITH_TOKEN.', "Choose another.")
        if self.role in ("caller", "gateway") and not self.workspaces:
            hint = "Choose some, or all. A command takes them as `--workspace ID` or `--workspace '*'`."
            raise Invalid("bad_request", f"A {self.role}'s token needs at least one workspace.", hint)
        if self.role == "admin" and self.workspaces:
            raise Invalid(
                "bad_request", "An admin cannot be kept to some workspaces.", "Choose another role."
            )
        return self


class Token(Rights):
    id: str
    created: float
    created_by: str
    expires: float | None

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= time.time()


class NewToken(Token):
    token: str = Field(description="Shown only this once", repr=False)
    warning: str | None = Field(None, description="What it takes over from an earlier holder of its name")


def token_name(caller: str) -> str:
    """The name of the token that a run's caller used. Behind a gateway, it is the gateway's."""
    return caller.split(":")[1] if caller.startswith("gateway:") else caller


class Tokens:
    def __init__(self, home: Home) -> None:
        self._database = home.database
        self._recent = Recent(self._load)

    async def find(self, hashed: str) -> Token | None:
        """The token with this hash, unless it has expired.

        The time taken says nothing about any real token.
        """
        token = await self._recent.get(hashed)
        return token if token and not token.has_expired else None

    async def is_held(self, name: str) -> bool:
        """Whether any token of this name still works."""
        rows = await self._database.rows(tokens.select().where(tokens.c.name == name))
        return not all(Token.model_validate_json(row.data).has_expired for row in rows)

    async def has_lost_access(self, caller: str) -> bool:
        """Whether a run's caller has lost all their tokens. Loops, the admin and OIDC users need none."""
        name = token_name(caller)
        return ":" not in name and name != ADMIN.name and not await self.is_held(name)

    async def create(self, request: TokenRequest, by: str) -> NewToken:
        secret, now = PREFIX + secrets.token_urlsafe(32), time.time()
        token = Token(
            **request.model_dump(exclude={"days"}),
            id=new_id("tok"),
            created=now,
            created_by=by,
            expires=request.days and now + request.days * 86_400,
        )
        row = {"id": token.id, "digest": digest(secret), "name": token.name, "data": token.model_dump_json()}
        await self._database.execute(tokens.insert().values(row))
        return NewToken(**token.model_dump(), token=secret)

    async def page(self, *, limit: int, before: str | None) -> list[Token]:
        query = tokens.select().order_by(tokens.c.id.desc()).limit(limit)
        query = query.where(tokens.c.id < before) if before else query
        return [Token.model_validate_json(row.data) for row in await self._database.rows(query)]

    async def naming(self, workspace_id: str) -> list[Token]:
        every = (Token.model_validate_json(row.data) for row in await self._database.rows(tokens.select()))
        return [token for token in every if workspace_id in token.workspaces]

    async def change(self, token_id: str, changed: Callable[[Token], Token]) -> None:
        """Replace a token with what `changed` makes of it. It starts again if another came first."""
        this = tokens.c.id == token_id
        while rows := await self._database.rows(tokens.select().where(this)):
            [row] = rows
            data = changed(Token.model_validate_json(row.data)).model_dump_json()
            if await self._database.execute(
                tokens.update().where(this, tokens.c.data == row.data).values(data=data)
            ):
                self._recent.forget(row.digest)
                return
        raise NotFound("not_found", "There is no such token. It may have been revoked.")

    async def take_off(self, workspace_id: str) -> None:
        """Remove a workspace from every token that names it."""

        def without(token: Token) -> Token:
            token.workspaces = [each for each in token.workspaces if each != workspace_id]
            return token

        for token in await self.naming(workspace_id):
            with suppress(NotFound):  # it was revoked meanwhile
                await self.change(token.id, without)

    async def revoke(self, id_or_name: str) -> list[Token]:
        change = tokens.delete().where((tokens.c.id == id_or_name) | (tokens.c.name == id_or_name))
        rows = await self._database.write(lambda database: database.execute(change.returning(tokens)).all())
        if not rows:
            message = f"No token has the id or name {id_or_name[:200]!r}."
            raise NotFound("not_found", message, "`tinsmith token list` shows them.")
        for row in rows:
            self._recent.forget(row.digest)
        return [Token.model_validate_json(row.data) for row in rows]

    async def _load(self, hashed: str) -> Token | None:
        rows = await self._database.rows(tokens.select().where(tokens.c.digest == hashed), flush=False)
        return Token.model_validate_json(rows[0].data) if rows else None
