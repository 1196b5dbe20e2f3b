"""What every request passes before any route sees it: its Host, its Origin and its token."""

import logging
from collections.abc import Awaitable, Callable
from urllib.parse import urlencode

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from tinsmith.api import addresses, cookie
from tinsmith.api.errors import error_response
from tinsmith.errors import Forbidden, TinsmithError, Unauthorized, Unavailable
from tinsmith.home import Home
from tinsmith.people.caller import Caller
from tinsmith.people.identity import Gateway

logger = logging.getLogger(__name__)
_NOT_OPEN = Unavailable("bad_home", "Tinsmith could not start.", "The server's log says why.")
HomeFor = Callable[[Scope], Awaitable[Home]]
# These have no `caller`: each either shows nothing, or checks a proof of its own.
_PUBLIC_PATHS = {
    cookie.LOGIN_PAGE,
    cookie.ISSUER_LOGIN,
    cookie.ISSUER_CALLBACK,
    "/ui/logout",
    "/oauth/callback",
}
_PUBLIC_FOLDERS = ("/ui/static/", "/hooks/", addresses.RESOURCE_METADATA)
_USER_HEADERS = ("x-tinsmith-user", "x-openwebui-user-id")
_CONVERSATION_HEADERS = ("x-tinsmith-conversation", "x-openwebui-chat-id")


class Guard:
    def __init__(self, app: ASGIApp, home_for: HomeFor) -> None:
        self._app = app
        self._home_for = home_for

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = None
        if scope["type"] == "http":
            try:
                home = scope["home"] = await self._home_for(scope)
            except TinsmithError as failure:
                logger.error("The home cannot be opened. %s", failure.with_hint)
                answer = error_response(_NOT_OPEN)
            else:
                answer = await _Admission(home).answer(HTTPConnection(scope))
        await (answer or self._app)(scope, receive, send)


class _Admission:
    def __init__(self, home: Home) -> None:
        self._identities = home.people.identities
        self._urls = home.config.public_urls

    async def answer(self, request: HTTPConnection) -> Response | None:
        try:
            return None if addresses.own_path(request.scope) == "/healthz" else await self._admit(request)
        except TinsmithError as refusal:
            answer = error_response(refusal)
            if refusal.status == 401 and self._identities.issuer:
                answer.headers["WWW-Authenticate"] = addresses.challenge(request)
            return answer

    async def _admit(self, request: HTTPConnection) -> Response | None:
        """Sets the scope's caller, or answers in the route's place."""
        headers = request.headers
        path, host = addresses.own_path(request.scope), headers.get("host", "").lower()
        is_public = path in _PUBLIC_PATHS or path.startswith(_PUBLIC_FOLDERS)
        if not addresses.is_ours(host, self._urls) and (
            is_public or cookie.is_page(path) or not await self._holds_token(request, headers)
        ):
            raise addresses.unknown_host(host)
        if "origin" in headers:
            addresses.check_origin(headers["origin"], host, self._urls)
        if is_public:
            return None
        if cookie.is_page(path) and request.scope["method"] == "GET":
            return await self._admit_to_page(request, headers)
        request.scope["caller"] = await self._identify(request, headers)
        return None

    async def _admit_to_page(self, request: HTTPConnection, headers: Headers) -> Response | None:
        query = [pair for pair in request.query_params.multi_items() if pair[0] != "token"]
        path = request.scope["raw_path"].decode("latin-1").removeprefix(addresses.root(request))
        page = f"{path}?{urlencode(query)}".rstrip("?")
        token = request.query_params.get("token")
        try:
            if token is not None:
                request.scope["query_string"] = b""  # keeps the token out of another server's access log
                await self._identities.person(token)
                return cookie.logged_in(request, token, page)
            request.scope["caller"] = await self._identify(request, headers)
        except Unauthorized as refusal:
            if "text/html" not in headers.get("accept", ""):
                raise
            return cookie.to_login(request, next=page, **({} if token is None else {"error": refusal.code}))
        return None

    async def _holds_token(self, request: HTTPConnection, headers: Headers) -> bool:
        """Then any name will do: a page that has pointed its own name at this address has no token."""
        try:
            return await self._bearer(request, headers) is not None
        except Unauthorized:
            return False

    async def _bearer(self, request: HTTPConnection, headers: Headers) -> Caller | Gateway | None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":  # a proxy in front may have a Basic login of its own
            return None
        resources = addresses.resources(request) if self._identities.issuer else ()
        return await self._identities.identify(token.strip(), resources)

    async def _identify(self, request: HTTPConnection, headers: Headers) -> Caller:
        holder = await self._bearer(request, headers)
        if holder is None:
            return await self._identities.person(cookie.token_in_cookie(request) or "")
        if isinstance(holder, Gateway):
            return _named_by(holder, request)
        if _USER_HEADERS[0] in headers:
            # Ignoring the header would pool all of that front end's users under one name.
            hint = "Make a token with `tinsmith token create NAME --role gateway`."
            raise Forbidden("not_a_gateway", "Only a gateway's token may name a user.", hint)
        return holder


def _named_by(gateway: Gateway, request: HTTPConnection) -> Caller:
    user = _one_of(_USER_HEADERS, request.headers)
    # A chat UI lists the models before anyone has signed in to it.
    if not user and addresses.own_path(request.scope) != "/v1/models":
        raise Unauthorized("no_user", "A gateway must say who is asking.", "Send X-Tinsmith-User.")
    return gateway.speaking_for(user or "", _one_of(_CONVERSATION_HEADERS, request.headers))


def _one_of(names: tuple[str, ...], headers: Headers) -> str | None:
    """If there are two answers, the gateway may have passed on one that its user made up."""
    values = {value for name in names for value in headers.getlist(name) if value}
    if len(values) > 1:
        raise TinsmithError("bad_request", f"The headers {' and '.join(names)} must have one value.")
    return values.pop().encode("latin-1").decode(errors="surrogateescape") if values else None
