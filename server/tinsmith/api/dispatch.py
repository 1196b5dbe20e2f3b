"""The shortest way to the busiest routes. The others are slow to build, and wait until one is asked for."""

from functools import cache

from fastapi import FastAPI, Request
from fastapi.routing import APIRoute
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

from tinsmith.api import calls
from tinsmith.api.errors import error_response
from tinsmith.api.protocols import mcp
from tinsmith.api.routing import is_plain
from tinsmith.errors import TinsmithError

BUSIEST = [calls.router, mcp.router]
_ROUTES = [route for router in BUSIEST for route in router.routes if isinstance(route, APIRoute)]
_PLAIN_POSTS = [route for route in _ROUTES if is_plain(route) and route.methods == {"POST"}]


@cache
def include_other_routers(app: FastAPI) -> None:
    from tinsmith.api.routers import ROUTERS

    for router in ROUTERS:
        app.include_router(router)


@cache
def include_pages(app: FastAPI) -> None:
    from tinsmith.web import ROUTERS

    for router in ROUTERS:
        app.include_router(router)


class Dispatch:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "POST":
            for route in _PLAIN_POSTS:
                if place := route.path_regex.match(scope["path"]):
                    scope["path_params"] = place.groupdict()
                    await _answer(route, scope, receive, send)
                    return
        is_busy_route = any(route.matches(scope)[0] is Match.FULL for route in _ROUTES)
        if not (is_busy_route or scope["path"] == "/healthz"):
            include_other_routers(scope["app"])
            if scope["home"].serving:  # no browser comes to a command's private server
                include_pages(scope["app"])
        await self._app(scope, receive, send)


async def _answer(route: APIRoute, scope: Scope, receive: Receive, send: Send) -> None:
    """FastAPI has nothing to do for a plain route, and its layers would add a tenth to a tool call."""
    try:
        response = await route.endpoint(Request(scope, receive, send))
    except TinsmithError as error:
        response = error_response(error)
    await response(scope, receive, send)
