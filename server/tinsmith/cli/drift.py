"""`tinsmith drift`, and the `--live` and `--repair` of `tinsmith test`."""

from typing import Any

import typer

from tinsmith.cli.client import connect, route
from tinsmith.cli.output import Json, WorkspaceId, counted, say, show_json, show_table
from tinsmith.cli.proposals import show_proposal
from tinsmith.errors import TinsmithError

app = typer.Typer()


@app.command()
def drift(workspace: WorkspaceId, as_json: Json = False) -> None:
    """Name the tools whose operations differ in today's specs. It fails if one of them breaks."""
    with connect() as client:
        changes = client.get(route("workspaces", workspace, "drift"))
        specs = client.get(route("workspaces", workspace.partition("@")[0], "specs"))
    if as_json:
        show_json(changes)
    else:
        checked = [each for each in changes if each["checked"]]
        _show_changes(checked, "No operation that the tools use has changed.")
    for note in dict.fromkeys(f"{each['change']} {each['why']}" for each in changes if not each["checked"]):
        say(f"not checked: {note}", aside=as_json, fg="yellow")
    for name in (each["name"] for each in specs if "://" not in (each["source"] or "")):
        say(f"{name} has no URL to fetch it from, so its saved copy was used.", aside=True, dim=True)
    _fail_if_broken(changes)


def check_live(workspace: str, *, as_json: bool) -> None:
    with connect() as client:
        report = client.post(route("workspaces", workspace, "test", "live"))
    if as_json:
        show_json(report)
    else:
        say(f"Repeated {report['repeated']} of {counted(report['recorded'], 'recorded read')}.")
        if report["repeated"]:
            _show_changes(report["changes"], "No response has changed its shape.")
        for problem in report["unchecked"]:
            say(f"not checked: {problem}", fg="yellow")
    _fail_if_broken(report["changes"])
    if report["unreachable"]:
        raise typer.Exit(1)


def repair_tools(workspace: str, *, as_json: bool) -> None:
    with connect() as client:
        run = client.post(route("workspaces", workspace, "repair"))
        if run["status"] != "succeeded":
            unfinished = {"code": run["status"], "message": f"The repair, {run['id']}, is {run['status']}."}
            raise TinsmithError(**run["error"] or unfinished)
        made = run["output"]["proposal"]
        proposal = made and client.get(route("proposals", made))
    if as_json:
        show_json({**run["output"], "run": run["id"], "proposal": proposal})
    else:
        show_proposal(proposal) if proposal else say(run["output"]["summary"])
    if run["verdict"] == "rejected":
        raise typer.Exit(1)


def _show_changes(changes: list[dict[str, Any]], empty: str) -> None:
    rows = (
        (
            each["tool"],
            "BREAKS" if each["breaking"] else "",
            each["operation"],
            f"{each['change']} {each['why']}",
        )
        for each in changes
    )
    show_table(("Tool", "", "Operation", "Change"), rows, empty=empty)


def _fail_if_broken(changes: list[dict[str, Any]]) -> None:
    if any(change["breaking"] or change["unreachable"] for change in changes):
        raise typer.Exit(1)
