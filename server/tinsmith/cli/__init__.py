"""The `tinsmith` command. Its modules import the server only inside commands, so that `--help` is quick."""

import gc
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from tinsmith.cli import (
    chat,
    demo,
    doctor,
    evals,
    improve,
    loops,
    maintenance,
    mcp,
    people,
    releases,
    runs,
    serve,
    specs,
    tools,
    workflows,
    workspaces,
)
from tinsmith.cli.output import show_error
from tinsmith.errors import TinsmithError

app = typer.Typer(
    help="A server where an agent writes, tests and freezes its own API tools.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (
    serve,
    demo,
    doctor,
    workspaces,
    specs,
    chat,
    tools,
    releases,
    runs,
    evals,
    workflows,
    loops,
    improve,
    mcp,
    people,
    maintenance,
):
    app.add_typer(module.app)


@app.callback()
def choose_home(
    home: Annotated[Path | None, typer.Option(help="The home (default: TINSMITH_HOME, or here).")] = None,
) -> None:
    if home:
        os.environ["TINSMITH_HOME"] = str(home)


def main() -> None:
    gc.freeze()  # what has been imported is never garbage
    gc.set_threshold(10_000)  # more than a module or the calls in flight make, so that little is scanned
    try:
        app(prog_name="tinsmith")
    except TinsmithError as error:
        show_error(error, as_json="--json" in sys.argv)
        sys.exit(1)
