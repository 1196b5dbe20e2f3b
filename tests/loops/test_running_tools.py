"""Loops that call a tool or a workflow, with no model."""

import json

import pytest

from tests.loops.support import TRIGGER, tick
from tests.releases.tracker import bundle_of
from tests.support.server import Server, eventually

TOKEN = "the-token-of-the-hook"
TOOLS = """
export function add({ a, b }) { return { sum: a + b, proposal: "not an evolve run's" }; }
add.description = "Add two numbers.";
add.parameters = {
  type: "object", additionalProperties: false, required: ["a", "b"],
  properties: { a: { type: "number" }, b: { type: "number" } },
};
export async function send({ url }) { return (await fetch(url, { method: "POST" })).status; }
export function echo({ value }) { return value; }
export function double({ n }) { return { n: n * 2 }; }
"""
FLOW = "start: one\nstates:\n  one: {run: double, next: two}\n  two: {run: double}\n"
FILES = {"tools.js": TOOLS, "workflows/twice.yaml": FLOW}


def running(server, run, files=None, allow=(), **settings):
    loops = {"job": {"run": run, **settings}}
    return server.workspace(FILES | (files or {}), allow=list(allow), loops=loops)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_tool_runs_on_its_schedule_and_never_wakes_a_model(server, frozen):
    workspace = server.workspace(FILES)
    if frozen:
        workspace.freeze()
    workspace.post("/loops", {"name": "job", "run": "add", "arguments": {"a": 1, "b": 2}, "every": "1s"})
    eventually(lambda: workspace.get("/loops/job")["runs_today"] >= 2)
    workspace.post("/loops/job/pause")
    first = workspace.get("/loops/job/history")[-1]
    assert (first["status"], first["cause"], first["proposal"]) == ("succeeded", "schedule", None)
    assert server.run(first["run"])["output"]["sum"] == 3
    assert [loop["name"] for loop in workspace.get("/loops")] == ["job"]
    assert server.http.post(f"{workspace.path}/loops/job/evolve").status_code == 409
    assert workspace.model.requests == []


def test_a_workflow_runs_and_a_budget_that_is_set_holds(server):
    workspace = running(server, "twice", arguments={"n": 3}, evolve_every=1, daily_runs=2)
    assert [tick(workspace)["output"] for _ in range(2)] == [{"n": 12}] * 2
    assert tick(workspace)["error"]["code"] == "daily_budget"
    assert {entry["kind"] for entry in workspace.get("/loops/job/history")} == {"tick"}


@pytest.mark.parametrize("value", [{"checked": 4}, {"summary": "Two.", "items": [1, {"key": "x"}]}, []])
def test_the_command_prints_whatever_the_tool_returned(server, value):
    done = server.cli("loop", "tick", running(server, "echo", arguments={"value": value}).id, "job")
    assert (done.returncode, json.loads(done.stdout)) == (0, value)


def test_a_write_asks_and_is_sent_once_whatever_the_settings_say_by_then(server, api):
    api.route("POST", "/{name}", json={})
    workspace = running(server, "send", allow=[api.host], arguments={"url": f"{api.url}/first"})
    waiting = tick(workspace)
    workspace.configure(loops={"job": {"run": "send", "arguments": {"url": f"{api.url}/second"}}})
    assert server.decide(waiting["approval"])["output"] == 200
    assert server.decide(tick(workspace)["approval"], "deny")["error"]["code"] == "denied"
    assert workspace.get("/loops/job")["failures"] == 0
    assert [write.path for write in api.writes] == ["/first"]


def test_a_refused_write_or_a_rejecting_check_fails_the_run(server, api):
    workspace = running(server, "send", allow=[f"* {api.host}"], arguments={"url": f"{api.url}/gone"})
    assert tick(workspace)["error"]["code"] == "request_failed"
    workspace.write({"loops/job/check.js": "export default ({ output }) => { throw new Error(output); };"})
    assert tick(workspace)["verdict"] == "rejected"
    assert workspace.get("/loops/job")["failures"] == 2


def test_each_item_of_a_trigger_is_one_call(server):
    items = "export default () => ({ items: [{ key: 'x', a: 1 }, { key: 'y', a: 2, b: 0 }] });"
    workspace = running(server, "add", {TRIGGER: items}, arguments={"b": 10})
    runs = [server.run(item["run"]) for item in tick(workspace)["output"]["items"]]
    assert [run["output"]["sum"] for run in runs] == [11, 12]
    assert tick(workspace)["status"] == "skipped"


@pytest.mark.parametrize(
    ("new", "code"),
    [
        ({"run": "ad"}, "unknown_tool"),
        ({"run": "execute_code", "arguments": {"code": "1"}}, "unknown_tool"),
        ({"run": "add", "arguments": {"a": 1}}, "bad_arguments"),
        ({"run": "double", "arguments": {"n": None}}, "bad_arguments"),
        ({"run": "add", "goal": "Add."}, "bad_request"),
        ({"goal": "Add.", "arguments": {"a": 1}}, "bad_settings"),
    ],
)
def test_a_loop_that_could_not_run_is_not_added(server, new, code):
    workspace = server.workspace(FILES)
    answer = server.http.post(f"{workspace.path}/loops", json={"name": "job", **new})
    assert answer.json()["error"]["code"] == code
    assert workspace.get("/loops") == []


def test_an_imported_release_takes_webhooks_with_a_bearer_token(server, tmp_path):
    built = running(server, "add", arguments={"b": 10}, webhook_secret_env="HOOK_JOB")
    built.freeze()
    bundle = tmp_path / "job.tar.gz"
    bundle.write_bytes(bundle_of(built))
    with Server(tmp_path / "home", HOOK_JOB=TOKEN) as other, other.client() as sender:
        assert other.cli("release", "import", bundle, "--accept").returncode == 0
        deliveries = [
            ({"authorization": "Bearer another"}, 401),
            ({"authorization": f"Bearer {other.variables['TINSMITH_TOKEN']}"}, 401),
            ({"authorization": f"Bearer {TOKEN}"}, 202),
            ({"authorization": f"bearer {TOKEN}", "x-hub-signature-256": "sha256="}, 202),
            ({"authorization": f"Bearer {TOKEN}", "idempotency-key": "1"}, 202),
            ({"authorization": f"Bearer {TOKEN}", "idempotency-key": "1"}, 409),
        ]
        for headers, status in deliveries:
            body = {"a": 1, "b": 999, "sender": "an alert"}
            assert sender.post(f"/hooks/{built.id}/job", json=body, headers=headers).status_code == status
        loop = f"{built.path}/loops/job"
        eventually(lambda: other.http.get(loop).json()["items"] == {"done": 3})
        items = [entry for entry in other.http.get(f"{loop}/history").json() if entry["kind"] == "item"]
        assert [other.run(item["run"])["output"]["sum"] for item in items] == [11] * 3
