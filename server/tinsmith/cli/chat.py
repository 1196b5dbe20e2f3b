"""`tinsmith chat` and `call`."""

import os
from itertools import chain, count
from pathlib import Path
from typing import Annotated

import typer

from tinsmith.cli.client import Client, connect, json_body, route
from tinsmith.cli.output import Json, WorkspaceId, say, show_json, write_output
from tinsmith.cli.watching import WAITING_EXIT, RunPrinter, Shape, conclude, show_output

app = typer.Typer()
Rehearse = Annotated[
    bool, typer.Option("--rehearse", help="Send no writes: answer them from the spec, and list them.")
]
Save = Annotated[Path | None, typer.Option(file_okay=False, help="Download the files that it makes to here.")]


@app.command()
def chat(
    workspace: WorkspaceId,
    message: Annotated[str | None, typer.Argument(help="Without one, messages are read at a prompt.")] = None,
    conversation: Annotated[str | None, typer.Option(help="Go on with this conversation.")] = None,
    attach: Annotated[
        list[Path] | None,
        typer.Option(exists=True, dir_okay=False, help="Send this file with the first message. Repeatable."),
    ] = None,
    save: Save = None,
    rehearse: Rehearse = False,
    as_json: Json = False,
) -> None:
    """Talk to a workspace's agent."""
    unsent = list(attach or ())
    if unsent and not conversation:
        conversation = f"conv_{os.urandom(12).hex()}"
    with connect() as client:

        def send(text: str) -> Shape:
            attachments = [_upload(client, _files_of(workspace, conversation), file) for file in unsent]
            unsent.clear()
            body = {"message": text, "conversation": conversation, "rehearse": rehearse, "stream": True}
            events = client.events(
                "POST", route("workspaces", workspace, "chat"), json={**body, "attachments": attachments}
            )
            run = RunPrinter(client, quiet=as_json, ask=not as_json).watch(events)
            place = _files_of(workspace, run["conversation"])
            made = {entry["path"]: entry for entry in client.get(place, since=run["created"], limit=10_000)}
            _list_or_save(client, place, made, save)
            return run

        if message is not None:
            raise typer.Exit(conclude(send(message), as_json=as_json))
        client.get(route("workspaces", workspace))
        status = 0
        price_notes: list[Shape] = []
        while (text := _next_message()) is not None:
            run = send(text)
            if not as_json:  # an unknown price is news only once
                run["notes"] = [note for note in run["notes"] if note not in price_notes]
                price_notes += [note for note in run["notes"] if note["code"] == "unknown_price"]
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
    save: Save = None,
    rehearse: Rehearse = False,
    as_json: Json = False,
) -> None:
    """Run one tool, with no model."""
    body = json_body(arguments)
    with connect() as client:
        path = route("workspaces", workspace, "tools", tool)
        answer = client.send("POST", path, content=body, params={"rehearse": rehearse}).json()
        if as_json:
            show_json(answer)
            if save:
                _list_or_save(client, route("runs", answer["run"], "files"), answer["files"], save)
            raise typer.Exit(0 if answer["ok"] else WAITING_EXIT if answer["approval"] else 1)
        watcher = RunPrinter(client, quiet=True)
        run = watcher.watch(watcher.events(answer["run"]))
        show_output(run)
        _list_or_save(client, route("runs", run["id"], "files"), run["files"], save)
    raise typer.Exit(conclude(run))


def _files_of(workspace: str, conversation: str | None) -> str:
    return route("workspaces", workspace, "conversations", conversation, "files")


def _upload(client: Client, place: str, file: Path) -> str:
    with file.open("rb") as content:
        return str(client.send("PUT", place + route(file.name), content=content).json()["path"])


def _list_or_save(client: Client, place: str, files: dict[str, Shape], folder: Path | None) -> None:
    """Name the files that a run made, or download them. No file that is here already is replaced."""
    for path, entry in files.items():
        if folder is None:
            say(f"file: {path} ({entry['size']:,} bytes)", aside=True, dim=True)
            continue
        wanted = folder / Path(path).name
        names = chain([wanted], (wanted.with_stem(f"{wanted.stem}-{number}") for number in count(2)))
        target = next(name for name in names if not name.exists())
        folder.mkdir(parents=True, exist_ok=True)
        write_output(target, client.send("GET", place + route(*path.split("/"))).content)
        say(f"saved: {target}", aside=True)


def _next_message() -> str | None:
    try:
        return str(typer.prompt("\nyou", prompt_suffix="> ", err=True))
    except typer.Abort:
        return None
