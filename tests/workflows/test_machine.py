"""Running workflows through the real server and sandbox. Only the model and the remote API are scripted."""

import asyncio
import json
import threading

import pytest

from tests.support.model import fail, say
from tests.support.server import Server, eventually

TOOLS = """
export const countErrors = () => ({ errors: [{ name: "disk", count: 3 }, { name: "dns", count: 9 }] });
export function recount({ errors, ranking }) {
  const top = errors.toSorted((a, b) => b.count - a.count)[0].name;
  if (ranking[0] !== top) throw new Error(`${top} is the most frequent`);
}
export const step = (context) => ({ ...context, n: (context.n ?? 0) + 1 });
export const grow = ({ rows = [], ...rest }) => ({ ...rest, rows: [...rows, "x".repeat(1000)] });
export const idle = () => {};
export const list = () => [1, 2];
export const refuse = () => false;
export const spin = () => { for (;;); };
export const broken = () => { throw new Error("no luck"); };
export const huge = ({ mb }) => ({ text: "x".repeat(mb << 20) });
export const weigh = ({ text }) => ({ length: text.length, text: null });
export const heed = ({ rejections }) => ({ n: rejections?.length ?? 0, heard: rejections });
export function wantTwo({ n }) { if (n < 2) throw new Error(`only ${n}`); }
export const signOff = () => tinsmith.confirm("Publish?");
export const strict = (given) => ({ given: Object.keys(given) });
strict.parameters = { type: "object", properties: { a: {} }, additionalProperties: false };
export async function send({ url, n }) { await fetch(url, { method: "POST", body: `${n}` }); }
"""
TRIAGE = """
start: count
states:
  count:  {run: countErrors, next: judge}
  judge:
    prompt: "Rank {{ errors }}"
    sets: {ranking: {type: array}}
    next: [{when: "ranking | length > 0", to: verify}]
  verify: {gate: recount, on_reject: judge, retries: 2}
"""
EACH = """
start: label
states:
  label: {prompt: "Label {{ item }}", each: words, concurrency: 3, sets: {label: string}}
"""


def run(workspace, flow, context=None):
    """`flow` is a file's text, or its states, of which the first is the start."""
    flow = flow if isinstance(flow, str) else {"start": next(iter(flow)), "states": flow}
    workspace.write({"tools.js": TOOLS, "workflows/flow.yaml": flow})
    return workspace.post("/workflows/flow", context or {})


def journal(workspace, ran):
    return workspace.server.http.get(f"/runs/{ran['id']}/journal").raise_for_status().json()


def answer(**fields):
    return say(json.dumps(fields))


def asked(request):
    return request["messages"][0]["content"]


def shout(request):
    return answer(label=asked(request).split()[1].upper())


def test_a_rejection_goes_back_with_its_reason_and_the_journal_shows_it(workspace):
    workspace.model.script(answer(ranking=["disk", "dns"]), answer(ranking=["dns", "disk"], errors="retyped"))

    ran = run(workspace, TRIAGE, {"day": "Monday"})

    assert (ran["status"], ran["verdict"], ran["usage"]["steps"]) == ("succeeded", "approved", 2)
    errors = [{"name": "disk", "count": 3}, {"name": "dns", "count": 9}]
    assert ran["output"] == {"day": "Monday", "errors": errors, "ranking": ["dns", "disk"]}
    first, second = map(asked, workspace.model.requests)
    assert first.startswith('Rank [{"name":"disk","count":3},')
    assert "dns is the most frequent" in second and "most frequent" not in first
    told = journal(workspace, ran)
    assert [(move["state"], move["outcome"], move["to"]) for move in told["transitions"]] == [
        ("count", "done", "judge"),
        ("judge", "done", "verify"),
        ("verify", "rejected", "judge"),
        ("judge", "done", "verify"),
        ("verify", "approved", None),
    ]
    judge = told["states"]["judge"]
    assert (judge["reentries"], judge["steps"], judge["tokens"]) == (1, 2, ran["usage"]["tokens"])
    assert judge["seconds"] > 0 and not told["clean"]


def test_a_gate_gives_up_after_its_retries_and_the_same_answer_is_a_stall(workspace):
    workspace.model.respond = answer(ranking=["disk"])

    ran = run(workspace, TRIAGE)

    assert (ran["status"], ran["verdict"], ran["error"]["code"]) == ("failed", "rejected", "rejected")
    assert "dns is the most frequent" in ran["error"]["message"]
    assert len(workspace.model.requests) == 3
    assert journal(workspace, ran)["states"]["verify"]["stalls"] == 2


def test_a_tool_hears_the_reasons_and_they_stay_out_of_the_output(workspace):
    ran = run(workspace, {"a": {"run": "heed", "next": "b"}, "b": {"gate": "wantTwo", "on_reject": "a"}})

    assert (ran["verdict"], ran["output"]) == ("approved", {"n": 2, "heard": ["only 0", "only 1"]})


def test_a_branch_that_skips_the_gate_leaves_the_run_unchecked(workspace):
    workspace.model.script(answer(ranking=[]))

    ran = run(workspace, TRIAGE)

    assert (ran["status"], ran["verdict"]) == ("succeeded", "unchecked")
    told = journal(workspace, ran)
    assert told["clean"] and "clean journal proves nothing" in told["report"]


@pytest.mark.parametrize(("last", "verdict"), [("step", "unchecked"), ("idle", "approved")])
def test_an_approval_covers_only_the_context_that_the_gate_saw(workspace, last, verdict):
    ran = run(workspace, {"a": {"gate": "idle", "next": "b"}, "b": {"run": last}})

    assert ran["verdict"] == verdict
    assert ("nothing checked: n." in journal(workspace, ran)["report"]) == (verdict == "unchecked")


def test_a_gate_that_crashes_or_returns_false_does_not_approve(workspace):
    assert run(workspace, {"a": {"gate": "refuse"}})["verdict"] == "rejected"
    workspace.configure(limits={"seconds": 1})

    ran = run(workspace, {"a": {"gate": "spin", "on_reject": "a"}})

    assert (ran["status"], ran["verdict"], ran["error"]["code"]) == ("failed", "unchecked", "timeout")


def test_a_failing_tool_names_its_state_and_line_and_keeps_the_context(workspace):
    ran = run(workspace, {"a": {"run": "list", "next": "b"}, "b": {"run": "broken"}})

    assert (ran["status"], ran["output"]) == ("failed", {"a": [1, 2]})
    assert (ran["error"]["state"], ran["error"]["file"], ran["error"]["line"]) == ("b", "tools.js", 13)
    assert journal(workspace, ran)["transitions"][-1]["outcome"] == "failed"


def test_a_closed_contract_gets_only_its_own_fields(workspace):
    assert run(workspace, {"s": {"run": "strict"}}, {"a": 1, "b": 2})["output"]["given"] == ["a"]


def test_a_cycle_with_no_model_meets_a_ceiling(workspace):
    ran = run(
        workspace, "max_transitions: 20\nstart: a\nstates: {a: {run: idle, next: {when: not done, to: a}}}"
    )

    assert (ran["status"], ran["error"]["code"]) == ("stopped", "transition_limit")
    assert journal(workspace, ran)["stalls"] == 19


def test_a_tool_state_is_under_the_runs_time_limit(workspace):
    workspace.configure(limits={"run_seconds": 0.5})

    assert run(workspace, {"a": {"run": "spin"}})["error"]["code"] == "time_limit"


def test_storage_holds_each_value_once(workspace, server):
    loop = {"a": {"run": "grow", "next": {"when": "rows | length < 50", "to": "a"}}}

    ran = run(workspace, loop, {"ballast": "y" * 50_000})

    assert len(ran["output"]["rows"]) == 50
    stored = [event for event in server.events(ran["id"]) if not event["type"].startswith("run_")]
    assert len(json.dumps([stored, ran["input"]])) < 50_000 + 50 * 2000


def test_large_values_pass_whole_and_too_large_ones_are_refused(workspace):
    states = {"a": {"run": "huge", "next": "b"}, "b": {"run": "weigh"}}

    assert run(workspace, states, {"mb": 3})["output"]["length"] == 3 << 20
    assert run(workspace, states, {"mb": 33})["error"]["code"] == "context_too_large"


def test_items_are_asked_a_few_at_a_time_and_answered_in_order(workspace):
    words, busy, most = [f"w{n}" for n in range(9)], set(), []

    async def respond(request):
        busy.add(word := asked(request))
        most.append(len(busy))
        while max(most) < 3:
            await asyncio.sleep(0.005)
        await asyncio.sleep(0.1 if "w0" in word else 0.01)
        busy.remove(word)
        return shout(request)

    workspace.model.respond = respond

    assert run(workspace, EACH, {"words": words})["output"]["label"] == [word.upper() for word in words]
    assert max(most) == 3
    assert run(workspace, EACH, {"words": []})["output"]["label"] == []
    assert "is not a list" in run(workspace, EACH, {"words": "abc"})["error"]["message"]


def test_the_budget_and_a_failing_model_end_a_per_item_state(workspace):
    workspace.configure(limits={"steps": 4})
    workspace.model.respond = shout
    words = {"words": list("abcdefghij")}

    ran = run(workspace, EACH, words)

    assert (ran["status"], ran["error"]["code"], len(workspace.model.requests)) == (
        "stopped",
        "step_limit",
        4,
    )
    workspace.model.respond = fail(400)
    assert run(workspace, EACH, words)["status"] == "failed"


def test_a_missing_field_in_a_prompt_costs_no_model_call(workspace):
    ran = run(workspace, {"a": {"prompt": "Rank {{ erors }}"}}, {"errors": []})

    assert "'erors' is undefined" in ran["error"]["message"] and "errors" in ran["error"]["hint"]
    assert workspace.model.requests == []


def test_a_write_waits_and_the_run_keeps_to_the_workflow_that_it_began_with(workspace, server, api):
    api.route("POST", "/notes", json={})
    states = {"a": {"run": "step", "next": "b"}, "b": {"run": "send", "next": {"when": "n < 2", "to": "a"}}}

    ran = run(workspace, states, {"url": f"{api.url}/notes"})
    assert (ran["status"], api.writes) == ("waiting_approval", [])
    workspace.write({"workflows/flow.yaml": "broken: ["})
    ran = server.decide(server.decide(ran["approval"])["approval"])

    assert (ran["status"], [write.body for write in api.writes]) == ("succeeded", [b"1", b"2"])
    assert [move["state"] for move in journal(workspace, ran)["transitions"]] == list("abab")


def test_a_person_can_be_the_gate(workspace, server):
    ran = run(workspace, {"a": {"gate": "signOff", "on_reject": "a"}})

    again = server.decide(ran["approval"], "deny", reason="Too long")

    assert server.decide(again["approval"])["verdict"] == "approved"
    assert "Too long" in journal(workspace, ran)["transitions"][0]["reason"]


def test_a_restart_resumes_in_the_same_state_and_pays_for_no_answer_twice(tmp_path, models, api):
    api.route("POST", "/notes", json={})
    label = {"prompt": "Label {{ item }}", "each": "words", "concurrency": 1, "sets": {"label": "string"}}
    flow = {"start": "send", "states": {"send": {"run": "send", "next": "label"}, "label": label}}
    with Server(tmp_path / "home", models) as server:
        workspace = server.workspace(
            {"tools.js": TOOLS, "workflows/flow.yaml": flow}, allow=[f"* {api.host}"]
        )
        workspace.model.script(shout, shout, say("").paced(hold=(hold := threading.Event()))).respond = shout
        context = {"ballast": "y" * 50_000, "words": list("abcd"), "url": f"{api.url}/notes"}
        with server.http.stream("POST", f"{workspace.path}/workflows/flow?stream=true", json=context):
            eventually(lambda: len(workspace.model.requests) == 3)
        run_id = server.http.get("/runs").json()[0]["id"]
        server.kill()
        hold.set()

        ran = server.start().settled(run_id)

    assert (ran["output"]["label"], len(api.writes)) == (list("ABCD"), 1)
    assert [asked(request).split()[1] for request in workspace.model.requests] == list("abccd")
