"""Showing an approval in the terminal, and asking for its answer."""

from typing import Any

import typer

from tinsmith.cli.client import Client, route
from tinsmith.cli.output import inert, say
from tinsmith.egress.plans.changes import FieldChange, changes_of, decision_for_one, gist_of, groups_of
from tinsmith.errors import Invalid
from tinsmith.runs.shapes import Approval, PlannedWrite
from tinsmith.wording import counted

_SHOWN_IN_FULL = 4
_LISTED_PER_GROUP = 10
_JSON_HEADERS = (("accept", "application/json"), ("content-type", "application/json"))
_COLOURS = {"+": "green", "-": "red"}


def fetch(client: Client, approval_id: str) -> Approval:
    """Get an approval with what its writes would change, which no event has."""
    return Approval.model_validate(client.get(route("approvals", approval_id)))


def show_approval(approval: Approval, *, whole: bool = False) -> None:
    """Unless it is `whole`, a long plan is shortened, and its requests are shown only as changes."""
    say(f"\n{approval.tool} asks: {approval.reason}", aside=True, fg="yellow", bold=True)
    if len(approval.plan) > 1:
        say(f"It plans {counted(len(approval.plan), 'write')}: {approval.summary}", aside=True, bold=True)
        _show_plan(approval.plan, whole=whole)
    else:
        _show_request(approval)
        for write in approval.plan:
            is_decoded = any(change.decoded for change in changes_of(write))
            if write.arguments or write.before is not None or is_decoded:
                _show_changes(write)
    if whole:
        say(
            f"\nFor the code and its requests so far: tinsmith runs {approval.run} --full",
            aside=True,
            dim=True,
        )
    if approval.plan_stopped:
        say(f"The plan stops here. {approval.plan_stopped}", aside=True, fg="yellow")


def ask(approval: Approval) -> dict[str, Any]:
    """The body of the answer."""
    for name in approval.plain:
        say(f"Always marks {name} plain: code will see its value.", aside=True, fg="yellow")
    for name, binding in approval.bind.items():
        say(f"Always binds {name} to {binding.host}, in {binding.places}.", aside=True, fg="yellow")
    several = len(approval.plan) > 1
    choices = (
        ["[p]lan (all of them)", "[s]kip some", "[v]iew all", "[o]nce (the first)"] if several else ["[o]nce"]
    )
    choices += ["[a]lways"] if approval.rule or approval.plain or approval.bind else []
    choices += ["[r]ead (it only reads: never ask)"] if approval.read_rule else []
    while True:
        key = typer.prompt(f"{', '.join(choices)} or [d]eny", err=True).strip().lower()[:1]
        key = {"y": "o", "n": "d"}.get(key, key)
        if key == "d":
            return {
                "decision": "deny",
                "reason": typer.prompt("Reason", "", show_default=False, err=True) or None,
            }
        if not any(choice.startswith(f"[{key}]") for choice in choices):
            continue
        if key == "v":
            show_approval(approval, whole=True)
        elif key == "a":
            rule = approval.rule and typer.prompt("Rule to add", inert(approval.rule), err=True)
            return {"decision": "always", "rule": rule}
        elif key == "r":
            return {"decision": "read"}
        elif key == "o":
            return {"decision": "once" if several else decision_for_one(approval)}
        else:
            steps = typer.prompt("Steps to skip, like 2,5-9", err=True) if key == "s" else ""
            return {"decision": "plan", "skip": skipped_indexes(steps, len(approval.plan))}


def skipped_indexes(steps: str, count: int) -> list[int]:
    """Turn step numbers such as "2,5-9", which start at 1, into indexes."""
    indexes: list[int] = []
    for part in steps.replace(",", " ").split():
        first, dash, last = part.partition("-")
        last = last if dash else first
        if not (first.isdecimal() and last.isdecimal() and 1 <= int(first) <= int(last) <= count):
            raise Invalid(
                "bad_request", f"{part!r} is not among steps 1 to {count}.", "Write them like 2,5-9."
            )
        indexes += range(int(first) - 1, int(last))
    return indexes


def _show_plan(plan: list[PlannedWrite], *, whole: bool) -> None:
    for group in groups_of(plan):
        first = group.writes[0][1]
        say(f"\n{first.title}{' (a rule grants it)' if first.granted else ''}", aside=True, bold=True)
        if first.warning:
            say(first.warning, aside=True, fg="yellow")
        listed = group.writes if whole else group.writes[:_LISTED_PER_GROUP]
        for index, write in listed:
            in_full = whole or len(plan) <= _SHOWN_IN_FULL or len(group.writes) == 1
            say(f"{index + 1:4} {write.method} {write.url}  {'' if in_full else gist_of(write)}", aside=True)
            if in_full:
                _show_changes(write)
            if whole:
                _show_request(write, indent="       > ")
        if more := len(group.writes) - len(listed):
            say(f"     and {more:,} more", aside=True)
        if first.skip_ends_script:
            say("     If you skip one, the script stops there, and sends no more.", aside=True, dim=True)


def _show_request(request: Approval | PlannedWrite, indent: str = "") -> None:
    """A body that only wraps arguments is left out, since they are shown as changes."""
    if request.url and not indent:
        say(f"{request.method} {request.url}", aside=True, bold=True)
    body, usual = (None, _JSON_HEADERS) if request.arguments else (request.body, ())
    lines = [f"{name}: {value}" for name, value in request.headers if (name, value) not in usual]
    for line in [*lines, "", *body.split("\n"), ""] if body else lines:
        say(indent + line, aside=True, dim=bool(indent))


def _show_changes(write: PlannedWrite) -> None:
    for change in changes_of(write):
        for line in _lines(change):
            say(f"       {line}", aside=True, fg=_COLOURS.get(line[:1]) if change.diff else None)


def _lines(change: FieldChange) -> list[str]:
    if change.diff is None:
        return str(change).split("\n")
    return [f"{change.label}:", *change.diff.removesuffix("\n").split("\n")[2:]]
