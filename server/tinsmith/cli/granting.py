"""`tinsmith allow`."""

from typing import Annotated

import typer

from tinsmith.cli.client import connect, route
from tinsmith.cli.output import Json, say, show_json

app = typer.Typer()


@app.command()
def allow(
    workspace: Annotated[str, typer.Argument(metavar="ID")],
    rule: Annotated[str, typer.Argument(help='A host, or a write such as "POST api.example.com/pets/*".')],
    tool: Annotated[str | None, typer.Option(help="Grant the write only to this released tool.")] = None,
    as_json: Json = False,
) -> None:
    """Let a workspace read from a host, or send a write without asking."""
    with connect() as client:
        added = client.post(route("workspaces", workspace, "rules"), {"rule": rule, "tool": tool})
    if as_json:
        show_json(added)
    elif tool:
        say(f"Added the rule for {tool}. It counts at once in every release.")
    else:
        say(f"Added {added['rule']} to `allow`. It counts at once.")
