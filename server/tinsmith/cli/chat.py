"""`tinsmith chat` and `call`."""

import json
import sys
from typing import Annotated

import typer

from tinsmith.cli.client import connect, route
from tinsmith.cli.output import Json, WorkspaceId, say, show_json
from tinsmith.cli.watching import Shape, Watcher, conclude

app = typer.Typer()
Rehearse = Annotated[
    bool, typer.Option("--rehearse", help="Send no writes: answer them from the spec, and list them.")
]


@app.command()
def chat(
    workspace: WorkspaceId,
    message: Annotated[str | None, typer.Argument(help="Without one, messages are read at a prompt.")] = None,
    conversation: Annotated[str | None, typer.Option(help="Go on with this conversation.")] = None,
    rehearse: Rehearse = False,
    as_json: Json = False,
) -> None:
    """Talk to a workspace's agent."""
    with connect() as client:

        def send(text: str) -> Shape:
            body = {"message": text, "conversation": conversation, "rehearse": rehearse, "stream": True}
            events = client.events("POST", route("workspaces", workspace, "chat"), json=body)
            return Watcher(client, quiet=as_json, ask=not as_json).watch(events)

        if message is not None:
            raise typer.Exit(conclude(send(message), as_json=as_json))
        client.get(route("workspaces", workspace))
        status = 0
        while (text := _next_message()) is not None:
            run = send(text)
            conversation, status = run["conversation"], conclude(run, as_json=as_json)
        if conversation:
            say(f"\nGo on later with --conversation {conversation}", aside=True, dim=True)
        raise typer.Exit(status)


@app.command()
def call(
    workspace: WorkspaceId,
    tool: str,
    arguments: Annotated[
        str, typer.Argument(metavar="[JSON]", help="An object; - reads standard input.")
    ] = "{}",
    rehearse: Rehearse = False,
    as_json: Json = False,
) -> None:
    """Run one tool, with no model."""
    body = sys.stdin.buffer.read() if arguments == "-" else arguments.encode(errors="surrogateescape")
    with connect() as client:
        path = route("workspaces", workspace, "tools", tool)
        answer = client.send("POST", path, content=body, params={"rehearse": rehearse}).json()
        if as_json:
            show_json(answer)
            raise typer.Exit(0 if answer["ok"] else 3 if answer["approval"] else 1)
        watcher = Watcher(client, quiet=True)
        run = watcher.watch(watcher.events(answer["run"]))
    for line in run["logs"]:
        say(line, aside=True, dim=True)
    if run["status"] == "succeeded":
        output = run["output"]
        say(
            output.removesuffix("\n")
            if isinstance(output, str)
            else json.dumps(output, indent=2, ensure_ascii=False)
        )
    raise typer.Exit(conclude(run))


def _next_message() -> str | None:
    try:
        return str(typer.prompt("\nyou", prompt_suffix="> ", err=True))
    except typer.Abort:
        return None
