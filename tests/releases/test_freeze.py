"""Freezing, the report, differences between releases, and activation."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web

from tests.releases.tracker import TOOLS, bundle_of, code, members_of, refreeze, workspace_for
from tests.support.server import Server, eventually
from tinsmith.app import open_home
from tinsmith.config import Config
from tinsmith.people.caller import ADMIN
from tinsmith.service import releases


def version(number):
    return {"tools.js": f"export const version = () => {number};"}


def test_the_report_says_what_each_tool_does_and_what_will_ask(server, api):
    untested = ("return send('PUT', '/issues/7/lock');", None)
    workspace = workspace_for(server, api, "titles", "open", "close", grant=["POST /issues"], lock=untested)
    workspace.write({"data/big.csv": "a", ".env": "b", "notes/.draft": "c", "loops/inbox/state.md": "d"})

    report = workspace.freeze()

    tools = {tool["name"]: tool for tool in report["tools"]}
    assert (report["release"], report["active"], report["untested"]) == (1, True, ["lock"])
    assert [(use["title"], use["operation"], use["rehearsed"]) for use in tools["close"]["operations"]] == [
        ("DELETE /issues/{number}", "deleteIssue", True)
    ]
    assert (tools["titles"]["tests"], tools["titles"]["writes"]) == (["titles"], [])
    assert report["asks"] == [{"tool": "close", "rule": f"DELETE {api.host}/issues/*"}]
    assert report["needs"]["writes"] == [f"POST {api.host}/issues"]
    assert report["needs"]["secrets"] == {"NL_TOKEN": {"hosts": [api.host]}}
    assert report["responses"] == {api.host: 1}
    assert {path.partition("/")[0] for path in report["files"]} == {
        "recordings", "tools.js", "tools.test.js", "tracker.json"
    }  # fmt: skip
    assert [request.method for request in api.requests] == ["GET"]
    assert len(server.http.get("/audit", params={"workspace": workspace.id}).json()) >= 3


def test_a_failing_test_or_a_broken_module_refuses_the_freeze(server, api):
    workspace = workspace_for(server, api, wrong=(TOOLS["count"][0], "2"))

    failing = server.http.post(f"{workspace.path}/freeze")
    workspace.write({"tools.js": "\nexport const = 1;"})
    broken = server.http.post(f"{workspace.path}/freeze")

    assert (failing.status_code, failing.json()["error"]["code"]) == (409, "tests_failed")
    assert [test["name"] for test in failing.json()["error"]["tests"]] == ["wrong"]
    assert (broken.status_code, "tools.js:2" in broken.json()["error"]["message"]) == (409, True)
    assert workspace.get("") == {"id": workspace.id, "frozen": False, "release": None}


def test_a_workflow_that_names_no_tool_refuses_the_freeze(server, api):
    workspace = workspace_for(server, api, "count")
    workspace.write({"workflows/tally.yaml": "start: tally\nstates:\n  tally: {run: cuont}\n"})

    refused = server.http.post(f"{workspace.path}/freeze")
    workspace.write({"workflows/tally.yaml": "start: tally\nstates:\n  tally: {run: count}\n"})

    assert (refused.status_code, refused.json()["error"]["code"]) == (409, "bad_workflow")
    assert "cuont" in refused.json()["error"]["message"]
    assert [workspace.freeze()[field] for field in ("release", "ungated")] == [1, ["tally"]]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"Notes.md": "a", "notes.md": "b"}, "notes.md has the name of another"),
        ({"tools.js": "export const a = () => 1; a.parameters = { type: 'text' };"}, "a.parameters is not"),
    ],
)
def test_what_could_not_be_deployed_refuses_the_freeze(server, files, cause):
    refused = server.http.post(f"{server.workspace(files).path}/freeze")

    assert (refused.status_code, cause in refused.json()["error"]["message"]) == (409, True)


def test_a_release_holds_no_masked_field_and_no_recording_of_a_test_that_is_gone(server, api):
    workspace = workspace_for(server, api, "titles", "author")
    workspace.post("/test")
    workspace.write(code(api, "titles"))
    workspace.configure(mask=["login"])

    report = workspace.freeze()

    assert report["responses"] == {api.host: 1}
    assert not any(b'"ada"' in content for content in members_of(bundle_of(workspace)).values())
    assert len(list((workspace.folder / "recordings").iterdir())) == len(api.requests) == 2


def test_a_secret_left_in_a_file_refuses_the_freeze(server, api):
    workspace = workspace_for(server, api)
    workspace.write({"notes.md": f"The token is {server.variables['NL_TOKEN']}."})

    refused = server.http.post(f"{workspace.path}/freeze")

    assert (refused.status_code, refused.json()["error"]["code"]) == (409, "secret_in_file")
    assert "notes.md holds the value of NL_TOKEN" in refused.text


def test_the_same_content_keeps_its_number(server):
    workspace = server.workspace(version(1))

    with ThreadPoolExecutor(4) as threads:
        first = list(threads.map(lambda _: workspace.freeze(), range(4)))
    again, changed = refreeze(workspace, {"data/scratch.txt": "x"}), refreeze(workspace, version(2))

    assert [each["release"] for each in (*first, again, changed)] == [1, 1, 1, 1, 1, 2]
    assert again["digest"] == first[0]["digest"] != changed["digest"]


def test_a_release_has_its_own_copy_of_a_library_tool(server, api, share):
    author = share(workspace_for(server, api, sharedCount=TOOLS["count"]))
    author.freeze()
    user = server.workspace(
        {"tools.js": 'export { sharedCount } from "@library/sharedCount.js";'}, allow=[api.host]
    )
    user.configure(secrets={"NL_TOKEN": [api.host]})

    report = user.freeze()
    author.configure(share=False)

    assert "@library/sharedCount.js" in report["files"]
    assert user.call("sharedCount")["result"] == 1


def test_the_diff_leads_with_new_writes(server, api):
    workspace = workspace_for(server, api, "titles", "count", "author")
    workspace.freeze()
    tidying = (f"await send('DELETE', '/issues/7'); {TOOLS['titles'][0]}", TOOLS["titles"][1])
    files = code(api, titles=tidying, count=(TOOLS["count"][0], None))
    files["tools.js"] += "count.parameters = { type: 'object', properties: { state: {} } };"
    workspace.post("/unfreeze")
    workspace.write(files)
    workspace.post("/test", {"rerecord": True})

    draft = workspace.get("/releases/draft/diff")
    workspace.freeze()
    diff = workspace.get("/releases/2/diff")

    texts = [finding["text"] for finding in diff["findings"]]
    assert texts[0] == "`titles` gains `DELETE /issues/{number}` (rehearsed, never sent)"
    assert texts[1].startswith("`count` is now untested")
    assert {"`author` was removed", "`count` now takes an optional `state`"} <= set(texts)
    assert [file["path"] for file in diff["files"][:2]] == ["tools.js", "tools.test.js"]
    assert "+  await send('DELETE', '/issues/7');" in diff["files"][0]["diff"]
    assert (draft["findings"], draft["files"]) == (diff["findings"], diff["files"])


def test_every_release_keeps_serving_while_the_draft_is_edited(server):
    workspace = server.workspace(version(1))
    workspace.freeze()
    refreeze(workspace, version(2))
    workspace.post("/unfreeze")
    workspace.write(version(3))

    def served(suffix):
        return server.http.post(f"{workspace.path}{suffix}/tools/version").json()["result"]

    assert [served(suffix) for suffix in ("@1", "@2", "@live", "")] == [1, 2, 2, 3]
    workspace.post("/releases/1/activate")
    assert [served(suffix) for suffix in ("@live", "")] == [1, 3]
    assert [(each["release"], each["active"]) for each in workspace.get("/releases")] == [
        (2, False),
        (1, True),
    ]
    assert [each["release"] for each in workspace.get("/releases", limit=1, before=2)] == [1]
    for missing in ("9", "0", "x", "9" * 30):
        assert server.http.post(f"{workspace.path}/releases/{missing}/activate").status_code == 404


def test_a_call_in_flight_finishes_on_its_release(server, api):
    let_go = threading.Event()

    async def slow(_request):
        await asyncio.to_thread(let_go.wait, 60)
        return web.json_response({})

    api.route("GET", "/slow", handler=slow)
    tools = f"export const late = () => fetch('{api.url}/slow').then(async () => (await import('./v.js')).v);"
    workspace = server.workspace({"tools.js": tools, "v.js": "export const v = 1;"}, allow=[api.host])
    workspace.freeze()
    refreeze(workspace, {"v.js": "export const v = 2;"})

    with ThreadPoolExecutor(1) as threads:
        call = threads.submit(workspace.call, "late")
        eventually(lambda: api.requests)
        workspace.post("/releases/1/activate")
        let_go.set()

    assert (call.result()["result"], workspace.call("late")["result"]) == (2, 1)


async def test_the_tests_of_a_freeze_leave_no_process(tmp_path, api):
    place = Server(tmp_path, NL_TOKEN="a-value-for-the-test")
    workspace = workspace_for(place, api, "titles")
    async with open_home(Config(tmp_path, place.variables)) as home:
        assert (await releases.freeze(home, ADMIN, workspace.id)).tools[0].tested
        assert home.pool.process_count == 1  # the one that read the tools' contracts
