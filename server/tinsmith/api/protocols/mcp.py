"""The MCP route. The `mcp` package takes seconds to import, so the first request loads it, in a thread."""

import asyncio
import importlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from fastapi import Request, Response

from tinsmith.api.routing import asker, new_router, path_parameters
from tinsmith.errors import TinsmithError
from tinsmith.home import Home
from tinsmith.service import calls
from tinsmith.workspace.release import Tool

router = new_router("MCP")
Respond = Callable[[Request, Sequence[Tool]], Awaitable[Response]]
_JSON_RPC: dict[str, Any] = {"content": {"application/json": {"schema": {"type": "object"}}}}


def _loaded(home: Home) -> asyncio.Future[Respond]:
    """The package's application must begin and end in one task, so it gets a task of its own."""
    ready: asyncio.Future[Respond] = asyncio.get_running_loop().create_future()

    async def hold() -> None:
        try:
            module = await asyncio.to_thread(importlib.import_module, "tinsmith.api.protocols.mcp_server")
            async with module.application() as respond:
                ready.set_result(respond)
                await asyncio.Event().wait()
        except Exception as error:
            ready.set_exception(error)

    home.closing.callback(asyncio.create_task(hold()).cancel)
    return ready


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
    released = await calls.released_tools(home, caller, request.path_params["id"])
    if not request.headers.get("content-type", "").startswith("application/json"):
        raise TinsmithError("bad_request", "MCP takes Content-Type: application/json.")
    respond = await asyncio.shield(home.part(_loaded))
    return await respond(request, released)
