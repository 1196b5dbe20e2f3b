"""Loops as an operator meets them, on a real server."""

import hmac

import pytest

from tests.support.model import call, fail, say
from tests.support.server import Server, eventually

STATE, TRIGGER = "loops/job/state.md", "loops/job/trigger.js"
ITEMS = "export default ({ cursor }) => ({ items: cursor ? [] : [{ key: 'a' }, { key: 'b' }], cursor: 1 });"


def looping(server, files=None, **settings):
    return server.workspace(
        {"loops/job/contract.md": "Do the job.", **(files or {})}, loops={"job": settings}
    )


def tick(workspace):
    return workspace.post("/loops/job/tick")


def test_a_falsy_trigger_skips_and_one_that_throws_pauses(server):
    workspace = looping(server, {TRIGGER: "export default () => null;"}, pause_after=2)
    assert [tick(workspace)["status"] for _ in range(2)] == ["skipped"] * 2
    workspace.write({TRIGGER: "export default () => { throw new Error('down'); };"})
    assert [tick(workspace)["error"]["code"] for _ in range(2)] == ["trigger_failed"] * 2
    assert server.http.post(f"{workspace.path}/loops/job/tick").json()["error"]["code"] == "loop_paused"
    assert workspace.model.requests == []
    assert "down" in workspace.read("loops/job/log.md")
    assert "paused" in server.cli("loop", "list", workspace.id).stdout


def test_a_failed_item_outlives_the_cursor_and_a_waiting_one_holds_up_nothing(server):
    workspace = looping(server, {TRIGGER: ITEMS, "loops/job/check.js": "export default ({ work }) => work;"})
    workspace.model.script(call("execute_code", code="await tinsmith.confirm('Sure?')"), fail(400))
    waiting, failed = tick(workspace)["output"]["items"]
    assert (waiting["status"], failed["status"]) == ("waiting_approval", "failed")
    workspace.model.respond = say("Done.")
    assert [item["key"] for item in tick(workspace)["output"]["items"]] == ["b"]
    assert workspace.get("/loops/job/history")[0]["verification"]["evidence"] == {"key": "b"}
    assert server.decide(server.run(waiting["run"])["approval"])["verdict"] == "approved"
    assert tick(workspace)["status"] == "skipped"
    assert workspace.get("/loops/job")["items"] == {"done": 2}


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


@pytest.mark.parametrize("frozen", [False, True])
def test_an_evolved_trigger_is_tried_beside_the_old_then_applied_and_reverted(server, frozen):
    workspace = looping(server)
    if frozen:
        workspace.freeze()
    workspace.model.script(say("No change needed."))
    assert workspace.post("/loops/job/evolve")["output"]["outcome"] == "no_change"
    workspace.model.script(call("write", path=TRIGGER, content="export default () => null;"), say("Quiet."))
    proposal = workspace.post("/loops/job/evolve")["output"]["proposal"]
    workspace.model.script(say("Nothing to do."), say("Filed a report."), say("Nothing to do."))
    _, real = tick(workspace), tick(workspace)
    assert workspace.get("/loops/job/changes")[0]["shadow"]["missed"] == [f"run {real['id']}"]
    server.http.post(f"/proposals/{proposal}/apply").raise_for_status()
    assert tick(workspace)["status"] == "skipped"
    [change] = workspace.get("/loops/job/changes")
    assert (change["before"]["working_runs"], change["after"]["skipped"]) == (2, 1)
    assert server.cli("loop", "revert", workspace.id, "job").returncode == 0
    assert tick(workspace)["status"] == "succeeded"


def test_the_clock_and_a_signed_webhook_wake_loops(tmp_path, models, api, database_variables):
    with Server(tmp_path / "home", models, HOOK_JOB="a-secret", **database_variables) as server:
        api.route("POST", "/told", json={})
        broken = {TRIGGER: "export default () => missing;"}
        looping(server, broken, every="1s", pause_after=2, notify=f"{api.url}/told").configure(
            allow=[api.host]
        )
        hooked = looping(server, webhook_secret_env="HOOK_JOB")
        hooked.model.respond = say("Done.")

        def deliver(secret):
            signed = {"x-hub-signature-256": "sha256=" + hmac.new(secret, b"{}", "sha256").hexdigest()}
            return server.client().post(f"/hooks/{hooked.id}/job", content=b"{}", headers=signed).status_code

        assert [deliver(secret) for secret in (b"other", b"a-secret", b"a-secret")] == [401, 202, 409]
        eventually(lambda: hooked.get("/loops/job")["items"] == {"done": 1}, 20)
        assert eventually(lambda: api.writes, 20)[0].json["event"] == "paused"
    assert "Traceback" not in server.log, server.log
