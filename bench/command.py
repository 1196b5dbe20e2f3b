"""`tinsmith --help`, against a Python that only imports typer and rich."""

import subprocess
import sys
from functools import partial

from bench.harness import Ratio, medians
from tests.support.server import TINSMITH


def measure() -> list[Ratio]:
    commands = [*TINSMITH, "--help"], [sys.executable, "-c", "import typer, rich"]
    rivals = [partial(subprocess.check_output, command) for command in commands]
    medians(*rivals, rounds=1)  # fills their caches
    ours, imports = medians(*rivals, rounds=15)
    detail = f"{ours * 1e3:.0f} ms against {imports * 1e3:.0f} ms"
    return [Ratio("tinsmith --help, against importing typer and rich", ours / imports, detail, at_most=1.5)]
