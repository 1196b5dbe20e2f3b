"""Handing a workspace to other agents: `tinsmith mcp` and `export`."""

import io
from pathlib import Path
from typing import Annotated

import typer

from tinsmith.cli.client import connect, route
from tinsmith.cli.output import Json, WorkspaceId, say, show_json
from tinsmith.errors import Conflict

app = typer.Typer()
export = typer.Typer(help="Describe a release's tools to other programs.", no_args_is_help=True)
app.add_typer(export, name="export")
Server = Annotated[str | None, typer.Option(help="The URL that its users reach the server by.")]


@app.command()
def mcp(workspace: WorkspaceId) -> None:
    """Serve a workspace over MCP, on standard input and output."""
    import asyncio

    with connect() as client:
        client.get(route("workspaces", workspace))
        from tinsmith.cli.mcp_relay import relay

        url = client.http.build_request("POST", route("workspaces", workspace, "mcp")).url
        asyncio.run(relay(str(url), client.http.headers["Authorization"], proxied=client.http.trust_env))


@export.command()
def openapi(workspace: WorkspaceId, server: Server = None, _as_json: Json = False) -> None:
    """Print an OpenAPI document of a release's tools."""
    with connect() as client:
        show_json(
            client.get(route("workspaces", workspace, "openapi.json"), server=server or _usual_server())
        )


@export.command()
def skill(
    workspace: WorkspaceId,
    folder: Annotated[Path, typer.Argument(file_okay=False, help="Where skills are kept.")] = Path(),
    server: Server = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a skill of the same name.")] = False,
    as_json: Json = False,
) -> None:
    """Write a release as an Agent Skills folder."""
    import zipfile

    with connect() as client:
        query = {"server": url} if (url := server or _usual_server()) else {}
        packed = client.send("GET", route("workspaces", workspace, "skill"), params=query).content
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        target = folder / archive.namelist()[0].partition("/")[0]
        if target.exists() and not force:
            raise Conflict("already_exists", f"{target} exists.", "Add --force to replace its files.")
        archive.extractall(folder)
    if as_json:
        show_json({"path": str(target)})
    else:
        say(f"Wrote {target}")


def _usual_server() -> str | None:
    """A command's own server is gone when it ends, so an export must not name that one."""
    from tinsmith.config import Config

    config = Config.load()
    if remote := config.environ.get("TINSMITH_URL"):
        return remote
    return None if config.public_url or config.server_url() else "http://127.0.0.1:8000"
