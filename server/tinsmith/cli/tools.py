"""`tinsmith test`, `library` and `history`."""

from textwrap import indent
from typing import Annotated

import typer

from tinsmith.cli.client import Client, connect, route
from tinsmith.cli.drift import check_live, repair_tools
from tinsmith.cli.output import Json, WorkspaceId, counted, note_if_cut, say, show_diff, show_json, show_table
from tinsmith.cli.watching import RunPrinter, Shape, conclude
from tinsmith.wording import local_time

app = typer.Typer()
library = typer.Typer(help="Tested tools that code can import.", no_args_is_help=True)
history = typer.Typer(help="Changes to a workspace's code and prompt.", no_args_is_help=True)
app.add_typer(library, name="library")
app.add_typer(history, name="history")
Number = Annotated[int, typer.Argument(metavar="NUMBER", help="A change, as `history list` numbers it.")]
_MARGIN = " " * 10


@app.command("test")
def run_tests(
    workspace: WorkspaceId,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[TEST]...", help="With --rerecord: only these.")
    ] = None,
    rerecord: Annotated[bool, typer.Option("--rerecord", help="Record again, from the real APIs.")] = False,
    send_writes: Annotated[
        bool, typer.Option("--send-writes", help="The tests being recorded really send their writes.")
    ] = False,
    live: Annotated[
        bool, typer.Option("--live", help="Repeat the recorded reads, and compare shapes.")
    ] = False,
    repair: Annotated[bool, typer.Option("--repair", help="Have the agent propose a repair.")] = False,
    as_json: Json = False,
) -> None:
    """Run tools.test.js: record the new tests, and replay the others."""
    if names and not rerecord:
        raise typer.BadParameter("Tests are named only to --rerecord them.")
    if live or repair:
        if rerecord or send_writes:
            raise typer.BadParameter("--live and --repair do not go with --rerecord or --send-writes.")
        return (repair_tools if repair else check_live)(workspace, as_json=as_json)
    with connect() as client:
        options = {"rerecord": names or rerecord, "send_writes": send_writes}
        report = client.post(route("workspaces", workspace, "test"), options)
        if report["approval"]:
            report |= _once_answered(client, report["run"], as_json) | {"approval": None}
    show_json(report) if as_json else show_report(report, send_writes)
    raise typer.Exit(1 if report["failed"] else 0)


def _once_answered(client: Client, run_id: str, as_json: bool) -> Shape:
    watcher = RunPrinter(client, quiet=True)
    run = watcher.watch(watcher.events(run_id))
    if run["status"] != "succeeded":
        raise typer.Exit(conclude(run, as_json=as_json))
    report: Shape = run["output"]
    return report


def show_report(report: Shape, send_writes: bool) -> None:
    for test in report["tests"]:
        say("ok      " if test["ok"] else "FAILED  ", newline=False, fg="green" if test["ok"] else "red")
        say(test["name"] + " (recorded)" * test["recorded"] + " (from a real call)" * bool(test["real_call"]))
        for write in test["writes"]:
            fate = _fate(write, sent=send_writes and test["recorded"])
            _, mark, operations = write["rule"].partition("#")
            say(f"{_MARGIN}{fate}: {write['method']} {write['url']}{mark}{operations}", dim=True)
        for line in test["logs"]:
            say(indent(line, _MARGIN), dim=True)
        if error := test["error"]:
            place = f"{error['file']}:{error['line']}: " if error.get("line") else ""
            say(indent(place + error["message"].strip(), _MARGIN), fg="red")
            if error["hint"]:
                say(indent(f"hint: {error['hint']}", _MARGIN))
    if report["tools"]:
        say()
        rows = [(tool["name"], _verdict(tool)) for tool in report["tools"]]
        show_table(("TOOL", "TESTED"), rows)
    for rule in report["untested_writes"]:
        say(f"The workspace has made this write, and no test does: {rule}", fg="yellow")
    ignored = f", {report['ignored']} ignored" if report["ignored"] else ""
    tested = (
        f"{sum(tool['tested'] for tool in report['tools'])} of {counted(len(report['tools']), 'tool')} tested"
    )
    say(f"\n{report['passed']} passed, {report['failed']} failed{ignored}; {tested}.")


def _fate(write: Shape, *, sent: bool) -> str:
    if write["rehearsed"]:
        return "rehearsed, not sent"
    return "sent for real, and recorded" if sent else "replayed, not sent"


def _verdict(tool: Shape) -> str:
    if tool["not_in_library"]:
        return f"yes, but left out of the library: {tool['not_in_library']}"
    return "yes" if tool["tested"] else f"no: {tool['reason']}"


@library.command("list")
def list_library(
    workspace: WorkspaceId,
    query: Annotated[str, typer.Argument(help="Plain words to rank by.")] = "",
    as_json: Json = False,
) -> None:
    """The tools that a workspace may import."""
    with connect() as client:
        found = client.get(route("workspaces", workspace, "library"), q=query, limit=10_000)
    rows = [(e["path"], e["version"], e["provenance"]["workspace"], e["tool"]["description"]) for e in found]
    show_json(found) if as_json else show_table(("IMPORT", "VERSION", "FROM", "DESCRIPTION"), rows)


@library.command("versions")
def list_versions(workspace: WorkspaceId, name: str, as_json: Json = False) -> None:
    """Every version of a workspace's own tool, and where it came from."""
    with connect() as client:
        found = client.get(route("workspaces", workspace, "library", name, "versions"))
    rows = [
        (
            e["version"],
            e["digest"][:16],
            local_time(e["created"]),
            *map(e["provenance"].get, ("run", "model", "task")),
        )
        for e in found
    ]
    show_json(found) if as_json else show_table(("VERSION", "DIGEST", "TESTED", "RUN", "MODEL", "TASK"), rows)


@library.command("update")
def update_pins(
    workspace: WorkspaceId,
    name: Annotated[str | None, typer.Argument(help="One tool (default: all).")] = None,
    as_json: Json = False,
) -> None:
    """Pin the newest versions of the tools that a workspace imports."""
    with connect() as client:
        path = route("workspaces", workspace, "library", "update")
        moved = client.send("POST", path, params={"name": name} if name else {}).json()
    if as_json:
        show_json(moved)
    else:
        say(f"Updated {', '.join(moved)}. Run the tests again." if moved else "Nothing to update.")


@library.command("remove")
def remove_pin(workspace: WorkspaceId, name: str) -> None:
    """Remove the copy of a tool that a workspace no longer imports."""
    with connect() as client:
        client.send("DELETE", route("workspaces", workspace, "pins", name))
    say(f"{workspace} no longer has a copy of {name}.")


@history.command("list")
def list_changes(
    workspace: WorkspaceId,
    path: Annotated[str | None, typer.Option(help="Only this file.")] = None,
    limit: int = 30,
    as_json: Json = False,
) -> None:
    """The newest changes first."""
    with connect() as client:
        found = client.get(route("workspaces", workspace, "history"), limit=limit, path=path)
    rows = [
        (
            c["number"],
            local_time(c["time"]),
            c["path"] + ("" if c["digest"] else " (removed)"),
            c["author"] or "(on disk)",
            c["run"],
        )
        for c in found
    ]
    show_json(found) if as_json else show_table(("NUMBER", "TIME", "FILE", "BY", "RUN"), rows)
    note_if_cut(found, limit)


@history.command("show")
def show_change(workspace: WorkspaceId, number: Number, as_json: Json = False) -> None:
    """A change, as a diff."""
    with connect() as client:
        change = client.get(route("workspaces", workspace, "history", number))
    show_json(change) if as_json else show_diff(change["diff"])


@history.command("restore")
def restore_change(workspace: WorkspaceId, number: Number, as_json: Json = False) -> None:
    """Put a file back as a change left it."""
    with connect() as client:
        change = client.post(route("workspaces", workspace, "history", number, "restore"))
    show_json(change) if as_json else say(f"{change['path']} is as change {number} left it.")
