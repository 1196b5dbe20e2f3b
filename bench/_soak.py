"""`python -m bench._soak [MINUTES]`: mixed work at a fixed pace, during which the server must stay flat."""

import json
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from bench.harness import proportional_megabytes
from tests.releases import tracker
from tests.support.api import MockApi
from tests.support.model import ModelServer, Step, call, say
from tests.support.server import Server, events_of, eventually

ROUND_SECONDS = 2
ROUNDS_PER_CONVERSATION = 10
ROUNDS_PER_RELEASE = 10


class Sample(NamedTuple):
    server_mb: float
    with_sandboxes_mb: float
    descriptors: float
    threads: float
    processes: float
    dbos_rows: float


# How far the last quarter of the soak may lie above the second. The first fills the pool and the caches.
SLACK = Sample(server_mb=8, with_sandboxes_mb=40, descriptors=8, threads=4, processes=2, dbos_rows=100)


def sample(server: Server) -> Sample:
    pid = server.process.pid
    with closing(sqlite3.connect(server.home / ".tinsmith/engine.db")) as database:
        (dbos_rows,) = database.execute("SELECT count(*) FROM workflow_status").fetchone()
    process = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    return Sample(
        server_mb=int(status["RssAnon"].split()[0]) / 1024,
        with_sandboxes_mb=proportional_megabytes(pid),
        descriptors=len(list((process / "fd").iterdir())),
        threads=int(status["Threads"]),
        processes=sum(len(path.read_text().split()) for path in process.glob("task/*/children")),
        dbos_rows=dbos_rows,
    )


def count_then_answer(request: dict) -> Step:
    last = request["messages"][-1]
    return say(last["content"]) if last["role"] == "tool" else call("execute_code", code="await count({})")


class Work:
    """Each round makes new runs, conversations and contents, but no workspace ever holds more files."""

    def __init__(self, server: Server, api: MockApi) -> None:
        self.server, self.api = server, api
        self.draft, self.frozen, self.changing = (
            tracker.workspace_for(server, api, "titles", "count") for _ in range(3)
        )
        self.draft.model.respond = self.frozen.model.respond = count_then_answer
        self.frozen.configure(loops={"counter": {"every": f"{ROUND_SECONDS}s", "run": "count"}})
        self.draft.configure(notify=f"{api.url}/notices")
        api.route("POST", "/notices", json={})
        self.frozen.freeze()
        self.changing.freeze()
        self.conversation = None

    def round(self, number: int) -> None:
        self._chat(number)
        self._call_frozen()
        self._approve(number)
        self._plan()
        self._change_files(number)
        if number % ROUNDS_PER_RELEASE == 0:
            self._release(number)
        for seen in (self.api.requests, self.draft.model.requests, self.frozen.model.requests):
            seen.clear()

    def _chat(self, number: int) -> None:
        if number % ROUNDS_PER_CONVERSATION == 0:
            self.conversation = None
        run = self.draft.chat(f"Count them, take {number}", conversation=self.conversation)
        assert run["output"] == "1", run
        self.conversation = run["conversation"]
        body = {"message": f"Count them, take {number}", "stream": True}
        with self.server.http.stream("POST", f"{self.frozen.path}/chat", json=body) as response:
            assert list(events_of(response))[-1]["run"]["output"] == "1"
        for address in (f"/runs/{run['id']}/trace", f"/ui/runs/{run['id']}", "/runs?limit=20", "/metrics"):
            self.server.http.get(address).raise_for_status()

    def _call_frozen(self) -> None:
        for _ in range(10):
            assert self.frozen.call("titles")["result"] == ["Leak"]
        assert not self.frozen.execute("throw new Error('as planned')")["ok"]

    def _approve(self, number: int) -> None:
        code = f"(await fetch('{self.api.url}/issues', {{ method: 'POST', body: '{{}}' }})).status"
        approval = self.draft.execute(code)["approval"]
        if number % 3 == 0:
            assert self.server.http.post(f"/runs/{approval['run']}/cancel").json()["status"] == "cancelled"
        else:
            run = self.server.decide(approval, "once" if number % 3 == 1 else "deny")
            assert (run["output"] == 200) == (number % 3 == 1), run

    def _plan(self) -> None:
        code = "for (const number of [1, 2, 3]) await api.tracker.deleteIssue({ number })"
        approval = self.draft.execute(code)["approval"]
        assert len(approval["plan"]) == 3, approval
        eventually(lambda: any(approval["id"].encode() in notice.body for notice in self.api.writes))
        assert self.server.decide(approval, "plan")["status"] == "succeeded"

    def _change_files(self, number: int) -> None:
        note = f"note {number}"
        self.server.http.put(f"{self.draft.path}/files/notes.md", content=note).raise_for_status()
        assert self.draft.value("await Deno.readTextFile('notes.md')") == note
        assert self.draft.call("write", path="data/last.txt", content=note)["ok"]

    def _release(self, number: int) -> None:
        spec = tracker.spec(self.api)
        spec["paths"]["/issues"]["get"]["summary"] = f"Edition {number}"
        tools = tracker.code(self.api, "titles", edition=(f"return {number};", str(number)))
        self.changing.post("/unfreeze")
        self.changing.write({"tracker.json": spec, **tools})
        assert f"Edition {number}" in json.dumps(self.changing.get("/operations", q="listIssues"))
        self.changing.post("/test")
        self.changing.freeze()
        assert self.changing.call("edition")["result"] == number


def soak(minutes: float) -> list[Sample]:
    samples = []
    with (
        tempfile.TemporaryDirectory() as folder,
        ModelServer() as models,
        MockApi() as api,
        Server(Path(folder, "home"), models, NL_TOKEN="a-value-for-the-soak") as server,
    ):
        work, began = Work(server, api), time.monotonic()
        for number in range(round(minutes * 60 / ROUND_SECONDS)):
            if time.monotonic() > began + minutes * 60:
                break
            work.round(number)
            time.sleep(max(0.1, began + (number + 1) * ROUND_SECONDS - time.monotonic()))
            with suppress(psutil.NoSuchProcess, OSError):  # a sandbox or a thread ended meanwhile
                samples.append(sample(server))
            if samples and number % 30 == 0:
                figures = (f"{name} {value:.0f}" for name, value in samples[-1]._asdict().items())
                print(f"{time.monotonic() - began:5.0f} s", *figures, sep=", ", flush=True)
        ticks = work.frozen.get("/loops/counter/history", limit=10)
        assert all(tick["status"] == "succeeded" for tick in ticks[1:]), ticks
        assert ticks[0]["time"] > time.time() - 10 * ROUND_SECONDS, "the loop has stopped ticking"
        assert "Traceback" not in server.log, server.log
    return samples


def main(minutes: float = 20) -> int:
    samples = soak(minutes)
    quarter, grew = len(samples) // 4, False
    print(f"{len(samples)} rounds")
    for name, slack, values in zip(Sample._fields, SLACK, zip(*samples, strict=True), strict=True):
        early, late = statistics.median(values[quarter : 2 * quarter]), statistics.median(values[-quarter:])
        flat = late <= early + slack
        print(f"{'ok  ' if flat else 'GREW'} {name}: {early:.1f}, then {late:.1f} (at most {slack} more)")
        grew |= not flat
    return int(grew)


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:])))
