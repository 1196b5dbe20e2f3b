"""`tinsmith spec`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tinsmith.cli.client import Client, connect, route
from tinsmith.cli.output import Json, WorkspaceId, counted, say, show_json, show_table, write_output
from tinsmith.cli.spec_sources import SpecArgument, load_source
from tinsmith.errors import Invalid, NotFound

_WARNINGS_SHOWN = 10
Headers = Annotated[
    list[str] | None,
    typer.Option("--header", metavar="NAME: VALUE", help="Sent to the URL's host, and never stored."),
]

app = typer.Typer()
spec = typer.Typer(help="Add, search and check the descriptions of APIs.", no_args_is_help=True)
app.add_typer(spec, name="spec")


@spec.command()
def add(
    workspace: WorkspaceId,
    source: Annotated[str, typer.Argument(metavar="FILE|URL")],
    name: Annotated[
        str | None, typer.Option(help="The spec's name (default: the file's, or the API's title).")
    ] = None,
    header: Headers = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace the earlier version, or the spec that --name names.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Add an API: OpenAPI, GraphQL, MCP, Postman, HAR, curl commands or discovery. This allows no host."""
    loaded = load_source(source, header or ())
    with connect() as client:
        summary = add_spec(client, workspace, loaded, name, replace=replace)
    show_json(summary) if as_json else show_added(summary)


@spec.command()
def update(
    workspace: WorkspaceId,
    name: Annotated[str | None, typer.Argument(help="Default: each spec that has a source.")] = None,
    header: Headers = None,
    as_json: Json = False,
) -> None:
    """Fetch specs again, and show the diff and the drift. It fails if a change breaks a released tool."""
    with connect() as client:
        listed = client.get(route("workspaces", workspace, "specs"))
        sources = {each["name"]: each["source"] for each in listed if each["source"]}
        names = [name] if name else list(sources)
        if not names:
            raise NotFound("no_source", "No spec came from a URL.", "Use `tinsmith spec add --replace`.")
        if header and names[1:]:
            raise Invalid("bad_request", "Name the spec that --header is for, so that no other host gets it.")
        updated = []
        for each in names:
            updated.append(_update(client, workspace, each, sources.get(each, ""), header or []))
            if not as_json:
                say(updated[-1]["report"])
    if as_json:
        show_json(updated)
    raise typer.Exit(any(drift["breaking"] for each in updated for drift in each["drift"]))


def _update(client: Client, workspace: str, name: str, source: str, headers: list[str]) -> Any:
    """With no file, the server makes the new version itself."""
    new = load_source(source, headers) if "://" in source else SpecArgument("", b"")
    path = route("workspaces", workspace, "specs", name)
    if not new.file_name:
        return client.post(f"{path}/update")
    query = {"file": new.file_name} | ({"url": new.url} if new.url else {})
    return client.send("PUT", path, params=query, content=new.content).json()


@spec.command()
def remove(workspace: WorkspaceId, name: str) -> None:
    """Remove a spec and its settings. The history keeps its files."""
    with connect() as client:
        client.send("DELETE", route("workspaces", workspace, "specs", name))
    say(f"Removed {name}.")


@spec.command()
def save(
    workspace: WorkspaceId,
    name: Annotated[str, typer.Option(help="The spec's name.")] = "recorded",
    as_json: Json = False,
) -> None:
    """Save as a spec the recorded requests that succeeded, and that no other spec describes."""
    with connect() as client:
        saved = client.send("POST", route("workspaces", workspace, "recorded-spec"), params={"name": name})
    show_json(saved.json()) if as_json else show_added(saved.json())


@spec.command("list")
def list_specs(workspace: WorkspaceId, as_json: Json = False) -> None:
    """List the specs that a workspace sees."""
    with connect() as client:
        found = client.get(route("workspaces", workspace, "specs"))
    if as_json:
        show_json(found)
        return
    rows = ((each["name"], each["operations"], ", ".join(each["hosts"]), _health(each)) for each in found)
    show_table(
        ("spec", "operations", "hosts", "warnings"), rows, empty="No specs yet. Try `tinsmith spec add`."
    )


@spec.command()
def search(workspace: WorkspaceId, words: list[str], limit: int = 10, as_json: Json = False) -> None:
    """Find operations in plain words."""
    with connect() as client:
        found = client.get(route("workspaces", workspace, "operations"), q=" ".join(words), limit=limit)
    if as_json:
        show_json(found)
        return
    rows = ((each["spec"], each["id"], f"{each['method']} {each['path']}", each["summary"]) for each in found)
    show_table(("spec", "operation", "request", "summary"), rows, empty="Nothing matches.")
    if found and not any(each["close"] for each in found):
        say("Nothing matches well. These only share a word or two with the query.", aside=True, fg="yellow")


@spec.command()
def show(workspace: WorkspaceId, operation: str, as_json: Json = False) -> None:
    """Print an operation's card, as the agent reads it."""
    with connect() as client:
        found = client.get(route("workspaces", workspace, "operations"), q=operation, limit=3)
    if not found or found[0]["id"] != operation:
        hint = (
            f"Did you mean {', '.join(each['id'] for each in found)}?"
            if found
            else "Try `tinsmith spec search`."
        )
        raise NotFound("not_found", f"There is no operation {operation!r}.", hint)
    show_json(found[0]) if as_json else say(found[0]["card"])


@spec.command()
def check(file: Path, as_json: Json = False) -> None:
    """Validate a spec. Findings are warnings: Tinsmith reads many specs that are not valid."""
    from tinsmith.sources.openapi.check import check_spec

    findings = check_spec(file)
    if as_json:
        show_json({"valid": not findings, "warnings": findings})
    else:
        say("\n".join(f"warning: {finding}" for finding in findings) or f"{file} is valid.")


@spec.command()
def bundle(
    file: Path,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: standard output.")] = None,
    as_json: Json = False,
) -> None:
    """Join a spec that is split over files into one JSON document."""
    import orjson

    from tinsmith.sources.openapi.bundle import bundle_spec

    document = orjson.dumps(bundle_spec(file), option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    write_output(output, document)
    if output:
        show_json({"output": str(output)}) if as_json else say(f"Wrote {output}.")


@spec.command()
def diff(
    old: Path,
    new: Path,
    fail_on_breaking: Annotated[
        bool, typer.Option("--fail-on-breaking", help="Exit 1 if anything breaks.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the operations added, removed and changed, the breaking changes first."""
    from tinsmith.sources.kinds import diff_descriptions

    changes = diff_descriptions(old, new)
    if as_json:
        show_json([change.model_dump() for change in changes])
    else:
        rows = (("BREAKING" * each.breaking, f"{each.method} {each.path}", each.change) for each in changes)
        show_table(("", "operation", "change"), rows, empty="No changes.")
    raise typer.Exit(fail_on_breaking and any(change.breaking for change in changes))


def add_spec(
    client: Client, workspace: str, source: SpecArgument, name: str | None = None, *, replace: bool = False
) -> Any:
    if source.url and not source.file_name:
        wanted = {"url": source.url, "name": name, "replace": replace}
        return client.send("POST", route("workspaces", workspace, "apis"), json=wanted).json()
    given = {
        "file": source.file_name,
        "name": name,
        "url": source.url,
        "source": source.source,
        "replace": replace,
    }
    query = {key: value for key, value in given.items() if value}
    return client.send(
        "POST", route("workspaces", workspace, "specs"), params=query, content=source.content
    ).json()


def show_added(summary: dict[str, Any]) -> None:
    verb, warnings = "Replaced" if summary["replaced"] else "Added", summary["warnings"]
    say(f"{verb} {summary['name']}: {counted(summary['operations'], 'operation')}.")
    for warning in warnings[:_WARNINGS_SHOWN]:
        say(f"warning: {warning}", aside=True, fg="yellow")
    if more := len(warnings[_WARNINGS_SHOWN:]):
        say(f"`tinsmith spec list ID --json` has {more} more.", aside=True, fg="yellow")


def _health(summary: dict[str, Any]) -> str:
    return summary["error"]["message"] if summary["error"] else str(len(summary["warnings"]) or "")
