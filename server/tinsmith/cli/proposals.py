"""`tinsmith proposal`."""

from typing import Annotated, Any

import typer

from tinsmith.cli.client import connect, route
from tinsmith.cli.output import Json, say, show_json, show_table
from tinsmith.cli.release_report import show_changes

app = typer.Typer(help="Review the changes that agents propose.", no_args_is_help=True)
ProposalId = Annotated[str, typer.Argument(metavar="PROPOSAL")]


@app.command("list")
def list_proposals(
    workspace: Annotated[str | None, typer.Argument(metavar="[ID]", help="Default: every workspace.")] = None,
    status: Annotated[str | None, typer.Option(help="open, applied, discarded or reverted.")] = None,
    as_json: Json = False,
) -> None:
    """List proposals, newest first."""
    with connect() as client:
        proposals = client.get("/proposals", workspace=workspace, status=status, limit=10_000)
    if as_json:
        show_json(proposals)
    else:
        columns = ("id", "workspace", "source", "status")
        rows = (
            [*(each[name] for name in columns), each["reason"].partition("\n")[0][:80]] for each in proposals
        )
        show_table(
            ("Proposal", "Workspace", "Source", "Status", "Reason"), rows, empty="There are no proposals."
        )


@app.command()
def show(proposal: ProposalId, as_json: Json = False) -> None:
    """Show a proposal's reason, tests and diff."""
    with connect() as client:
        found = client.get(route("proposals", proposal))
    show_json(found) if as_json else show_proposal(found)


@app.command()
def apply(proposal: ProposalId, as_json: Json = False) -> None:
    """Make the change. A frozen workspace is tested and gets a new release."""
    _decide(proposal, "apply", as_json)


@app.command()
def discard(proposal: ProposalId, as_json: Json = False) -> None:
    """Close a proposal and change nothing."""
    _decide(proposal, "discard", as_json)


@app.command()
def revert(proposal: ProposalId, as_json: Json = False) -> None:
    """Undo a proposal that was applied."""
    _decide(proposal, "revert", as_json)


def show_proposal(proposal: dict[str, Any]) -> None:
    say(
        f"{proposal['id']}: {proposal['source']} for {proposal['workspace']} ({proposal['status']})",
        bold=True,
    )
    say(proposal["reason"])
    tests = proposal["tests"]
    say(f"\nTests: {tests['passed']} passed, {len(tests['failures'])} failed.")
    for failure in tests["failures"]:
        say(f"  {failure}", fg="red")
    for warning in proposal["warnings"]:
        say(warning, fg="yellow")
    _show_left_out(proposal)
    show_changes(proposal["findings"], proposal["diff"])
    if proposal["status"] == "open":
        say(f"\nDecide with `tinsmith proposal apply {proposal['id']}`, or `discard`.")


def _decide(proposal: str, decision: str, as_json: bool) -> None:
    with connect() as client:
        decided = client.post(route("proposals", proposal, decision))
    if as_json:
        show_json(decided)
    else:
        release = decided["release"] and f" {decided['workspace']}@{decided['release']} is active."
        say(f"{decided['id']} is {decided['status']}.{release or ''}")
        _show_left_out(decided)


def _show_left_out(proposal: dict[str, Any]) -> None:
    for path in proposal["left_out"]:
        say(f"Its edit of {path} was left out, since the loop had changed that file.", fg="yellow")
