"""A frozen tool over HTTP against FastMCP's for the same operation, and a freeze against starting Deno."""

import asyncio
import gzip
import json
import multiprocessing
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import aiohttp
import deno
import uvloop
from aiohttp import web

from bench.harness import SPECS, Ratio, medians
from tests.support.server import TOKEN, Server

SECRET = "bench-0123456789abcdef0123456789abcdef"
PET = {"name": "Rex", "toys": [{"id": n, "kind": "ball"} for n in range(36)]}
TOOL = """
export async function %(name)s({ id }) {
  const headers = { authorization: `Bearer ${Deno.env.get("NL_TOKEN")}` };
  return (await fetch(`%(url)s/${id}`, { headers })).json();
}
%(name)s.parameters = { type: "object", properties: { id: { type: "integer" } }, required: ["id"] };
"""
TESTS = 'import assert from "node:assert/strict";\nimport * as tools from "./tools.js";\n'
TEST = 'Deno.test("%(name)s", async () => assert.equal((await tools.%(name)s({ id: 7 })).name, "Rex"));\n'
FROZEN_TOOLS = 20
WARM_UP_TURNS, TURNS = 3, 9
Call = Callable[[aiohttp.ClientSession], Awaitable[Any]]


def pets_spec(api: str) -> dict[str, Any]:
    parameter = {"name": "id", "in": "path", "required": True, "schema": {"type": "integer"}}
    operation = {
        "operationId": "getPet",
        "parameters": [parameter],
        "responses": {"200": {"description": ""}},
    }
    about = {"openapi": "3.0.3", "info": {"title": "Pets", "version": "1"}, "servers": [{"url": api}]}
    return about | {"paths": {"/pets/{id}": {"get": operation}}}


def serve_api(listener: socket.socket) -> None:
    text = json.dumps(PET)

    async def pet(request: web.Request) -> web.Response:
        return web.json_response(text=text if request.headers["authorization"].endswith(SECRET) else "{}")

    app = web.Application()
    app.router.add_get("/{path:.*}", pet)
    web.run_app(app, sock=listener, print=None, access_log=None, loop=uvloop.new_event_loop())


def serve_fastmcp(listener: socket.socket, api: str) -> None:
    import httpx2
    import uvicorn
    from fastmcp import FastMCP

    client = httpx2.AsyncClient(base_url=api, headers={"authorization": f"Bearer {SECRET}"}, trust_env=False)
    app = FastMCP.from_openapi(pets_spec(api), client).http_app(stateless_http=True, json_response=True)
    uvloop.run(uvicorn.Server(uvicorn.Config(app, log_level="error", access_log=False)).serve([listener]))


@contextmanager
def running(serve: Callable[..., None], *arguments: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0), backlog=2048) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        process = multiprocessing.Process(target=serve, args=(listener, *arguments), daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()


def tested_tools(urls: dict[str, str]) -> dict[str, str]:
    return {
        "tools.js": "".join(TOOL % {"name": name, "url": url} for name, url in urls.items()),
        "tools.test.js": TESTS + "".join(TEST % {"name": name} for name in urls),
    }


def settings_for(api: str) -> dict[str, Any]:
    host = api.removeprefix("http://")
    return {"allow": [host], "secrets": {"NL_TOKEN": [host]}}


async def calls_a_second(call: Call, session: aiohttp.ClientSession, clients: int, seconds: float) -> float:
    began, done = time.perf_counter(), count()

    async def client() -> None:
        while time.perf_counter() - began < seconds:
            assert await call(session) == PET
            next(done)

    await asyncio.gather(*(client() for _ in range(clients)))
    return next(done) / (time.perf_counter() - began)


async def race(ours: Call, theirs: Call, clients: int) -> list[float]:
    """They take turns, and the first few only warm them up: each of our processes compiles its own code."""
    async with aiohttp.ClientSession() as session:
        turns = [
            [await calls_a_second(call, session, clients, 1.5) for call in (ours, theirs)]
            for _ in range(WARM_UP_TURNS + TURNS)
        ]
    return [statistics.median(rates) for rates in zip(*turns[WARM_UP_TURNS:], strict=True)]


def serving(server: Server, api: str, peer: str) -> Iterator[Ratio]:
    files = {"pets.json": pets_spec(api), **tested_tools({"getPet": f"{api}/pets"})}
    workspace = server.workspace(files, **settings_for(api))
    workspace.freeze()
    url, bearer = f"{server.url}{workspace.path}/tools/getPet", {"authorization": f"Bearer {TOKEN}"}
    message = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "getPet", "arguments": {"id": 7}},
    }
    accept = {"accept": "application/json, text/event-stream"}

    async def ours(session: aiohttp.ClientSession) -> Any:
        async with session.post(url, json={"id": 7}, headers=bearer) as response:
            return (await response.json())["result"]

    async def theirs(session: aiohttp.ClientSession) -> Any:
        async with session.post(f"{peer}/mcp", json=message, headers=accept) as response:
            return (await response.json())["result"]["structuredContent"]

    for clients, target in ((1, 1.2), (32, 2.0)):
        frozen, fastmcp = uvloop.run(race(ours, theirs, clients))
        name = f"A frozen tool against FastMCP's, with {clients} client{'s' * (clients > 1)}"
        yield Ratio(
            name, frozen / fastmcp, f"{frozen:.0f} calls a second against {fastmcp:.0f}", at_least=target
        )
    assert (
        server.http.get("/audit", params={"workspace": workspace.id, "limit": 1}).json()[0]["status"] == 200
    )


def freezing(server: Server, api: str) -> Ratio:
    files = tested_tools({f"issue{n}": f"{api}/repos/acme/repo{n}/issues" for n in range(FROZEN_TOOLS)})
    workspace = server.workspace(files, apis={"github": {"base_url": api}}, **settings_for(api))
    workspace.write({"github.json": gzip.decompress((SPECS / "github.json.gz").read_bytes())})
    assert workspace.post("/test")["passed"] == FROZEN_TOOLS
    edits = count()

    def freeze() -> None:
        workspace.post("/unfreeze")
        workspace.write({"tools.js": f"{files['tools.js']}// {next(edits)}\n"})
        tools = workspace.freeze()["tools"]
        assert all(tool["tested"] and tool["operations"][0]["operation"] == "issues/get" for tool in tools)

    empty = server.home / "empty.js"
    empty.touch()

    def start_deno() -> None:
        for _ in range(FROZEN_TOOLS):
            subprocess.run([deno.find_deno_bin(), "run", "--no-config", empty], check=True)

    [first] = medians(freeze, rounds=1)
    ours, theirs = medians(freeze, start_deno, rounds=7)
    detail = f"{ours * 1000:.0f} ms against {theirs * 1000:.0f} ms; {first * 1000:.0f} ms at first"
    return Ratio(
        "Freezing GitHub's spec and 20 tested tools, against 20 Deno starts", ours / theirs, detail, at_most=1
    )


def measure() -> list[Ratio]:
    with (
        running(serve_api) as api,
        running(serve_fastmcp, api) as peer,
        tempfile.TemporaryDirectory() as root,
        Server(Path(root) / "home", NL_TOKEN=SECRET) as server,
    ):
        return [*serving(server, api, peer), freezing(server, api)]
