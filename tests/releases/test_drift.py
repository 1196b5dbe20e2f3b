"""Drift in a spec and in a live API, and repair."""

import json

import pytest

from tests.releases.tracker import ISSUE, TOOLS, serve, spec, workspace_for
from tests.support.api import MockApi
from tests.support.model import call, say
from tinsmith.releases.live import shape_changes

OTHERS = {
    "whole": ("return send('GET', '/issues/7');", json.dumps(ISSUE)),
    "brief": ("const { number, title } = await send('GET', '/issues/7'); return { number, title };", None),
    "passing": ("return { all: await send('GET', '/issues/7'), one: 1 };", None),
    "unlocked": ("return (await send('GET', '/issues')).filter((issue) => !issue.locked).length;", "1"),
    "planner": ("return (await send('GET', '/issues/7')).milestone.creator.login;", "'ada'"),
    "due": ("return (await send('GET', '/issues/7')).due ?? 'never';", "'never'"),
    "label": ("await send('POST', '/issues', { label: 'bug' }); return 'done';", "'done'"),
    "seldom": ("if (input.n) await api.tracker.deleteIssue({ number: input.n }); return 1;", "1"),
    "rarely": ("if (input.n) await send('DELETE', `/issues/${input.n}`); return 1;", "1"),
    "purge": ("await send('DELETE', `/issues/${input.number}`);", None),
}
# Neither asserts on the title: one still reads it, and the other only hands it on.
LOOSE_TESTS = """
Deno.test("brief", async () => assert.equal((await tools.brief({})).number, 7));
Deno.test("passing", async () => assert.equal((await tools.passing({})).all.number, 7));
"""
RENAMED = {"subject" if name == "title" else name: value for name, value in ISSUE.items()}


@pytest.fixture(scope="module")
def api():
    with MockApi() as api:
        yield api


@pytest.fixture(scope="module")
def frozen(server, api):
    workspace = workspace_for(server, api, *TOOLS, **OTHERS)
    workspace.write({"tools.test.js": workspace.read("tools.test.js") + LOOSE_TESTS})
    assert workspace.freeze()["untested"] == ["purge"]
    return workspace


@pytest.fixture(autouse=True)
def as_it_was(frozen, api):
    serve(api)
    api.requests.clear()
    frozen.write({"tracker.json": spec(api)})


def rename(schema, old, new):
    def change(document):
        fields = document["components"]["schemas"][schema]["properties"]
        fields[new] = fields.pop(old)

    return change


def broken(changes):
    return {change["tool"] for change in changes if change["breaking"]}


CHANGES = {
    "response field": (rename("Issue", "title", "subject"), {"titles", "open", "whole", "brief"}),
    "false field": (rename("Issue", "locked", "closed"), {"unlocked", "whole"}),
    "field never recorded": (rename("Issue", "due", "deadline"), {"due"}),
    "shared schema": (rename("User", "login", "handle"), {"author", "planner", "whole"}),
    "request field": (rename("NewIssue", "title", "subject"), {"open"}),
    "newly required": (
        lambda doc: doc["components"]["schemas"]["NewIssue"].update(required=["title"]),
        {"label"},
    ),
    "parameter": (
        lambda doc: doc["paths"]["/issues"]["get"]["parameters"][0].update(name="status"),
        {"count"},
    ),
    "operation": (
        lambda doc: doc["paths"]["/issues/{number}"].pop("delete"),
        {"close", "purge", "seldom", "rarely"},
    ),
    "deprecation": (lambda doc: doc["paths"]["/issues"]["get"].update(deprecated=True), set()),
}


@pytest.mark.parametrize(("change", "breaks"), CHANGES.values(), ids=CHANGES)
def test_a_change_names_exactly_the_tools_that_it_breaks(frozen, api, change, breaks):
    document = spec(api)
    change(document)
    frozen.write({"tracker.json": document})

    drift = frozen.get("/drift")

    assert drift
    assert broken(drift) == breaks
    assert api.requests == []


def test_what_no_tool_uses_is_no_drift_and_a_broken_spec_is_an_error(server, frozen, api):
    document = spec(api)
    document["paths"]["/labels"] = {"get": {"responses": {}}}
    frozen.write({"tracker.json": document})
    assert frozen.get("/drift") == []

    frozen.write({"tracker.json": json.dumps(document)[:-9]})
    assert "tracker.json" in server.http.get(f"{frozen.path}/drift").json()["error"]["message"]


def test_live_ignores_new_data_and_sends_no_write(frozen, api):
    serve(api, ISSUE | {"title": "Flood", "milestone": None})

    report = frozen.post("/test/live")

    [change] = report["changes"]  # a null is no change of shape, but this tool throws on it
    assert (change["tool"], change["breaking"], change["field"]) == ("planner", True, None)
    assert (report["repeated"], report["recorded"]) == (9, 9)
    assert (len(api.requests), api.writes) == (9, [])


def test_live_names_the_tools_that_read_a_field_which_has_gone(frozen, api):
    serve(api, RENAMED)

    changes = frozen.post("/test/live")["changes"]

    assert broken(changes) == {"titles", "whole", "brief"}
    assert {change["change"] for change in changes} == {
        "The response field `title` was removed.",
        "The response field `subject` was added.",
    }


def test_live_tells_a_missing_operation_from_refused_credentials(frozen, api):
    api.route("GET", "/issues", status=410, json={})
    api.route("GET", "/issues/{number}", status=401, json={})

    report = frozen.post("/test/live")

    assert broken(report["changes"]) == {"titles", "count", "unlocked"}
    assert (report["unreachable"], len(report["unchecked"])) == (True, 6)


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ([{"a": 1}, {"a": 1, "b": 2}], [{"a": 2.5}], []),
        ({"a": [{"b": 1}]}, {"a": []}, []),
        ({"a": [{"b": 1}]}, {"a": [{"b": "1"}]}, [(("a", "b"), "changed type from number to string")]),
    ],
)
def test_shapes(old, new, changes):
    assert list(shape_changes(old, new)) == changes


@pytest.fixture
def drifted(server, api):
    workspace = workspace_for(server, api, "titles", "count")
    workspace.freeze()
    assert workspace.post("/repair")["output"]["summary"] == "Nothing needs repair."
    document = spec(api)
    rename("Issue", "title", "subject")(document)
    workspace.write({"tracker.json": document})
    serve(api, RENAMED)
    return workspace


def test_a_repair_waits_for_a_person_and_becomes_a_release(server, api, drifted):
    mend = call("search_and_replace", path="tools.js", search="issue.title", replace="issue.subject")
    drifted.model.script(
        mend, call("execute_code", code="await tinsmith.test()"), say("It reads `subject` now.")
    )
    before = drifted.read("tools.js")

    shown = server.cli("test", drifted.id, "--repair")
    [proposal] = server.http.get("/proposals", params={"workspace": drifted.id}).json()

    assert shown.returncode == 0, shown.stderr
    assert "+  return (await send('GET', '/issues')).map((issue) => issue.subject);" in shown.stdout
    assert "2 passed, 0 failed" in shown.stdout
    assert "titles, using listIssues" in drifted.model.requests[0]["messages"][-1]["content"]
    assert (drifted.read("tools.js"), drifted.call("titles")["result"]) == (before, [None])

    assert f"{drifted.id}@2 is active" in server.cli("proposal", "apply", proposal["id"]).stdout
    assert drifted.call("titles")["result"] == ["Leak"]
    assert (drifted.get("/drift"), api.writes) == ([], [])


def test_a_repair_that_only_claims_success_is_rejected(drifted):
    drifted.model.script(say("All mended."))

    run = drifted.post("/repair")

    assert (run["verdict"], run["output"]["proposal"]) == ("rejected", None)


def test_a_repair_that_drops_the_test_is_shown_up(server, drifted):
    dropping = {"search": 'Deno.test("titles"', "replace": 'Deno.test.ignore("titles"'}
    drifted.model.script(call("search_and_replace", path="tools.test.js", **dropping), say("The tests pass."))

    run = drifted.post("/repair")

    findings = server.http.get(f"/proposals/{run['output']['proposal']}").json()["findings"]
    assert (run["verdict"], findings[0]["text"][:24]) == ("rejected", "`titles` is now untested")


def test_what_no_recording_shows_is_looked_for_in_helpers_too(server, api):
    late = ("return (await send('GET', '/issues')).filter(isLate).length;", "0")
    workspace = workspace_for(
        server, api, "titles", late=late, joined=("return (await titles()).join();", None)
    )
    more = """import { isLate } from "./dates.js";
    // Whether due or not.
    titles.description = "The titles, and no due dates.";"""
    workspace.write({"tools.js": workspace.read("tools.js") + more})
    workspace.write({"dates.js": "export const isLate = (issue) => issue.due < '2020';"})
    workspace.freeze()

    def broken_without(field):
        changed = spec(api)
        del changed["components"]["schemas"]["Issue"]["properties"][field]
        workspace.write({"tracker.json": changed})
        return {row["tool"] for row in workspace.get("/drift") if row["breaking"]}

    assert broken_without("due") == {"late"}
    assert broken_without("title") == {"titles", "joined"}


def test_live_claims_no_unchanged_shape_when_it_repeated_nothing(server, api):
    workspace = workspace_for(server, api, "titles")
    workspace.freeze()
    api.route("GET", "/issues", status=401, json={})

    done = server.cli("test", workspace.id, "--live")

    assert (done.returncode, done.stdout.splitlines()[0]) == (1, "Repeated 0 of 1 recorded read.")
    assert "changed its shape" not in done.stdout
