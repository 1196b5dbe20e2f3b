"""`tinsmith runs`, `cancel`, `approvals`, `approve` and `audit`."""

import sys
from contextlib import redirect_stderr
from typing import Annotated, Any

import typer

from tinsmith.agent.outline import outline
from tinsmith.cli.client import connect, route
from tinsmith.cli.output import Json, note_if_cut, say, show_json, show_table
from tinsmith.cli.watching import RunPrinter, conclude, show_output, was_denied
from tinsmith.errors import Invalid, NotFound
from tinsmith.wording import counted, dollars, local_time, shown_status

app = typer.Typer()
Workspace = Annotated[str | None, typer.Option(help="Only this workspace's.")]


@app.command()
def runs(
    run: Annotated[str | None, typer.Argument(help="A run to show as a tree, or `last`.")] = None,
    workspace: Workspace = None,
    status: Annotated[str | None, typer.Option(help="Only runs with this status.")] = None,
    limit: int = 20,
    full: Annotated[bool, typer.Option("--full", help="Show messages, arguments and results whole.")] = False,
    prompt: Annotated[
        int | None, typer.Option(metavar="N", help="Print the exact prompt of the run's model call #N.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List runs, newest first, or show what one did."""
    if run is None and (full or prompt is not None):
        raise Invalid("bad_request", "--full and --prompt need a run.", "Try `tinsmith runs last --full`.")
    with connect() as client:
        if run is None:
            found = client.get("/runs", workspace=workspace, status=status, limit=limit)
            _show_runs(found, as_json)
            note_if_cut(found, limit)
            return
        if run == "last":
            if not (newest := client.get("/runs", workspace=workspace, status=status, limit=1)):
                raise NotFound("not_found", "There is no such run yet.")
            run = str(newest[0]["id"])
        shown = client.get(route("runs", run, *(["trace"] if prompt is None else ["prompts", str(prompt)])))
    show_json(shown) if as_json or prompt is not None else say("\n".join(outline(shown, full=full)))


def _show_runs(found: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        show_json(found)
        return
    rows = (
        (
            run["id"],
            local_time(run["created"]),
            run["workspace"],
            run["kind"],
            _ending(run),
            run["usage"]["steps"] or None,
            dollars(run["usage"]["cost"]) if run["usage"]["steps"] else None,
        )
        for run in found
    )
    show_table(("run", "started", "workspace", "kind", "status", "steps", "cost"), rows, empty="No runs yet.")


def _ending(run: dict[str, Any]) -> str:
    status = shown_status(run["status"], run["verdict"])
    return f"{status} ({run['error']['code']})" if run["error"] else status


@app.command()
def cancel(run: str, as_json: Json = False) -> None:
    """Cancel a run."""
    with connect() as client:
        ended = client.post(route("runs", run, "cancel"))
    show_json(ended) if as_json else say(f"{run} is {ended['status']}.")


@app.command()
def approvals(
    approval: Annotated[str | None, typer.Argument(help="One to show, with its whole plan.")] = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """List what waits for a person, or show one plan."""
    from tinsmith.cli import plans

    with connect() as client:
        if approval:
            asked = plans.fetch(client, approval)
            with redirect_stderr(sys.stdout):  # here the plan is the result, and may go to a pager
                show_json(asked.model_dump()) if as_json else plans.show_approval(asked, whole=True)
            return
        found = client.get("/approvals", workspace=workspace, limit=10_000)
    if as_json:
        show_json(found)
    else:
        rows = ((ask["id"], ask["workspace"], ask["caller"], ask["method"], _asked_for(ask)) for ask in found)
        show_table(("approval", "workspace", "caller", "method", "request"), rows, empty="Nothing waits.")


def _asked_for(approval: dict[str, Any]) -> str:
    more = len(approval["plan"]) - 1
    return f"{approval['url']} and {more:,} more" if more > 0 else approval["url"] or approval["reason"]


@app.command()
def approve(
    approval: str,
    plan: Annotated[bool, typer.Option("--plan", help="Allow every write of its plan.")] = False,
    skip: Annotated[str, typer.Option(metavar="2,5-9", help="With --plan: the steps to leave out.")] = "",
    always: Annotated[bool, typer.Option("--always", help="Also add a rule to the settings.")] = False,
    read: Annotated[
        bool, typer.Option("--read", help="This MCP tool only reads, so never ask again.")
    ] = False,
    rule: Annotated[str | None, typer.Option(help="With --always: this rule, not the proposed one.")] = None,
    deny: Annotated[
        str | None, typer.Option(metavar="REASON", help="Refuse it, and tell the agent why.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Answer an approval, and follow its run."""
    from tinsmith.cli import plans

    chosen = [name for name, given in {"plan": plan, "always": always, "read": read}.items() if given]
    if len(chosen) > 1:
        raise Invalid("bad_request", f"Give --{chosen[0]} or --{chosen[1]}, not both.")
    decision = "deny" if deny is not None else next(iter(chosen), "once")
    with connect() as client:
        skipped = plans.skipped_indexes(skip, len(plans.fetch(client, approval).plan)) if skip else []
        decided = client.post(
            route("approvals", approval),
            {"decision": decision, "reason": deny, "rule": rule, "skip": skipped},
        )
        if deny is not None and not as_json:
            writes = len(decided["plan"])
            say(f"Denied {counted(writes, 'write')}." if writes else "Denied.", aside=True)
        elif decision == "read":
            say(f"Added to `reads` in the settings: {decided['read_rule']}", aside=True)
        elif decision == "always" and (added := rule or decided["rule"]):
            say(f"Added to the settings: {added}", aside=True)
        watcher = RunPrinter(client, quiet=True)
        run = watcher.watch(watcher.events(decided["run"]))
    if not as_json:
        show_output(run)
    status = conclude(run, as_json=as_json)
    raise typer.Exit(0 if deny is not None and was_denied(run) else status)


@app.command()
def audit(
    text: Annotated[str | None, typer.Argument(help="Any part of the URL, such as a record's id.")] = None,
    writes: Annotated[
        bool, typer.Option("--writes", help="Leave out reads, rehearsals and notices.")
    ] = False,
    decision: Annotated[str | None, typer.Option(help="Such as approved, granted or rehearsed.")] = None,
    caller: str | None = None,
    decided_by: str | None = None,
    since: Annotated[str | None, typer.Option(help="A day such as 2026-03-01, or a time; in UTC.")] = None,
    until: Annotated[str | None, typer.Option(help="The same. A day counts whole.")] = None,
    workspace: Workspace = None,
    run: str | None = None,
    host: str | None = None,
    limit: int = 50,
    as_json: Json = False,
) -> None:
    """Search the outbound requests, refused ones too, newest first."""
    who = {
        "caller": caller,
        "decision": decision,
        "decided_by": decided_by,
        "workspace": workspace,
        "run": run,
    }
    with connect() as client:
        found = client.get(
            "/audit", q=text, writes=writes, since=since, until=until, host=host, limit=limit, **who
        )
    if as_json:
        show_json(found)
    else:
        columns = (
            "caller",
            "tool",
            "decision",
            "decided_by",
            "answer",
            "status",
            "error",
            "method",
            "url",
            "rule",
        )
        show_table(("time", *columns), ((local_time(row["time"]), *map(row.get, columns)) for row in found))
    note_if_cut(found, limit)
