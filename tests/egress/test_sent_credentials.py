"""A value that an API issues, and that code sends as a credential, is kept nowhere in clear."""

import base64
import gzip
import json
import sqlite3
import uuid
from contextlib import closing

import pytest

from tests.support.model import call, say
from tests.support.server import Server
from tests.tools.petshop import error_of, run, suite_of

SPEC = {
    "openapi": "3.0.0",
    "info": {"title": "Vault", "version": "1"},
    "paths": {"/me": {"get": {"responses": {}}}},
    "components": {
        "securitySchemes": {
            "header": {"type": "apiKey", "in": "header", "name": "X-Vault-Pass"},
            "query": {"type": "apiKey", "in": "query", "name": "pass"},
        }
    },
}
TOOLS = """
async function send(method) {
  const { auth: { ticket } } = await (await fetch("URL/login", { method: "POST" })).json();
  const [query, headers] = PLACE;
  const me = await (await fetch(`URL/me${query}`, { method, headers })).json();
  console.log(ticket);
  return { name: me.name, same: me.echo === ticket, ticket };
}
export const whoami = () => send("GET");
export const rename = () => send("PUT");
"""
PLACES = {
    "bearer": "['', { authorization: `Bearer ${ticket}` }]",
    "basic": "['', { authorization: `Basic ${btoa(`${ticket}:`)}` }]",
    "cookie": "['', { cookie: `lang=en; sid=${ticket}` }]",
    "header": "['', { 'x-vault-pass': ticket }]",
    "query": "[`?pass=${ticket}`, {}]",
}


@pytest.fixture(scope="module")
def server(tmp_path_factory, models):
    with Server(tmp_path_factory.mktemp("sent") / "home", models) as server:
        yield server


def open_vault(server, api, ticket, place):
    api.route("POST", "/login", json={"auth": {"ticket": ticket}})
    api.route("*", "/me", json={"name": "Ann", "echo": ticket})
    files = {
        "vault.json": SPEC | {"servers": [{"url": api.url}]},
        "tools.js": TOOLS.replace("URL", api.url).replace("PLACE", PLACES[place]),
        "tools.test.js": suite_of(me="assert.equal((await tools.whoami()).name, 'Ann')"),
    }
    return server.workspace(files, allow=[f"POST {api.host}/login"])


@pytest.mark.parametrize("place", PLACES)
def test_it_is_in_no_result_approval_recording_bundle_or_row(server, api, place):
    ticket = f"opaque-word-{place}"
    workspace = open_vault(server, api, ticket, place)

    called = workspace.call("whoami")
    approval = workspace.call("rename")["approval"]
    renamed = server.decide(approval)
    workspace.freeze()
    bundle = gzip.decompress(server.http.get(f"/workspaces/{workspace.id}/releases/live/bundle").content)

    assert called["result"]["same"] and called["result"]["ticket"].startswith("secret.token_")
    assert called["result"]["ticket"] in json.dumps(approval)
    assert renamed["status"] == "succeeded"
    spellings = [ticket.encode(), base64.b64encode(f"{ticket}:".encode())]
    assert any(each in repr(api.writes[-1]).encode() for each in spellings)
    stored = [path.read_bytes() for path in server.home.rglob("*") if path.is_file()]
    assert b"recordings/" in bundle
    assert not [each for each in spellings for content in (bundle, *stored) if each in content]


def test_a_failing_test_does_not_report_it(server, api):
    workspace = open_vault(server, api, "opaque-word-failing", "query")
    workspace.call("whoami")

    report = run(workspace, fails="assert.equal((await tools.whoami()).ticket, 'another')")

    assert "secret.token_" in error_of(report)["message"] and report["tests"][0]["logs"]
    assert "opaque-word" not in json.dumps(report)


def test_one_from_an_earlier_call_is_hidden_and_its_approval_survives_a_restart(server, api):
    ticket = uuid.uuid4().hex
    workspace = open_vault(server, api, ticket, "bearer")
    workspace.value(f"await Deno.writeTextFile('data/t', await (await fetch('{api.url}/me')).text())")
    headers = "{ authorization: 'Bearer ' + JSON.parse(await Deno.readTextFile('data/t')).echo }"

    approval = workspace.execute(f"(await fetch('{api.url}/me', {{ method: 'PUT', headers: {headers} }})).ok")
    server.stop()
    server.start()

    assert ticket not in json.dumps(approval)
    assert server.decide(approval["approval"])["status"] == "succeeded"
    assert api.writes[-1].headers["authorization"] == f"Bearer {ticket}"


def stored_rows(server):
    with closing(sqlite3.connect(server.home / ".tinsmith/tinsmith.db")) as database:
        return "\n".join(database.iterdump())


def read_ticket(api):
    return f"(await (await fetch('{api.url}/me')).json()).echo"


def send_ticket(api, ticket, method="GET"):
    options = f"{{ method: '{method}', headers: {{ authorization: 'Bearer {ticket}' }} }}"
    return f"(await fetch('{api.url}/me', {options})).status"


def test_a_sign_ins_token_is_hidden_before_it_is_sent_and_its_placeholder_works(server, api):
    ticket = "words-and-no-digit"
    workspace = open_vault(server, api, ticket, "bearer")
    api.route("GET", "/runners", json={"token": "one-for-the-user"})
    code = f"""
        const text = await (await fetch('{api.url}/login', {{ method: 'POST' }})).text();
        await Deno.writeTextFile('data/login.json', text);
        [JSON.parse(text).auth.ticket, (await (await fetch('{api.url}/runners')).json()).token]"""

    stand_in, other = workspace.value(code)
    shown = workspace.call("cat", path="data/login.json")["result"]
    workspace.value(f"(await fetch('{api.url}/me', {{ headers: {{ 'x-session': '{stand_in}' }} }})).ok")

    assert stand_in in shown and other == "one-for-the-user"
    assert api.requests[-1].headers["x-session"] == ticket
    assert ticket not in stored_rows(server)


@pytest.mark.parametrize(("padding", "length"), [(0, 10), (20_000, 32)])
def test_one_that_an_earlier_call_returned_is_erased_once_it_is_sent(server, api, padding, length):
    ticket = f"k7{uuid.uuid4().hex}"[:length]
    workspace = open_vault(server, api, ticket, "bearer")
    workspace.write(
        {"tools.js": f"export const login = async () => [{read_ticket(api)}, 'é'.repeat({padding})];"}
    )
    first = workspace.call("login")
    assert ticket in json.dumps(server.run(first["run"]))

    assert workspace.value(send_ticket(api, ticket)) == 200

    stand_in, rest = server.run(first["run"])["output"]
    assert ticket not in stored_rows(server)
    assert rest == "é" * padding
    assert workspace.value(send_ticket(api, stand_in)) == 200
    assert api.requests[-1].headers["authorization"] == f"Bearer {ticket}"


def test_one_that_a_model_copied_is_erased_and_its_conversation_goes_on(server, api):
    ticket = uuid.uuid4().hex
    workspace = open_vault(server, api, ticket, "bearer")
    steps = [call("execute_code", code=code) for code in (read_ticket(api), send_ticket(api, ticket, "PUT"))]
    workspace.model.script(*steps, say(f"I used {ticket}."), say("Yes."))

    run = server.decide(workspace.chat("Rename me")["approval"])
    again = workspace.chat("Is it done?", conversation=run["conversation"])

    assert (run["status"], again["output"]) == ("succeeded", "Yes.")
    assert api.writes[-1].headers["authorization"] == f"Bearer {ticket}"
    assert ticket not in stored_rows(server)
    assert "I used secret.token_" in str(workspace.model.requests[-1])


def test_ordinary_values_in_those_places_are_left_alone(server, api):
    api.route("GET", "/me", json={"zone": "America/Los_Angeles", "user": "ann@example.com"})
    code = f"""
        const me = await (await fetch('{api.url}/me')).json();
        const authorization = 'Basic ' + btoa(`${{me.user}}:a-public-password`);
        await fetch('{api.url}/me', {{ headers: {{ cookie: `tz=${{me.zone}}`, authorization }} }});
        [me.zone, me.user, 'a-public-password']
    """

    result = server.workspace(allow=[api.host]).value(code)

    assert result == ["America/Los_Angeles", "ann@example.com", "a-public-password"]
