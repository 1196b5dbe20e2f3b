"""The main story goes on: the tools are frozen, reviewed with the API away, and deployed elsewhere."""

import json

from tests.support.gitea import ORPHANED_FILES, Gitea
from tests.support.server import Server, run_cli
from tests.support.story import forge_tools


def succeeded(command):
    assert command.returncode == 0, command.stdout + command.stderr
    return command.stdout


def test_tools_for_gitea_are_verified_offline_and_serve_in_a_second_home(tmp_path, models):
    bundle, second = tmp_path / "owners.tar.gz", tmp_path / "second"
    with Gitea() as gitea:
        token = gitea.seed_monorepo("acme")
        with Server(tmp_path / "first", models, NL_FORGE_TOKEN=token) as server:
            forge_tools(server, gitea)
            report = succeeded(server.cli("freeze", "owners"))
            exported = server.cli("release", "export", "owners", "-o", bundle)

        assert "2 tools, 2 tested" in report
        assert "WRITES    POST /repos/{owner}/{repo}/pulls  (repoCreatePullRequest; granted)" in report
        assert f"real responses from {gitea.host}" in exported.stderr

        succeeded(run_cli(second, "release", "import", bundle, "--accept"))
        arguments = json.dumps({"org": "acme", "repo": "monorepo"})
        called = run_cli(
            second, "call", "owners", "findOrphanedFiles", arguments, "--json", NL_FORGE_TOKEN=token
        )

        assert sorted(file["path"] for file in json.loads(succeeded(called))["result"]) == ORPHANED_FILES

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
