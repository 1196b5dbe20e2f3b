"""What a person refused is not sent another way, and what they saw still holds when a write is sent."""

import asyncio

from aiohttp import web

from tests.people.staff import Person
from tinsmith.tools.rechecking import FRESH_SECONDS

RETRIED = """
for (const n of [1, 2]) for (const attempt of [1, 2, 3]) {
  try { await send('POST', `/issues/${n}/labels`, { name: NAME }); break; } catch {}
}"""


def granting_the_second(server, tracker):
    return tracker.workspace(server, allow=[tracker.api.host, f"POST {tracker.api.host}/issues/2/labels"])


def test_code_that_retries_a_refused_write_neither_sends_it_nor_asks_again(server, tracker):
    workspace, code = granting_the_second(server, tracker), tracker.script(RETRIED.replace("NAME", "'bug'"))

    denied = server.decide(workspace.execute(code)["approval"], "deny")
    assert (denied["status"], tracker.sent) == ("succeeded", [])
    skipped = server.decide(workspace.execute(code)["approval"], "plan", skip=[1])
    assert (skipped["status"], tracker.sent) == ("succeeded", ["POST /issues/1/labels"])


def test_a_rule_does_not_grant_another_body_for_a_skipped_write(server, tracker):
    code = RETRIED.replace("NAME", "(await send('GET', `/issues/${n}`)).title")
    approval = granting_the_second(server, tracker).execute(tracker.script(code))["approval"]
    tracker.issues[2]["title"] = "Renamed while the plan waited"

    again = server.decide(approval, "plan", skip=[1])["approval"]

    assert tracker.sent == ["POST /issues/1/labels"]
    assert again["reason"].startswith("A person refused another write to this URL.")
    assert server.decide(again, "plan")["status"] == "succeeded"
    assert tracker.sent == ["POST /issues/1/labels", "POST /issues/2/labels"]


def test_a_change_made_while_the_plan_is_applied_asks_again_but_its_own_does_not(server, workspace, tracker):
    async def label_slowly(_request):
        tracker.issues[1]["labels"], tracker.issues[3]["state"] = ["old"], "locked"
        await asyncio.sleep(FRESH_SECONDS)
        return web.json_response({})

    tracker.api.route("POST", "/issues/1/labels", handler=label_slowly)
    code = """await send('POST', '/issues/1/labels', { name: 'old' }); await send('DELETE', '/issues/1');
      for (const n of [2, 3]) await send('PATCH', `/issues/${n}`, { state: 'closed' });"""

    again = server.decide(workspace.execute(tracker.script(code))["approval"], "plan")["approval"]

    assert tracker.sent == ["POST /issues/1/labels", "DELETE /issues/1", "PATCH /issues/2"]
    assert again["reason"].startswith("Someone has changed this record")


def test_before_is_read_from_the_branch_that_the_body_names(server, api):
    async def read(request):
        branch = request.query.get("ref", "main")
        return web.json_response({"content": f"on {branch}"}, status=404 if branch == "new" else 200)

    done = {"responses": {"200": {"description": "Done"}}}
    ref = {"name": "ref", "in": "query", "schema": {"type": "string"}}
    paths = {
        "/files/{name}": {"get": {**done, "parameters": [ref]}, "put": done},
        "/branches": {"post": done},
    }
    spec = {"openapi": "3.0.3", "info": {"title": "Forge"}, "servers": [{"url": api.url}], "paths": paths}
    api.route("GET", "/files/{name}", handler=read)
    workspace = server.workspace({"forge.json": spec}, allow=[api.host])

    approval = workspace.execute(f"""
      const send = (method, path, body) =>
        fetch("{api.url}" + path, {{ method, body: JSON.stringify(body) }});
      await send("POST", "/branches", {{ ref: "refs/heads/new", sha: "c0ffee" }});
      await send("POST", "/branches", {{ new_branch_name: "fresh" }});
      await send("POST", "/branches", {{ new_branch_name: "fix", old_ref_name: "v2" }});
      await send("POST", "/branches?branch=fix2&ref=fix");
      const branches = ["dev/1", "dev/1", "new", "fresh", "fix", "fix2", undefined];
      for (const [name, branch] of branches.entries())
        await send("PUT", `/files/${{name}}${{name ? "" : "?quiet=1"}}`, {{ content: "x", branch }});""")[
        "approval"
    ]

    plan = server.http.get(f"/approvals/{approval['id']}").json()["plan"]
    read_from = [write["before"]["content"].removeprefix("on ") for write in plan[4:]]
    assert read_from == ["dev/1", "dev/1", "c0ffee", "main", "v2", "v2", "main"]


def test_a_field_of_a_large_record_is_shown_and_checked_again(server, workspace, tracker):
    tracker.issues[1]["log"] = "x" * (3 << 20)
    approval = workspace.execute(tracker.script("await send('PATCH', '/issues/1', { title: 'Mine' }); 1"))
    tracker.issues[1]["title"] = "Theirs"

    assert server.decide(approval["approval"], "plan")["approval"]["changed"]
    assert tracker.sent == []


def test_a_new_token_does_not_revive_what_a_revoked_one_of_its_name_asked_for(server, tracker):
    code = tracker.script("await send('DELETE', '/issues/2')")
    release = tracker.workspace(server, {"tools.js": f"export async function drop() {{ {code} }}"})
    release.freeze()
    person = Person(server, release)
    approval = person.post("/tools/drop", {}).json()["approval"]
    Person(server, release, name=person.name)
    assert server.run(approval["run"])["status"] == "waiting_approval"

    server.http.delete(f"/tokens/{person.name}").raise_for_status()
    Person(server, release, name=person.name)

    assert server.http.post(f"/approvals/{approval['id']}", json={"decision": "once"}).status_code == 409
    assert (server.settled(approval["run"])["error"]["code"], tracker.sent) == ("denied", [])
