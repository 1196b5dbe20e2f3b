"""One rule for what a check's throw means, as gates, loops and evals meet it."""

import json

import pytest
from aiohttp import web

from tests.evals.support import READ, agent, an_eval
from tests.improve.support import builds, prepare, solved
from tests.loops.support import TRIGGER, looping, tick
from tests.releases.tracker import workspace_for
from tests.replicas.support import post
from tests.support.model import call, fail, say

ONE_ITEM = "export default () => ({ items: [{ key: 'order-1' }] });"
CHECK = "loops/job/check.js"
ON_PURPOSE = [
    "throw new Error('No.')",
    "throw 'No.'",
    "return false",
    "assert.equal(1, 2)",
    "throw new RangeError('Too large.')",
    "class Wrong extends TypeError {}; throw new Wrong('No.')",
    "if ((await fetch('API/absent')).status === 404) throw Error('It is not there.')",
]
BY_ACCIDENT = [
    "if (!ouptut) throw new Error('Empty.')",
    "throw new Eror('No.')",
    "({}).a.b",
    "JSON.parse('{')",
    "new Date(NaN).toISOString()",
    "await Deno.readTextFile('data/mispelt.txt')",
    "await (await fetch('API/dropped')).json()",
    "if (!(await (await fetch('API/locked')).json()).refunded) throw new Error('Not refunded.')",
]


@pytest.fixture
def api(api):
    async def drop(request):
        response = web.StreamResponse(headers={"content-length": "99"})
        await response.prepare(request)
        await response.write(b"{")
        request.transport.close()
        return response

    api.route("GET", "/dropped", handler=drop).route("GET", "/locked", status=401, json={})
    return api.route("POST", "/{any}", json={})


def run_js(code):
    return call("execute_code", code=code)


def test_a_gate_has_the_model_try_again_only_when_it_throws_on_purpose(server, api):
    bodies = [*ON_PURPOSE, *BY_ACCIDENT]
    tools = "".join(f"export async function gate{n}() {{ {body}; }}\n" for n, body in enumerate(bodies))
    files = {"tools.js": 'import assert from "node:assert";\n' + tools.replace("API", api.url)}
    for n in range(len(bodies)):
        states = {"ask": {"prompt": "Go", "next": "gate"}, "gate": {"gate": f"gate{n}", "on_reject": "ask"}}
        files[f"workflows/flow{n}.yaml"] = {"start": "ask", "states": states}
    workspace = server.workspace(files, allow=[api.host])
    workspace.model.respond = say("Here.")

    runs = {body: workspace.post(f"/workflows/flow{n}", {}) for n, body in enumerate(bodies)}

    assert {body: (run["status"], run["verdict"], run["usage"]["steps"]) for body, run in runs.items()} == {
        **dict.fromkeys(ON_PURPOSE, ("failed", "rejected", 3)),
        **dict.fromkeys(BY_ACCIDENT, ("failed", "unchecked", 1)),
    }
    typo = runs[BY_ACCIDENT[0]]["error"]["message"]
    assert typo == "gate7 crashed at tools.js:9: ReferenceError: ouptut is not defined"


def refunding(server, api, check=None, **settings):
    files = {TRIGGER: ONE_ITEM}
    if check:
        files[CHECK] = f"export default async () => {{ {check.replace('API', api.url)}; }};"
    workspace = looping(server, files, **settings)
    workspace.configure(allow=[f"* {api.host}"])
    return workspace


def only_item(server, workspace):
    return server.run(tick(workspace)["output"]["items"][0]["run"])


@pytest.mark.parametrize("check", [BY_ACCIDENT[0], BY_ACCIDENT[-1], "for (;;);"])
def test_an_item_that_its_check_cannot_judge_is_neither_done_nor_done_again(server, api, check):
    workspace = refunding(server, api, check)
    workspace.configure(limits={"seconds": 2 if "for" in check else 30})
    workspace.model.respond = agent(run_js(post(api, "/refunds")))

    run = only_item(server, workspace)

    assert (run["status"], run["verdict"]) == ("failed", "unchecked")
    [reason] = (note["message"] for note in run["notes"] if note["code"] == "not_verified")
    assert reason.startswith(CHECK) and reason in workspace.read("loops/job/log.md")
    assert [item["status"] for item in workspace.get("/loops/job/items")] == ["queued"]
    asked = len(workspace.model.requests)
    workspace.write({CHECK: "export default ({ output, requests }) => [output, requests[0].method];"})

    assert only_item(server, workspace)["verdict"] == "approved"
    assert workspace.get("/loops/job/history")[0]["verification"]["evidence"] == [run["output"], "POST"]
    assert workspace.get("/loops/job")["items"] == {"done": 1}
    assert (len(api.writes), len(workspace.model.requests)) == (1, asked)


def test_an_item_that_stays_unjudged_is_set_aside_and_done_again_only_once_rejected(server, api):
    workspace = refunding(server, api, "typo", attempts=2)
    workspace.model.script(run_js(post(api, "/refunds")), say("Done."), run_js(post(api, "/refunds")))
    assert [only_item(server, workspace)["error"]["code"] for _ in range(2)] == ["not_judged"] * 2
    assert workspace.get("/loops/job")["items"] == {"failed": 1}
    workspace.write({CHECK: "export default () => false;"})
    workspace.post("/loops/job/retry")

    assert (only_item(server, workspace)["verdict"], len(workspace.model.requests)) == ("rejected", 2)
    assert only_item(server, workspace)["approval"]["doubtful"] and len(api.writes) == 1


def test_a_write_that_any_earlier_attempt_sent_asks_and_a_new_one_does_not(server, api):
    def refund(body):
        return run_js(f"await fetch('{api.url}/refunds', {{ method: 'POST', body: '{body}' }})")

    workspace = refunding(server, api)
    workspace.model.script(refund("Sorry"), fail(400), fail(400))
    workspace.model.script(run_js(post(api, "/mails")), refund("So sorry"), say("Done."))
    assert [tick(workspace)["status"] for _ in range(2)] == ["failed", "failed"]
    assert workspace.get("/loops/job/items")[0]["sent"] == {f"POST {api.url}/refunds": "200"}

    approval = only_item(server, workspace)["approval"]

    assert approval["doubtful"] and approval["reason"].startswith("An earlier attempt")
    assert [write.path for write in api.writes] == ["/refunds", "/mails"]
    assert server.decide(approval, "deny")["status"] == "succeeded"
    assert (tick(workspace)["status"], len(api.writes)) == ("skipped", 2)


@pytest.mark.parametrize(
    ("requests", "check", "failure"),
    [
        ([("POST", "/a", 500)], None, "POST API/a got 500."),
        ([("POST", "/a", 422), ("POST", "/b", 200)], None, "POST API/a got 422."),
        ([("POST", "/a", "not ok")], None, "POST API/a got 200 with an error in its body."),
        ([("GET", "/a", 403), ("GET", "/b", 500)], None, "GET API/a got 403, and 1 more failed."),
        ([("GET", "/a", 401)], "typo", "GET API/a got 401."),
        ([("GET", "/a", 401)], "return true", None),
        ([("GET", "/a", 404)], None, None),
        ([("POST", "/a", 422), ("POST", "/a", 201), ("GET", "/b", 401), ("GET", "/b", 200)], None, None),
    ],
)
def test_a_loops_run_fails_for_a_request_that_was_not_made_good(server, api, requests, check, failure):
    statuses = [status for _, _, status in requests]

    async def answer(_request):
        status = statuses.pop(0)
        return (
            web.json_response({"ok": False}) if status == "not ok" else web.json_response({}, status=status)
        )

    api.route("*", "/{any}", handler=answer)
    workspace = refunding(server, api, check)
    code = "".join(
        f"await fetch('{api.url}{path}', {{ method: '{method}' }});" for method, path, _ in requests
    )
    workspace.model.script(run_js(code), say("I did what I could."))

    run = only_item(server, workspace)

    assert (run["error"] and run["error"]["message"]) == (failure and failure.replace("API", api.url))
    assert [item["status"] for item in workspace.get("/loops/job/items")] == ["queued"] * bool(failure)


def checking(body):
    return f"export default async ({{ output, expected }}) => {{ {body}; }}"


def test_an_eval_whose_check_crashes_whatever_the_answer_is_broken(workspace):
    workspace.write(
        an_eval("typo", check=checking("ouptut"), solution=None)
        | an_eval("method", check=checking("return output.inclues(expected)"), solution=None)
        | an_eval("late", check=checking("if (!output) return false; expcted"), solution=None)
        | an_eval("solved", check=checking("return output.inclues(expected)"))
    )
    workspace.model.respond = agent(READ)

    report = workspace.post("/evals", {"trials": 1})

    assert report["broken"] == ["late", "method", "solved", "typo"]
    assert "evals/method/check.js:1: TypeError" in report["why_broken"]["method"]
    assert (report["success_rate"], report["trials"]) == (None, [])
    assert len(workspace.model.requests) == 4, "the two that showed their fault beforehand cost nothing"


@pytest.mark.parametrize(
    ("check", "answers", "passed"),
    [
        ("return JSON.parse(output).total === 42", ['{"total": 42}', "It is 42."], 1),
        ("return JSON.parse(output).total === 42", ["It is 42.", "It is 42."], 0),
        ("await Deno.readTextFile('data/report.md')", ["Written.", "I wrote it."], 0),
    ],
)
def test_a_crash_that_a_bad_answer_caused_counts_against_its_trial(workspace, check, answers, passed):
    workspace.write(an_eval(check=checking(check), solution=None))
    workspace.model.script(*map(say, answers))

    report = workspace.post("/evals", {"trials": 2})

    assert (report["broken"], report["scored"], report["passed"]) == ([], 2, passed)


def test_improve_spends_no_round_on_a_check_that_always_crashes(server):
    workspace, builder, plan = prepare(server, builds(solved("1")))
    [folder] = (workspace.folder / "evals").iterdir()
    (folder / "solution.js").unlink(missing_ok=True)
    (folder / "check.js").write_text(checking("if (!output) return false; expcted"))

    work = workspace.post("/improve", plan)

    assert (server.run(work["run"])["error"]["code"], builder.requests) == ("bad_eval", [])


def test_live_fails_a_tool_that_no_longer_works_inside_a_200(server, api):
    api.route("GET", "/chat", json={"ok": True, "topics": ["a"]})
    api.route("GET", "/graph", json={"data": {"teams": ["a"]}})
    api.route("GET", "/job", json={"is": "ready"})
    workspace = workspace_for(
        server,
        api,
        "titles",
        relayed=("return send('GET', '/chat');", json.dumps({"ok": True, "topics": ["a"]})),
        forgiving=("return (await send('GET', '/graph')).data?.teams ?? [];", "['a']"),
        throwing=(
            "const { is } = await send('GET', '/job'); if (is === 'retired') throw Error(is); return is;",
            "'ready'",
        ),
    )
    workspace.freeze()
    api.route("GET", "/chat", json={"ok": False, "error": "method_deprecated"})
    api.route("GET", "/graph", json={"data": None, "errors": [{"message": "No field teams"}]})
    api.route("GET", "/job", json={"is": "retired"})

    done = server.cli("test", workspace.id, "--live", "--json")

    broken = {each["tool"]: each["change"] for each in json.loads(done.stdout)["changes"] if each["breaking"]}
    assert (done.returncode, set(broken)) == (1, {"relayed", "forgiving", "throwing"})
    assert "method_deprecated" in broken["relayed"]
    assert broken["throwing"] == "The tool now fails: retired"
