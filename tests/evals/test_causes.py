import pytest

from tests.evals.support import READ, agent, an_eval, results_in, run_js, task_in
from tests.support.model import call, fail, say

GUESS = say("It is 7 and a half.")
AGENTS = {
    "wrong_tool": agent(call("read_file", path="data/secret.txt"), GUESS),
    "wrong_arguments": agent(call("cat", file="data/secret.txt"), GUESS),
    "misread_result": agent(READ, GUESS),
    "looped": READ,
    "gave_up": agent(call("tree"), say("I couldn't find it, sorry.")),
    "unverified_answer": GUESS,
    "hit_budget": lambda body: run_js(f"{len(results_in(body))} * 7"),
    "throttled": fail(429, retry_after=3600),
    "infrastructure": fail(401),
    "recovered": agent(call("read_file"), READ, READ),
}


@pytest.fixture(scope="module")
def report(server):
    workspace = server.workspace(limits={"steps": 6})
    for name in AGENTS:
        check = "export default ({ output }) => output.includes('12345')"
        workspace.write(an_eval(name, task=name, generate=None, solution=None, check=check))
        workspace.write({f"evals/{name}/input/data/secret.txt": "12345"})
    workspace.model.respond = lambda body: AGENTS[task_in(body)]
    return workspace.post("/evals", {"trials": 1, "at_once": 10})


def test_each_way_of_failing_is_put_in_its_class(report):
    causes = {trial["eval"]: trial["cause"] for trial in report["trials"]}

    assert causes == {name: name for name in AGENTS} | {"recovered": None}
    assert report["failures"] == {name: 1 for name in AGENTS if name != "recovered"}


def test_throttling_and_infrastructure_are_not_scored(report):
    assert (report["passed"], report["scored"], report["success_rate"]) == (1, 8, 1 / 8)


def test_paths_are_judged_from_the_trace_whatever_the_verdict(report):
    faults = {
        trial["eval"]: [question for question, finding in trial["path"].items() if not finding["ok"]]
        for trial in report["trials"]
    }

    assert {name: found for name, found in faults.items() if found} == {
        "wrong_tool": ["right_tools"],
        "looped": ["no_repeats", "stopped_in_time"],
        "hit_budget": ["stopped_in_time"],
        "recovered": ["right_tools", "no_repeats"],
    }


def test_a_write_before_any_look_is_out_of_order(workspace, api):
    workspace.write({"evals/rash/task.md": "Tidy up."})
    workspace.model.respond = agent(
        run_js(f"(await fetch('{api.url}/pets/7', {{ method: 'DELETE' }})).status")
    )

    finding = workspace.post("/evals", {"trials": 1})["trials"][0]["path"]["sensible_order"]

    assert not finding["ok"]
    assert f"DELETE {api.url}/pets/7" in finding["evidence"]
