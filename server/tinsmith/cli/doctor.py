"""`tinsmith doctor`."""

import typer

from tinsmith.cli.client import connect
from tinsmith.cli.output import Json, say, show_json

app = typer.Typer()
_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@app.command()
def doctor(as_json: Json = False) -> None:
    """Check Deno, the sandbox's walls, the model, the database, the certificates and the settings."""
    findings = _examine()
    if as_json:
        show_json(findings)
    for finding in () if as_json else findings:
        say(f"{finding['status']:8}", newline=False, fg=_COLOURS[finding["status"]])
        say(f"{finding['check']}: {finding['detail']}")
    raise typer.Exit(any(finding["status"] == "failed" for finding in findings))


def _examine() -> list[dict[str, str]]:
    """A running server examines itself, since its variables are the ones that count.

    With none, the home is opened here, so that a home which no server can open still gets a diagnosis.
    """
    from tinsmith.config import Config

    config = Config.load()
    if config.environ.get("TINSMITH_URL") or config.server_url():
        with connect() as client:
            detail = f"{client.http.base_url} is running, so these checks are of it and its variables"
            return [{"check": "server", "status": "ok", "detail": detail}, *client.post("/doctor")]

    import asyncio

    from tinsmith.app import open_home
    from tinsmith.service.doctor import examine

    return [finding.model_dump() for finding in asyncio.run(examine(open_home(config)))]
