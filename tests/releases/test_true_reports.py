"""What a release's report says, against what its tools then do."""

import json
import re

import pytest

from tests.releases.tracker import bundle_of, code, refreeze, serve, spec, workspace_for
from tests.support.api import MockApi

REMOVE = "if (input.remove) await send('DELETE', `/issues/${input.remove}`);"
TIDY = (f"{REMOVE} return (await send('GET', '/issues')).length;", "1")


def outcomes(report, tool):
    return {
        write["rule"]: (write["outcome"], write["only"]) for write in report["permissions"][tool]["writes"]
    }


def warnings(report):
    return [(warning["code"], warning["tool"]) for warning in report["warnings"]]


def read_only_hints(workspace):
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    headers = {"Accept": "application/json, text/event-stream"}
    text = workspace.server.http.post(f"{workspace.path}/mcp", json=listing, headers=headers).text
    tools = json.loads(re.search(r"{.*}", text)[0])["result"]["tools"]
    return {tool["name"]: tool["annotations"]["readOnlyHint"] for tool in tools}


def test_a_write_that_is_allowed_for_always_shows_in_every_report(server, api):
    hidden = (TIDY[0].replace("'DELETE'", "'DEL' + 'ETE'"), "1")
    workspace = workspace_for(server, api, "titles", tidy=hidden)
    assert outcomes(workspace.freeze(), "tidy") == {}
    assert read_only_hints(workspace)["tidy"]

    server.decide(workspace.call("tidy", remove=7)["approval"], "always")

    rule = f"DELETE {api.host}/issues/*"
    assert workspace.call("tidy", remove=8)["ok"]
    assert outcomes(workspace.get("/releases/1"), "tidy") == {rule: ("granted", [])}
    assert (
        f"WRITES    {rule}  (no test makes it; granted)" in server.cli("release", "show", workspace.id).stdout
    )
    page = server.http.get(f"/ui/w/{workspace.id}/releases/1").text
    assert page.count("Nothing without asking") == page.count("no test makes it") == 1
    assert f"<code>{api.host}</code> (any path)" in page
    hints = read_only_hints(workspace)
    assert (hints["tidy"], hints["titles"]) == (False, True)
    assert rule in workspace.get("/openapi.json")["paths"]["/tools/tidy"]["post"]["description"]


def test_a_weakly_tested_tool_and_a_grant_for_one_record_are_shown_as_they_act(server, api):
    weak = ("await send('POST', '/issues', {}); return 1;", "1")
    workspace = workspace_for(server, api, "close", grant=["POST /issues", "DELETE /issues/7"], weak=weak)
    unchecked = workspace.read("tools.test.js").replace(
        "assert.deepEqual(await tools.weak({}), 1)", "tools.weak({})"
    )
    workspace.write({"tools.test.js": unchecked})
    report = workspace.freeze()

    assert report["untested"] == ["weak"]
    assert outcomes(report, "weak") == {f"POST {api.host}/issues": ("granted", [])}
    assert outcomes(report, "close") == {
        f"DELETE {api.host}/issues/*": ("partly", [f"DELETE {api.host}/issues/7"])
    }
    assert workspace.call("weak")["ok"] and workspace.call("close", number=7)["ok"]
    assert workspace.call("close", number=8)["approval"]

    workspace.configure(allow=[])
    assert outcomes(workspace.get("/releases/1"), "weak") == {f"POST {api.host}/issues": ("refused", [])}
    assert workspace.call("weak")["error"]["code"] == "host_not_allowed"


def test_every_report_names_the_host_that_a_write_really_goes_to(server, api):
    workspace = workspace_for(server, api, "open")
    workspace.freeze()
    with MockApi() as real:
        workspace.configure(allow=[f"POST {real.host}/issues"], hosts={api.host: {"send_to": real.url}})

        assert outcomes(workspace.get("/releases/1"), "open") == {f"POST {real.host}/issues": ("granted", [])}
        assert real.host in workspace.get("/openapi.json")["paths"]["/tools/open"]["post"]["description"]


def test_a_freeze_warns_of_breaking_drift_which_lasts_until_the_tool_is_mended(server, api):
    workspace = workspace_for(server, api, "titles", "count", "close")
    workspace.freeze()
    changed = spec(api)
    fields = changed["components"]["schemas"]["Issue"]["properties"]
    fields["name"] = fields.pop("title")
    del changed["paths"]["/issues/{number}"]["delete"]
    both = [("breaking_drift", "close"), ("breaking_drift", "titles")]

    def broken():
        return sorted(each["tool"] for each in workspace.get("/drift") if each["breaking"])

    workspace.post("/unfreeze")
    workspace.write({"tracker.json": changed})
    assert sorted(warnings(workspace.get("/releases/draft/diff"))) == both
    assert set(warnings(workspace.freeze())) >= set(both) and broken() == ["close", "titles"]

    serve(api, {"name": "Leak"})
    mended = ("return (await send('GET', '/issues')).map((issue) => issue.name);", "['Leak']")
    workspace.post("/unfreeze")
    workspace.write(code(api, "count", "close", titles=mended))
    workspace.post("/test", {"rerecord": ["titles"]})
    assert warnings(workspace.freeze()) == both[:1] and broken() == ["close"]
    assert warnings(refreeze(workspace, code(api, "count", titles=mended))) == [] and broken() == []


def test_a_release_is_compared_with_the_one_that_was_live(server, api):
    workspace = workspace_for(server, api, "titles")
    assert warnings(workspace.freeze()) == []
    refreeze(workspace, code(api, "titles", "close"))
    workspace.post("/releases/1/activate")

    third = refreeze(workspace, {"README.md": "Closes issues."})

    diff = workspace.get("/releases/3/diff")
    assert (third["replaced"], warnings(third)) == (1, [("new_write", "close")])
    assert (diff["old"], diff["findings"][0]["weight"]) == (f"{workspace.id}@1", "write")


def test_what_a_freeze_would_change_is_what_it_then_changes(server, api):
    workspace = workspace_for(server, api, "titles")
    workspace.freeze()
    workspace.post("/unfreeze")
    for recording in (workspace.folder / "recordings").iterdir():
        recording.unlink()
    workspace.write(code(api, "titles", "close"))

    foreseen = workspace.get("/releases/draft/diff")["findings"]

    assert not any((workspace.folder / "recordings").iterdir()) and api.writes == []
    assert [finding["weight"] for finding in foreseen] == ["write", "contract"]
    workspace.freeze()
    assert foreseen == workspace.get("/releases/2/diff")["findings"]


def test_imported_tools_are_still_tested_after_an_unfreeze(server, api):
    source, target = workspace_for(server, api, "titles"), server.workspace()
    source.freeze()
    server.http.post(f"{target.path}/releases", content=bundle_of(source)).raise_for_status()

    target.post("/unfreeze")

    assert [tool["tested"] for tool in target.get("/tools") if tool["name"] == "titles"] == [True]


def test_an_old_release_is_checked_against_the_real_apis_from_its_own_page(server, api):
    workspace = workspace_for(server, api, "titles")
    workspace.freeze()
    refreeze(workspace, code(api, "count"))

    [address] = re.findall(r"POST (\S+/test/live)", server.http.get(f"/ui/w/{workspace.id}@1/drift").text)

    assert server.run(server.http.post(address).json()["run"])["release"] == 1


UPDATE, OPEN = ["PATCH /issues/{…}"], "await send('POST', '/issues', {});"
CODE = {
    "helper": (f"{OPEN} if (input.n) await send('PATCH', `/issues/${{input.n}}`);", UPDATE),
    "plain": ("if (input.n) await fetch('https://h.test/issues/' + input.n, { method: 'patch' });", UPDATE),
    "named": ("const at = `/issues/${input.n}?a=1`; if (input.n) await send('PATCH', at);", UPDATE),
    "chosen": ("const method = input.n ? 'PUT' : 'POST'; await send(method, '/issues', {});", ["PUT"]),
    "further": (f"{OPEN} if (input.n) await send('POST', `/issues/7/labels`);", ["POST /issues/7/labels"]),
    "client": (
        "await api.tracker.createIssue({ body: {} });"
        "if (input.n) await api.tracker.deleteIssue({ number: 1 });",
        ["DELETE /issues/{number}"],
    ),
    "parted": ("const { deleteIssue, getIssue } = api.tracker;", ["DELETE /issues/{number}"]),
    "computed": (
        "if (input.n) await fetch('https://h.test/issues', { method: input.verb });",
        ["{method} /issues"],
    ),
    "passed": (
        "const verb = input.verb?.toUpperCase(); if (verb) await send(verb, '/issues');",
        ["{method}"],
    ),
    "made": ("await send('DELETE', '/issues/7');", []),
    "words": (
        "/* send('PUT', '/a') */ if (input.method === 'POST' || ['PUT'].includes(1)) return 'DELETE';",
        [],
    ),
    "unused": (
        "const http = { get: (at) => send('GET', at), put: (at) => fetch(at, { method: 'PUT' }) };"
        "await http.get('/issues'); new Map().delete('a');",
        [],
    ),
}


@pytest.fixture(scope="module")
def frozen_code(server):
    with MockApi() as api:
        tools = {name: (f"{body} return 1;", "1") for name, (body, _) in CODE.items()}
        return workspace_for(server, api, **tools).freeze()


@pytest.mark.parametrize("tool", CODE)
def test_a_freeze_warns_of_a_write_in_the_code_that_no_test_makes(frozen_code, tool):
    expected = CODE[tool][1]
    assert frozen_code["permissions"][tool]["unmade"] == expected
    assert warnings(frozen_code).count(("write_not_tested", tool)) == len(expected)
    assert frozen_code["permissions"][tool]["only_reads"] == (tool in ("words", "unused"))


def test_a_pasted_base_url_allows_what_is_below_it_and_an_exact_path_says_so(server, api):
    api.route("GET", "/v1/pets", json=[])
    workspace = server.workspace(allow=[f"{api.host}/v2"])
    server.http.post(f"/ui/w/{workspace.id}/grants", json={"hosts": [f"{api.url}/v1"]}).raise_for_status()

    assert workspace.value(f"return (await fetch('{api.url}/v1/pets')).status") == 200
    assert workspace.execute(f"await fetch('{api.url}/v2/pets')")["error"]["code"] == "host_not_allowed"
    page = server.http.get(f"/ui/w/{workspace.id}/setup").text
    assert re.findall(r'<span class="badge \w+">(allowed|this path only)<', page) == [
        "this path only",
        "allowed",
    ]


def test_a_base_url_given_to_new_allows_what_is_below_it_and_a_refusal_names_that_rule(server, api):
    server.cli("new", "pasted", "--allow", f"{api.url}/v1/", "--allow", f"GET {api.host}/health")
    settings = server.http.get("/workspaces/pasted/files/tinsmith.toml").text
    assert f'"{api.url}/v1/**"' in settings and f'"GET {api.host}/health"' in settings

    refused = server.workspace(allow=[f"{api.host}/v2"]).execute(f"await fetch('{api.url}/v2/pets')")
    assert f'"{api.host}/v2/**"' in refused["error"]["hint"]


def test_the_list_of_runs_does_not_say_that_failing_tests_succeeded(server):
    workspace = server.workspace({"tools.test.js": "Deno.test('fails', () => { throw new Error('no'); });"})
    workspace.post("/test")

    for shown in (["runs"], ["runs", "last"]):
        printed = server.cli(*shown, "--workspace", workspace.id).stdout
        assert ("rejected" in printed, "succeeded" in printed) == (True, False)
