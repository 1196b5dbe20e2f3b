"""What survives a restart or a SIGKILL, on SQLite and on Postgres."""

import asyncio
import itertools
import random
import threading
import time
from collections import Counter

import pytest
from aiohttp import web

from tests.support.model import call, say
from tests.support.server import Server, events_of, eventually


@pytest.fixture
def own(tmp_path, models, database_variables):
    with Server(tmp_path / "home", models, TINSMITH_LEASE_SECONDS="2", **database_variables) as server:
        yield server


def start_chat(workspace, message):
    """Starts a run and hangs up, as a client that loses its connection does."""
    body = {"message": message, "stream": True}
    with workspace.server.http.stream("POST", f"{workspace.path}/chat", json=body) as response:
        return next(events_of(response))["run"]


def post(api, path):
    return call("execute_code", code=f"(await fetch('{api.url}{path}', {{ method: 'POST' }})).status")


async def never_answer(_request):
    await asyncio.Event().wait()


def test_everything_in_progress_goes_on_after_a_kill(own, api):
    answered = threading.Event()

    async def slow(_request):
        while not answered.is_set():
            await asyncio.sleep(0.01)
        return web.json_response({})

    api.route("POST", "/slow", handler=slow)
    api.route("POST", "/quick", json={})
    api.route("POST", "/asked", json={})
    granted = [f"POST {api.host}/slow", f"POST {api.host}/quick"]
    talked, thinking, writing, waiting, direct = (own.workspace(allow=granted) for _ in range(5))

    talked.model.script(say("Noted."), say("Rex."))
    conversation = talked.chat("My pet is Rex \0 ☃")["conversation"]
    thinking.model.script(post(api, "/quick"), say("Lost.", hold=answered), say("Sent."))
    thought = start_chat(thinking, "Send it")
    writing.model.script(post(api, "/slow"), post(api, "/slow"))
    written = start_chat(writing, "Send it slowly")
    approval = waiting.execute(f"(await fetch('{api.url}/asked', {{ method: 'POST' }})).status")["approval"]
    direct.write({"tools.js": "export const one = () => 1;"})
    release = direct.freeze()
    eventually(lambda: len(thinking.model.requests) == 2 and len(api.writes) == 2)

    own.kill()
    answered.set()
    own.start()

    talked.chat("Who is my pet?", conversation=conversation)
    said = [message["content"] for message in talked.model.requests[-1]["messages"][1:]]
    assert said == ["My pet is Rex \0 ☃", "Noted.", "Who is my pet?"]

    assert own.settled(thought["id"])["output"] == "Sent."

    again = own.settled(written["id"])
    assert "outcome_unknown" in writing.model.requests[-1]["messages"][-1]["content"]
    assert "outcome_unknown" in [note["code"] for note in again["notes"]]
    assert "nobody knows whether it took effect" in again["approval"]["reason"]
    audit = own.http.get("/audit", params={"run": written["id"]}).json()
    assert [(row["decision"], row["error"]) for row in audit] == [
        ("asked", None),
        ("granted", "outcome_unknown"),
    ]

    assert own.decide(approval)["output"] == 200
    assert direct.get("") == {"id": direct.id, "frozen": True, "release": release["release"]}
    assert direct.call("one")["result"] == 1
    assert Counter(write.path for write in api.writes) == {"/quick": 1, "/slow": 1, "/asked": 1}


def test_every_write_in_flight_at_a_kill_is_reported_and_asks_before_it_is_sent_again(own, api):
    api.route("POST", "/{any}", handler=never_answer)
    workspace = own.workspace(allow=[api.host, f"POST {api.host}/*"])
    first, second = (f"fetch('{api.url}/{path}', {{ method: 'POST' }})" for path in ("first", "second"))
    # Resumed, this code is stopped at the first, and never comes to the second.
    code = f"{first}; await new Promise((go) => setTimeout(go, 500)); await {second}"
    workspace.model.script(call("execute_code", code=code), call("execute_code", code=f"await {second}"))
    run = start_chat(workspace, "Send both")
    eventually(lambda: len(api.writes) == 2)

    own.kill()
    api.route("POST", "/{any}", json={})
    workspace.model.respond = say("Sent again.")
    run = own.start().settled(run["id"])

    assert sorted(write.path for write in api.writes) == ["/first", "/second"]
    assert "nobody knows whether it took effect" in run["approval"]["reason"]
    doubted = [note["message"].split()[1] for note in run["notes"] if note["code"] == "outcome_unknown"]
    assert sorted(doubted) == [f"{api.url}/first", f"{api.url}/second"]
    assert f"{api.url}/second" in workspace.model.requests[-1]["messages"][-1]["content"]


def test_a_shutdown_lets_a_write_finish_and_the_next_start_goes_on(own, api):
    async def slow(_request):
        await asyncio.sleep(0.5)
        return web.json_response({}, status=201)

    api.route("POST", "/slow", handler=slow)
    workspace = own.workspace(allow=[f"POST {api.host}/slow"])
    workspace.model.script(post(api, "/slow"))
    workspace.model.respond = lambda request: say(request["messages"][-1]["content"])
    run = start_chat(workspace, "Send it")
    eventually(lambda: api.writes)

    own.stop()
    assert own.process.returncode == 0, own.log
    own.start()

    assert own.settled(run["id"])["output"] == "201"
    assert len(api.writes) == 1


@pytest.mark.stress
@pytest.mark.timeout(900)
def test_fifty_kills_send_no_write_twice_and_lose_none_from_the_audit(tmp_path, models, api):
    chance, enough, steps = random.Random(3), threading.Event(), itertools.count()
    latency, stall, stalled = random.Random(4), threading.Event(), threading.Event()

    async def accept(request):
        if stall.is_set():
            stalled.set()
            await never_answer(request)
        await asyncio.sleep(latency.uniform(0, 0.01))
        return web.json_response({})

    def respond(_request):
        step = next(steps)
        send = f"(n) => fetch(`{api.url}/orders?n={step}-${{n}}`, {{ method: 'POST' }})"
        code = f"const send = {send}; await send(1); await Promise.all([send(2), send(3)]); return {step}"
        return say("Done.") if enough.is_set() else call("execute_code", code=code)

    api.route("POST", "/orders", handler=accept)
    with Server(tmp_path / "home", models) as server:
        workspace = server.workspace(
            allow=[f"POST {api.host}/orders"], limits={"steps": 10**5, "tokens": 10**10}
        )
        workspace.model.respond = respond
        run = start_chat(workspace, "Place the orders")
        for kill in range(50):
            if kill == 25:  # by chance alone, none might come while a write is in flight
                stall.set()
                assert stalled.wait(60)
                stall.clear()
            # One kill in four comes while the server is still taking the run up again.
            elif chance.random() < 0.75:
                before = len(api.writes)
                eventually(lambda before=before: len(api.writes) > before + 1)
                time.sleep(chance.uniform(0, 0.05))
            else:
                time.sleep(chance.uniform(0, 0.6))
            server.kill()
            server.start()
        enough.set()

        ended = server.settled(run["id"])
        audit = server.http.get("/audit", params={"run": run["id"], "limit": 10_000}).json()

    sent = Counter(f"{api.url}/orders?n={write.query['n']}" for write in api.writes)
    assert ended["status"] == "succeeded", ended["error"]
    assert max(sent.values()) == 1
    assert set(sent) <= {row["url"] for row in audit}
    assert {row["url"] for row in audit if row["status"] == 200} <= set(sent)
    assert {row["error"] for row in audit if row["status"] is None} == {"outcome_unknown"}
    doubted = {note["message"].split()[1] for note in ended["notes"] if note["code"] == "outcome_unknown"}
    assert doubted == {row["url"] for row in audit if row["status"] is None}
