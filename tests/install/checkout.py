"""The checkout that is installed, and how the tests run what came of it."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.server import environment

ROOT = Path(__file__).resolve().parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
UV = [sys.executable, "-m", "uv"]


def run(*command, env=None, **options):
    """The output of a command that must succeed."""
    done = subprocess.run(
        command,
        env=env or environment(PYTHONPATH=""),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        **options,
    )
    assert done.returncode == 0, f"{command}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout


def tracked(*paths):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("Install git, and run this in a clone.")
    return run("git", "ls-files", "-z", *paths, cwd=ROOT).split("\0")[:-1]
