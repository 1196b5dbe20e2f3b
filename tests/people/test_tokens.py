import json
import threading

import pytest

from tests.people.rules import HELLO
from tests.people.staff import Person, code_of, released
from tests.support.model import call, say
from tests.support.server import events_of, eventually
from tinsmith.app import open_home
from tinsmith.config import Config
from tinsmith.people.tokens import TokenRequest


@pytest.fixture(scope="module")
def release(server):
    workspace = released(server)
    workspace.model.respond = say("Hello.")
    return workspace


def test_a_token_is_made_used_and_revoked_from_the_command_line(server, release):
    token = server.cli("token", "create", "dana", "--workspace", release.id, "--days", "30").stdout.strip()
    dana = server.client(token)

    assert dana.get("/me").json()["workspaces"] == [release.id]
    listed = server.cli("token", "list").stdout
    assert "dana" in listed and token not in listed
    stored = b"".join(path.read_bytes() for path in (server.home / ".tinsmith").glob("tinsmith.db*"))
    assert b"dana" in stored and token.encode() not in stored

    assert [each["name"] for each in json.loads(server.cli("token", "revoke", "dana", "--json").stdout)] == [
        "dana"
    ]
    assert code_of(dana.get("/me")) == (401, "unauthorized")


def test_revoking_counts_at_once_and_a_second_token_keeps_the_persons_runs(server, release):
    old = Person(server, release)
    new = Person(server, release, name=old.name)
    run = old.add().json()["run"]

    server.http.delete(f"/tokens/{old.token_id}").raise_for_status()

    assert old.add().status_code == 401
    assert new.http.get(f"/runs/{run}").status_code == 200
    assert server.http.delete(f"/tokens/{old.token_id}").status_code == 404


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/workspaces/{id}/chat", {"message": "Hello", "stream": True}),
        ("/workspaces/{id}/ag-ui", {"threadId": "1", "runId": "1", "messages": HELLO}),
        ("/v1/chat/completions", {"messages": HELLO, "stream": True}),
    ],
)
def test_revoking_ends_an_open_stream_before_it_says_more(server, release, path, body):
    ann, revoked = Person(server, release), threading.Event()
    release.model.script(say("Too late.").paced(hold=revoked, chunks=1))
    body = {**body, "model": release.id} if path.startswith("/v1") else body

    with ann.http.stream("POST", path.format(id=release.id), json=body) as stream:
        eventually(lambda: not release.model.queue)
        server.http.delete(f"/tokens/{ann.name}").raise_for_status()
        revoked.set()
        events = list(events_of(stream))

    assert "Too late" not in json.dumps(events)
    assert events[-1]["error"]["code"] == "unauthorized"


def test_a_token_expires(server):
    brief = Person(server, days=0.2 / 86_400)
    eventually(lambda: brief.http.get("/me").status_code == 401)


@pytest.mark.parametrize(
    "change",
    [
        {"name": "admin"},
        {"name": "Admin"},
        {"name": "admin\n"},
        {"name": "oidc:u1"},
        {"name": "gateway:chat:ann"},
        {"name": ""},
        {"workspaces": []},
        {"workspaces": ["a,b"]},
        {"role": "admin"},
        {"role": "root"},
        {"per_minute": 0},
        {"daily_costs": 1},
    ],
)
def test_a_token_that_would_mislead_is_refused(server, change):
    response = server.http.post("/tokens", json={"name": "eve", "workspaces": ["*"], **change})
    assert code_of(response) == (422, "bad_request")


def test_callers_see_only_their_own(server, release):
    ann, bob = Person(server, release), Person(server, release)
    run = ann.chat().json()

    assert [each["id"] for each in ann.http.get("/runs").json()] == [run["id"]]
    assert bob.http.get("/runs").json() == []
    assert bob.http.get("/runs", params={"conversation": run["conversation"]}).json() == []
    assert bob.http.get("/runs", params={"caller": ann.name}).json() == []
    assert [each["id"] for each in bob.http.get("/workspaces").json()] == [release.id]


def test_a_gateway_speaks_for_each_user_apart(server, release):
    gateway = Person(server, release, "gateway")
    ann = {"X-Tinsmith-User": "admin", "X-Tinsmith-Conversation": "chat 1"}
    bob = {"X-OpenWebUI-User-Id": "bob", "X-OpenWebUI-Chat-Id": "chat 1"}

    first, again, other = (gateway.chat(headers=user).json() for user in (ann, ann, bob))

    assert first["caller"] == f"gateway:{gateway.name}:admin"
    assert first["conversation"] == again["conversation"]
    assert [run["id"] for run in gateway.http.get("/runs", headers=bob).json()] == [other["id"]]
    assert gateway.http.get("/tokens", headers=ann).status_code == 403
    assert code_of(gateway.chat()) == (401, "no_user")
    assert code_of(gateway.chat(headers=ann | bob)) == (400, "bad_request")
    assert code_of(gateway.chat(headers={"X-Tinsmith-User": b"\xff"})) == (422, "bad_user")
    assert code_of(Person(server, release).chat(headers=ann)) == (403, "not_a_gateway")


def test_nobody_but_an_admin_approves_their_own_write(server, api):
    api.route("POST", "/pets", json={})
    release = released(server, allow=[api.host], secrets={"NL_TOKEN": [api.host]})
    caller, approver, other = (Person(server, release, role) for role in ("caller", "approver", "approver"))
    promoted = Person(server, release, "approver", name=caller.name)

    def answer(person, approval, decision="once", **more):
        return person.http.post(f"/approvals/{approval['id']}", json={"decision": decision, **more})

    callers, approvers = (who.ask(f"{api.url}/pets", method="POST")["approval"] for who in (caller, approver))

    assert code_of(answer(caller, callers)) == (403, "forbidden")
    assert code_of(answer(promoted, callers)) == code_of(answer(approver, approvers)) == (403, "own_approval")
    for wider in ("* " + api.host, "POST other.example/pets"):
        assert code_of(answer(other, approvers, "always", rule=wider)) == (403, "forbidden")
    assert api.writes == []

    assert answer(other, approvers, "always", rule=f"POST {api.host}/*").json()["decided_by"] == other.name
    assert server.settled(approvers["run"])["status"] == "succeeded"
    assert len(api.writes) == 1


def test_the_chat_command_does_not_ask_a_caller_what_they_cannot_answer(server, api):
    release = released(server, allow=[api.host], secrets={"NL_TOKEN": [api.host]})
    release.model.script(call("ask", url=f"{api.url}/pets", method="POST"))

    done = server.cli("chat", release.id, "Add", input="once\n", TINSMITH_TOKEN=Person(server, release).token)

    assert done.returncode == 3 and "tinsmith approve ask_" in done.stderr
    assert f"POST {api.url}/pets" in done.stderr and "[o]nce" not in done.stderr


async def test_a_token_revoked_meanwhile_does_not_stop_a_workspace_being_taken_off(tmp_path, monkeypatch):
    async with open_home(Config(tmp_path, {})) as home:
        tokens = home.people.tokens
        for name in ("ann", "bob"):
            await tokens.create(TokenRequest(name=name, workspaces=["old", "kept"]), "admin")
        naming = tokens.naming

        async def revoke_the_first(workspace_id):
            found = await naming(workspace_id)
            await tokens.revoke(found[0].id)
            return found

        monkeypatch.setattr(tokens, "naming", revoke_the_first)
        await tokens.take_off("old")

        assert [token.workspaces for token in await naming("kept")] == [["kept"]]
