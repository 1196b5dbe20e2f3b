"""Workflows where users meet them: written, frozen, and called over HTTP, MCP and the command line."""

import json

import pytest

PATH = "workflows/twice.yaml"
TOOLS = """
export async function double({ n }) { await Deno.writeTextFile("data/n.txt", `${n}`); return { n: n * 2 }; }
export function small({ n }) { if (n > 10) throw new Error(`${n} is too large`); }
"""
FLOW = """\
description: Double a number.
parameters: {type: object, properties: {n: {type: integer, default: 1}}}
start: double
states:
  double: {run: double, next: check}
  check: {gate: small}
"""
BROKEN = FLOW.replace("gate: small", "gate: smal")


@pytest.fixture
def workspace(server):
    return server.workspace({"tools.js": TOOLS, PATH: FLOW})


def test_an_upload_that_cannot_run_is_refused_and_the_old_one_stays(workspace, server):
    refused = server.http.put(f"{workspace.path}/files/{PATH}", content=BROKEN)

    assert (refused.status_code, refused.json()["error"]["line"]) == (422, 6)
    assert workspace.read(PATH) == FLOW
    from_windows = FLOW.replace("\n", "\r\n").encode("utf-8-sig")
    assert server.http.put(f"{workspace.path}/files/{PATH}", content=from_windows).is_success
    assert workspace.post("/workflows/twice")["output"] == {"n": 2}


def test_an_agent_is_told_of_its_mistake_when_it_writes(workspace):
    error = workspace.call("write", path=PATH, content=BROKEN)["result"]["error"]

    assert (error["line"], error["hint"]) == (6, "Did you mean small?")
    assert (
        "error"
        not in workspace.call("search_and_replace", path=PATH, search="smal", replace="small")["result"]
    )


@pytest.mark.parametrize(
    ("name", "context", "status"), [("twise", {}, 404), ("twice", {"n": "two"}, 422), ("twice", [1], 422)]
)
def test_a_bad_request_starts_no_run(workspace, server, name, context, status):
    assert server.http.post(f"{workspace.path}/workflows/{name}", json=context).status_code == status
    assert server.http.get("/runs", params={"workspace": workspace.id}).json() == []


def test_a_workflow_is_a_typed_tool(workspace):
    workspace.write({"workflows/double.yaml": FLOW, "workflows/broken.yaml": BROKEN})
    tools = {tool["name"]: tool for tool in workspace.get("/tools")}

    assert tools["twice"]["description"] == "Double a number." and "broken" not in tools
    assert tools["twice"]["parameters"]["properties"]["n"]["type"] == "integer"
    assert workspace.call("twice", n=2)["result"] == {"n": 4}
    assert workspace.call("twice", n="two")["error"]["code"] == "bad_arguments"
    assert workspace.call("double", n=6)["ok"]
    assert workspace.call("double_workflow", n=6)["error"]["code"] == "rejected"
    workspace.configure(tools={"twice": {"enabled": False}})
    assert workspace.call("twice", n=2)["error"]["code"] == "tool_disabled"


def test_a_release_keeps_its_workflow_and_serves_it_over_mcp(workspace, server):
    workspace.write({PATH: BROKEN})
    refused = server.http.post(f"{workspace.path}/freeze")
    assert refused.status_code == 409 and f"{PATH}:6" in refused.json()["error"]["message"]
    workspace.write({PATH: FLOW})
    workspace.freeze()
    workspace.post("/unfreeze")
    workspace.write({PATH: BROKEN})

    def mcp(method, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        accept = {"accept": "application/json, text/event-stream"}
        text = server.http.post(f"{workspace.path}@live/mcp", json=body, headers=accept).text
        return json.loads(text[text.index("{") :])["result"]

    assert "twice" in [tool["name"] for tool in mcp("tools/list")["tools"]]
    assert json.loads(mcp("tools/call", name="twice", arguments={"n": 3})["content"][0]["text"]) == {"n": 6}


def test_the_agent_is_told_that_its_workflow_was_checked(workspace):
    saved = workspace.call("write", path=PATH, content=FLOW)["result"]

    assert (saved["valid"], saved["states"]) == (True, ["double", "check"])


def test_the_command_line(workspace, server):
    workspace.write({"workflows/broken.yaml": BROKEN})

    checked = server.cli("workflow", "check", workspace.id)
    assert checked.returncode == 1
    assert "workflows/broken.yaml:6: " in checked.stdout and f"{PATH}: ok, 2 states." in checked.stdout
    assert "Double a number." in server.cli("workflow", "list", workspace.id).stdout
    assert json.loads(server.cli("workflow", "run", workspace.id, "twice", '{"n": 4}').stdout) == {"n": 8}
    rejected = server.cli("workflow", "run", workspace.id, "twice", '{"n": 9}', "--json")
    assert rejected.returncode == 1
    journal = server.cli("workflow", "journal", json.loads(rejected.stdout)["id"]).stdout
    assert "check -> (end) [rejected: 18 is too large]" in journal
