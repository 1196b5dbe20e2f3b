"""The one message that a deployment gets by the thousand: a plain call of a tool that we know.

The package's transport and dispatcher add much to the cost of a call. So a call that passes the package's
own checks is answered here. Anything else, and so every malformed request, is left to the package.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mcp_types as types
import orjson
from mcp.shared import inbound
from mcp_types.methods import validate_client_request
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.datastructures import Headers
from starlette.responses import Response

from tinsmith.api.routing import parse_json
from tinsmith.errors import TinsmithError
from tinsmith.workspace.release import Tool


@dataclass(frozen=True, slots=True)
class PlainCall:
    id: int | str
    revision: str
    name: str
    arguments: dict[str, Any]

    def answer(self, result: dict[str, Any], server_info: dict[str, Any]) -> Response:
        if self.revision not in HANDSHAKE_PROTOCOL_VERSIONS:
            result |= {"resultType": "complete", "_meta": {types.SERVER_INFO_META_KEY: server_info}}
        return self._response(result=result)

    def refuse(self, error: types.ErrorData) -> Response:
        return self._response(error=error.model_dump(exclude_none=True))

    def _response(self, **outcome: Any) -> Response:
        return Response(
            orjson.dumps({"jsonrpc": "2.0", "id": self.id, **outcome}), media_type="application/json"
        )


def plain_call(headers: Headers, body: bytes, tools: Sequence[Tool]) -> PlainCall | None:
    revision = headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER)
    if not (revision and "application/json" in headers.get("accept", "")):
        return None
    try:
        match message := parse_json(body):
            case {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": dict(params)}:
                validate_client_request("tools/call", revision, params)
            case _:
                return None
    except (TinsmithError, KeyError, ValueError):
        return None
    tool = next((tool for tool in tools if tool.name == params["name"]), None)
    if tool is None or type(number) not in (int, str):
        return None
    call = PlainCall(number, revision, tool.name, params.get("arguments") or {})
    if revision in HANDSHAKE_PROTOCOL_VERSIONS:
        return call
    irregular = (
        inbound.find_duplicated_routing_header(headers.items())
        or isinstance(
            inbound.classify_inbound_request(message, headers=headers), inbound.InboundLadderRejection
        )
        or inbound.X_MCP_HEADER_KEY.encode() in orjson.dumps(tool.parameters)
    )
    return None if irregular else call
