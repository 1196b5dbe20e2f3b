"""`tinsmith new` and `list`."""

from typing import Annotated

import typer

from tinsmith.cli.client import connect, route
from tinsmith.cli.output import Json, WorkspaceId, say, show_json, show_table
from tinsmith.cli.spec_sources import load_source
from tinsmith.cli.specs import Headers, add_spec, show_added
from tinsmith.errors import Invalid, TinsmithError

app = typer.Typer()
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


@app.command()
def new(
    workspace: Annotated[str, typer.Argument(metavar="ID")],
    spec: Annotated[
        list[str] | None, typer.Option(metavar="FILE|URL", help="An API to add, as by `spec add`.")
    ] = None,
    header: Headers = None,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="HOST|URL", help="Reads pass, and writes ask.")
    ] = None,
    secret: Annotated[
        list[str] | None,
        typer.Option(metavar="NL_X[=HOST]", help="Bound to that host, or to all that are allowed."),
    ] = None,
    example: Annotated[
        str | None, typer.Option(metavar="NAME", help="Start from an example, such as benchmark.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Create a workspace."""
    from tinsmith.egress.rules import as_pasted

    if header and len(spec or ()) != 1:
        raise Invalid("bad_request", "--header takes exactly one --spec, so that no other host gets it.")
    sources = [load_source(source, header or ()) for source in spec or ()]
    rules = [as_pasted(typed) for typed in allow or ()]
    wanted = {"id": workspace, "allow": rules, "secrets": secret or [], "example": example}
    with connect() as client:
        state = client.post("/workspaces", wanted)
        try:
            added = [add_spec(client, workspace, source) for source in sources]
        except TinsmithError as error:
            hint = f"The workspace was created: go on with `tinsmith spec add {workspace} FILE`."
            error.hint = f"{error.hint or ''} {hint}".strip()
            raise
        if secret:
            names = [each.partition("=")[0] for each in secret]
            client.post(f"/workspaces/{workspace}/bindings", {"secrets": names})
    if as_json:
        return show_json({**state, "specs": added})
    say(f"Created workspaces/{workspace}.")
    for summary in added:
        show_added(summary)
    return None


@app.command("list")
def list_workspaces(as_json: Json = False) -> None:
    """List the workspaces."""
    with connect() as client:
        states = client.get("/workspaces", limit=10_000)
    if as_json:
        show_json(states)
    else:
        rows = ((state["id"], "frozen" if state["frozen"] else "draft", state["release"]) for state in states)
        show_table(("workspace", "state", "release"), rows, empty="No workspaces yet. Try `tinsmith new ID`.")


@app.command()
def delete(workspace: WorkspaceId, yes: Yes = False) -> None:
    """Delete a workspace for good, with its releases and runs. The audit stays."""
    with connect() as client:
        for sentence in client.get(route("workspaces", workspace, "deletion"))["consequences"]:
            say(sentence)
        typed = workspace if yes else typer.prompt("Type its name to confirm (a script passes --yes)")
        client.send("DELETE", route("workspaces", workspace), params={"confirm": typed})
    say(f"{workspace} is deleted.")
