"""Evals, workflows and tokens are written, used, changed and removed in the browser."""

import pytest
from playwright.sync_api import expect

from tests.evals.support import READ, agent, an_eval
from tests.improve.support import CHECK, prepare
from tests.support.model import say
from tests.support.server import eventually


def save(tab, text):
    tab.ready(tab.page.locator("textarea.editor")).fill(text)
    tab.press("Save")
    expect(tab.page.locator("textarea.editor")).to_have_count(0)


def test_a_first_eval_scores_a_first_workflow_and_both_are_removed(tab, workspace):
    page, here = tab.page, f"/ui/w/{workspace.id}"
    workspace.model.respond = say('It is "Paris".')
    page.goto(f"{here}/evals")
    page.get_by_label("Name").fill("the capital")
    page.get_by_label("A right answer contains").fill('"paris"')
    page.get_by_label("Task, as you would put it").fill("Name the capital of France.")
    tab.press("Create eval")
    tab.sees("Use up to 55 letters")
    tab.was_refused(422)
    page.get_by_label("Name").fill("capital")
    page.keyboard.press("Enter")
    tab.press("Run evals")
    tab.sees("3 of 3", within=".figures")

    page.goto(f"{here}/workflows")
    page.get_by_label("Name of a new workflow").fill("ask")
    page.keyboard.press("Enter")
    tab.sees("workflows/ask.yaml", within="#editor")
    page.goto(f"{here}/workflows")
    tab.follow("Score it in an eval")
    tab.press("Run evals")
    tab.sees("3 of 3", within=".figures")
    assert workspace.server.run(page.url.rpartition("/")[2])["input"]["plan"]["workflow"] == "ask"

    for kind, name in (("evals", "capital"), ("workflows", "ask")):
        page.goto(f"{here}/{kind}")
        tab.press(f"Delete {name}")
        tab.sees(f"No {kind} yet")
        assert workspace.get(f"/{kind}") == []


def test_a_half_written_eval_and_a_check_with_a_typo_hide_no_other_and_blame_no_model(tab, workspace):
    typo = an_eval("typo", check="export default ({ output }) => ouptut;", solution=None)
    workspace.write(an_eval() | an_eval("half", task="") | typo)
    workspace.model.respond = agent(READ)
    tab.page.goto(f"/ui/w/{workspace.id}/evals")
    tab.sees("evals/half/task.md is missing or empty.")

    tab.press("Run evals")

    tab.sees("3 of 3", within=".figures")
    tab.sees("half is broken, and scores nobody.")
    tab.sees("evals/typo/check.js:1: ReferenceError")
    assert len(workspace.model.requests) == 6, "two calls in each trial of the sound eval"


def test_a_double_click_starts_one_eval_though_its_page_is_slow_to_come(tab, workspace):
    workspace.write(an_eval())
    page = tab.page
    page.goto(f"/ui/w/{workspace.id}/evals")
    button = tab.ready(page.get_by_role("button", name="Only test the checks"))
    page.evaluate("""() => navigation.onnavigate = (event) => {
      event.preventDefault(); // so this page stays, as it does while the next is on its way
      setTimeout(() => document.activeElement.click());
    }""")

    button.click()
    page.wait_for_timeout(1500)

    [started] = eventually(lambda: workspace.server.http.get(f"/evals?workspace={workspace.id}").json())
    page.evaluate("navigation.onnavigate = null")
    page.goto(f"/ui/runs/{started['run']}")
    tab.sees("Every check passed its self-checks.")


def test_a_workflows_form_shows_its_defaults_and_a_gates_typo_costs_one_answer(tab, workspace):
    parameters = "{type: object, properties: {topic: {type: string, default: pets}}}"
    states = "{write: {prompt: '{{ topic }}', next: verify}, verify: {gate: verify, on_reject: write}}"
    workspace.write(
        {
            "tools.js": "export const verify = () => ouptut;",
            "workflows/essay.yaml": f"parameters: {parameters}\nstart: write\nstates: {states}",
        }
    )
    workspace.model.respond = say("An essay.")
    tab.page.goto(f"/ui/w/{workspace.id}/workflows")
    expect(tab.page.get_by_label("topic")).to_have_attribute("placeholder", "pets")

    tab.press("Run")

    tab.sees("failed", within=".heading")
    tab.sees("tools.js:1")
    assert len(workspace.model.requests) == 1


def test_a_trial_says_why_it_failed_and_a_self_check_says_what_it_is(tab, workspace):
    workspace.write(an_eval())
    workspace.model.respond = say("Saved")
    report = workspace.post("/evals", {"trials": 1})

    tab.page.goto(f"/ui/runs/{report['run']}")
    tab.follow("trial find, seed 1: Self-check by doing nothing")
    tab.sees("is not scored. The check must reject an empty answer.")
    tab.page.goto(f"/ui/runs/{report['trials'][0]['run']}")
    tab.sees("That is not the number.", within=".card.facts")
    tab.sees("Unverified answer", within=".card.facts")


@pytest.mark.parametrize(
    "typo", ["ouptut", "if (!output) return false; expcted"], ids=["at once", "in trials"]
)
def test_an_improvement_resumes_once_its_check_is_mended(tab, server, typo):
    workspace, _, plan = prepare(server)
    (workspace.folder / "evals/sum/solution.js").unlink()
    workspace.write({"evals/sum/check.js": f"export default ({{ output }}) => {{ {typo}; }}"})
    run = workspace.post("/improve", plan | {"rounds": 1})["run"]
    tab.page.goto(f"/ui/runs/{run}")
    tab.sees("ReferenceError")

    tab.follow("Edit the eval")
    tab.follow("Edit check")
    save(tab, CHECK)
    tab.page.goto(f"/ui/runs/{run}")
    tab.press("Resume")

    tab.sees("succeeded", within=".heading")
    [baseline, _] = server.http.get(f"/improvements/{run}").json()["rounds"]
    meanings = " ".join(each["meaning"] for each in baseline["score"]["measurements"])
    assert "The total is wrong." in meanings and "ReferenceError" not in meanings


def test_a_token_is_given_another_workspace_and_a_budget(tab, server):
    first, second = server.workspace(), server.workspace()
    token = server.http.post("/tokens", json={"name": "portal", "workspaces": [first.id]}).json()
    with server.client(token["token"]) as holder:
        assert holder.get("/me").json()["workspaces"] == [first.id]
        tab.page.goto("/ui/tokens")
        tab.follow("Change")
        form = tab.page.get_by_role("form", name="Change the token of portal")
        form.get_by_label(first.id).uncheck()
        tab.press("Save")
        tab.sees("needs at least one workspace")
        tab.was_refused(422)
        form.get_by_label(second.id).check()
        form.get_by_label("US dollars in a day").fill("2")
        tab.press("Save")

        tab.sees(f"{second.id} · $2.00 a day")
        assert holder.get("/me").json()["workspaces"] == [second.id]
