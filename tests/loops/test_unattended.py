"""Loops that nobody ticks: woken by the clock and by webhooks, through a crash, and on two replicas."""

import base64
import hmac
import threading
import time

import pytest

from tests.loops.support import TRIGGER, looping, tick
from tests.replicas.support import Replica, post, running
from tests.support.model import call, say
from tests.support.postgres import postgres_database
from tests.support.server import Server, eventually

KEY = b"the-key-of-the-hook"
SECRET = "whsec_" + base64.b64encode(KEY).decode()


def as_github(body, secret=SECRET):
    return {"x-hub-signature-256": "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()}


def as_standard(body, id, age=0):
    sent = str(int(time.time() - age))
    signature = base64.b64encode(hmac.digest(KEY, f"{id}.{sent}.".encode() + body, "sha256")).decode()
    return {"webhook-id": id, "webhook-timestamp": sent, "webhook-signature": f"v1,older v1,{signature}"}


@pytest.fixture(scope="module")
def pair(tmp_path_factory, models):
    home = tmp_path_factory.mktemp("loops")
    with (
        postgres_database() as url,
        running(*(Replica(home / name, models, url, HOOK_JOB=SECRET) for name in "ab")) as pair,
    ):
        yield pair
    assert not [replica.log for replica in pair if "Traceback" in replica.log]


def on_both(pair, files, allow=(), **settings):
    """The schedule comes last, so that no tick finds a folder half written."""
    workspace = looping(pair[0], files)
    copy = pair[1].sees(workspace)
    workspace.configure(allow=list(allow), loops={"job": settings})
    copy.write({"tinsmith.toml": workspace.read("tinsmith.toml")})
    return workspace


def test_only_a_fresh_signed_delivery_counts_and_only_once(pair):
    workspace = looping(pair[0], webhook_secret_env="HOOK_JOB")
    pair[1].sees(workspace)
    workspace.model.respond = say("Done.")
    body = b'{"order": 7}'
    deliveries = [
        ({}, 401),
        (as_github(body, "another secret"), 401),
        (as_github(b"another body"), 401),
        (as_standard(b"another body", "1"), 401),
        (as_standard(body, "1", age=600), 401),
        (as_standard(body, "1") | {"webhook-id": "2"}, 401),
        (as_github(body), 202),
        (as_github(body), 409),
        (as_standard(body, "1"), 202),
        (as_standard(body, "1", age=5), 409),
    ]
    with pair[0].client() as first, pair[1].client() as second:
        for turn, (headers, status) in enumerate(deliveries):
            answer = (first, second)[turn % 2].post(
                f"/hooks/{workspace.id}/job", content=body, headers=headers
            )
            assert answer.status_code == status, headers
    eventually(lambda: workspace.get("/loops/job")["items"] == {"done": 2})
    asked = [request["messages"][-1]["content"] for request in workspace.model.requests]
    assert ['{"order":7}' in message for message in asked] == [True, True]


def test_each_tick_fires_once_on_two_replicas(pair):
    counting = "export default ({ cursor }) => ({ items: [], cursor: cursor + 1 });"
    began = time.time()
    workspace = on_both(pair, {TRIGGER: counting}, every="1s")
    eventually(lambda: (workspace.get("/loops/job")["cursor"] or 0) >= 3)
    workspace.post("/loops/job/pause")
    eventually(lambda: workspace.get("/loops/job")["last"]["ended"])
    ticks = workspace.get("/loops/job/history")[::-1]
    assert workspace.get("/loops/job")["cursor"] == len(ticks) <= time.time() - began + 1


def test_a_loop_that_keeps_failing_pauses_and_says_so_once(pair, api):
    api.route("POST", "/told", json={})
    broken = {TRIGGER: "export default () => missing;"}
    workspace = on_both(pair, broken, [api.host], every="1s", pause_after=2, notify=f"{api.url}/told")
    eventually(lambda: api.writes)
    assert workspace.get("/loops/job")["status"] == "paused"
    assert [write.json["event"] for write in api.writes] == ["paused"]


def test_a_server_killed_in_the_middle_of_a_tick_loses_no_item_and_repeats_none(tmp_path, models, api):
    api.route("POST", "/{key}", json={})
    once = (
        "export default ({ cursor }) => !cursor && { items: [...'abc'].map((key) => ({ key })), cursor: 1 };"
    )
    killed = threading.Event()

    def respond(body):
        task, last = (message["content"] for message in (body["messages"][1], body["messages"][-1]))
        [key] = [key for key in "abc" if f'"key":"{key}"' in task]
        if last == task:
            return call("execute_code", code=post(api, f"/{key}"))
        return say("Done.", hold=killed if key == "b" else None)

    with Server(tmp_path / "home", models) as server:
        workspace = looping(server)
        workspace.model.respond = respond
        workspace.write({TRIGGER: once})
        workspace.configure(allow=[f"* {api.host}"], loops={"job": {"every": "1s"}})
        eventually(lambda: len(workspace.model.requests) == 4)
        quiet = looping(server, {TRIGGER: "export default () => null;"})
        for _ in range(2):  # the second is killed before its end is stored
            tick(quiet)
        server.kill()
        killed.set()
        server.start()
        assert tick(quiet)["status"] == "skipped"
        eventually(lambda: workspace.get("/loops/job")["last"]["status"] == "skipped")
        assert workspace.get("/loops/job")["items"] == {"done": 3}
    assert [write.path for write in api.writes] == ["/a", "/b", "/c"]
    assert workspace.read("loops/job/log.md").count(" item ") == 3
    assert "Traceback" not in server.log, server.log
