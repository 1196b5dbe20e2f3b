"""A frozen agent calls its workflows as tools, inside its own run."""

import json

import pytest

from tests.evals.support import results_in
from tests.support.model import call, calls, say
from tests.support.server import Server, events_of

TOOLS = """
export const double = ({ n }) => ({ n: n * 2 });
export function small({ n }) { if (n > 10) throw new Error(`${n} is too large`); }
export const bulk = () => ({ rows: "x".repeat(200_000), count: 7 });
export async function send({ url, n }) { await fetch(url, { method: "POST", body: `${n}` }); }
"""
FLOWS = {
    "twice": """description: Double a number.
parameters: {type: object, properties: {n: {type: integer}}, required: [n]}
start: double
states: {double: {run: double, next: check}, check: {gate: small}}""",
    "weigh": "start: read\nstates: {read: {run: bulk}}",
    "circle": "max_transitions: 3\nstart: a\nstates: {a: {run: double, next: [{when: n, to: a}]}}",
    "post": """start: pick
states:
  pick: {prompt: "Pick a number", sets: {n: integer}, next: first}
  first: {run: send, next: double}
  double: {run: double, next: second}
  second: {run: send}""",
}
FILES = {"tools.js": TOOLS} | {f"workflows/{name}.yaml": text for name, text in FLOWS.items()}


@pytest.fixture(scope="module")
def frozen(server):
    workspace = server.workspace(FILES)
    workspace.freeze()
    return workspace


def results_of(workspace, *steps):
    workspace.model.script(calls(*steps), say("Done."))
    run = workspace.chat("Go")
    assert run["output"] == "Done.", run
    return run, results_in(workspace.model.requests[-1])


def test_they_are_typed_tools_and_several_run_at_once(frozen, server):
    run, results = results_of(frozen, call("twice", n=2), call("twice", n=5), call("double", n=9))

    offered = {tool["function"]["name"]: tool["function"] for tool in frozen.model.requests[-1]["tools"]}
    assert offered["twice"]["parameters"]["required"] == ["n"]
    assert list(map(json.loads, results)) == [{"n": 4}, {"n": 10}, {"n": 18}]
    trace = server.http.get(f"/runs/{run['id']}/trace").json()
    [turn, _] = (span for span in trace["children"] if span["kind"] == "model_call")
    states = [
        [step["name"] for step in it["children"] if step["kind"] == "tool_call"] for it in turn["children"]
    ]
    assert sorted(states) == [[], ["double", "small"], ["double", "small"]]


def test_one_that_fails_is_a_failed_call_and_the_agent_goes_on(frozen):
    _, results = results_of(frozen, call("twice", n=6), call("twice", n="six"), call("circle", n=1))

    errors = [json.loads(result)["error"] for result in results]
    assert [error["code"] for error in errors] == ["rejected", "bad_arguments", "transition_limit"]
    assert "12 is too large" in errors[0]["message"]


def test_the_bulk_gives_way_to_the_answer_and_no_gate_means_a_note(frozen):
    _, [result] = results_of(frozen, call("weigh"))

    value, *notes = result.splitlines()
    assert json.loads(value) == {"count": 7}
    assert [note.partition("]")[0] for note in notes] == ["[note: unchecked", "[note: truncated"]


def test_an_ag_ui_thread_gets_the_agents_call_and_not_those_of_the_states(server, api):
    workspace = server.workspace(FILES, allow=[api.host])
    workspace.freeze()
    workspace.model.script(calls(call("weigh"), call("post", url=f"{api.url}/numbers")), say('{"n": 4}'))
    body = {"threadId": "t", "runId": "r", "messages": [{"id": "1", "role": "user", "content": "Go"}]}

    with server.http.stream("POST", f"{workspace.path}/ag-ui", json=body) as response:
        events = list(events_of(response))

    called = {it["toolCallId"]: it["toolCallName"] for it in events if it["type"] == "TOOL_CALL_START"}
    assert sorted(called.values()) == ["post", "weigh"]
    assert [called[it["toolCallId"]] for it in events if it["type"] == "TOOL_CALL_RESULT"] == ["weigh"]
    assert called[events[-1]["outcome"]["interrupts"][0]["toolCallId"]] == "post"


def test_its_model_calls_spend_the_agents_budget(server):
    workspace = server.workspace(FILES, limits={"steps": 1})
    workspace.freeze()
    workspace.model.script(call("post"))

    run = workspace.chat("Go")

    assert (run["status"], run["error"]["code"], len(workspace.model.requests)) == (
        "stopped",
        "step_limit",
        1,
    )


def test_it_waits_for_approvals_and_outlasts_a_crash_with_nothing_done_twice(tmp_path, models, api):
    api.route("POST", "/numbers", json={})
    with Server(tmp_path / "home", models) as server:
        workspace = server.workspace(FILES, allow=[api.host])
        workspace.freeze()
        workspace.model.script(call("post", url=f"{api.url}/numbers"), say('{"n": 4}'), say("Sent."))
        waiting = server.decide(workspace.chat("Go")["approval"])
        server.kill()

        run = server.start().decide(waiting["approval"])

    assert (run["output"], run["usage"]["steps"]) == ("Sent.", 3)
    assert [write.json for write in api.writes] == [4, 8]
    assert not workspace.model.requests[1].get("tools")
