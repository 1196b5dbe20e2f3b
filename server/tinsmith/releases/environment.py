"""A release speaks of the hosts that it was built against, and settings of the real ones. This translates."""

from collections.abc import Collection
from typing import Any

from tinsmith.egress.api_moves import moves_here
from tinsmith.egress.moves import Move, Moves, sent_elsewhere, split_rule
from tinsmith.home import Home
from tinsmith.releases.needs import code_of
from tinsmith.testing import Recording
from tinsmith.workspace.catalog import Catalog
from tinsmith.workspace.release import Needs, Release, ReleasedTool
from tinsmith.workspace.settings import Settings, validate_settings
from tinsmith.workspace.workspaces import Workspace


def moves_of(release: Release, settings: Settings, catalog: Catalog) -> Moves:
    uses = [use for tool in release.tools for use in tool.operations]
    return moves_here(settings, catalog, uses, release.needs)


def as_run_here(release: Release, settings: Settings, catalog: Catalog) -> Release:
    """The release with this home's hosts in its needs, and in the requests that its tests made."""
    moves = moves_of(release, settings, catalog)
    tools = [_moved_tool(tool, moves) for tool in release.tools]
    needs = moved_needs(release.needs, moves)
    return release.model_copy(update={"tools": tools, "needs": needs})


async def as_built(home: Home, workspace: Workspace, recordings: Collection[Recording]) -> Settings:
    """The settings in the terms of the code and its recordings, so that no release holds a mapping."""
    settings, catalog = workspace.settings, await home.workspaces.catalog(workspace)
    recorded = {_authority(each.rule) for recording in recordings for each in recording.requests}
    # Only `api` follows a base_url, and no recording of version 1 was made with it.
    seen = [each for recording in recordings if recording.version > 1 for each in recording.requests]
    moves = [move for move in moves_here(settings, catalog, seen).moves if move.old != move.new]
    if not moves:
        return settings
    to_recorded = Moves(m for m in sent_elsewhere(settings).moves if m.old.authority in recorded).reversed()
    base_urls = {name: to_recorded.url(url) for name, url in settings.base_urls.items()}
    named = recorded | set(map(_authority, base_urls.values()))
    named |= {host for spec in catalog.specs.values() if not spec.base_url for host in spec.hosts}
    code = code_of(workspace.files)

    def is_named(authority: str) -> bool:
        return authority in named or f"//{authority}" in code

    back = [Move(move.new, move.old) for move in moves if is_named(move.old.authority)]
    back += [Move(move.old, move.old) for move in back if is_named(move.old.authority)]
    return _moved_settings(home, settings, Moves(back), base_urls)


def _moved_settings(home: Home, settings: Settings, moves: Moves, base_urls: dict[str, str]) -> Settings:
    written = settings.model_dump(mode="json", exclude_defaults=True, exclude={"hosts"})
    for key in written.keys() & {"allow", "reads", "writes", "graphql"}:
        written[key] = moves.rules(written[key])
    for tool in written.get("tools", {}).values():
        tool["allow"] = moves.rules(tool.get("allow", ()))
    for name, url in base_urls.items():
        written["apis"][name][settings.url_setting(name)] = url
    written["secrets"] = _moved_bindings(written.get("secrets", {}), moves)
    # TINSMITH_ALLOW names the real hosts, and would shut out the others.
    reachable = home.gate.hosts(settings)
    others = [host for host in moves.rules(reachable) if host not in reachable]
    return validate_settings(written).serving(tuple(others))


def _moved_tool(tool: ReleasedTool, moves: Moves) -> ReleasedTool:
    operations = [
        use.model_copy(update={"rule": (rule := moves.rules([use.rule])[0]), "host": split_rule(rule)[1]})
        for use in tool.operations
    ]
    return tool.model_copy(update={"operations": operations, "writes": moves.rules(tool.writes)})


def moved_needs(needs: Needs, moves: Moves) -> Needs:
    lists = ("hosts", "writes", "reads", "writing_gets", "graphql")
    changes: dict[str, Any] = {name: moves.rules(getattr(needs, name)) for name in lists}
    changes["tool_writes"] = {tool: moves.rules(rules) for tool, rules in needs.tool_writes.items()}
    changes["secrets"] = _moved_bindings(needs.secrets, moves)
    changes["base_urls"] = {name: moves.url(url) for name, url in needs.base_urls.items()}
    return needs.model_copy(update=changes)


def _moved_bindings(value: Any, moves: Moves, key: str = "") -> Any:
    """The secrets' bindings with their hosts moved, and the URLs where they earn a token."""
    if isinstance(value, dict):
        return {name: _moved_bindings(inner, moves, name) for name, inner in value.items()}
    if key.endswith("_url") and isinstance(value, str):
        return moves.url(value)
    if key == "hosts" or (key.startswith("NL_") and value != "plain"):
        return moves.rules([value] if isinstance(value, str) else value)
    return value


def _authority(rule_or_url: str) -> str:
    return split_rule(rule_or_url)[1].split("://")[-1]
