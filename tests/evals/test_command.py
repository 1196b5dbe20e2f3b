import json
import signal
import subprocess
import threading
from xml.etree import ElementTree

from tests.evals.support import READ, agent, an_eval, layers_left, layers_of, results_in, run_js
from tests.support.model import say
from tests.support.server import TINSMITH, Server, environment, eventually


def test_one_command_gives_a_table_a_page_junit_an_exit_code_and_a_write_up(server, workspace, tmp_path):
    check = "export default ({ output, seed }) => { if (!output || seed === 2) throw new Error(output) }"
    workspace.write(an_eval(check=check, solution=None))
    workspace.model.respond = agent(READ, say('<script>"]]>\x1b[2J ``` &'))
    page, junit = tmp_path / "out/report.html", tmp_path / "junit.xml"

    done = server.cli("eval", workspace.id, "-n", 2, "--threshold", 0.6, "--html", page, "--junit", junit)

    assert done.returncode == 1
    assert "50% (9% to 91%)" in done.stdout and "\x1b" not in done.stdout
    assert "below the threshold" in done.stderr
    assert "<svg" in page.read_text() and "<script" not in page.read_text()
    suite = ElementTree.parse(junit).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert suite.find("testcase/failure").get("message").startswith('<script>"]]>')

    (past,) = server.http.get("/evals", params={"workspace": workspace.id}).json()
    again = server.cli("eval", "--show", past["run"], "--threshold", 0.5, "--json")
    assert (again.returncode, past["success_rate"]) == (0, 0.5)

    write_up = server.cli("eval", "--explain", json.loads(again.stdout)["trials"][1]["run"]).stdout
    assert "**misread result**" in write_up and "````text" in write_up
    assert "data/secret.txt" in write_up.partition("## The full trace")[2]


def held_after(count, model):
    """An agent whose later trials hang until the event is set. Each trial's secret is one of `answered`."""
    release, answered = threading.Event(), []

    async def respond(body):
        if not (results := results_in(body)):
            return READ
        if len(answered) >= count and not release.is_set():
            return say("Too late.").paced(hold=release)
        answered.append(results[0])
        return say(results[0])

    model.respond = respond
    return release, answered


def ended(server, workspace):
    runs = server.http.get("/runs", params={"workspace": workspace.id, "status": "succeeded"}).json()
    return sum(run["usage"]["steps"] > 0 for run in runs)


def test_an_eval_stopped_with_ctrl_c_is_resumed_without_repeating_a_trial(server, workspace):
    workspace.write(an_eval())
    release, answered = held_after(2, workspace.model)
    command = [*TINSMITH, "eval", workspace.id, "-n", "4"]
    with subprocess.Popen(
        command, env=environment(**server.variables), stderr=subprocess.PIPE, text=True
    ) as cli:
        run = cli.stderr.readline().split()[-1]
        eventually(lambda: len(workspace.model.requests) == 8 and ended(server, workspace) == 2)
        cli.send_signal(signal.SIGINT)
        assert f"--resume {run}" in cli.stderr.read()
    assert cli.returncode == 130
    assert not layers_left(workspace)
    release.set()

    report = json.loads(server.cli("eval", "--resume", run, "--json").stdout)

    assert (report["passed"], report["scored"]) == (4, 4)
    assert len(answered) == len(set(answered)) == 4


def test_an_eval_goes_on_by_itself_after_a_crash_and_resends_no_write(tmp_path, models, api):
    with Server(tmp_path / "home", models) as server:
        workspace = server.workspace(an_eval())
        release, answered = held_after(2, workspace.model)
        writer = server.workspace(an_eval(), allow=[f"* {api.host}"])
        write = run_js(f"(await fetch('{api.url}/pets', {{ method: 'POST' }})).status")
        writer.model.respond = agent(write, READ.paced(hold=release))
        run = workspace.post("/evals?wait=false", {"trials": 4})
        live = writer.post("/evals?wait=false", {"trials": 1, "live": True})
        eventually(lambda: len(writer.model.requests) == 2)
        eventually(lambda: len(workspace.model.requests) == 8 and ended(server, workspace) == 2)
        server.kill()
        release.set()
        server.start()

        report = server.settled(run["id"])["output"]

        assert (report["passed"], report["scored"]) == (4, 4)
        assert len(answered) == len(set(answered)) == 4
        assert (server.settled(live["id"])["output"]["passed"], len(api.writes)) == (1, 1)
        assert layers_of(server) == set()
