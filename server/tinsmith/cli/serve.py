"""`tinsmith serve`."""

from __future__ import annotations

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tinsmith.cli.output import say
from tinsmith.cli.release_report import Mappings, show_missing, show_moves

if TYPE_CHECKING:
    from tinsmith.config import Config
    from tinsmith.home import Home

app = typer.Typer()
Port = Annotated[int, typer.Option(help="0 takes any free port.")]


@app.command()
def serve(
    home: Annotated[Path | None, typer.Option(help="The home (default: TINSMITH_HOME, or here).")] = None,
    host: str = "127.0.0.1",
    port: Port = 8000,
    frozen: Annotated[
        Path | None, typer.Option(exists=True, help="A folder or a bundle to serve read-only.")
    ] = None,
    accept: Annotated[bool, typer.Option("--accept", help="Grant what the --frozen bundle needs.")] = False,
    mappings: Mappings = None,
) -> None:
    """Serve a home over HTTP."""
    gc.disable()  # until the server is up: imports make little garbage, and looking for it adds a fifth
    from tinsmith import server
    from tinsmith.config import Config

    async def ready(opened: Home, url: str) -> None:
        if frozen:
            from tinsmith.releases.deploy import serve_frozen

            report = await serve_frozen(opened, frozen, accept=accept, mappings=mappings or ())
            say(f"Serving {report.workspace}@{report.release}, read-only.")
            show_moves(shown := report.model_dump())
            show_missing(shown)
        announce(opened.config, url)
        gc.freeze()  # what has been imported need never be scanned
        gc.enable()

    server.serve(Config.load(home), host, port, ready)


def announce(config: Config, url: str) -> None:
    # A token that the operator chose is theirs to keep out of logs.
    login = "" if config.environ.get("TINSMITH_TOKEN") else f"/?token={config.token}"
    say(f"Tinsmith is at {config.public_url or url}{login}")
