"""`tinsmith runs`, `cancel`, `approvals`, `approve` and `audit`."""

import time
from typing import Annotated

import typer

from tinsmith.cli.client import connect, route
from tinsmith.cli.output import Json, say, show_json, show_table
from tinsmith.cli.watching import Watcher, conclude

app = typer.Typer()
Workspace = Annotated[str | None, typer.Option(help="Only this workspace's.")]


@app.command()
def runs(workspace: Workspace = None, limit: int = 20, as_json: Json = False) -> None:
    """List runs, newest first."""
    with connect() as client:
        found = client.get("/runs", workspace=workspace, limit=limit)
    if as_json:
        show_json(found)
    else:
        rows = (
            (run["id"], when(run["created"]), run["workspace"], run["kind"], run["status"]) for run in found
        )
        show_table(("run", "started", "workspace", "kind", "status"), rows, empty="No runs yet.")


@app.command()
def cancel(run: str, as_json: Json = False) -> None:
    """Cancel a run."""
    with connect() as client:
        ended = client.post(route("runs", run, "cancel"))
    show_json(ended) if as_json else say(f"{run} is {ended['status']}.")


@app.command()
def approvals(workspace: Workspace = None, as_json: Json = False) -> None:
    """List what waits for a person."""
    with connect() as client:
        found = client.get("/approvals", workspace=workspace)
    if as_json:
        show_json(found)
    else:
        rows = (
            (ask["id"], ask["workspace"], ask["caller"], ask["method"], ask["url"] or ask["reason"])
            for ask in found
        )
        show_table(("approval", "workspace", "caller", "method", "request"), rows, empty="Nothing waits.")


@app.command()
def approve(
    approval: str,
    always: Annotated[bool, typer.Option("--always", help="Also add a rule to the settings.")] = False,
    rule: Annotated[str | None, typer.Option(help="With --always: this rule, not the proposed one.")] = None,
    deny: Annotated[
        str | None, typer.Option(metavar="REASON", help="Refuse it, and tell the agent why.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Answer an approval, and follow its run."""
    decision = "deny" if deny is not None else "always" if always else "once"
    with connect() as client:
        decided = client.post(
            route("approvals", approval), {"decision": decision, "reason": deny, "rule": rule}
        )
        watcher = Watcher(client, quiet=True)
        run = watcher.watch(watcher.events(decided["run"]))
    if run["output"] and not as_json:
        say(run["output"]) if isinstance(run["output"], str) else show_json(run["output"])
    raise typer.Exit(conclude(run, as_json=as_json))


@app.command()
def audit(
    workspace: Workspace = None,
    run: str | None = None,
    host: str | None = None,
    limit: int = 50,
    as_json: Json = False,
) -> None:
    """List outbound requests, refused ones too, newest first."""
    with connect() as client:
        found = client.get("/audit", workspace=workspace, run=run, host=host, limit=limit)
    if as_json:
        show_json(found)
    else:
        columns = ("caller", "tool", "decision", "status", "method", "url")
        show_table(("time", *columns), ((when(row["time"]), *map(row.get, columns)) for row in found))


def when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))
