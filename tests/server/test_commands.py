"""The command line, with and without a server."""

import json
import os
import pty
import signal
import subprocess
import sys
import threading
from importlib.metadata import version
from importlib.resources import files

from tests.support.model import call, say
from tests.support.server import TINSMITH, Server, environment, eventually, run_cli

FORGE = files("tinsmith.demo").joinpath("forge.yaml")


def test_help_imports_no_part_of_the_server():
    code = "import sys, tinsmith.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()

    assert not {"fastapi", "httpx", "pydantic", "sqlalchemy"} & set(loaded)


def test_the_usual_options_work(tmp_path):
    assert run_cli(tmp_path, "--version").stdout == f"tinsmith {version('tinsmith')}\n"
    assert "Usage: tinsmith spec add" in run_cli(tmp_path, "spec", "add", "-h").stdout


def test_home_may_follow_the_command(tmp_path):
    other = tmp_path / "other"

    run_cli(tmp_path, "new", "--home", other, "pets")
    listed = run_cli(tmp_path, "list", "--json", f"--home={other}")

    assert [each["id"] for each in json.loads(listed.stdout)] == ["pets"]
    assert not (tmp_path / "workspaces").exists()
    assert "--home" in run_cli(tmp_path, "list", "--home").stderr


def test_a_server_that_does_not_answer_is_traced_to_its_variable(tmp_path):
    assert "TINSMITH_URL" in run_cli(tmp_path, "list", TINSMITH_URL="http://").stderr


def test_ctrl_c_with_no_server_cancels_the_run_and_prints_no_traceback(tmp_path, models):
    over = threading.Event()
    model = models.model().script(say("Too late.").paced(hold=over))
    (tmp_path / "workspaces/pets").mkdir(parents=True)
    command = [*TINSMITH, "call", "pets", "execute_code", json.dumps({"code": "await llm('Name a pet')"})]
    env = environment(TINSMITH_HOME=str(tmp_path), TINSMITH_MODEL=model.name, OPENAI_BASE_URL=models.url)
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as cli:
        eventually(lambda: model.requests)
        cli.send_signal(signal.SIGINT)
        complaints = cli.stderr.read()
    over.set()

    assert (cli.returncode, "Traceback" in complaints) == (130, False), complaints
    assert [run["status"] for run in json.loads(run_cli(tmp_path, "runs", "--json").stdout)] == ["cancelled"]


def test_commands_work_with_no_server(tmp_path, models, api):
    model = models.model().script(
        call("write", path="tools.js", content="export const two = () => 2;"), say("Saved.")
    )
    variables = {"TINSMITH_MODEL": model.name, "OPENAI_BASE_URL": models.url}
    api.route("POST", "/pets", json={"id": 7})
    add = json.dumps({"code": f"(await fetch('{api.url}/pets', {{ method: 'POST' }})).json()"})

    assert (
        "Added forge: 6 operations"
        in run_cli(tmp_path, "new", "pets", "--spec", FORGE, "--allow", api.host).stdout
    )
    assert run_cli(tmp_path, "chat", "pets", "Save a tool", **variables).stdout == "Saved.\n"
    waiting = run_cli(tmp_path, "call", "pets", "execute_code", add, "--json")
    assert (waiting.returncode, api.writes) == (3, [])
    approved = run_cli(tmp_path, "approve", json.loads(waiting.stdout)["approval"]["id"])
    assert json.loads(approved.stdout) == {"id": 7}


def test_commands_become_clients_of_the_server(server, workspace):
    workspace.write({"forge.yaml": FORGE.read_bytes()})

    assert (
        "repoCreatePullRequest"
        in server.cli("spec", "search", workspace.id, "open", "a", "pull", "request").stdout
    )
    assert "new_branch" in server.cli("spec", "show", workspace.id, "repoUpdateFile").stdout
    assert json.loads(server.cli("spec", "list", workspace.id, "--json").stdout)[0]["needs_base_url"]
    region = server.cli("call", workspace.id, "execute_code", '{"code": "Object.keys(Deno.env.toObject())"}')
    assert "NL_REGION" in json.loads(region.stdout)


def test_a_failure_exits_non_zero_with_its_cause(server, workspace):
    thrown = server.cli(
        "call", workspace.id, "execute_code", '{"code": "\\nthrow new Error(\'\\\\x1b[2Jno\')"}'
    )
    missing = server.cli("chat", "nowhere", "Hello", "--json")

    assert thrown.returncode == missing.returncode == 1
    assert "\\x1b[2Jno (<code>:2:7)" in thrown.stderr
    assert json.loads(missing.stdout)["error"]["code"] == "not_found"


def test_new_says_how_to_go_on_after_a_spec_that_cannot_be_read(server, tmp_path):
    (tmp_path / "page.yaml").write_text("<html>")

    failed = server.cli("new", "half-made", "--spec", tmp_path / "page.yaml")

    assert (failed.returncode, "tinsmith spec add half-made" in failed.stderr) == (1, True)


def test_a_second_server_on_a_home_is_refused(server):
    second = server.cli("serve", "--port", "0")

    assert second.returncode == 1
    assert server.url in second.stderr


def test_a_chat_at_the_prompt_tells_of_an_unknown_price_once(server, workspace):
    workspace.model.script(say("One."), say("Two."))

    done = server.cli("chat", workspace.id, input="Hello\nAgain\n")

    assert (done.stdout.split(), done.stderr.count("no known price")) == (["One.", "Two."], 1)


def test_chat_asks_at_the_prompt(server, workspace, api):
    api.route("POST", "/pets", json={})
    code = f"await fetch('{api.url}/pets', {{ method: 'POST', body: 'Rex' }})"
    workspace.model.script(call("execute_code", save=False, code=code), say("Added."))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"a\n\n")

    command, variables = [*TINSMITH, "chat", workspace.id, "Add Rex"], environment(**server.variables)
    done = subprocess.run(command, stdin=terminal, env=variables, capture_output=True, text=True, timeout=120)
    os.close(keyboard)
    os.close(terminal)

    assert "> execute_code await fetch(" in done.stderr
    assert f"POST {api.url}/pets" in done.stderr
    assert (done.returncode, done.stdout.strip()) == (0, "Added.")
    assert [write.body for write in api.writes] == [b"Rex"]
    assert f"POST {api.host}/pets" in workspace.read("tinsmith.toml")


def test_spec_commands_work_on_plain_files(tmp_path):
    changed = tmp_path / "forge.yaml"
    changed.write_text(FORGE.read_text().replace("/orgs/{org}/teams", "/orgs/{org}/squads"))

    assert "is valid" in run_cli(tmp_path, "spec", "check", FORGE).stdout
    assert "/orgs/{org}/teams" in json.loads(run_cli(tmp_path, "spec", "bundle", FORGE).stdout)["paths"]
    diff = run_cli(tmp_path, "spec", "diff", FORGE, changed, "--fail-on-breaking")
    assert diff.returncode == 1
    assert "BREAKING" in diff.stdout


def test_doctor_tries_the_model_and_the_settings(tmp_path, models):
    (tmp_path / "workspaces/broken").mkdir(parents=True)
    (tmp_path / "workspaces/broken/tinsmith.toml").write_text("alow = []")
    model = models.model("gpt-5.5").script(call("ready"))

    done = run_cli(tmp_path, "doctor", "--json", TINSMITH_MODEL=model.name, OPENAI_BASE_URL=models.url)

    statuses = {finding["check"]: finding["status"] for finding in json.loads(done.stdout)}
    assert done.returncode == 1
    assert [statuses[name] for name in ("deno", "database", "model", "workspace broken")] == [
        "ok",
        "ok",
        "ok",
        "failed",
    ]
    assert len(model.requests) == 1


def test_doctor_examines_the_running_server_and_not_the_shell(tmp_path):
    with Server(tmp_path / "home", NL_KEY="only-the-server-has-it") as server:
        server.workspace(secrets={"NL_KEY": ["a.test"], "NL_NONE": ["a.test"]})
        token = server.variables["TINSMITH_TOKEN"]
        done = run_cli(server.home, "doctor", TINSMITH_TOKEN=token, NL_NONE="only-the-shell-has-it")
    assert "not set on the server: NL_NONE\n" in done.stdout


def test_a_generated_token_is_kept_private_and_printed_as_a_link(tmp_path):
    with Server(tmp_path / "home", TINSMITH_TOKEN="") as server:
        path = server.home / ".tinsmith/token"

        assert f"{server.url}/?token={path.read_text()}" in server.log
        assert path.stat().st_mode & 0o077 == 0
        assert server.http.get("/workspaces").status_code == 401
        assert server.client(path.read_text()).get("/workspaces").json() == []
