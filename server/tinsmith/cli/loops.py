"""`tinsmith loop`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from tinsmith.cli.client import connect, json_body, route
from tinsmith.cli.output import Json, note_if_cut, say, show_json, show_table
from tinsmith.cli.proposals import show_proposal
from tinsmith.cli.watching import Shape, conclude, one_line, show_output
from tinsmith.errors import Invalid, NotFound
from tinsmith.files.encoding import decode
from tinsmith.wording import counted, dollars, local_time

app = typer.Typer()
commands = typer.Typer(help="Run a tool or an agent on a schedule or a webhook.", no_args_is_help=True)
app.add_typer(commands, name="loop")
Id = Annotated[str, typer.Argument(metavar="ID", help="A workspace.")]


@commands.command()
def add(
    workspace: Id,
    name: str,
    goal: Annotated[str, typer.Option(help="What the loop is for.")] = "",
    contract: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A whole contract.md.")
    ] = None,
    run: Annotated[str | None, typer.Option(help="A tool or a workflow to call, with no agent.")] = None,
    arguments: Annotated[str, typer.Option(metavar="JSON", help="For --run; - reads standard input.")] = "",
    every: Annotated[str | None, typer.Option(help="An interval, like 30m.")] = None,
    cron: Annotated[str | None, typer.Option(help="A cron line, like '0 9 * * 1-5'.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Like Europe/Berlin. Default: UTC.")] = None,
    webhook_secret_env: Annotated[
        str | None, typer.Option(help="The HOOK_* variable with the secret of its webhook.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Add a loop. One with a goal or a contract needs a draft."""
    text = decode(str(contract), contract.read_bytes()) if contract else ""
    schedule = {"every": every, "cron": cron, "timezone": timezone, "webhook_secret_env": webhook_secret_env}
    call = {"run": run, "arguments": _parsed(arguments) if arguments else None}
    with connect() as client:
        loop = client.post(
            route("workspaces", workspace, "loops"),
            {"name": name, "goal": goal, "contract": text, **call, **schedule},
        )
    _show(loop, as_json)
    if not as_json:
        job = f"It calls {run}." if run else f"Its contract is loops/{name}/contract.md."
        say(f"{job} It wakes while `tinsmith serve` runs.")


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(json_body(arguments))
    except ValueError as error:
        hint = 'Write them like {"name": "value"}.'
        raise Invalid("bad_arguments", f"--arguments is not valid JSON: {error}", hint) from None


@commands.command()
def remove(workspace: Id, name: str) -> None:
    """Cancel a loop's runs, and remove its settings, files, queue and history."""
    with connect() as client:
        client.send("DELETE", route("workspaces", workspace, "loops", name))
    say(f"{name} is removed.")


@commands.command("list")
def list_loops(
    workspace: Annotated[str | None, typer.Argument(metavar="[ID]", help="Default: every workspace.")] = None,
    as_json: Json = False,
) -> None:
    """List loops, with their next tick and what they have spent today."""
    with connect() as client:
        loops = client.get(route("workspaces", workspace, "loops") if workspace else "/loops")
    if as_json:
        show_json(loops)
        return
    headings = ("WORKSPACE", "LOOP", "STATUS", "WAKES", "NEXT", "LAST", "QUEUED", "FAILED", "TODAY")
    show_table(headings, map(_row, loops), empty="No loops. Add one with `tinsmith loop add`.")
    for loop in loops:
        if loop["paused"]:
            say(f"{loop['name']}: {loop['paused']}", fg="yellow")
        if loop["proposal"]:
            say(
                f"{loop['name']}: a change waits. See `tinsmith proposal show {loop['proposal']}`.",
                fg="yellow",
            )


@commands.command()
def tick(workspace: Id, name: str, as_json: Json = False) -> None:
    """Wake a loop now. A tick that fails or is rejected exits with 1."""
    run = _post(workspace, name, "tick")
    if not as_json:
        if rows := _item_rows(run["output"]):
            show_table(("ITEM", "STATUS", "VERDICT", "RUN"), rows)
        elif run["status"] == "skipped":
            say("Skipped: the trigger found nothing new.")
        else:
            show_output(run)
        if run["verdict"] != "unchecked":
            say(run["verdict"], aside=True, bold=True)
    raise typer.Exit(conclude(run, as_json=as_json) or run["verdict"] == "rejected")


def _item_rows(output: Any) -> list[list[object]]:
    """The items that a tick handed out. Any other output is what its tool or agent returned."""
    columns = ("key", "status", "verdict", "run")
    match output:
        case {"summary": str(), "items": [*listed], **rest} if not rest and all(
            isinstance(each, dict) and each.keys() == {*columns} for each in listed
        ):
            return [[each[column] for column in columns] for each in listed]
    return []


@commands.command()
def pause(workspace: Id, name: str, as_json: Json = False) -> None:
    """Start no more runs. One that is under way goes on."""
    _show(_post(workspace, name, "pause"), as_json)


@commands.command()
def resume(workspace: Id, name: str, as_json: Json = False) -> None:
    """Go on after a pause, and try the failed items again."""
    _show(_post(workspace, name, "resume"), as_json)


@commands.command()
def retry(workspace: Id, name: str, as_json: Json = False) -> None:
    """Queue again the items that were set aside."""
    _show(_post(workspace, name, "retry"), as_json)


@commands.command()
def history(workspace: Id, name: str, limit: int = 50, as_json: Json = False) -> None:
    """Show the latest ticks, items and evolve runs, newest first."""
    entries = _get(workspace, name, "history", limit=limit)
    if as_json:
        show_json(entries)
    else:
        headings = ("TIME", "RUN", "KIND", "STATUS", "VERDICT", "COST", "SUMMARY")
        show_table(headings, map(_entry, entries), empty="It has not run yet.")
    note_if_cut(entries, limit)


@commands.command()
def items(workspace: Id, name: str, as_json: Json = False) -> None:
    """Show the items that are not done."""
    listed = _get(workspace, name, "items", limit=10_000)
    columns = ("key", "status", "attempts", "run", "error")
    rows = ([item[column] for column in columns] for item in listed)
    show_json(listed) if as_json else show_table([column.upper() for column in columns], rows)


@commands.command()
def evolve(workspace: Id, name: str, as_json: Json = False) -> None:
    """Have an agent read the loop's history, and propose a change."""
    with connect() as client:
        run = client.post(route("workspaces", workspace, "loops", name, "evolve"))
        if run["status"] == "succeeded" and not as_json:
            evolved = run["output"]
            if evolved["proposal"]:
                show_proposal(client.get(route("proposals", evolved["proposal"])))
            else:
                say(f"No change. {evolved['reason']}")
            for concern in evolved["concerns"]:
                say(f"concern: {concern}", fg="yellow")
    raise typer.Exit(conclude(run, as_json=as_json))


@commands.command()
def changes(workspace: Id, name: str, as_json: Json = False) -> None:
    """Show each evolve run's change, with cost and verdicts before and after."""
    listed = _get(workspace, name, "changes")
    if as_json:
        show_json(listed)
        return
    for change in listed:
        _show_change(change)
    if not listed:
        say("No evolve run has proposed a change.")


@commands.command()
def revert(workspace: Id, name: str, as_json: Json = False) -> None:
    """Undo the latest change that was applied."""
    with connect() as client:
        listed = client.get(route("workspaces", workspace, "loops", name, "changes"))
        applied = [change["proposal"] for change in listed if change["status"] == "applied"]
        if not applied:
            raise NotFound("not_found", f"No change to {name} is in force.")
        reverted = client.post(route("proposals", applied[0], "revert"))
    show_json(reverted) if as_json else say(f"{reverted['id']} is reverted.")


def _get(workspace: str, name: str, part: str, **query: Any) -> Any:
    with connect() as client:
        return client.get(route("workspaces", workspace, "loops", name, part), **query)


def _post(workspace: str, name: str, action: str) -> Any:
    with connect() as client:
        return client.post(route("workspaces", workspace, "loops", name, action))


def _show(loop: Shape, as_json: bool) -> None:
    summary = f"{loop['name']} is {loop['status']}. Schedule: {loop['schedule']}."
    if queued := loop["items"].get("queued"):
        summary += f" It has {counted(queued, 'item')} queued."
    show_json(loop) if as_json else say(summary)


def _row(loop: Shape) -> list[object]:
    return [
        *(loop[column] for column in ("workspace", "name", "status", "schedule")),
        loop["next_tick"] and local_time(loop["next_tick"]),
        loop["last"] and loop["last"]["status"],
        *(loop["items"].get(status, 0) for status in ("queued", "failed")),
        f"{counted(loop['runs_today'], 'run')}, {dollars(loop['cost_today'])}",
    ]


def _entry(entry: Shape) -> list[object]:
    kind = "EVOLVE" if entry["kind"] == "evolve" else f"{entry['kind']} {entry['key'] or ''}"
    verdict = entry["verdict"] + (" (opinion)" if (entry["verification"] or {}).get("opinion") else "")
    cost = dollars(entry["usage"]["cost"]) if entry["usage"]["steps"] else None
    return [
        local_time(entry["time"]),
        entry["run"],
        kind,
        entry["status"],
        None if verdict == "unchecked" else verdict,
        cost,
        one_line(entry["summary"]),
    ]


def _show_change(change: Shape) -> None:
    say(f"{change['proposal']} ({change['status']}): {', '.join(change['files'])}", bold=True)
    say(change["reason"])
    if shadow := change["shadow"]:
        ticks = counted(shadow["ticks"], "tick")
        say(
            f"Its trigger ran beside the old one for {ticks}, {shadow['real_work']} with real work, "
            f"and would have skipped {shadow['skipped']}."
        )
    for warning in change["warnings"]:
        say(warning, fg="yellow")
    counts = ("ticks", "skipped", "working_runs", "empty_wakeups", "approved", "rejected", "failed")
    rows = (
        [side, *(figures[count] for count in counts), *_costs(figures)]
        for side in ("before", "after")
        if (figures := change[side])
    )
    show_table(
        ("", "TICKS", "SKIPPED", "RUNS", "EMPTY", "APPROVED", "REJECTED", "FAILED", "A TICK", "A RUN"), rows
    )
    say()


def _costs(figures: Shape) -> list[str]:
    costs = figures["cost_per_tick"], figures["cost_per_run"]
    return [dollars(cost) if cost is not None or figures["cost"] is None else "" for cost in costs]
