"""What every request passes before any route sees it: its Host, its Origin and its token."""

import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from tinsmith.api.errors import error_response
from tinsmith.errors import Forbidden, TinsmithError, Unauthorized
from tinsmith.home import Home
from tinsmith.people.caller import ADMIN, Caller


class Guard:
    def __init__(self, app: ASGIApp, home: Home) -> None:
        self._app = app
        self._home = home
        self._token = home.config.token.encode()
        self._public = urlsplit((home.config.public_url or "").lower())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] != "/healthz":
            headers = Headers(scope=scope)
            try:
                self._check_names(headers)
                scope["caller"] = self._identify(headers)
            except TinsmithError as refusal:
                await error_response(refusal)(scope, receive, send)
                return
        scope["home"] = self._home
        await self._app(scope, receive, send)

    def _check_names(self, headers: Headers) -> None:
        """A web page can point a name of its own at this address, or send a request from its own origin."""
        host = headers.get("host", "").lower()
        if not _is_ours(host, self._public.hostname):
            hint = "Set TINSMITH_PUBLIC_URL to the name that this server is reached by."
            raise Forbidden("bad_host", f"This server does not answer to {host[:200]!r}.", hint)
        origin = headers.get("origin")
        if origin and origin.lower().partition("://")[2] not in (host, self._public.netloc or host):
            raise Forbidden("bad_origin", "Requests from other sites are refused.")

    def _identify(self, headers: Headers) -> Caller:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode("latin-1"), self._token):
            return ADMIN
        hint = "Send Authorization: Bearer with TINSMITH_TOKEN, or with the token in .tinsmith/token."
        raise Unauthorized("unauthorized", "The token is missing or wrong.", hint)


@lru_cache(maxsize=64)
def _is_ours(host: str, public: str | None) -> bool:
    """An address is always accepted: only a name can be rebound."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name in ("localhost", public) or bool(ipaddress.ip_address(name))
    except ValueError:
        return False
