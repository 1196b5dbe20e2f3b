"""Installs into clean environments outside the checkout, and uses the result as a new user would."""

import re
import sys
import zipfile

import pytest

from tests.install.checkout import ROOT, UV, run, tracked
from tests.support.server import Server

pytestmark = [pytest.mark.stress, pytest.mark.timeout(900)]
PLACES = {"server/": "", "sandbox/": "", "workspaces/": "tinsmith/examples/"}


def install(folder, *what):
    run(*UV, "venv", "--python", sys.executable, folder / "venv", cwd=folder)
    run(*UV, "pip", "install", "--python", folder / "venv", *what, cwd=folder)
    return folder / "venv/bin/tinsmith"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of the source archive, so that is checked too."""
    dist = tmp_path_factory.mktemp("dist")
    run(*UV, "build", "--out-dir", dist, ROOT)
    return next(dist.glob("*.whl"))


@pytest.fixture(scope="module")
def tinsmith(wheel, tmp_path_factory):
    """From the wheel, with each dependency at its lower bound."""
    lowest = ["--resolution", "lowest-direct", "--requirements", ROOT / "pyproject.toml"]
    return install(tmp_path_factory.mktemp("lowest"), wheel, *lowest)


def test_the_wheel_holds_every_file(wheel):
    wanted = {
        place + path.removeprefix(folder) for folder, place in PLACES.items() for path in tracked(folder)
    }
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()


def test_a_persons_own_workspaces_and_data_do_not_ship(tmp_path):
    run("git", "clone", ROOT, tmp_path / "clone")
    for path in ("workspaces/mine/private.md", "workspaces/benchmark/data/private.md"):
        (tmp_path / "clone" / path).parent.mkdir()
        (tmp_path / "clone" / path).touch()
    run(*UV, "build", "--wheel", "--out-dir", tmp_path, tmp_path / "clone")
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as archive:
        assert [name for name in archive.namelist() if name.endswith("private.md")] == []


def test_the_demo_passes_from_the_wheel(tinsmith, tmp_path):
    assert "is refused" in run(tinsmith, "demo", "--exit", cwd=tmp_path)


def test_the_benchmark_and_the_pages_work_from_the_wheel(tinsmith, tmp_path):
    with Server(tmp_path / "home", command=[tinsmith, "serve"]) as server:

        def command(*words):
            return run(tinsmith, *words, env=server.variables, cwd=tmp_path)

        command("new", "benchmark", "--example", "benchmark")
        assert "2 of 2 evals" in command("eval", "benchmark", "api-orders", "data-sales", "--check")

        page = server.http.get("/", follow_redirects=True).raise_for_status().text
        assert "benchmark" in page
        assets = re.findall(r'"(/ui/static/[^"]+)"', page)
        assert {server.http.get(asset).status_code for asset in assets} == {200}


def test_the_demo_passes_from_a_git_url(tmp_path):
    tinsmith = install(tmp_path, f"git+{ROOT.as_uri()}")
    assert "is refused" in run(tinsmith, "demo", "--exit", cwd=tmp_path)
