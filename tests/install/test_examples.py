import tomllib

import pytest

from tests.install.checkout import ROOT, tracked


def test_a_copy_keeps_the_examples_files_and_settings_and_adds_the_rules_given(server):
    done = server.cli("new", "my-benchmark", "--example", "benchmark", "--allow", "127.0.0.1:9")
    assert done.returncode == 0, done.stderr

    original, copy = ROOT / "workspaces/benchmark", server.home / "workspaces/my-benchmark"
    script = "evals/api-orders/check.js"
    assert (copy / script).read_bytes() == (original / script).read_bytes()
    before, after = (tomllib.loads((folder / "tinsmith.toml").read_text()) for folder in (original, copy))
    assert after == before | {"allow": [*before.get("allow", []), "127.0.0.1:9"]}


@pytest.mark.parametrize("name", ["benchmarks", "", "..", "benchmark/evals"])
def test_an_unknown_example_lists_the_real_ones_and_creates_nothing(server, name):
    answer = server.http.post("/workspaces", json={"id": "never-made", "example": name})
    assert answer.status_code == 404
    assert all(path.split("/")[1] in answer.json()["error"]["hint"] for path in tracked("workspaces"))
    assert not (server.home / "workspaces/never-made").exists()


def test_an_example_never_overwrites_a_workspace(server):
    workspace = server.workspace({"tools.js": "// mine"})
    answer = server.http.post("/workspaces", json={"id": workspace.id, "example": "log-triage"})
    assert answer.status_code == 409
    assert workspace.read("tools.js") == "// mine"
