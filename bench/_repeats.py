"""The evals, workflows and loops of a home in the growth benchmark."""

import json
import random
import sqlite3
import time

from tests.evals.support import READ, agent, an_eval
from tests.improve.support import builds, prepare, solved
from tests.loops.support import TRIGGER, looping, tick
from tests.support.model import say
from tests.support.server import Server, Workspace

# The usual sizes.
STATES, ITEMS, TRIALS, QUEUED, TICKS = 20, 10, 4, 1000, 4000
_FLOWS = {
    "tools.js": "export const step = ({ n }) => ({ n: n - 1 });",
    "workflows/count.yaml": "start: a\nstates: {a: {run: step, next: [{when: n > 0, to: a}]}}",
    "workflows/label.yaml": "start: a\nstates: {a: {prompt: 'Label {{ item }}', each: items}}",
}
_MONTH = 30 * 86_400


class Repeats:
    def __init__(self, server: Server, scale: int) -> None:
        self.server, self.scale = server, scale
        self.flows, self.tested = server.workspace(_FLOWS), server.workspace(an_eval())
        self.flows.model.respond, self.tested.model.respond = say("A label."), agent(READ)
        self.workflow, self.report = self.count()["id"], self.evaluate()
        keys = f"Array.from({{ length: {QUEUED * scale} }}, (_, key) => ({{ key }}))"
        flood = f"export default ({{ cursor }}) => !cursor && {{ items: {keys}, cursor: 1 }};"
        self.busy = looping(server, {TRIGGER: flood}, items_per_tick=1, evolve_every=0)
        self.quiet = looping(server, {TRIGGER: "export default () => null;"})
        self.busy.model.respond = self.quiet.model.respond = say("Done.")
        tick(self.busy)
        self.skipped = tick(self.quiet)["id"]

    def age(self, database: sqlite3.Connection) -> None:
        """Give the quiet loop a month of skipped ticks."""
        row = database.execute("SELECT * FROM loop_history WHERE run = ?", [self.skipped]).fetchone()
        count, began = TICKS * self.scale, time.time() - _MONTH

        def earlier(number: int) -> dict:
            when = {"run": f"run_{number:019}", "time": began + _MONTH * number / count}
            return dict(row) | when | {"data": json.dumps(json.loads(row["data"]) | when)}

        insert = f"INSERT INTO loop_history VALUES ({', '.join(f':{column}' for column in dict(row))})"
        database.executemany(insert, map(earlier, range(count)))

    def count(self) -> dict:
        return _succeeded(self.flows.post("/workflows/count", {"n": STATES * self.scale}))

    def label(self) -> None:
        items = [random.random() for _ in range(ITEMS * self.scale)]
        _succeeded(self.flows.post("/workflows/label", {"items": items}))

    def evaluate(self, workspace: Workspace | None = None, trials: int | None = None) -> dict:
        plan = {"trials": trials or TRIALS * self.scale, "seed": random.randrange(10**6)}
        report = (workspace or self.tested).post("/evals", plan)
        assert report["success_rate"] == 1, report
        return report

    def improve(self) -> None:
        workspace, _, plan = prepare(self.server, builds(solved()))
        report = workspace.post("/improve", plan | {"rounds": 1, "trials": TRIALS * self.scale})
        assert report["verdict"] == "approved", report

    def work_on_an_item(self) -> None:
        _succeeded(tick(self.busy))

    def evolve(self) -> None:
        _succeeded(self.quiet.post("/loops/job/evolve"))


def _succeeded(run: dict) -> dict:
    assert run["status"] == "succeeded", run
    return run
