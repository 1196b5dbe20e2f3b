"""`improve` as a long run: its budget, restarts, outages, and what it may not do."""

import threading

import pytest

from tests.evals.support import layers_of, results_in, run_js
from tests.improve.support import TASK, WORKFLOW, briefs, builds, outcomes, prepare, solved, tool, worker
from tests.support.model import fail, say
from tests.support.server import Server, eventually


def test_it_resumes_after_a_crash_and_repeats_nothing_that_had_ended(tmp_path, models):
    with Server(tmp_path / "home", models) as server:
        never = threading.Event()
        workspace, builder, plan = prepare(
            server, builds({}, cite=None), [say("").paced(hold=never)], builds(solved())
        )
        run = workspace.post("/improve?wait=false", plan | {"rounds": 2})["id"]
        eventually(lambda: len(builder.requests) == 2)
        progress = server.http.get(f"/improvements/{run}").json()
        server.kill()
        never.set()

        server.start().settled(run)

        report = server.http.get(f"/improvements/{run}").json()
    assert (outcomes(progress), progress["now"]["round"], progress["conclusion"]) == (
        ["baseline", "gap"],
        2,
        None,
    )
    assert outcomes(report) == ["baseline", "gap", "gain"]
    assert report["conclusion"]["proposal"]
    assert len(workspace.model.requests) == 8  # round zero, on its seeds and on those held out
    assert layers_of(server) == set()


def test_the_budget_ends_the_work_with_enough_left_for_the_held_out_inputs(server):
    costly = [say("GAP: none").using(4999, 1)]
    workspace, builder, plan = prepare(server, costly, costly, costly)
    workspace.model.respond = say("Twelve.").using(999, 1)

    end = workspace.post("/improve", plan | {"tokens": 18_500})["conclusion"]

    assert (end["stop"], end["spent"]["tokens"], len(builder.requests)) == ("budget", 18_000, 2)
    assert (end["held_out"]["best"]["scored"], end["proposal"]) == (4, None)


def test_an_outage_is_no_round_and_no_write_is_sent(server, api):
    post = run_js(f'await fetch("{api.url}/orders", {{ method: "POST" }}); await tinsmith.confirm("May I?")')
    workspace, builder, plan = prepare(server, [fail(401)], builds(solved(), first=[post]), allow=[api.host])
    workspace.model.respond = lambda body: worker(body) if results_in(body) else post
    failed = workspace.post("/improve", plan | {"rounds": 1})

    server.http.post(f"/improvements/{failed['run']}/resume").raise_for_status()
    server.settled(failed["run"])

    assert (failed["status"], outcomes(failed)) == ("failed", ["baseline"])
    assert "--resume" in failed["error"]["hint"]
    assert outcomes(server.http.get(f"/improvements/{failed['run']}").json()) == ["baseline", "gain"]
    assert (api.requests, len(briefs(builder))) == ([], 2)


def test_with_no_generator_the_proposal_warns_that_nothing_was_held_out(server):
    fixed = {
        "evals/fixed/task.md": "Add up data/amounts.txt.",
        "evals/fixed/input/data/amounts.txt": "40\n2",
        "evals/fixed/check.js": "export default ({ output }) => output.total === 42;",
    }
    workspace, _, plan = prepare(
        server, builds({"tools.js": tool(), "workflows/fixed.yaml": WORKFLOW}), files=fixed
    )

    report = workspace.post("/improve", plan | {"eval": "fixed", "rounds": 1})

    assert (report["verdict"], report["conclusion"]["held_out"]) == ("unchecked", None)
    assert (
        "may have memorised"
        in server.http.get(f"/proposals/{report['conclusion']['proposal']}").json()["reason"]
    )


def test_a_broken_check_improves_nothing(server):
    workspace, builder, plan = prepare(server, files={"evals/sum/check.js": "export default () => {}"})

    report = workspace.post("/improve", plan)

    assert "approves doing nothing" in report["error"]["message"]
    assert (report["rounds"], builder.requests) == ([], [])


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        ({"eval": "summ"}, "no eval"),
        ({"eval": "free"}, "check.js is missing"),
        ({"eval": "sum", "trials": 3}, "trials"),
        ({"eval": "sum", "workflow": "../x"}, "workflow's name"),
    ],
)
def test_a_bad_plan_is_refused_at_once(server, plan, words):
    workspace = server.workspace(TASK | {"evals/free/task.md": "Anything."})

    answer = server.http.post(f"{workspace.path}/improve", json=plan)

    assert answer.is_client_error
    assert words in answer.json()["error"]["message"]
