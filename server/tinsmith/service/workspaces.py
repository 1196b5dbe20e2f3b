"""Listing and creating workspaces."""

import asyncio
from collections.abc import Sequence

from tinsmith.errors import Invalid
from tinsmith.home import Home
from tinsmith.people.caller import Caller
from tinsmith.workspace.editing import add_rule, editing, table
from tinsmith.workspace.examples import copy_example, find_example
from tinsmith.workspace.settings import Settings, validate_settings
from tinsmith.workspace.workspaces import WorkspaceState


async def list_workspaces(
    home: Home, caller: Caller, *, limit: int | None = None, after: str = ""
) -> list[WorkspaceState]:
    ids = [name for name in home.workspaces.ids() if name > after and caller.may_use(name)]
    states = [await home.workspaces.state(name) for name in ids]
    return [state for state in states if caller.role == "admin" or state.release][:limit]


async def get_workspace(home: Home, caller: Caller, ref: str) -> WorkspaceState:
    ref = caller.reach(ref)
    if "@" not in ref:
        return await home.workspaces.state(ref)
    workspace = await home.workspaces.open(ref)
    return WorkspaceState(
        id=workspace.id, frozen=True, release=workspace.release and workspace.release.release
    )


async def create_workspace(
    home: Home,
    caller: Caller,
    workspace_id: str,
    allow: Sequence[str] = (),
    secrets: Sequence[str] = (),
    example: str | None = None,
) -> WorkspaceState:
    caller.require("admin")
    _checked(home, allow, secrets)
    source = None if example is None else find_example(example)
    with home.workspaces.creating(workspace_id):
        if source:
            await asyncio.to_thread(copy_example, source, home.workspaces.folder(workspace_id))
        grant(home, caller, workspace_id, allow, secrets)
    return await home.workspaces.state(workspace_id)


def grant(
    home: Home, caller: Caller, workspace_id: str, allow: Sequence[str], secrets: Sequence[str] = ()
) -> None:
    """Add rules to the settings, and bind each secret to those rules' hosts, or as `NL_X=HOST` to one."""
    caller.require("admin")
    home.workspaces.require_own(workspace_id)
    bindings = _checked(home, allow, secrets)
    with editing(home.workspaces.folder(workspace_id)) as document:
        for rule in allow:
            add_rule(document, rule)
        for name, hosts in bindings.items():
            table(document, "secrets")[name] = hosts


def inherited_hosts(home: Home, workspace_id: str) -> list[str]:
    """A first rule ends the default of TINSMITH_ALLOW, so these hosts must be written out with it."""
    settings = home.workspaces.settings(workspace_id)
    return home.gate.hosts(settings) if settings.allow is None else []


def _checked(home: Home, allow: Sequence[str], secrets: Sequence[str]) -> dict[str, list[str]]:
    """The hosts of each secret."""
    if secrets and not allow:
        raise Invalid("bad_settings", "A secret is bound to hosts, and none was given.", "Add --allow HOST.")
    home.gate.check(Settings(allow=tuple(allow)))
    hosts = list(dict.fromkeys(rule.split()[-1].split("://")[-1].partition("/")[0] for rule in allow))
    bindings: dict[str, list[str]] = {}
    for name, named, host in (secret.partition("=") for secret in secrets):
        host = host.split("://")[-1].rstrip("/")
        if named and host not in hosts:  # it may be the secret's value, so it is not quoted
            message = f"After {name}= comes one of the allowed hosts: {', '.join(hosts)}."
            raise Invalid("bad_settings", message, "The secret's value belongs in the server's environment.")
        bindings[name] = list(dict.fromkeys([*bindings.get(name, ()), *([host] if named else hosts)]))
    validate_settings({"secrets": bindings})
    return bindings
