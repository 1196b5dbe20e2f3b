"""`tinsmith freeze` and `unfreeze`."""

import typer

from tinsmith.cli.client import connect, route
from tinsmith.cli.output import Json, WorkspaceId, counted, say, show_json

app = typer.Typer()


@app.command()
def freeze(workspace: WorkspaceId, as_json: Json = False) -> None:
    """Make the draft a read-only release."""
    with connect() as client:
        release = client.post(route("workspaces", workspace, "freeze"))
    if as_json:
        show_json(release)
    else:
        say(f"Froze {workspace}@{release['release']}, with {counted(len(release['tools']), 'tool')}.")
        say(f"sha256 {release['digest']}")


@app.command()
def unfreeze(workspace: WorkspaceId, as_json: Json = False) -> None:
    """Edit the draft again. The active release goes on serving."""
    with connect() as client:
        state = client.post(route("workspaces", workspace, "unfreeze"))
    show_json(state) if as_json else say(f"{workspace} is a draft again.")
