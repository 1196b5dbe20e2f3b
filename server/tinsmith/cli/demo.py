"""`tinsmith demo`."""

from __future__ import annotations

import os
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tinsmith.cli.client import Client, client_of, route
from tinsmith.cli.output import counted, say
from tinsmith.cli.serve import announce
from tinsmith.cli.spec_sources import SpecArgument
from tinsmith.cli.specs import add_spec, show_added
from tinsmith.cli.watching import RunPrinter, Shape, conclude
from tinsmith.errors import Conflict, TinsmithError

if TYPE_CHECKING:
    from tinsmith.demo.server import DemoServer
    from tinsmith.home import Home

app = typer.Typer()
WORKSPACE = "codeowners"


@app.command()
def demo(
    exit_after: Annotated[bool, typer.Option("--exit", help="Stop when the story ends.")] = False,
    port: Annotated[
        int | None, typer.Option(help="Default: 8000, or any free port if that is taken.")
    ] = None,
) -> None:
    """Watch an agent write its tools and be frozen, in a throwaway home."""
    import asyncio
    from tempfile import TemporaryDirectory

    from tinsmith import server
    from tinsmith.config import Config
    from tinsmith.demo.server import DemoServer

    demo_server, plays = DemoServer(os.environ), []

    async def play(home: Home, url: str) -> None:
        try:
            with client_of(url, home.config.token) as client:
                await asyncio.to_thread(_tell_story, client, demo_server)
        except Exception:
            signal.raise_signal(signal.SIGTERM)
            raise
        if exit_after:
            signal.raise_signal(signal.SIGTERM)
        else:
            say(f"\nThe workspace is in {home.workspaces.root / WORKSPACE}, until you press Ctrl-C.")
            announce(home.config, url)

    async def ready(home: Home, url: str) -> None:
        await demo_server.open(home)
        plays.append(asyncio.create_task(play(home, url)))

    with TemporaryDirectory(prefix="tinsmith-demo-") as folder:
        config = Config(Path(folder), demo_server.environ)
        try:
            server.serve(config, "127.0.0.1", port if port is not None else 0 if exit_after else 8000, ready)
        except Conflict as error:
            if port is not None or error.code != "cannot_listen":
                raise
            server.serve(config, "127.0.0.1", 0, ready)
    if not plays[0].cancelled():
        plays[0].result()


class _AnsweringPrinter(RunPrinter):
    def answer(self, approval: Shape) -> bool:
        from tinsmith.cli import plans

        plans.show_approval(plans.fetch(self.client, approval["id"]))
        rule = approval["rule"] if not (approval["plain"] or approval["bind"]) else None
        decision = "plan" if rule else "deny"
        told = f"allow the plan's {counted(len(approval['plan']), 'write')}" if rule else "deny"
        say(f"    The demo answers for you: {told}", aside=True, fg="yellow")
        self.client.post(route("approvals", approval["id"]), {"decision": decision})
        return True


def _tell_story(client: Client, demo_server: DemoServer) -> None:
    from importlib.resources import files

    from tinsmith.demo.replay import QUESTION, TASK
    from tinsmith.demo.server import SECRET

    def chat(message: str) -> None:
        say(f"you> {message}")
        events = client.events(
            "POST", route("workspaces", WORKSPACE, "chat"), json={"message": message, "stream": True}
        )
        run = _AnsweringPrinter(client, ask=True).watch(events)
        if run["status"] != "succeeded":
            raise typer.Exit(conclude(run))

    if demo_server.replayed:
        say(
            "The model's side is REPLAYED from a script; set TINSMITH_MODEL for a live one.",
            fg="yellow",
            bold=True,
        )
    say("The API is a stand-in on this machine. The sandbox, the requests and the freeze are real.")

    _heading("1. Drop a spec into a workspace")
    client.post("/workspaces", {"id": WORKSPACE, "allow": [demo_server.host], "secrets": [SECRET]})
    spec = SpecArgument(
        "forge.yaml", files("tinsmith.demo").joinpath("forge.yaml").read_bytes(), demo_server.api
    )
    show_added(add_spec(client, WORKSPACE, spec))

    _heading("2. Chat: the agent writes its tools")
    chat(TASK)
    if not demo_server.forge.pulls:
        raise TinsmithError(
            "demo_failed", "The agent opened no pull request.", "Try again, or try another model."
        )
    for pull in demo_server.forge.pulls:
        changed = counted(pull["changed_files"], "file")
        say(f"The forge now has pull request #{pull['number']}, changing {changed}.")

    _heading("3. Freeze it")
    release = client.post(route("workspaces", WORKSPACE, "freeze"))
    say(f"{WORKSPACE}@{release['release']}, sha256 {release['digest']}")
    for tool in release["tools"]:
        writes = ", ".join(tool["writes"]) or "nothing"
        say(f"  {tool['name']}: {'tested' if tool['tested'] else 'untested'}; may write {writes}")

    _heading("4. The frozen agent answers with its saved tools, and cannot write new ones")
    chat(QUESTION)
    attempt = client.post(
        route("workspaces", WORKSPACE, "tools", "write"), {"path": "tools.js", "content": ""}
    )
    if attempt["ok"]:
        raise TinsmithError("demo_failed", "A frozen workspace was changed.")
    say(f"Overwriting tools.js is refused: {attempt['error']['message']}")


def _heading(text: str) -> None:
    say(f"\n{text}", bold=True)
