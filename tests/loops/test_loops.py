"""Loops as an operator meets them, on a real server."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.loops.support import CONTRACT, STATE, TRIGGER, looping, tick
from tests.support.model import call, fail, say
from tests.support.server import eventually

ITEMS = "export default ({ cursor }) => ({ items: cursor ? [] : [{ key: 'a' }, { key: 'b' }], cursor: 1 });"


def test_a_falsy_trigger_skips_and_one_that_throws_pauses(server):
    files = {TRIGGER: "export default () => null;", "loops/job/log.md": "# Log"}
    workspace = looping(server, files, pause_after=2)
    assert [tick(workspace)["status"] for _ in range(2)] == ["skipped"] * 2
    workspace.write({TRIGGER: "export default () => { throw new Error('down'); };"})
    assert [tick(workspace)["error"]["code"] for _ in range(2)] == ["trigger_failed"] * 2
    assert server.http.post(f"{workspace.path}/loops/job/tick").json()["error"]["code"] == "loop_paused"
    assert workspace.model.requests == []
    heading, *lines = workspace.read("loops/job/log.md").splitlines()
    assert (heading, [line.endswith("down") for line in lines]) == ("# Log", [True, True])
    assert "paused" in server.cli("loop", "list", workspace.id).stdout


@pytest.mark.parametrize(
    ("value", "outcome"),
    [
        *((falsy, "skipped") for falsy in ("undefined", "0", "''", "false", "({ items: [] })")),
        *((work, "succeeded") for work in ("true", "[]", "({ items: 3 })", "({ items: [{ id: 1 }] })")),
        ("({ items: [{ id: 1 }], cursor: 1 })", "failed"),
        ("({ items: [{ key: 1 }, { id: 2 }] })", "failed"),
    ],
)
def test_what_a_trigger_returns_decides_the_tick(server, value, outcome):
    workspace = looping(server, {TRIGGER: f"export default () => {value};"})
    workspace.model.respond = say("Done.")
    assert tick(workspace)["status"] == outcome
    assert len(workspace.model.requests) == (outcome == "succeeded")


def test_a_flood_is_worked_through_in_order_and_a_greater_one_leaves_the_cursor(server):
    keys = "Array.from({ length: 10_000 + (cursor ?? 0) }, (_, key) => ({ key }))"
    flood = f"export default ({{ cursor }}) => ({{ items: {keys}, cursor: (cursor ?? -1) + 1 }});"
    workspace = looping(server, {TRIGGER: flood}, items_per_tick=2)
    workspace.model.respond = say("Done.")
    assert [item["key"] for _ in range(2) for item in tick(workspace)["output"]["items"]] == list("0123")
    assert "at most 10,000" in tick(workspace)["error"]["message"]
    loop = workspace.get("/loops/job")
    assert (loop["cursor"], loop["items"]) == (1, {"done": 4, "queued": 9996})
    first = server.http.get(f"{workspace.path}/loops/job/items", params={"limit": 2})
    second = server.http.get(first.links["next"]["url"])
    assert [item["key"] for item in first.json() + second.json()] == list("4567")


def test_every_later_attempt_at_an_item_is_told_what_the_first_one_sent(server, api):
    api.route("POST", "/refunds", json={})
    workspace = looping(server, {TRIGGER: "export default () => ({ items: [{ key: 'a' }] });"})
    workspace.configure(allow=[f"* {api.host}"])
    refund = call("execute_code", code=f"(await fetch('{api.url}/refunds', {{ method: 'POST' }})).ok")
    workspace.model.script(refund, fail(400), fail(400), say("Done."))

    assert [tick(workspace)["status"] for _ in range(3)] == ["failed", "failed", "succeeded"]
    for request in workspace.model.requests[2:]:
        assert f"must not repeat: POST {api.url}/refunds (200)\n" in request["messages"][-1]["content"]


def test_a_tick_is_turned_away_by_a_tick_and_waits_for_an_evolve_run(server):
    workspace, worked, evolved = looping(server, evolve_every=1), threading.Event(), threading.Event()
    workspace.model.script(say("Done.", hold=worked), say("No change.", hold=evolved))
    workspace.model.respond = say("Done again.")
    with ThreadPoolExecutor() as threads:
        threads.submit(tick, workspace)
        eventually(lambda: workspace.model.requests)
        refusal = server.http.post(f"{workspace.path}/loops/job/tick")
        worked.set()
        eventually(lambda: len(workspace.model.requests) == 2)
        second = threads.submit(tick, workspace)
        threading.Timer(0.3, evolved.set).start()
    assert (refusal.status_code, refusal.json()["error"]["code"]) == (409, "loop_busy")
    assert second.result()["output"] == "Done again."


def test_a_verifying_model_only_reads_and_its_verdict_is_an_opinion(server, api):
    workspace = looping(server, {TRIGGER: ITEMS}, model_verifier=True, items_per_tick=1)
    workspace.configure(allow=[f"* {api.host}"])
    workspace.model.script(
        say("Done."),
        call("write", path=STATE, content="Meddled."),
        call("execute_code", code=f"await fetch('{api.url}/fix', {{ method: 'POST' }})"),
        say("**Rejected**: nothing was sent."),
    )
    assert tick(workspace)["verdict"] == "rejected"
    verification = workspace.get("/loops/job/history")[0]["verification"]
    assert (verification["opinion"], verification["reason"]) == (True, "nothing was sent.")
    loop = workspace.get("/loops/job")
    assert (loop["state"], api.writes, loop["items"]) == ("", [], {"done": 1, "queued": 1})
    assert "rejected (opinion)" in loop["log"]


@pytest.mark.parametrize("files", [{}, {TRIGGER: ITEMS}])
def test_a_check_that_does_not_load_fails_the_tick_before_any_work(server, files):
    workspace = looping(server, files | {"loops/job/check.js": "export default ("})
    workspace.model.respond = say("Done.")

    error = tick(workspace)["error"]

    assert (error["code"], workspace.model.requests) == ("bad_check", [])
    assert "loops/job/check.js:1" in error["message"]
    workspace.write({"loops/job/check.js": "export default () => {};"})
    assert (tick(workspace)["verdict"], len(workspace.model.requests)) == ("approved", 2 if files else 1)


@pytest.mark.parametrize("priced", [False, True])
def test_an_unknown_cost_is_never_shown_as_zero(server, priced):
    workspace, cost = looping(server), 0.5 if priced else None
    if priced:
        workspace.configure(models={workspace.model.name: {"input_price": 1000, "output_price": 1000}})
    workspace.model.respond = say("Done.").using(400, 100)
    tick(workspace)

    [day] = (day for day in workspace.get("/loops/job/days") if day["ticks"])

    assert [workspace.get("/loops/job")["cost_today"], day["cost"], day["cost_per_run"]] == [cost] * 3


def test_the_list_gives_each_loop_its_own_figures(server):
    first = looping(server, {TRIGGER: ITEMS, "loops/other/contract.md": "Wait."}, items_per_tick=1)
    second = looping(server, cron="0 9 1 1 *", timezone="Asia/Kolkata")
    first.model.respond = second.model.respond = say("Done.")
    for workspace in (first, second, second):
        tick(workspace)
    listed = {
        (loop["workspace"], loop["name"]): (loop["items"], loop["runs_today"], bool(loop["next_tick"]))
        for loop in server.http.get("/loops").json()
    }
    assert listed[first.id, "job"] == ({"done": 1, "queued": 1}, 1, False)
    assert listed[first.id, "other"] == ({}, 0, False)
    assert listed[second.id, "job"] == ({}, 2, True)


def test_a_failed_item_outlives_the_cursor_and_a_waiting_one_holds_up_nothing(server, api):
    api.route("POST", "/told", json={})
    workspace = looping(server, {TRIGGER: ITEMS, "loops/job/check.js": "export default ({ work }) => work;"})
    workspace.configure(allow=[api.host], loops={"job": {"notify": f"{api.url}/told"}})
    workspace.model.script(call("execute_code", code="await tinsmith.confirm('Sure?')"), fail(400))
    waiting, failed = tick(workspace)["output"]["items"]
    assert (waiting["status"], failed["status"]) == ("waiting_approval", "failed")
    workspace.model.respond = say("Done.")
    assert [item["key"] for item in tick(workspace)["output"]["items"]] == ["b"]
    assert workspace.get("/loops/job/history")[0]["verification"]["evidence"] == {"key": "b"}
    assert server.decide(server.run(waiting["run"])["approval"])["verdict"] == "approved"
    assert tick(workspace)["status"] == "skipped"
    assert workspace.get("/loops/job")["items"] == {"done": 2}
    assert eventually(lambda: api.writes)[0].json["event"] == "approval"


@pytest.mark.parametrize("frozen", [False, True])
def test_a_tick_writes_its_state_within_the_cap_and_nothing_else(server, frozen):
    workspace = looping(server, state_bytes=10, daily_runs=1)
    if frozen:
        workspace.freeze()
    writes = [(STATE, "short"), (STATE, "far too long"), ("loops/job/contract.md", "Nap.")]
    workspace.model.script(*(call("write", path=path, content=text) for path, text in writes), say("Done."))
    assert tick(workspace)["output"] == "Done."
    loop = workspace.get("/loops/job")
    assert (loop["state"], loop["contract"]) == ("short", "Do the job.")
    assert tick(workspace)["error"]["code"] == "daily_budget"


def test_not_even_an_admin_changes_the_log_while_its_loop_exists(server):
    workspace = looping(server)
    workspace.model.respond = say("Done.")
    tick(workspace)
    files, log = f"{workspace.path}/files", "loops/job/log.md"

    refusals = [
        server.http.put(f"{files}/{log}", content="All was well."),
        server.http.delete(f"{files}/{log}"),
    ]

    assert [(each.status_code, each.json()["error"]["code"]) for each in refusals] == [(403, "protected")] * 2
    assert workspace.read(log).endswith("tick succeeded: Done.\n")
    assert [server.http.delete(f"{files}/{path}").is_success for path in (CONTRACT, log)] == [True, True]


def test_a_release_names_the_loop_only_while_it_is_served(server):
    workspace = looping(server)
    workspace.model.respond = say("Done.")
    workspace.freeze()
    live = f"{workspace.path}@live/loops/job/tick"

    assert server.http.post(live).json()["release"] == 1
    workspace.post("/unfreeze")
    assert server.http.post(live).status_code == 422
