"""`tinsmith freeze`, `unfreeze`, `release` and `verify`."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from tinsmith.cli import drift, proposals
from tinsmith.cli.client import connect, route
from tinsmith.cli.output import Json, WorkspaceId, counted, say, show_json, show_table, write_output
from tinsmith.cli.release_report import (
    Mappings,
    show_cautions,
    show_changes,
    show_evidence,
    show_missing,
    show_moves,
    show_preview,
    show_responses,
    show_warnings,
)
from tinsmith.cli.workspaces import Yes
from tinsmith.errors import Invalid
from tinsmith.wording import local_time

app = typer.Typer()
release_app = typer.Typer(help="Review, move and activate releases.", no_args_is_help=True)
app.add_typer(release_app, name="release")
app.add_typer(drift.app)
app.add_typer(proposals.app, name="proposal")
Number = Annotated[str | None, typer.Argument(metavar="[N]", help="A release (default: the active one).")]


@app.command()
def freeze(workspace: WorkspaceId, as_json: Json = False) -> None:
    """Test the draft, and make it a read-only release."""
    with connect() as client:
        report = client.post(route("workspaces", workspace, "freeze"))
    _show_report("Froze", report, as_json)


@app.command()
def unfreeze(workspace: WorkspaceId, as_json: Json = False) -> None:
    """Edit the draft again. The active release goes on serving."""
    with connect() as client:
        state = client.post(route("workspaces", workspace, "unfreeze"))
    show_json(state) if as_json else say(f"{workspace} is a draft again.")


@app.command()
def verify(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE|FOLDER")],
    sha256: Annotated[str | None, typer.Option(help="The SHA-256 that the bundle must have.")] = None,
    as_json: Json = False,
) -> None:
    """Replay the tests of a bundle or a workspace's folder. It needs no home, model, network or secret."""
    from tinsmith.app import open_home
    from tinsmith.releases.verify import pack_folder, verify_alone

    packed = pack_folder(bundle, open_home) if bundle.is_dir() else _read(bundle)
    digest = hashlib.sha256(packed).hexdigest()
    if sha256 is not None and sha256.lower() != digest:
        raise Invalid(
            "tampered_bundle", f"{bundle} is not the bundle that you expect: its SHA-256 is {digest}."
        )
    manifest = verify_alone(packed, open_home).model_dump(mode="json")
    if as_json:
        show_json({"ok": True, "bundle_sha256": digest, **manifest})
    else:
        found = "its tests pass" if bundle.is_dir() else "its files are intact, and its tests pass"
        say(f"Verified {manifest['workspace']}: {found}.", fg="green")
        say(f"To pin this bundle, use --sha256 {digest}")
        show_evidence(manifest)


@release_app.command("list")
def list_releases(workspace: WorkspaceId, as_json: Json = False) -> None:
    """List the releases, newest first."""
    with connect() as client:
        releases = client.get(route("workspaces", workspace, "releases"), limit=10_000)
    if as_json:
        show_json(releases)
        return
    rows = (
        (
            f"{each['release']}{' (active)' * each['active']}",
            local_time(each["created"]),
            each["created_by"] + " (imported)" * bool(each["imported_from"]),
            len(each["tools"]),
            len(each["untested"]),
            each["digest"][:12],
        )
        for each in releases
    )
    show_table(("Release", "Made", "By", "Tools", "Untested", "Digest"), rows, empty="It has no release yet.")


@release_app.command()
def show(workspace: WorkspaceId, number: Number = None, as_json: Json = False) -> None:
    """Show a release's tools, their evidence, and what it needs."""
    with connect() as client:
        _show_report("Release", client.get(_release(workspace, number)), as_json)


@release_app.command()
def diff(
    workspace: WorkspaceId,
    old: Annotated[str | None, typer.Argument(help="A release (default: the one that NEW replaced).")] = None,
    new: Annotated[str | None, typer.Argument(help='A release or "draft" (default: the active one).')] = None,
    as_json: Json = False,
) -> None:
    """Show what a release can do that another could not, then the text that changed."""
    workspace_id, _, pinned = workspace.partition("@")
    old, new = (pinned, old) if pinned else (old, new)
    with connect() as client:
        found = client.get(f"{_release(workspace_id, new)}/diff", against=old and old.rpartition("@")[2])
    if as_json:
        show_json(found)
    else:
        same = not (found["findings"] or found["files"])
        say(f"{found['old']} -> {found['new']}{': no difference' * same}", bold=True)
        show_warnings(found["warnings"])
        show_changes(found["findings"], found["files"])


@release_app.command()
def activate(workspace: WorkspaceId, number: Number = None, as_json: Json = False) -> None:
    """Serve this release from now on. Calls under way finish on theirs."""
    if number is None and "@" not in workspace:
        raise Invalid(
            "bad_request", "Name the release to activate.", f"See `tinsmith release list {workspace}`."
        )
    with connect() as client:
        report = client.post(f"{_release(workspace, number)}/activate")
    if as_json:
        show_json(report)
    else:
        say(f"{report['workspace']}@{report['release']} is active.")
        show_moves(report)
        show_missing(report)


@release_app.command()
def delete(
    workspace: WorkspaceId, number: Annotated[int, typer.Argument(metavar="N")], yes: Yes = False
) -> None:
    """Delete a release that is not live. Its runs and their audit stay."""
    if not yes:
        typer.confirm(f"Delete release {number} of {workspace} for good?", abort=True)
    with connect() as client:
        client.send("DELETE", route("workspaces", workspace, "releases", number))
    say(f"{workspace}@{number} is deleted.")


@release_app.command()
def export(
    workspace: WorkspaceId,
    number: Number = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: ID-N.tar.gz, here.")] = None,
    as_json: Json = False,
) -> None:
    """Save a release as a bundle. The same content always gives the same bytes."""
    with connect() as client:
        report = client.get(_release(workspace, number))
        packed = client.send("GET", f"{_release(report['workspace'], str(report['release']))}/bundle").content
    name = f"{report['workspace']}-{report['release']}.tar.gz"
    path = output / name if output and output.is_dir() else output or Path(name)
    write_output(path, packed)
    digest = hashlib.sha256(packed).hexdigest()
    if as_json:
        show_json({"path": str(path), "bundle_sha256": digest, **report})
    else:
        say(f"Wrote {path}: {counted(len(packed), 'byte')}, with the SHA-256 {digest}.")
        show_responses(report)


@release_app.command("import")
def import_bundle(
    names: Annotated[
        list[str], typer.Argument(metavar="[ID] BUNDLE", help="ID defaults to the bundle's own.")
    ],
    accept: Annotated[bool, typer.Option("--accept", help="Add what it needs to the settings.")] = False,
    mappings: Mappings = None,
    preview: Annotated[
        bool, typer.Option("--preview", help="Only show which secret would go where.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Verify a bundle, and make it a workspace's active release."""
    *workspace, bundle = names
    if len(workspace) > 1:
        raise typer.BadParameter("Give one bundle, with at most a workspace before it.")
    packed = _read(Path(bundle))
    path = route("workspaces", *workspace, "releases") if workspace else "/releases"
    mappings = mappings or []
    with connect() as client:

        def foresee(mappings: list[str]) -> Any:
            query = {"workspace": workspace, "map": mappings}
            return client.send("POST", "/releases/preview", content=packed, params=query).json()

        if preview:
            (show_json if as_json else show_preview)(foresee(mappings))
            return
        if accept and not as_json:
            mappings = _agreed_mappings(foresee, mappings)
        report = client.send("POST", path, content=packed, params={"accept": accept, "map": mappings}).json()
    if accept and not as_json:  # where its requests go has just been shown
        name = f"{report['workspace']}@{report['release']}"
        say(f"Imported {name}. `tinsmith release show {name}` has its report.")
        show_cautions(report)
        show_missing(report)
    else:
        _show_report("Imported", report, as_json)


def _agreed_mappings(foresee: Callable[[list[str]], Any], mappings: list[str]) -> list[str]:
    """Shows what accepting would bind. A person at a terminal may map each host that is new here, or stop."""
    foreseen = foresee(mappings)
    show_preview(foreseen)
    if sys.stdin.isatty() and sys.stdout.isatty() and any(foreseen["missing"].values()):
        added = []
        for each in foreseen["destinations"]:
            is_new = each["would_bind"] or foreseen["missing"]["hosts"]
            if (
                is_new
                and "*" not in each["host"]
                and (each["needs_mapping"] or each["host"] == each["goes_to"])
            ):
                real = typer.prompt(f"Send what was built for {each['host']} to", default=each["goes_to"])
                added += [f"{each['host']}={real}"] * (real != each["host"])
        if added:
            show_preview(foresee(mappings := [*mappings, *added]))
        typer.confirm("Accept it?", abort=True)
    say()
    return mappings


def _release(workspace: str, number: str | None) -> str:
    workspace_id, _, pinned = workspace.partition("@")
    return route("workspaces", workspace_id, "releases", (number or pinned or "live").rpartition("@")[2])


def _read(bundle: Path) -> bytes:
    from tinsmith.releases.bundle import read_bundle

    return read_bundle(bundle)


def _show_report(verb: str, report: dict[str, Any], as_json: bool) -> None:
    if as_json:
        show_json(report)
    else:
        say(f"{verb} {report['workspace']}@{report['release']}.")
        show_evidence(report)
        show_moves(report)
        show_missing(report)
