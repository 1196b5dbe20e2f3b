"""The main job, against a real Gitea: forged, frozen, deployed and reviewed. Only the model is scripted."""

import json

from tests.support.gitea import ORPHANED_FILES, Gitea
from tests.support.model import raw_call, say
from tests.support.server import Server, Workspace, run_cli
from tinsmith.demo.replay import QUESTION, TASK, next_message


def test_the_agent_forges_tools_that_serve_in_a_second_home_and_verify_offline(tmp_path, models):
    bundle = tmp_path / "owners.tar.gz"
    with Gitea() as gitea:
        token = gitea.seed_monorepo("acme")
        with Server(tmp_path / "first", models, NL_FORGE_TOKEN=token) as server:
            workspace, run = forge_tools(server, gitea)
            assert run["output"].startswith("@acme/payments is gone"), run["output"]
            assert paths(json.loads(workspace.read("data/inventory.json"))) == ORPHANED_FILES
            check_the_pull_request(gitea.api(token))

            report = succeeded(server.cli("freeze", "owners"))
            assert "2 tools, 2 tested" in report
            assert "WRITES    POST /repos/{owner}/{repo}/pulls  (repoCreatePullRequest; granted)" in report
            check_the_frozen_agent(workspace)

            exported = server.cli("release", "export", "owners", "-o", bundle)
            assert f"real responses from {gitea.host}" in exported.stderr

        assert paths(orphans_found_in(tmp_path / "second", bundle, token)) == ORPHANED_FILES

    verified = json.loads(succeeded(run_cli(tmp_path / "reviewer", "verify", bundle, "--json")))

    assert f"digest {verified['digest']}" in report
    assert {tool["name"]: (tool["tested"], tool["writes"]) for tool in verified["tools"]} == {
        "findOrphanedFiles": (True, []),
        "proposeOwner": (
            True,
            [f"POST {gitea.host}/api/v1/repos/*/*/pulls", f"PUT {gitea.host}/api/v1/repos/*/*/contents/*"],
        ),
    }
    assert not (tmp_path / "reviewer").exists()
    kept = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(token.encode() in each for each in [*kept, json.dumps(workspace.model.requests).encode()])


def test_the_demo_plays_it_against_a_stand_in(tmp_path):
    played = run_cli(tmp_path, "demo", "--exit")

    assert played.returncode == 0, played.stderr
    assert "REPLAYED" in played.stdout
    assert "pull request #1, changing 1 file" in played.stdout
    assert "proposeOwner: tested" in played.stdout
    assert played.stderr.count("The demo answers for you") == 1
    assert "+services/billing/.* @acme/platform" in played.stderr
    assert "⟨commit.sha, known after step 1⟩" in played.stderr
    assert "- services/billing/tax/rates.csv (@acme/payments)" in played.stdout
    assert list(tmp_path.iterdir()) == []


def forge_tools(server, gitea):
    """Makes the workspace as a user would, and has the agent do the task. The server needs NL_FORGE_TOKEN."""
    spec = f"{gitea.url}/swagger.v1.json"
    created = server.cli("new", "owners", "--spec", spec, "--allow", gitea.host, "--secret", "NL_FORGE_TOKEN")
    assert created.returncode == 0, created.stderr
    workspace = Workspace(server, "owners")
    workspace.write({"tinsmith.toml": f'model = "{workspace.model.name}"\n{workspace.read("tinsmith.toml")}'})

    def respond(request):
        message = next_message(request["messages"], "gitea")
        calls = [call["function"] for call in message.get("tool_calls", ())]
        return raw_call(calls[0]["name"], calls[0]["arguments"]) if calls else say(message["content"])

    workspace.model.respond = respond
    run = workspace.chat(TASK)
    while run["approval"]:
        run = server.decide(run["approval"], "always")
    return workspace, run


def check_the_pull_request(api):
    [pull] = api.get("/repos/acme/monorepo/pulls").json()
    changed = api.get(f"/repos/acme/monorepo/pulls/{pull['number']}/files").json()
    proposed = api.get("/repos/acme/monorepo/raw/CODEOWNERS", params={"ref": pull["head"]["ref"]}).text
    assert [file["filename"] for file in changed] == ["CODEOWNERS"]
    assert "services/billing/.* @acme/platform" in proposed
    assert "payments" not in proposed


def check_the_frozen_agent(workspace):
    saved = workspace.read("tools.js")
    answer = workspace.chat(QUESTION)["output"]
    assert sorted(line.split()[1] for line in answer.splitlines()) == ORPHANED_FILES
    assert workspace.call("write", path="tools.js", content="")["error"]["code"] == "frozen"
    assert not workspace.execute("await Deno.writeTextFile('tools.js', '')")["ok"]
    assert workspace.read("tools.js") == saved


def orphans_found_in(home, bundle, token):
    succeeded(run_cli(home, "release", "import", bundle, "--accept"))
    arguments = json.dumps({"org": "acme", "repo": "monorepo"})
    called = run_cli(home, "call", "owners", "findOrphanedFiles", arguments, "--json", NL_FORGE_TOKEN=token)
    return json.loads(succeeded(called))["result"]


def paths(files):
    return sorted(file["path"] for file in files)


def succeeded(command):
    assert command.returncode == 0, command.stdout + command.stderr
    return command.stdout
