"""What a loop costs when it has nothing to do."""

import hmac
import http.client
import json
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from bench.harness import Ratio, medians
from tests.support.model import ModelServer, call
from tests.support.server import TOKEN, Server

IDLE_LOOPS, APPROVALS, ASKING_LOOPS = 1000, 1000, 4
IDLE_SECONDS = 15  # one round of every chore
SECRET = "the-secret-of-the-hook"
FILES = {
    "tools.js": "export const quiet = () => null;",
    "loops/job/contract.md": "Wait.",
    "loops/job/trigger.js": "export default () => null;",
}


def measure() -> list[Ratio]:
    with (
        tempfile.TemporaryDirectory() as folder,
        ModelServer() as models,
        Server(Path(folder, "home"), models, HOOK_JOB=SECRET) as server,
    ):
        tick = _skipped_tick(server)
        server.stop()  # so that the count of processes starts from the warm pool
        return [tick, *_idle(server.start())]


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


def _idle(server: Server) -> list[Ratio]:
    _leave_items_waiting(server)
    for _ in range(IDLE_LOOPS):
        server.workspace(FILES, loops={"job": {"every": "1d"}})
    began = time.perf_counter()
    listed = server.http.get("/loops", params={"limit": 2 * IDLE_LOOPS}).json()
    listing = time.perf_counter() - began
    assert sum(loop["schedule"] == "every 1d" for loop in listed if loop["next_tick"]) == IDLE_LOOPS
    before = _cpu_seconds(server.process.pid)
    time.sleep(IDLE_SECONDS)
    share = 100 * (_cpu_seconds(server.process.pid) - before) / IDLE_SECONDS
    processes = _deno_processes(server.process.pid)
    what = f"{IDLE_LOOPS:,} idle loops and {APPROVALS:,} waiting approvals"
    detail = f"the whole server, with a workspace for each loop; first listed in {listing:.1f} s"
    return [
        Ratio(f"{what}, of a core", share, detail, at_most=5, unit="%"),
        Ratio(f"{what}, Deno processes", processes, "an empty server keeps 2 warm", at_most=2, unit=""),
    ]


def _leave_items_waiting(server: Server) -> None:
    """Each approval is that of a loop's item, the kind that the scheduler has to watch."""
    each = APPROVALS // ASKING_LOOPS
    job = {"webhook_secret_env": "HOOK_JOB", "daily_runs": each, "items_per_tick": each}
    for _ in range(ASKING_LOOPS):
        workspace = server.workspace({"loops/job/contract.md": "Ask."}, loops={"job": job})
        workspace.model.respond = call("execute_code", code="await tinsmith.confirm('Sure?')")
        for body in (b"%d" % number for number in range(each)):
            signed = {
                "x-hub-signature-256": "sha256=" + hmac.new(SECRET.encode(), body, "sha256").hexdigest()
            }
            server.http.post(f"/hooks/{workspace.id}/job", content=body, headers=signed).raise_for_status()
    deadline = time.monotonic() + 600
    while len(server.http.get("/approvals", params={"limit": APPROVALS}).json()) < APPROVALS:
        assert time.monotonic() < deadline, server.log
        time.sleep(2)


def _deno_processes(pid: int) -> int:
    count = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # it has just ended
            name, _, rest = stat.read_text().rpartition(")")
            count += name.endswith("(deno") and int(rest.split()[1]) == pid
    return count


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
