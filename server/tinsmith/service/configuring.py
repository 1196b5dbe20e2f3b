"""Changing one thing in a workspace's settings, for a person who does not edit the file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tinsmith.egress.overlap import spelled
from tinsmith.egress.rules import parse_rule
from tinsmith.errors import Conflict, NotFound
from tinsmith.home import Home
from tinsmith.people.caller import Caller
from tinsmith.service.versions import require_unchanged, version_of
from tinsmith.service.workspaces import inherited_hosts
from tinsmith.sources.asking import require_fit_to_release
from tinsmith.workspace.editing import Table, assign, editing, spell_out, table
from tinsmith.workspace.secret_schemes import with_scheme
from tinsmith.workspace.settings import validate_settings


@contextmanager
def _changing(home: Home, caller: Caller, workspace_id: str) -> Iterator[Table]:
    """The settings as a document, for an admin to edit. It is saved only if the gate accepts it."""
    caller.require("admin")
    home.workspaces.require_own(workspace_id)
    with editing(home.workspaces.folder(workspace_id)) as document:
        yield document
        home.gate.check(validate_settings(document.unwrap()))  # type: ignore[attr-defined]


def share_tools(home: Home, caller: Caller, workspace_id: str, share: bool) -> None:
    with _changing(home, caller, workspace_id) as document:
        document["share"] = share


def choose_models(home: Home, caller: Caller, workspace_id: str, names: list[str], version: str) -> None:
    """Set the workspace's models. With none, the server's default counts again."""
    with _changing(home, caller, workspace_id) as document:
        require_unchanged("the model", home.workspaces.settings(workspace_id).model, version)
        _set(document, ["model"], names[0] if len(names) == 1 else names or None)


def remove_rule(
    home: Home, caller: Caller, workspace_id: str, rule: str, *, tool: str | None = None, read: bool = False
) -> None:
    """Remove a rule of the workspace, of one tool, or of `reads`.

    An emptied list stays, since with no list the server's own would count.
    """
    with _changing(home, caller, workspace_id) as document:
        parent = document.get("tools", {}).get(tool, {}) if tool else document
        key, unwanted = "reads" if read else "allow", spelled(parse_rule(rule))
        written = parent.get(key, [] if tool or read else inherited_hosts(home, workspace_id))
        rules = [written] if isinstance(written, str) else written
        assign(parent, key, [each for each in rules if spelled(parse_rule(each)) != unwanted])


def map_host(
    home: Home, caller: Caller, workspace_id: str, host: str, send_to: str | None, version: str
) -> None:
    """Send a host's requests to another. This allows nothing."""
    with _changing(home, caller, workspace_id) as document:
        now = home.workspaces.settings(workspace_id).hosts.get(host := host.strip())
        if now and now.send_to and version == version_of(None):
            raise Conflict(
                "already_exists", f"{host} goes to {now.send_to} already.", "Change it in the list above."
            )
        require_unchanged(f"the mapping of {host}", now and now.send_to, version)
        _set(document, ["hosts", host, "send_to"], send_to and send_to.strip())


def set_base_url(
    home: Home, caller: Caller, workspace_id: str, api: str, url: str | None, version: str
) -> None:
    """With no URL, the spec's own counts again."""
    with _changing(home, caller, workspace_id) as document:
        now = home.workspaces.settings(workspace_id).base_urls.get(api)
        require_unchanged(f"the base URL of {api}", now, version)
        settings = home.workspaces.settings(workspace_id)
        require_fit_to_release(url or "", None, lists_itself=api in settings.listing_urls)
        _set(document, ["apis", api, settings.url_setting(api)], url)


def forget_api(home: Home, caller: Caller, workspace_id: str, api: str) -> None:
    with _changing(home, caller, workspace_id) as document:
        _set(document, ["apis", api], None)


def change_secret(
    home: Home,
    caller: Caller,
    workspace_id: str,
    name: str,
    scheme: str,
    answers: dict[str, Any],
    version: str,
) -> None:
    """Say where a bound secret goes, and how it signs in. `answers` are by each setting's dotted path."""
    with _changing(home, caller, workspace_id) as document:
        secret = home.workspaces.settings(workspace_id).bound_secrets.get(name)
        if secret is None:
            raise NotFound("not_found", f"{workspace_id} has no secret {name[:200]!r}.", "Reload the page.")
        require_unchanged(f"the settings of {name}", secret, version)
        settings, secrets = with_scheme(secret, scheme, answers), document["secrets"]
        if settings.keys() != {"hosts"}:
            spell_out(secrets, name)
        assign(secrets, name, settings if isinstance(secrets[name], Mapping) else settings["hosts"])


async def unbind_secret(home: Home, caller: Caller, workspace_id: str, name: str) -> None:
    """People's own values of it go too, since they could no longer see or remove them."""
    with _changing(home, caller, workspace_id) as document:
        apis = home.workspaces.settings(workspace_id).apis
        for api in [api for api, settings in apis.items() if settings.secret == name]:
            _set(document, ["apis", api, "secret"], None)
        _set(document, ["secrets", name], None)
    await home.people.secrets.remove_everyones(workspace_id, name)


def _set(parent: Table, path: list[str], value: Any) -> None:
    """None removes the key, and any table that this leaves empty."""
    key, *below = path
    if value is not None:
        table(parent, *path[:-1])[path[-1]] = value
    elif key in parent:
        if below:
            _set(parent[key], below, None)
        if not (below and parent[key]):
            del parent[key]
