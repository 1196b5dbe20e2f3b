"""The `tinsmith` command. Its modules import the server only inside commands, so that `--help` is quick."""

import gc
import os
import sys
from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer

from tinsmith.cli import (
    chat,
    demo,
    doctor,
    evals,
    granting,
    improve,
    loops,
    maintenance,
    mcp,
    notify,
    packages,
    people,
    releases,
    runs,
    serve,
    specs,
    tools,
    workflows,
    workspaces,
)
from tinsmith.cli.output import say, show_error
from tinsmith.errors import TinsmithError

app = typer.Typer(
    help="A server where an agent writes, tests and freezes its own API tools.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (
    serve,
    demo,
    doctor,
    workspaces,
    specs,
    granting,
    chat,
    tools,
    packages,
    releases,
    runs,
    evals,
    workflows,
    loops,
    notify,
    improve,
    mcp,
    people,
    maintenance,
):
    app.add_typer(module.app)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"tinsmith {version('tinsmith')}")
        raise typer.Exit


@app.callback()
def choose_home(
    home: Annotated[Path | None, typer.Option(help="The home (default: TINSMITH_HOME, or here).")] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    if home:
        os.environ["TINSMITH_HOME"] = str(home)


def _home_first(words: list[str]) -> list[str]:
    """`--home` is an option of `tinsmith` itself, but people also write it after the command."""
    for at, word in enumerate(takewhile(lambda word: word != "--", words)):
        end = at + (2 if word == "--home" else 1)
        if word.partition("=")[0] == "--home" and end <= len(words):
            return words[at:end] + words[:at] + words[end:]
    return words


def main() -> None:
    gc.freeze()  # what has been imported is never garbage
    gc.set_threshold(10_000)  # more than a module or the calls in flight make, so that little is scanned
    try:
        app(_home_first(sys.argv[1:]), prog_name="tinsmith")
    except TinsmithError as error:
        show_error(error, as_json="--json" in sys.argv)
        sys.exit(1)
