"""Many answers streamed at once: nothing may be dropped, and the server must stay quick to answer."""

import asyncio
import http.client
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import aiohttp
import orjson
import uvloop

from bench.harness import Ratio
from tests.support.model import ModelServer, say
from tests.support.server import TOKEN, Server, eventually

STREAMS = 300
CHUNKS_A_SECOND = 50
SECONDS = 10
PROBE_SECONDS = 6
CHUNKS = [f"{number:04} " for number in range(CHUNKS_A_SECOND * SECONDS)]


def health_p99(port: int) -> float:
    """Run in a process of its own, so that it does not wait for the streams' readers."""
    connection, taken = http.client.HTTPConnection("127.0.0.1", port), []
    deadline = time.monotonic() + PROBE_SECONDS
    while time.monotonic() < deadline:
        began = time.perf_counter()
        connection.request("GET", "/healthz")
        assert orjson.loads(connection.getresponse().read())["ok"]
        taken.append(time.perf_counter() - began)
        time.sleep(0.005)
    return statistics.quantiles(taken, n=100, method="inclusive")[-1]


async def streamed(session: aiohttp.ClientSession, url: str) -> tuple[str, float]:
    """The text that came in pieces, and the seconds that it took."""
    began = time.perf_counter()
    async with session.post(url, json={"message": "Count.", "stream": True}) as response:
        lines = (await response.read()).splitlines()
    seconds = time.perf_counter() - began
    events = [orjson.loads(line[6:]) for line in lines if line.startswith(b"data: ")]
    return "".join(event["text"] for event in events if event["type"] == "text_delta"), seconds


async def stream_all(url: str) -> list[tuple[str, float]]:
    headers, connector = {"Authorization": f"Bearer {TOKEN}"}, aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(headers=headers, connector=connector) as session:
        return await asyncio.gather(*(streamed(session, url) for _ in range(STREAMS)))


def read_streams(url: str) -> list[tuple[str, float]]:
    return uvloop.run(stream_all(url))


def measure() -> list[Ratio]:
    with (
        tempfile.TemporaryDirectory() as root,
        ModelServer() as models,
        Server(Path(root) / "home", models) as server,
        ProcessPoolExecutor(2, get_context("spawn")) as processes,
    ):
        workspace = server.workspace()
        model = workspace.model.script(say("Ready."))
        workspace.chat("Are you there?")
        model.respond = say("".join(CHUNKS)).paced(chunks=len(CHUNKS), interval=1 / CHUNKS_A_SECOND)
        idle = processes.submit(health_p99, server.port).result()
        reading = processes.submit(read_streams, f"{server.url}{workspace.path}/chat")
        eventually(lambda: len(model.requests) > STREAMS)
        busy = processes.submit(health_p99, server.port).result()
        texts, seconds = zip(*reading.result(), strict=True)
    dropped = sum(text != "".join(CHUNKS) for text in texts)
    rate = (
        f"each got {len(CHUNKS) / statistics.median(seconds):.0f} chunks a second, its wait to begin included"
    )
    health = f"{busy * 1e3:.1f} ms against {idle * 1e3:.1f} ms"
    return [
        Ratio(f"of {STREAMS} streams, those that lost a chunk", dropped, rate, at_most=0, unit=""),
        Ratio("/healthz p99 meanwhile, against idle", busy / idle, health, at_most=10),
    ]
