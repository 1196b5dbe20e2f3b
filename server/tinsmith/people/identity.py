"""From a bearer token to the caller that it stands for."""

import hmac
import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ValidationError

from tinsmith.errors import Forbidden, Invalid, Unauthorized
from tinsmith.home import Home
from tinsmith.people.caller import ADMIN, Caller, as_conversation_id
from tinsmith.people.tokens import PREFIX, Allowance, Token, Tokens
from tinsmith.store.cipher import configured_keys, digest

if TYPE_CHECKING:
    from tinsmith.people.oidc import Issuer

M = TypeVar("M", bound=BaseModel)
MAX_USER_CHARS = 255
SESSION_SECONDS = 8 * 3600
"""How long a login at the issuer lasts. Its own tokens may end in minutes, and be too long for a cookie."""
_SESSION = "session:"


class Identities:
    """Finds the caller that a token stands for.

    Names say who vouched for them, so none can collide: `alice`, `oidc:SUBJECT`, `gateway:TOKEN:USER`.
    """

    def __init__(self, home: Home, tokens: Tokens) -> None:
        environ = home.config.environ
        configured_keys(home.config)
        self._admin_token = home.config.token.encode(errors="surrogateescape")
        self._tokens = tokens
        self._cipher = home.run_store.cipher
        self._usual = _from_environment(Allowance, "TINSMITH_CALLER_", environ)
        self.issuer: Issuer | None = None
        if _variables("TINSMITH_OIDC_", environ):
            from tinsmith.people import oidc

            settings = _from_environment(oidc.OidcSettings, "TINSMITH_OIDC_", environ)
            self.issuer = oidc.Issuer(settings, self._usual, environ)

    async def identify(self, secret: str, resources: Sequence[str] = ()) -> "Caller | Gateway":
        if hmac.compare_digest(secret.encode(errors="replace"), self._admin_token):
            return ADMIN
        if secret.startswith(PREFIX) and (token := await self._tokens.find(hashed := digest(secret))):
            return self._holder(token, hashed)
        if self.issuer and (claims := self._session_claims(secret)):
            return self.issuer.caller(claims)
        if self.issuer and secret.count(".") == 2:
            return await self.issuer.identify(secret, resources)
        raise Unauthorized(
            "unauthorized",
            "The token is missing, wrong, expired or revoked.",
            "Send it as Authorization: Bearer. The admin's is TINSMITH_TOKEN, or in .tinsmith/token.",
        )

    def session_for(self, claims: dict[str, Any]) -> str:
        """A token of ours for someone whom the issuer vouched for. Each use works out their role."""
        assert self.issuer
        text = json.dumps([time.time() + SESSION_SECONDS, self.issuer.essentials(claims)])
        return _SESSION + self._cipher.seal(text, _SESSION, self.issuer.settings.issuer)

    def _session_claims(self, secret: str) -> dict[str, Any] | None:
        if not (self.issuer and secret.startswith(_SESSION)):
            return None
        text = self._cipher.open(secret.removeprefix(_SESSION), _SESSION, self.issuer.settings.issuer)
        expires, claims = json.loads(text) if text else (0, None)
        return claims if time.time() < expires else None

    async def person(self, secret: str) -> Caller:
        """The person whose token this is. A gateway's token is refused, since it names nobody."""
        holder = await self.identify(secret)
        if isinstance(holder, Gateway):
            raise Forbidden("forbidden", "A gateway's token is not a person's.", "Use a token of your own.")
        return holder

    async def still_stands(self, caller: Caller) -> bool:
        """Whether the token that let them in has been neither revoked nor outlived since."""
        return caller.token_hash is None or await self._tokens.find(caller.token_hash) is not None

    def _holder(self, token: Token, hashed: str) -> "Caller | Gateway":
        usual = token if token.role == "admin" else self._usual
        caller = Caller(
            token.name,
            "caller" if token.role == "gateway" else token.role,
            frozenset(token.workspaces),
            token.per_minute or usual.per_minute,
            usual.daily_cost if token.daily_cost is None else token.daily_cost,
            token_hash=hashed,
        )
        return Gateway(caller) if token.role == "gateway" else caller


class Gateway:
    """A shared front end. Each user that it names is a caller, with the token's workspaces and limits."""

    def __init__(self, rights: Caller) -> None:
        self._rights = rights

    def speaking_for(self, user: str, conversation: str | None) -> Caller:
        if len(user) > MAX_USER_CHARS or not user.isprintable():
            raise Invalid("bad_user", f"A user's name is up to {MAX_USER_CHARS} printable characters.")
        conversation = conversation and as_conversation_id(conversation)
        return replace(self._rights, name=f"gateway:{self._rights.name}:{user}", conversation=conversation)


def _variables(prefix: str, environ: Mapping[str, str]) -> dict[str, str]:
    named = {
        name.removeprefix(prefix).lower(): text.strip()
        for name, text in environ.items()
        if name.startswith(prefix)
    }
    return {name: text for name, text in named.items() if text}


def _from_environment(shape: type[M], prefix: str, environ: Mapping[str, str]) -> M:
    try:
        return shape.model_validate(_variables(prefix, environ), extra="forbid")
    except ValidationError as error:
        first = error.errors()[0]
        problem = "there is no such variable" if first["type"] == "extra_forbidden" else first["msg"]
        message = f"{prefix}{str(first['loc'][0]).upper()}: {problem}."
        raise Invalid("bad_environment", message, "See docs/people.md.") from None
