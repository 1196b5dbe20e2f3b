"""The main job, against a real Gitea. Only the model is scripted."""

import json

import pytest

from tests.support.gitea import ORPHANED_FILES, Gitea
from tests.support.server import Server, run_cli
from tests.support.story import forge_tools
from tinsmith.demo.replay import QUESTION


@pytest.fixture
def gitea():
    with Gitea() as gitea:
        yield gitea


def test_the_agent_writes_its_tools_opens_a_pull_request_and_is_frozen(tmp_path, models, gitea):
    token = gitea.seed_monorepo("acme")
    with Server(tmp_path / "home", models, NL_FORGE_TOKEN=token) as server:
        workspace, run = forge_tools(server, gitea)

        assert run["status"] == "succeeded"
        assert (
            sorted(file["path"] for file in json.loads(workspace.read("data/inventory.json")))
            == ORPHANED_FILES
        )
        api = gitea.api(token)
        [pull] = api.get("/repos/acme/monorepo/pulls").json()
        changed = api.get(f"/repos/acme/monorepo/pulls/{pull['number']}/files").json()
        proposed = api.get("/repos/acme/monorepo/raw/CODEOWNERS", params={"ref": pull["head"]["ref"]}).text
        assert [file["filename"] for file in changed] == ["CODEOWNERS"]
        assert "services/billing/.* @acme/platform" in proposed
        assert "payments" not in proposed

        release = workspace.freeze()
        saved = workspace.read("tools.js")
        answer = workspace.chat(QUESTION)["output"]

        assert {tool["name"]: tool["tested"] for tool in release["tools"]} == {
            "findOrphanedFiles": True,
            "proposeOwner": True,
        }
        assert sorted(line.split()[1] for line in answer.splitlines()) == ORPHANED_FILES
        assert workspace.call("write", path="tools.js", content="")["error"]["code"] == "frozen"
        assert not workspace.execute("await Deno.writeTextFile('tools.js', '')")["ok"]
        assert workspace.read("tools.js") == saved

    kept = [path.read_bytes() for path in server.home.rglob("*") if path.is_file()]
    assert not any(
        token.encode() in content for content in [*kept, json.dumps(workspace.model.requests).encode()]
    )


def test_the_demo_plays_it_against_a_stand_in(tmp_path):
    played = run_cli(tmp_path, "demo", "--exit")

    assert played.returncode == 0, played.stderr
    assert "REPLAYED" in played.stdout
    assert "pull request #1, changing 1 file" in played.stdout
    assert "proposeOwner: tested" in played.stdout
    assert "- services/billing/tax/rates.csv (@acme/payments)" in played.stdout
    assert list(tmp_path.iterdir()) == []
