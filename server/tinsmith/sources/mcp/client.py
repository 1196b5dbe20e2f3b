"""Delivers one message with the official client: it opens a session, asks, and closes the session.

No session outlives its message, so a call can wait a day for a person, or move to another replica.
"""

import json
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types import Implementation

from tinsmith.errors import TinsmithError, TooLarge, Unavailable
from tinsmith.sources.messages import Send, StreamedResponse, Unanswered, WholeResponse
from tinsmith.sources.openapi.nodes import Node, mapping

MAX_TOOLS = 10_000
MAX_ANSWER_BYTES = 8 << 20
_CLIENT = Implementation(name="tinsmith", version="1")
_SET_BY_CLIENT = ("host", "content-length", "connection", "accept-encoding", "user-agent")
_OF_THE_WIRE = ("content-encoding", "content-length", "transfer-encoding")

# It logs what it cannot parse, and a server may echo a secret.
logging.getLogger("mcp.client.streamable_http").setLevel(logging.CRITICAL)


async def deliver(url: str, body: bytes, send: Send) -> WholeResponse:
    """Send a `tools/call` or a `tools/list`, and return one JSON message or the server's refusal.

    Raises `Unanswered` if the tool may have run, and `TinsmithError` if it has not.
    """
    message, sender = json.loads(body), _SendTransport(send)
    answer: Node = {}
    try:
        async with httpx2.AsyncClient(transport=sender, trust_env=False) as http:
            transport = streamable_http_client(url, http_client=http, max_sse_event_size=None)
            async with Client(
                transport, client_info=_CLIENT, validate_tool_results=False, cache=None
            ) as client:
                answer = await _ask(client, message)
    except Exception:  # `sender` has the cause, and what fails after the answer has come does not matter
        pass
    if sender.refusal and "result" not in answer:
        return sender.refusal
    if not answer:
        raise sender.cause()
    content = json.dumps({"jsonrpc": "2.0", "id": message.get("id"), **answer}, ensure_ascii=False)
    return 200, [("content-type", "application/json")], content.encode(errors="replace")


async def _ask(client: Client, message: Node) -> Node:
    params = mapping(message.get("params"))
    try:
        if message["method"] == "tools/list":
            return {"result": await _all_tools(client)}
        result = await client.call_tool(params["name"], mapping(params.get("arguments")))
    except ConnectionClosedError:
        raise
    except MCPError as error:
        return {"error": _plain(error.error)}
    return {"result": _structured(_plain(result))}


async def _all_tools(client: Client) -> Node:
    tools: list[Node] = []
    cursor = None
    for _ in range(MAX_TOOLS):
        page = await client.list_tools(cursor=cursor)
        tools += map(_plain, page.tools)
        if len(tools) > MAX_TOOLS:
            break
        if not (cursor := page.next_cursor):
            about = {
                "serverInfo": client.server_info and _plain(client.server_info),
                "instructions": client.instructions,
            }
            return {key: value for key, value in about.items() if value} | {"tools": tools}
    raise MCPError(0, f"The server lists more than {MAX_TOOLS:,} tools.")


def _plain(model: Any) -> Node:
    return mapping(model.model_dump(by_alias=True, exclude_unset=True, exclude={"meta"}, mode="json"))


def _structured(result: Node) -> Node:
    """A tool's result, with JSON that it sent as text turned into data.

    As data it is scrubbed, masked, pruned and compared field by field.
    """
    if result.get("isError"):
        return {key: result[key] for key in ("isError", "content", "structuredContent") if key in result}
    if result.get("structuredContent") is not None:
        return {"structuredContent": result["structuredContent"]}
    match result.get("content"):
        case [{"type": "text", "text": str(text)}] if text.lstrip().startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                return {"structuredContent": json.loads(text, parse_constant=int)}
    return {"content": result.get("content", [])}


class _SendTransport(httpx2.AsyncBaseTransport):
    """Takes the client's requests to `send`. It remembers why they failed, which the client does not tell."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._was_called = False
        self._failure: Exception | None = None
        self.refusal: WholeResponse | None = None
        """The last answer to a POST, if that was an error of HTTP and not of MCP."""

    def cause(self) -> Exception:
        if self._was_called:
            return Unanswered(str(self._failure or "what came back was not a result").rstrip("."))
        if isinstance(self._failure, TinsmithError):
            return self._failure
        message = "The server did not complete MCP's handshake, so no tool was called."
        return Unavailable("connection_failed", message, "Its URL must be one for streamable HTTP.")

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if request.method == "GET" and "last-event-id" not in request.headers:
            return httpx2.Response(405)  # nothing listens for what a server says unasked
        body = await request.aread()
        is_call = bool(body) and json.loads(body).get("method") == "tools/call"
        if is_call and self._was_called:
            raise httpx2.WriteError("a tool is called at most once")
        headers = [pair for pair in request.headers.multi_items() if pair[0] not in _SET_BY_CLIENT]
        try:
            self._was_called |= is_call
            reply = await self._send(request.method, str(request.url), headers, body)
        except (TinsmithError, Unanswered) as error:
            self._was_called &= not is_call or isinstance(error, Unanswered)
            self._failure = self._failure or error
            raise httpx2.ConnectError("the request failed") from None
        # These two say that the server has not run it.
        self._was_called &= not (is_call and reply.status in (307, 308, 400))
        headers = [pair for pair in reply.headers if pair[0] not in _OF_THE_WIRE]
        encoded = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
        response = httpx2.Response(reply.status, headers=encoded, stream=_Body(reply, self))
        if request.method == "POST":
            content = await response.aread() if reply.status >= 400 else b""
            is_refusal = reply.status >= 400 and (reply.status not in (400, 404) or b"jsonrpc" not in content)
            self.refusal = (reply.status, headers, content) if is_refusal else None
        return response

    def broke(self, error: TinsmithError) -> Exception:
        self._failure = self._failure or error
        return httpx2.ReadError("the response broke off")


class _Body(httpx2.AsyncByteStream):
    def __init__(self, reply: StreamedResponse, sender: _SendTransport) -> None:
        self._chunks = reply.chunks
        self._sender = sender

    async def __aiter__(self) -> AsyncIterator[bytes]:
        length = 0
        try:
            async with aclosing(self._chunks):
                async for chunk in self._chunks:
                    if (length := length + len(chunk)) > MAX_ANSWER_BYTES:
                        raise TooLarge(
                            "response_too_large", f"the answer is over {MAX_ANSWER_BYTES >> 20} MB"
                        )
                    yield chunk
        except TinsmithError as error:
            raise self._sender.broke(error) from None

    async def aclose(self) -> None:
        await self._chunks.aclose()
