"""Printing releases, their differences and proposals for the person who must decide on them."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from tinsmith.cli.output import counted, say, show_diff

Shape = dict[str, Any]
Mappings = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="OLD=NEW", help="Send what the bundle built against one host to another."),
]
_FILES_LISTED = 40
_WEIGHTS = {"write": "red", "access": "yellow", "evidence": "yellow"}
_OUTCOMES = {
    "granted": "granted",
    "partly": "granted for {}, else asks",
    "asks": "asks",
    "refused": "refused",
}


def show_evidence(release: Shape) -> None:
    """`release` is a report, or a verified bundle, which has no settings to be set against."""
    tools = release["tools"]
    tested = sum(tool["tested"] for tool in tools)
    _heading(
        f"{counted(len(tools), 'tool')}, {tested} tested; {counted(len(release['tests']), 'test')} passed"
    )
    for tool in tools:
        _show_tool(tool, release)
    places = release.get("may_read", [])
    _section(
        "Any tool may read from",
        [each if "/" in each.removeprefix("http://") else f"{each}, at any path" for each in places],
    )
    _section("Workflows", release["workflows"])
    _section("Needs", list(_need_lines(release["needs"])))
    files = f"{counted(len(release['files']), 'file')}, whose contents have the digest {release['digest']}"
    _section(files, _file_lines(release["files"]))
    show_cautions(release)


def show_cautions(release: Shape) -> None:
    _section("Before you deploy it", list(_cautions(release)), fg="yellow")


def show_preview(preview: Shape) -> None:
    _show_destinations(preview["destinations"])
    _section("Accepting it adds these to the settings", list(_need_lines(preview["missing"])), fg="yellow")
    _offer_mapping(preview)


def show_moves(report: Shape) -> None:
    """Say where the requests of a release go, if it was built elsewhere."""
    if report["imported_from"] or any(each["host"] != each["goes_to"] for each in report["destinations"]):
        _show_destinations(report["destinations"])


def show_missing(report: Shape) -> None:
    lines = list(_need_lines(report["missing"]))
    _section("The settings do not give it these, so it may fail or ask", lines, fg="yellow")
    if lines and report["imported_from"]:
        say("Add them to tinsmith.toml, or repeat the command with --accept.")
        _offer_mapping(report)


def show_responses(release: Shape) -> None:
    for line in _responses(release):
        say(f"note: {line}", aside=True, fg="yellow")


def show_warnings(warnings: list[Shape]) -> None:
    for warning in warnings:
        say(f"{'warning':9}{_one_line(warning['message'])}", fg="yellow")


def show_changes(findings: list[Shape], files: list[Shape]) -> None:
    for finding in findings:
        say(f"{finding['weight']:9}{_one_line(finding['text'])}", fg=_WEIGHTS.get(finding["weight"]))
    for file in files:
        _heading(f"{file['path']} ({file['change']})")
        show_diff(file["diff"])


def _offer_mapping(report: Shape) -> None:
    for each in report["destinations"] if any(report["missing"].values()) else ():
        if (host := each["host"]) == each["goes_to"] and "*" not in host:
            say(_one_line(f"If {host} belongs to another environment, add --map {host}=HOST."))


def _show_destinations(destinations: list[Shape]) -> None:
    lines = []
    for each in destinations:
        place = " -> ".join(dict.fromkeys([each["host"], each["goes_to"]]))
        secrets = [f"gets {name}" for name in each["secrets"]]
        secrets += [f"would get {name}" for name in each["would_bind"]]
        lines.append(f"{place}  {', '.join(secrets) or 'gets no secret'}")
        if each["needs_mapping"]:
            lines.append(f"  Its code spells this host out too. Add --map {each['host']}={each['goes_to']}.")
    _section("Where its requests go", lines)


def _show_tool(tool: Shape, release: Shape) -> None:
    properties = tool["parameters"].get("properties")
    signature = f"{tool['name']}({', '.join(properties if isinstance(properties, dict) else ())})"
    off = " (switched off)" * (tool["name"] in release.get("switched_off", ()))
    say(_one_line(f"  {signature}{off}  {tool['description']}").rstrip(), bold=True)
    if not tool["tested"]:
        say(_one_line(f"    UNTESTED  {tool['reason']}"), fg="yellow")
    for name in tool["tests"]:
        origin = "  (from a real call)" * (name in release.get("from_real_calls", ()))
        say(_one_line(f"    test      {name}{origin}"))
    # A bundle alone has no settings, so nothing is known of what they grant.
    seen = [{"rule": use["rule"], "seen": use} for use in tool["operations"] if use["write"]]
    writes = release["permissions"][tool["name"]]["writes"] if "permissions" in release else seen
    for use in tool["operations"]:
        if not any(write["seen"] == use for write in writes):
            say(_one_line(f"    reads     {_request(use['title'], _remarks(use))}"))
    for write in writes:
        use = write["seen"]
        remarks = _remarks(use) if use else ["no test makes it"]
        if "outcome" in write:
            remarks.append(_OUTCOMES[write["outcome"]].format(", ".join(write["only"])))
        say(_one_line(f"    WRITES    {_request(use['title'] if use else write['rule'], remarks)}"), fg="red")


def _remarks(use: Shape) -> list[str]:
    named = [use["operation"]] if use["operation"] not in (None, use["title"]) else []
    return named + ["rehearsed, never sent"] * use["rehearsed"]


def _request(title: str, remarks: list[str]) -> str:
    return f"{title}  ({'; '.join(remarks)})" if remarks else title


def _cautions(release: Shape) -> Iterator[str]:
    yield from (warning["message"] for warning in release.get("warnings", ()))
    if untested := [tool["name"] for tool in release["tools"] if not tool["tested"]]:
        yield f"Untested, so a write that is not listed above will ask: {', '.join(untested)}."
    for tool, permitted in release.get("permissions", {}).items():
        for write in permitted["writes"]:
            if write["outcome"] in ("asks", "partly"):
                unless = f", unless it is {' or '.join(write['only'])}" if write["only"] else ""
                yield f"{tool} will ask a person before {write['rule']}{unless}."
    for tool in release["tools"]:
        for use in tool["operations"]:
            if use["rehearsed"]:
                yield f"{tool['name']} has only rehearsed {use['title']}: the real API has not answered it."
    yield from (f"The workflow {name} has no gate, so its runs are unchecked." for name in release["ungated"])
    yield from _responses(release)


def _responses(release: Shape) -> Iterator[str]:
    for host, count in release["responses"].items():
        yield f"Its recordings hold {counted(count, 'real response')} from {host}."
    if private := ", ".join(f"{kind} ({count})" for kind, count in release.get("private", {}).items()):
        yield f"They hold private values in clear: {private}."
    if release["responses"]:
        yield "Whoever gets the bundle can read them. To leave a field out, name it under `mask`."


def _need_lines(needs: Shape) -> Iterator[str]:
    yield from (f"host      {rule}" for rule in needs["hosts"])
    yield from (f"write     {rule}" for rule in needs["writes"])
    yield from (
        f"write     {rule}, for {tool}" for tool, rules in needs["tool_writes"].items() for rule in rules
    )
    yield from (f"read      {rule}, which then never asks" for rule in needs["reads"])
    yield from (f"changes   {rule}, which counts as a write" for rule in needs.get("writing_gets", ()))
    yield from (f"graphql   {rule}" for rule in needs["graphql"])
    for name, binding in needs["secrets"].items():
        if binding == "plain":
            yield f"variable  {name}, whose value code can see and send"
        else:
            rest = {key: value for key, value in binding.items() if key != "hosts"}
            hosts = binding["hosts"] if isinstance(binding["hosts"], list) else [binding["hosts"]]
            yield f"secret    {name}, sent to {', '.join(hosts)} {json.dumps(rest) if rest else ''}"
    yield from (f"base_url  {name} = {url}" for name, url in needs["base_urls"].items())
    yield from (f"schedule  {name}: {json.dumps(schedule)}" for name, schedule in needs["schedules"].items())


def _file_lines(files: dict[str, str]) -> list[str]:
    folders = Counter(path.partition("/")[0] for path in files if "/" in path)
    folded = {name for name in folders if name == "recordings" or len(files) > _FILES_LISTED}
    lines = [path for path in files if path.partition("/")[0] not in folded]
    return lines + [f"{name}/ ({counted(folders[name], 'file')})" for name in sorted(folded)]


def _section(title: str, lines: list[str], **style: Any) -> None:
    if lines:
        _heading(title)
    for line in lines:
        say(f"  {_one_line(line).rstrip()}", **style)


def _heading(title: str) -> None:
    say(f"\n{title}", bold=True)


def _one_line(text: str) -> str:
    """A name or description must not be able to add lines of its own to the report."""
    return " ".join(text.splitlines())
