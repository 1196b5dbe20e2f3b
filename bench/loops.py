"""What a loop costs when it has nothing to do."""

import http.client
import json
import os
import tempfile
import time
from pathlib import Path

from bench.harness import Ratio, medians
from tests.support.server import TOKEN, Server

IDLE_LOOPS, IDLE_SECONDS = 1000, 10
FILES = {
    "tools.js": "export const quiet = () => null;",
    "loops/job/contract.md": "Wait.",
    "loops/job/trigger.js": "export default () => null;",
}


def measure() -> list[Ratio]:
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "home")) as server:
        return [_skipped_tick(server), _idle(server)]


def _skipped_tick(server: Server) -> Ratio:
    workspace = server.workspace(FILES)
    connection = http.client.HTTPConnection("127.0.0.1", server.port)

    def post(path: str, field: str, expected: object) -> None:
        connection.request("POST", workspace.path + path, b"{}", {"Authorization": f"Bearer {TOKEN}"})
        assert json.loads(connection.getresponse().read())[field] == expected

    rivals = (lambda: post("/loops/job/tick", "status", "skipped"), lambda: post("/tools/quiet", "ok", True))
    medians(*rivals, rounds=1, burst=50)
    tick, call = medians(*rivals, rounds=10, burst=20)
    detail = f"{tick * 1e3:.2f} ms against {call * 1e3:.2f} ms"
    return Ratio("a skipped tick, against a direct tool call", tick / call, detail, at_most=3)


def _idle(server: Server) -> Ratio:
    for _ in range(IDLE_LOOPS):
        server.workspace(FILES, loops={"job": {"every": "1d"}})
    assert sum(bool(loop["next_tick"]) for loop in server.http.get("/loops").json()) == IDLE_LOOPS
    before = _cpu_seconds(server.process.pid)
    time.sleep(IDLE_SECONDS)
    share = 100 * (_cpu_seconds(server.process.pid) - before) / IDLE_SECONDS
    detail = "the whole server, with each loop in a workspace of its own"
    return Ratio(f"{IDLE_LOOPS:,} idle loops, of a core", share, detail, at_most=5, unit="%")


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
