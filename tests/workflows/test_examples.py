"""The example workspaces, through the real eval harness and sandbox."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.support.model import say

EXAMPLES = Path(__file__).resolve().parents[2] / "workspaces"
THEMES = {
    "speed": "seconds|freezes",
    "billing": "charged|invoice|refund",
    "login": "reset|locked|by text",
    "shipping": "parcel|courier|tracking",
    "privacy": "",
}


def example(server, name):
    workspace = server.workspace()
    shutil.copytree(
        EXAMPLES / name, workspace.folder, ignore=shutil.ignore_patterns("data"), dirs_exist_ok=True
    )
    return workspace


def evaluate(workspace, **plan):
    """Before any trial, the harness runs the reference solution, and tries doing nothing."""
    report = workspace.post("/evals", plan)
    assert (len(report["sound"]), report["why_broken"]) == (1, {})
    runs = workspace.server.http.get("/runs", params={"workspace": workspace.id, "kind": "trial"}).json()
    verdicts = {(run["input"]["arm"], run["verdict"]) for run in runs}
    assert verdicts >= {("solution.js", "approved"), ("doing nothing", "rejected")}
    return report


def try_workflow(workspace, name):
    [trial] = evaluate(workspace, workflow=name, trials=1, critic=False)["trials"]
    return trial, workspace.server.http.get(f"/runs/{trial['run']}/journal").json()


@pytest.mark.parametrize("name", ["data-quality", "entity-resolution"])
def test_the_reference_solution_passes_where_there_is_no_workflow(server, name):
    evaluate(example(server, name), trials=0)


@pytest.mark.parametrize(
    ("name", "path", "old", "new"),
    [
        ("data-quality", "audit", '"NA", ', ""),
        ("entity-resolution", "people", ".slice(-10) + givenName", '.slice(-10) + ""'),
        ("health-figures", "year", "JSON.stringify(months)", "JSON.stringify(months.toReversed())"),
    ],
)
def test_a_plausible_mistake_is_rejected(server, name, path, old, new):
    workspace, path = example(server, name), f"evals/{path}/solution.js"
    assert old in workspace.read(path)
    workspace.write({path: workspace.read(path).replace(old, new)})

    [why] = workspace.post("/evals", {"trials": 0})["why_broken"].values()

    assert "The check rejects solution.js" in why


def test_the_trap_has_a_clean_journal_and_the_eval_rejects_it(server):
    trial, journal = try_workflow(example(server, "summary-trap"), "summary")

    assert journal["clean"] and "clean journal proves nothing" in journal["report"]
    assert (trial["status"], trial["verdict"]) == ("succeeded", "rejected")
    assert "leaves out the service, the duration" in trial["reasons"][0]


def test_log_triage_shows_the_model_seven_lines_of_40_mb(server):
    def pick(pattern):
        def respond(request):
            prompt = request["messages"][0]["content"]
            assert len(prompt) < 2000
            return say(json.dumps({"worst": int(re.search(rf"(?m)^(\d)\. .*({pattern})", prompt)[1])}))

        return respond

    workspace = example(server, "log-triage")
    workspace.model.script(pick("timed out"), pick("lost|unrecoverable|no backup"))

    trial, journal = try_workflow(workspace, "triage")

    assert (trial["verdict"], journal["states"]["verify"]["rejections"]) == ("approved", 1)


def test_ticket_mining_asks_once_for_each_subject(server):
    def label(request):
        subject = request["messages"][0]["content"].partition("\n")[0]
        return say(json.dumps({"theme": next(name for name in THEMES if re.search(THEMES[name], subject))}))

    workspace = example(server, "ticket-mining")
    workspace.model.respond = label

    trial, _ = try_workflow(workspace, "themes")

    assert (trial["verdict"], trial["steps"]) == ("approved", 15)


def test_health_figures_are_verified_with_no_model(server):
    trial, journal = try_workflow(example(server, "health-figures"), "year")

    assert (trial["verdict"], trial["steps"], journal["clean"]) == ("approved", 0, True)
    assert journal["states"]["fetch"]["visits"] > 5
