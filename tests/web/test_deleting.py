"""Deleting and renaming what a page has added: workspaces, releases, conversations, files and rules."""

import tomllib

from playwright.sync_api import expect

from tests.people.staff import TOOLS, Person, code_of, released
from tests.support.model import call, say


def test_a_deleted_workspace_leaves_its_audit_and_nothing_for_a_namesake(tab, server, api):
    loops = {"nightly": {"run": "add", "arguments": {"a": 1, "b": 2}, "every": "24h"}}
    old = released(server, allow=[api.host], secrets={"NL_TOKEN": [api.host]}, loops=loops)
    ann = Person(server, old)
    ann.store("a-value-of-anns-own")
    ann.http.put(f"{old.path}/conversations/mine/files/note.txt", content="Hers").raise_for_status()
    waiting = ann.ask(f"{api.url}/pets", method="POST")
    old.post("/loops/nightly/tick")

    tab.page.goto(f"/ui/w/{old.id}/setup")
    tab.page.get_by_text("Delete this workspace").click()
    for consequence in ("Release 1 is live", "1 run under way", "stop: nightly", f"tokens of {ann.name}"):
        tab.sees(consequence, within="#delete")
    tab.page.get_by_label("Its name, to confirm").fill("another")
    tab.press("Delete for good")
    tab.sees("Nothing was deleted", within="#delete")
    tab.was_refused(422)
    tab.page.get_by_label("Its name, to confirm").fill(old.id)
    tab.press("Delete for good")
    tab.page.wait_for_url(f"{server.url}/")

    assert not old.folder.exists()
    assert server.http.post(f"/approvals/{waiting['approval']['id']}", json={"decision": "once"}).is_error
    assert api.requests == []
    tab.page.goto(f"/ui/audit?workspace={old.id}")
    tab.sees("/pets")

    new = server.workspace({"tools.js": TOOLS}, id=old.id, allow=[api.host], secrets={"NL_TOKEN": [api.host]})
    assert new.get("") == {"id": old.id, "frozen": False, "release": None}
    assert (new.get("/releases"), server.http.get("/runs", params={"workspace": old.id}).json()) == ([], [])
    assert new.freeze()["release"] == 2
    assert ann.add().status_code == 404
    again = Person(server, new, name=ann.name).http
    assert [secret["state"] for secret in again.get(f"{new.path}/secrets").json()] == ["shared"]
    assert again.put(f"{new.path}/conversations/mine/files/note.txt", content="Hers").json()["new"]


def test_a_namesake_has_none_of_the_files_that_direct_calls_wrote(server):
    notes = """
    export const keep = () => Deno.writeTextFile("data/note.txt", "Hers");
    export const recall = () => Deno.readTextFile("data/note.txt").catch(() => "nothing");
    """
    old = released(server, {"tools.js": notes})
    old.call("keep")
    assert old.call("recall")["result"] == "Hers"

    server.http.delete(old.path, params={"confirm": old.id}).raise_for_status()

    assert released(server, {"tools.js": notes}, id=old.id).call("recall")["result"] == "nothing"


def test_a_deleted_conversation_begins_no_queued_turn_and_its_id_starts_afresh(server, api):
    workspace = server.workspace(allow=[api.host])
    write = call("execute_code", code=f"await fetch('{api.url}/pets', {{ method: 'POST' }})")
    workspace.model.script(say("Noted"), write, say("Hello"))
    workspace.chat("The first message", conversation="mine")
    waiting = workspace.chat("Add a pet", conversation="mine")
    queued = workspace.chat("And then this", conversation="mine")

    server.http.delete(f"{workspace.path}/conversations/mine").raise_for_status()

    assert (server.run(queued["id"])["status"], server.events(queued["id"])[1:-1]) == ("cancelled", [])
    assert workspace.chat("Anew", conversation="mine")["output"] == "Hello"
    assert "The first message" not in str(workspace.model.requests[-1])
    [step] = [event for event in server.events(waiting["id"]) if event["type"] == "model_call"]
    assert "The first message" in server.http.get(f"/runs/{waiting['id']}/prompts/{step['seq']}").text


def test_a_release_is_deleted_unless_it_is_live_or_in_use(tab, server, api):
    workspace = released(server, allow=[api.host])

    def release_again(number):
        workspace.post("/unfreeze")
        workspace.write({"SystemPrompt.md": f"Release {number}"})
        return workspace.freeze()["release"]

    release_again(2)
    waiting = workspace.call("ask", url=api.url, method="POST")
    release_again(3)
    assert code_of(server.http.delete(f"{workspace.path}/releases/live")) == (409, "release_in_use")
    tab.page.goto(f"/ui/w/{workspace.id}/releases/2")
    tab.press("Delete")
    tab.sees("is under way on release 2")
    tab.was_refused(409)
    server.decide(waiting["approval"], "deny")
    tab.press("Delete")
    tab.page.wait_for_url("**/releases")

    assert [each["release"] for each in workspace.get("/releases")] == [3, 1]
    assert workspace.get("/releases/3/diff")["old"] == f"{workspace.id}@1"
    assert server.http.post(f"{workspace.path}/releases/2/activate").status_code == 404
    assert server.http.get(f"/ui/runs/{waiting['run']}").status_code == 200
    workspace.post("/releases/1/activate")
    assert server.cli("release", "delete", workspace.id, 3, input="y\n").returncode == 0
    assert release_again(4) == 4
    assert "Release 4 is live" in server.cli("delete", workspace.id, input=f"{workspace.id}\n").stdout
    assert not workspace.folder.exists()


def test_a_caller_renames_and_deletes_a_conversation_and_its_runs_stay(open_tab, server):
    workspace = released(server)
    workspace.model.respond = say("Hello to you")
    ann = Person(server, workspace)
    run = ann.chat().json()
    address = f"{workspace.path}/conversations/{run['conversation']}"
    assert Person(server, workspace).http.delete(address).status_code == 404
    tab = open_tab(server).log_in(ann.token, f"/ui/w/{workspace.id}/chat/{run['conversation']}")

    tab.page.get_by_text("Rename or delete").click()
    tab.page.get_by_label("Title of the conversation").fill("Greetings")
    tab.press("Rename")
    tab.sees("Greetings", within="#conversations [aria-current]")
    tab.press("Delete this conversation")
    tab.sees("No past conversations", within="#conversations")

    assert server.run(run["id"])["output"] == "Hello to you"


def test_a_file_is_renamed_and_replaces_no_other(tab, server):
    workspace = server.workspace({"notes.md": "Mine", "taken.md": "Theirs"})
    tab.page.goto(f"/ui/w/{workspace.id}/files/notes.md")
    tab.page.get_by_text("Rename or move").click()

    tab.page.get_by_label("New path").fill("taken.md")
    tab.press("Rename")
    tab.sees("There is a file 'taken.md' already", within="#rename")
    tab.was_refused(412)
    tab.page.get_by_label("New path").fill("docs/plan #1.md")
    tab.press("Rename")
    tab.sees("docs/plan #1.md", within="h1")

    assert [workspace.read(path) for path in ("docs/plan #1.md", "taken.md")] == ["Mine", "Theirs"]
    assert not (workspace.folder / "notes.md").exists()

    workspace.write({"docs/plan #1.md": "Somebody's newer work"})
    tab.press("Delete")
    tab.sees("so it was kept")
    tab.was_refused(412)


def test_the_rules_that_always_allow_adds_are_removed(tab, server):
    rules = {"tools": {"ask": {"allow": ["POST a.test/pets"]}}, "reads": ["POST a.test/search"]}
    workspace = server.workspace(allow=["a.test"], **rules)
    tab.page.goto(f"/ui/w/{workspace.id}/setup")

    for name in ("POST a.test/pets, only for ask", "POST a.test/search, counts as a read"):
        tab.press(f"Remove {name}")
        expect(tab.page.get_by_label(f"Remove {name}")).to_have_count(0)

    left = tomllib.loads(workspace.read("tinsmith.toml"))
    assert (left["allow"], left["reads"], left["tools"]) == (["a.test"], [], {"ask": {"allow": []}})
