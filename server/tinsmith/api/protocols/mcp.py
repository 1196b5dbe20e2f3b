"""The MCP route. The `mcp` package takes seconds to import, so the first request loads it, in a thread."""

import asyncio
import importlib
from typing import Any

from fastapi import Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from tinsmith.api.routing import asker, new_router, path_parameters
from tinsmith.errors import TinsmithError
from tinsmith.home import Home
from tinsmith.service import workspaces

router = new_router("MCP")
_JSON_RPC: dict[str, Any] = {"content": {"application/json": {"schema": {"type": "object"}}}}


class _Endpoint(Response):
    """Answers by handing the request to the package's own application, which is one for each home."""

    def __init__(self, home: Home) -> None:
        super().__init__()
        self._app: asyncio.Future[ASGIApp] = asyncio.get_running_loop().create_future()
        home.closing.callback(asyncio.create_task(self._serve()).cancel)

    async def _serve(self) -> None:
        try:
            module = await asyncio.to_thread(importlib.import_module, "tinsmith.api.protocols.mcp_server")
            async with module.application() as app:
                self._app.set_result(app)
                await asyncio.Event().wait()
        except Exception as error:
            self._app.set_exception(error)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = await asyncio.shield(self._app)
        await app(scope, receive, send)


@router.post(
    "/workspaces/{id}/mcp",
    response_class=Response,
    responses={
        200: {"description": "A JSON-RPC response", **_JSON_RPC},
        202: {"description": "A notification was accepted"},
        400: {"description": "A JSON-RPC error", **_JSON_RPC},
        404: {"description": "No such workspace, or a JSON-RPC error for no such method", **_JSON_RPC},
        406: {"description": "The Accept header must allow application/json"},
    },
    openapi_extra={"parameters": path_parameters("id"), "requestBody": {"required": True, **_JSON_RPC}},
)
async def mcp(request: Request) -> Response:
    """MCP over streamable HTTP, revisions 2026-07-28 and 2025-11-25. It keeps no sessions."""
    home, caller = asker(request)
    await workspaces.get_workspace(home, caller, request.path_params["id"])
    if not request.headers.get("content-type", "").startswith("application/json"):
        raise TinsmithError("bad_request", "MCP takes Content-Type: application/json.")
    return home.part(_Endpoint)
