"""Which secret would go to which host, and sending a bundle's hosts to this environment's."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel, Field

from tinsmith.egress.moves import parse_base, parse_move, sent_elsewhere, split_rule
from tinsmith.egress.overlap import common
from tinsmith.egress.rules import parse_rule
from tinsmith.errors import Invalid
from tinsmith.releases.environment import moved_needs, moves_of
from tinsmith.releases.needs import as_settings, code_of
from tinsmith.workspace.catalog import Catalog
from tinsmith.workspace.release import Needs
from tinsmith.workspace.settings import HostSettings, Settings
from tinsmith.workspace.workspaces import Workspace


class HostDestination(BaseModel):
    host: str = Field(description="One that the release was built against")
    goes_to: str = Field(description="The host that gets its requests here")
    secrets: list[str] = Field(description="Those that the settings send there")
    would_bind: list[str] = Field(description="Those that accepting its needs would send there too")
    needs_mapping: bool = Field(description="Only a base_url moves it, and the code spells it out as well")


def destinations_of(released: Workspace, catalog: Catalog) -> list[HostDestination]:
    """Where each of a release's hosts leads here, and which secrets go there.

    `released` must have the release as it was made, with its hosts not yet translated.
    """
    assert released.release
    settings, needs = released.settings, released.release.needs
    moves, send_to = moves_of(released.release, settings, catalog), sent_elsewhere(settings)
    wanted = as_settings(moved_needs(needs, moves))
    code = code_of(released.files)
    return [
        HostDestination(
            host=host,
            goes_to=real,
            secrets=_sent_to(real, settings),
            would_bind=[name for name in _sent_to(real, wanted) if name not in settings.secrets],
            needs_mapping=real != host and send_to.rules([host]) == [host] and _is_spelled(host, code),
        )
        for host in hosts_named(needs)
        for real in moves.rules([host])
    ]


def hosts_named(needs: Needs) -> list[str]:
    named = [*needs.hosts, *needs.base_urls.values()]
    named += [
        host for secret in as_settings(needs).bound_secrets.values() for host in _hosts(secret.model_dump())
    ]
    listings = [_listing(each) for each in named]
    # A secret's binding leaves out the scheme that a rule must have.
    return sorted({each for each in listings if f"http://{each}" not in listings})


def parse_mappings(texts: Sequence[str], released: Workspace, catalog: Catalog) -> dict[str, str]:
    """Turn each `OLD=NEW` into a `send_to`, by the name of its table under `[hosts]`.

    An OLD that the bundle does not name is refused: after such a slip, the secrets would go to the old host.
    """
    assert released.release
    known = hosts_named(released.release.needs) + [
        host for spec in catalog.specs.values() for host in spec.hosts
    ]
    tables = {parse_base(name).authority: name for name in released.settings.hosts if "*" not in name}
    mappings: dict[str, str] = {}
    for text in texts:
        old, mark, new = text.partition("=")
        if not mark:
            hint = "Write it as git.staging.example.com=git.example.com."
            raise Invalid("bad_mapping", f"{text[:200]!r} is not a mapping of OLD=NEW.", hint)
        move = parse_move(old, new, repr(text[:200]))
        if not any(_overlap(host, move.old.authority) for host in known):
            hint = f"Its hosts are: {', '.join(dict.fromkeys(known)) or 'none'}."
            raise Invalid("bad_mapping", f"The bundle does not name {move.old.authority}.", hint)
        name = tables.get(move.old.authority, move.old.authority)
        if mappings.setdefault(name, move.new.origin) != move.new.origin:
            raise Invalid("bad_mapping", f"{name} is mapped twice.", "Send each host to one other.")
    return mappings


def with_mappings(settings: Settings, mappings: dict[str, str]) -> Settings:
    hosts = {
        name: settings.hosts.get(name, HostSettings()).model_copy(update={"send_to": origin})
        for name, origin in mappings.items()
    }
    return settings.model_copy(update={"hosts": settings.hosts | hosts})


def _sent_to(host: str, settings: Settings) -> list[str]:
    return [
        name
        for name, secret in settings.bound_secrets.items()
        if any(_overlap(host, each) for each in _hosts(secret.model_dump()))
    ]


def _hosts(binding: dict[str, Any]) -> Iterator[str]:
    """The hosts that a binding sends its secret to, with any URL where it earns a token."""
    yield from binding.get("hosts", ())
    for value in binding.values():
        if isinstance(value, dict):
            yield from (url for name, url in value.items() if name == "token_url" and url)


def _listing(rule_or_url: str) -> str:
    host = split_rule(rule_or_url)[1]
    return host.removeprefix("https://") if "*" in host else parse_base(host).listing


def _overlap(one: str, other: str) -> bool:
    first, second = (parse_rule(_listing(each).removeprefix("http://")) for each in (one, other))
    return bool(common([first], [second]))


def _is_spelled(host: str, code: str) -> bool:
    return f"//{host.removeprefix('http://')}" in code
