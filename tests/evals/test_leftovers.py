from tests.evals.support import READ, agent, an_eval, run_js
from tests.support.server import Server
from tinsmith.app import open_home
from tinsmith.config import Config
from tinsmith.evals.report import EvalPlan
from tinsmith.people.caller import ADMIN
from tinsmith.service import evals


async def test_a_trial_that_has_ended_holds_no_process(tmp_path, models):
    place = Server(tmp_path, models)
    workspace = place.workspace({"evals/free/task.md": "Multiply."})
    workspace.model.respond = agent(run_js("6 * 7"))
    async with open_home(Config(tmp_path, place.variables)) as home:
        run = await evals.start_eval(home, ADMIN, workspace.id, EvalPlan(trials=2))
        report = await evals.get_report(home, ADMIN, run.id, wait=True)

        assert [(await home.run_store.get(trial.run)).output for trial in report.trials] == ["42", "42"]
        assert home.pool.process_count == 0


def test_one_process_checks_several_trials(server):
    workspace = server.workspace(
        an_eval(check="export default () => { throw new Error(Deno.pid); }", solution=None)
    )
    workspace.model.respond = agent(READ)
    trials = workspace.post("/evals", {"trials": 4, "at_once": 1})["trials"]
    assert len({trial["reasons"][0] for trial in trials}) < len(trials) == 4
