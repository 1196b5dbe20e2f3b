"""A frozen tool's calls a second over MCP at 32 clients, with sandbox and audit, against FastMCP's."""

import asyncio
import multiprocessing
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import aiohttp
import orjson
import uvloop
from aiohttp import web

from bench.harness import Ratio
from tests.support.server import Server, environment, eventually

CLIENTS, CALLS_EACH, WARM_UP, ROUNDS = 32, 15, 3, 7
MODERN, LEGACY = "2026-07-28", "2025-11-25"
PET = orjson.dumps({"name": "Rex", "toys": [{"id": n, "kind": "ball"} for n in range(36)]})
ANSWERS = {"countToys": 36, "double": 14}
TOOLS = """
export const countToys = async ({ id }) => (await (await fetch(`%s/pets/${id}`)).json()).toys.length;
export const double = ({ id }) => id * 2;
countToys.parameters = double.parameters = { type: "object", properties: { id: { type: "integer" } } };
"""


class Client:
    """Just enough MCP to make calls. The package's own client costs more than either server does."""

    def __init__(self, http: aiohttp.ClientSession, url: str, token: str, revision: str) -> None:
        self.http, self.url, self.revision, self.sent = http, url, revision, 0
        self.headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "MCP-Protocol-Version": revision,
        }

    async def greet(self) -> None:
        if self.revision == LEGACY:
            about = {
                "protocolVersion": LEGACY,
                "capabilities": {},
                "clientInfo": {"name": "b", "version": "1"},
            }
            await self.post({"id": 0, "method": "initialize", "params": about})
            await self.post({"method": "notifications/initialized"})

    async def call(self, tool: str) -> None:
        self.sent += 1
        params, headers = {"name": tool, "arguments": {"id": 7}}, {}
        if self.revision == MODERN:
            headers = {"Mcp-Method": "tools/call", "Mcp-Name": tool}
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": {},
            }
        body = await self.post({"id": self.sent, "method": "tools/call", "params": params}, **headers)
        assert orjson.loads(body)["result"]["structuredContent"]["result"] == ANSWERS[tool], body

    async def post(self, message: dict, **headers: str) -> bytes:
        data = orjson.dumps({"jsonrpc": "2.0", **message})
        async with self.http.post(self.url, data=data, headers=self.headers | headers) as response:
            if session := response.headers.get("Mcp-Session-Id"):
                self.headers["Mcp-Session-Id"] = session
            return await response.read()


async def calls_a_second(clients: list[Client], tool: str) -> float:
    async def keep_calling(client: Client) -> None:
        for _ in range(CALLS_EACH):
            await client.call(tool)

    began = time.perf_counter()
    await asyncio.gather(*map(keep_calling, clients))
    return len(clients) * CALLS_EACH / (time.perf_counter() - began)


async def compare(urls: list[str], token: str, revision: str, tool: str) -> Ratio:
    async with aiohttp.ClientSession() as http:
        crowds = [[Client(http, url, token, revision) for _ in range(CLIENTS)] for url in urls]
        await asyncio.gather(*(client.greet() for crowd in crowds for client in crowd))
        rounds = [[await calls_a_second(crowd, tool) for crowd in crowds] for _ in range(WARM_UP + ROUNDS)]
    del rounds[:WARM_UP]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    reads = tool == "countToys"
    return Ratio(
        f"MCP {revision}, a tool that {'reads from an API' if reads else 'does no work'}, against FastMCP",
        statistics.median(us / them for us, them in rounds),
        f"{ours:,.0f} calls a second against {theirs:,.0f}",
        at_least=1 if reads else None,
    )


def serve_pets(listener: socket.socket) -> None:
    async def pet(_request: web.Request) -> web.Response:
        return web.json_response(body=PET)

    app = web.Application()
    app.router.add_get("/pets/{id}", pet)
    web.run_app(app, sock=listener, print=None, access_log=None)


def start_fastmcp(stack: ExitStack, api_url: str) -> str:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    command = [sys.executable, "-m", "bench._fastmcp", str(address[1]), api_url]
    peer = stack.enter_context(subprocess.Popen(command, env=environment(FASTMCP_CHECK_FOR_UPDATES="off")))
    stack.callback(peer.terminate)

    def listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(address) == 0

    eventually(listening)
    return f"http://127.0.0.1:{address[1]}/mcp"


def measure() -> list[Ratio]:
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1024))
        host = f"127.0.0.1:{listener.getsockname()[1]}"
        api = multiprocessing.Process(target=serve_pets, args=(listener,))
        api.start()
        stack.callback(api.terminate)
        server = stack.enter_context(Server(Path(stack.enter_context(tempfile.TemporaryDirectory()), "home")))
        workspace = server.workspace({"tools.js": TOOLS % f"http://{host}"}, allow=[host])
        workspace.freeze()
        caller = {"name": "bench", "role": "caller", "workspaces": [workspace.id]}
        token = server.http.post("/tokens", json=caller).json()["token"]
        urls = [f"{server.url}{workspace.path}/mcp", start_fastmcp(stack, f"http://{host}")]
        ratios = [
            uvloop.run(compare(urls, token, revision, tool))
            for tool in ANSWERS
            for revision in (MODERN, LEGACY)
        ]
        audited = server.http.get("/audit", params={"limit": 10_000}).json()
        assert len(audited) == 2 * CLIENTS * CALLS_EACH * (WARM_UP + ROUNDS)
        return ratios
