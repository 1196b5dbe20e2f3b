"""Where a release's requests go in this home: `api` follows `base_url`, and everything follows `send_to`."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Protocol

from tinsmith.egress.moves import Move, Moves, parse_base, sent_elsewhere, split_rule
from tinsmith.egress.rules import PATH_VARIABLES
from tinsmith.errors import Invalid
from tinsmith.sources.openapi.spec import Spec
from tinsmith.workspace.catalog import Catalog
from tinsmith.workspace.release import Needs, ReleasedTool
from tinsmith.workspace.settings import Settings


class SeenRequest(Protocol):
    @property
    def rule(self) -> str: ...

    @property
    def spec(self) -> str | None: ...

    @property
    def operation(self) -> str | None: ...


def api_move(catalog: Catalog, seen: SeenRequest, base_urls: Mapping[str, str] | None = None) -> Move | None:
    """The move from an operation's recorded server to today's. `base_urls` serve specs with none."""
    spec = catalog.specs.get(seen.spec or "")
    if not (spec and (operation := spec.operations.get(seen.operation or ""))):
        return None
    if base_urls and not spec.base_url and spec.name in base_urls:
        spec = Spec(spec.name, spec.api, base_urls[spec.name])
    _, host, path, _ = split_rule(seen.rule)
    own_path = PATH_VARIABLES.sub("*", re.split("[?#]", operation.path)[0]).rstrip("/")
    server = spec.servers(operation)[0]
    if "://" in server and path.rstrip("/").endswith(own_path):
        return _move(host + path.rstrip("/").removesuffix(own_path), server)
    return None


def moves_here(
    settings: Settings, catalog: Catalog, seen: Iterable[SeenRequest], needs: Needs | None = None
) -> Moves:
    """The moves from the servers that a release's tests saw to those of this home.

    With `needs`, they are as they would be once those were accepted.
    """
    stated, send_to = needs.base_urls if needs else {}, sent_elsewhere(settings)
    moves = [api_move(catalog, each, stated) for each in seen]
    for name, api in settings.apis.items():
        if api.base_url and name in stated:
            moves.append(_move(stated[name], api.base_url))
    return Moves([*(Move(move.old, send_to.target(move.new)) for move in moves if move), *send_to.moves])


def seen_writes(settings: Settings, catalog: Catalog, tool: ReleasedTool) -> frozenset[str]:
    """The tool's tested writes, as rules for the hosts that they reach here."""
    through_api = moves_here(settings, catalog, tool.operations)
    return frozenset([*through_api.rules(tool.writes), *sent_elsewhere(settings).rules(tool.writes)])


def _move(old: str, new: str) -> Move | None:
    with suppress(Invalid):  # a server whose variable has no value, for one
        before, after = parse_base(old), parse_base(new)
        # A rule does not always tell its scheme.
        return Move(
            after if (before.authority, before.path) == (after.authority, after.path) else before, after
        )
    return None
