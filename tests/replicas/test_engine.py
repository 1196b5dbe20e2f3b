"""What DBOS does for us: it spreads work over replicas, bounds it, times it and recovers it."""

import sys
import threading
import time
from collections import Counter
from functools import partial

import pytest
import sqlalchemy as sa

from tests.evals.support import READ, agent, an_eval, results_in
from tests.loops.support import TRIGGER, looping
from tests.replicas.support import Replica, post, running, start_chat
from tests.support.model import say
from tests.support.postgres import postgres_database
from tests.support.server import Server, eventually
from tinsmith.store.connect import connect


def serving_after(code):
    """The command of a server that runs some code first."""
    return [sys.executable, "-c", f"{code}; import runpy; runpy.run_module('tinsmith')", "serve"]


@pytest.mark.stress
def test_a_killed_run_goes_on_only_if_dbos_does(tmp_path, models, database_variables):
    """On SQLite the same server restarts. On Postgres each start is another replica, which takes over."""
    killed = threading.Event()
    server = partial(Server, tmp_path / "home", models, TINSMITH_LEASE_SECONDS="2", **database_variables)
    with server() as first:
        workspace = first.workspace()
        workspace.model.script(say("Lost.", hold=killed), say("Done."))
        run = start_chat(workspace, "Think")["id"]
        eventually(lambda: workspace.model.requests)
        first.kill()
        killed.set()

    with server(command=serving_after("import sys; sys.modules['dbos'] = None")) as disabled:
        eventually(lambda: "hand_over failed" in disabled.log)
        time.sleep(1)
        assert (disabled.run(run)["status"], len(workspace.model.requests)) == ("running", 1)

    with server() as enabled:
        assert enabled.settled(run)["output"] == "Done."


def test_runs_past_the_bound_wait_in_a_queue_and_an_unanswered_approval_expires(tmp_path, models, api):
    small = serving_after("from tinsmith.engine.durable import AT_ONCE; AT_ONCE['runs'] = 1")
    with Server(tmp_path / "home", models, command=small) as server:
        workspace, go = server.workspace(), threading.Event()
        workspace.model.respond = say("Done.", hold=go)
        runs = [start_chat(workspace, "Think")["id"] for _ in range(4)]
        eventually(lambda: len(workspace.model.requests) == 2)  # one began at once, and one from the queue
        assert server.http.post(f"/runs/{runs.pop()}/cancel").json()["status"] == "cancelled"
        assert len(workspace.model.requests) == 2
        go.set()
        assert [server.settled(run)["output"] for run in runs] == ["Done."] * 3
        assert len(workspace.model.requests) == 3

        asking = server.workspace(allow=[api.host], limits={"approval_hours": 0.0001})
        run = asking.execute(post(api, "/pets"))["run"]
        server.stop()
        server.start()
        assert eventually(lambda: server.run(run)["error"])["code"] == "approval_expired"
    assert not api.writes


def test_a_loops_timer_is_kept_by_dbos(tmp_path, models):
    """Tinsmith's own look at what is due is taken out, so only a timer can fire the loop."""
    timers_alone = serving_after(
        "import asyncio; from tinsmith.loops import timers; timers.hand_over = lambda _: asyncio.sleep(0)"
    )
    with Server(tmp_path / "home", models, command=timers_alone) as server:
        counting = "export default ({ cursor }) => ({ items: [], cursor: cursor + 1 });"
        workspace = looping(server, {TRIGGER: counting}, every="1s")
        eventually(lambda: (workspace.get("/loops/job")["cursor"] or 0) >= 2)

        # Its timer goes off during a tick by hand, which finds nothing.
        slow_at_first = """export default async ({ cursor }) => {
          if (!cursor) await new Promise((done) => setTimeout(done, 2200));
          return { items: [], cursor: 1 };
        };"""
        other = looping(server, {TRIGGER: slow_at_first}, every="2s")
        eventually(lambda: server.http.post(f"{other.path}/loops/job/tick").is_success)
        eventually(lambda: other.get("/loops/job/history")[0]["cause"] == "schedule")


def test_a_caller_whose_share_of_the_queue_is_full_gets_a_429_and_others_do_not(
    tmp_path, models, database_variables
):
    small = serving_after(
        "from tinsmith.runs import runner as r; r.AT_ONCE['runs'] = r.QUEUED_PER_CALLER = 1"
    )
    with Server(tmp_path / "home", models, command=small, **database_variables) as server:
        workspace, go = looping(server, an_eval()), threading.Event()
        workspace.model.respond = say("Done.", hold=go)
        runs = [start_chat(workspace, "Think")["id"] for _ in range(2)]
        eventually(lambda: len(workspace.model.requests) == 2)
        runs.append(start_chat(workspace, "Think")["id"])
        path, body, key = f"{workspace.path}/chat", {"message": "Think"}, {"Idempotency-Key": "k"}

        refused = server.http.post(path, json=body, headers=key)

        assert (refused.status_code, refused.json()["error"]["code"]) == (429, "busy")
        assert refused.headers["Retry-After"]
        for route in ("evals", "improve", "repair", "loops/job/tick", "loops/job/evolve"):
            other = server.http.post(
                f"{workspace.path}/{route}", json={"eval": "find"} if route == "improve" else {}
            )
            assert other.status_code == 429, other.text
        token = server.http.post("/tokens", json={"name": "ada", "role": "admin"}).json()["token"]
        with server.client(token) as ada, ada.stream("POST", path, json=body | {"stream": True}) as queued:
            assert queued.status_code == 200
        go.set()
        assert [server.settled(run)["output"] for run in runs] == ["Done."] * 3
        assert server.http.post(path, json=body, headers=key).json()["output"] == "Done."


def test_a_command_on_postgres_cancels_a_servers_run_that_has_no_workflow_yet(tmp_path, models):
    slow = serving_after(
        "import asyncio, tinsmith.engine.durable as d; d.Engine.begin = lambda *_: asyncio.Future()"
    )
    with postgres_database() as url, Replica(tmp_path / "server", models, url, command=slow) as server:
        workspace, never = server.workspace(), threading.Event()
        workspace.model.script(say("Too late.", hold=never))
        run = start_chat(workspace, "Think")["id"]
        eventually(lambda: workspace.model.requests)

        command = server.cli("cancel", run, TINSMITH_HOME=str(tmp_path / "elsewhere"))

        assert command.returncode == 0, command.stderr
        assert server.run(run)["status"] == "cancelled"
        never.set()
        assert "Traceback" not in server.log, server.log


@pytest.mark.stress
@pytest.mark.parametrize("victim_has_the_eval", [True, False])
def test_an_evals_trials_run_on_two_replicas_and_each_ends_once_though_one_is_killed(
    tmp_path, models, victim_has_the_eval
):
    killed, answer, seeds = threading.Event(), agent(READ), 8
    # With room for two trials on each replica, four at once can only be on both.
    small = serving_after("from tinsmith.engine.durable import AT_ONCE; AT_ONCE['trials'] = 2")
    with (
        postgres_database() as url,
        running(*(Replica(tmp_path / name, models, url, lease=5, command=small) for name in "ab")) as pair,
    ):
        victim, peer = pair if victim_has_the_eval else pair[::-1]
        workspace = pair[0].workspace(an_eval())
        pair[1].sees(workspace)
        workspace.model.respond = lambda body: answer(body).paced(hold=killed if results_in(body) else None)
        run = workspace.post("/evals?wait=false", {"trials": seeds, "at_once": 4})["id"]
        eventually(lambda: len(workspace.model.requests) == 8)
        with (database := connect(url)).connect() as connection:
            held = "SELECT node FROM runs WHERE kind = 'trial' AND status = 'running'"
            assert list(Counter(connection.scalars(sa.text(held))).values()) == [2, 2]
        database.dispose()

        victim.kill()
        killed.set()

        assert peer.settled(run)["status"] == "succeeded"
        report = peer.http.get(f"/evals/{run}").json()
        trials = peer.http.get("/runs", params={"parent": run}).json()
        ended = [event["result"]["seed"] for event in peer.events(run) if event["type"] == "trial_ended"]
        assert "Traceback" not in peer.log, peer.log

    assert (report["passed"], report["scored"], report["failures"]) == (seeds, seeds, {})
    assert sorted(ended) == list(range(1, seeds + 1))
    assert [trial["status"] for trial in trials if trial["input"]["worker"] == "agent"] == [
        "succeeded"
    ] * seeds
