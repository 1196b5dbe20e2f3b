"""What one workspace's settings say about a request: refused, a read, or a write that is granted or not."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tinsmith.egress.moves import sent_elsewhere
from tinsmith.egress.outgoing import Outgoing
from tinsmith.egress.overlap import spelled
from tinsmith.egress.rules import (
    ANY_DEPTH,
    ANY_METHOD,
    WRITE_METHODS,
    Rule,
    grants,
    parse_rule,
    spans_host,
)
from tinsmith.egress.target import Target
from tinsmith.errors import Forbidden, Invalid
from tinsmith.sources import undescribed
from tinsmith.sources.messages import ANY_QUERY, READ_METHODS, Invoked, NamedCall
from tinsmith.workspace.settings import SETTINGS_FILE, HostSettings, Settings

if TYPE_CHECKING:
    from tinsmith.workspace.catalog import Catalog, Match

_NO_HOST_SETTINGS = HostSettings()
_GETS = ("GET", "HEAD")  # web frameworks answer a HEAD by running the handler of the GET


@dataclass(frozen=True, slots=True)
class Write:
    """A request that may change something, as rules see it."""

    method: str
    """As rules see it. A request that overrides its method could be any, so only a `*` rule grants it.
    A GET that writes is a POST, since a rule for GET narrows what may be read."""
    fields: frozenset[str] = frozenset()
    has_rule: bool = True
    """False if the narrowest rule that grants it would grant much more than a person was shown."""
    calls: frozenset[NamedCall] = frozenset()


def operation_for(
    catalog: "Catalog", method: str, url: str, body: bytes = b"", media_type: str = "application/json"
) -> "Match | None":
    """The operation that a request is for.

    Some APIs take their writes as GETs too, so a GET that the spec lacks stands for the path's write.
    """
    match = catalog.match(method, url, body, media_type)
    if match or method not in _GETS or (method == "HEAD" and catalog.match("GET", url)):
        return match
    writes = (catalog.match(each, url) for each in ("POST", "PUT", "PATCH", "DELETE"))
    return next((each for each in writes if each and not each.invoked), None)


def _guessed_write(invoked: Invoked) -> Write:
    """The write for what looks like GraphQL at a URL that nothing describes. There a query asks too."""
    if invoked.writes is None or ANY_QUERY in invoked.writes:
        return Write("POST", has_rule=False)
    return Write("POST", invoked.writes or frozenset({ANY_QUERY}), calls=invoked.calls)


def parse_rules(texts: Iterable[str], place: str) -> tuple[Rule, ...]:
    try:
        return tuple(parse_rule(text) for text in texts)
    except Invalid as error:
        raise Invalid(error.code, f"{place}: {error.message}", error.hint) from None


def parse_hosts(texts: Iterable[str], place: str) -> tuple[Rule, ...]:
    rules = parse_rules(texts, place)
    if any(rule.method or rule.path is not None or rule.fields for rule in rules):
        message = f"{place}: this takes hosts, with no method or path."
        raise Invalid("bad_rule", message, 'A host looks like "api.example.com" or "localhost:3000".')
    return rules


class Policy:
    def __init__(self, settings: Settings, ceiling: Sequence[Rule] | None) -> None:
        served = parse_rules(settings.served, "a local API")
        self._ceiling = ceiling and (*ceiling, *served)
        own = parse_rules(settings.allow or (), f"{SETTINGS_FILE}: allow")
        self._allow = (*((ceiling or ()) if settings.allow is None else own), *served)
        self.reads = parse_rules(settings.reads, f"{SETTINGS_FILE}: reads")
        self._query_urls = parse_rules(settings.graphql, f"{SETTINGS_FILE}: graphql")
        self._writing_gets = parse_rules(settings.writes, f"{SETTINGS_FILE}: writes")
        self._tools = {
            name: parse_rules(tool.allow, f"{SETTINGS_FILE}: tools.{name}.allow")
            for name, tool in settings.tools.items()
        }
        hosts = parse_hosts(settings.hosts, f"{SETTINGS_FILE}: hosts")
        self._hosts = list(zip(hosts, settings.hosts.values(), strict=True))
        self.send_to = sent_elsewhere(settings)
        if any(rule.method is None for rule in self.reads):
            message = f"{SETTINGS_FILE}: reads: each rule needs a method."
            raise Invalid("bad_rule", message, 'Write it as "POST api.example.com/search".')
        if any(rule.method not in (None, "GET") for rule in self._writing_gets):
            message = f"{SETTINGS_FILE}: writes: this names GETs that change something. It grants nothing."
            raise Invalid("bad_rule", message, 'Write it as "GET api.example.com/delete". `allow` grants.')
        self.listed = _within(self._allow, self._ceiling)
        """The rules whose hosts are in force."""
        self.listings = [rules for rules in (self._allow, self._ceiling) if rules is not None]
        """A target must be in each of these lists."""

    def admit(self, target: Target) -> None:
        """Raises unless the target may be reached at all."""
        if self._ceiling is not None and not _lists(self._ceiling, target):
            hint = f'Whoever runs the server can add "{_listing(self._ceiling, target)}" to TINSMITH_ALLOW.'
        elif not _lists(self._allow, target):
            hint = f'A person can add "{_listing(self._allow, target)}" to `allow` in {SETTINGS_FILE}.'
        else:
            return
        raise Forbidden("host_not_allowed", f"{target.origin}{target.path[:200]} is not allowed.", hint)

    def as_write(self, request: Outgoing, match: "Match | None" = None) -> Write | None:
        """The write that a request is, or None for a read. `match` is from `operation_for`."""
        write, method, target = self.as_declared_write(request), request.method, request.target
        if request.overrides_method or self._takes_queries(request):
            return write
        if match and match.invoked:
            return self._as_invoked(match.invoked, target)
        if method == "POST" and write and (invoked := undescribed.guess(request.message)):
            return _guessed_write(invoked)
        if method not in _GETS or self._is_listed_read(method, target):
            return write
        if invoked := undescribed.guess(request.message):
            return write if invoked.writes == frozenset() else _guessed_write(invoked)
        if match and match.operation.method in WRITE_METHODS:
            return write if self._is_listed_read(match.operation.method, target) else Write("POST")
        return write

    def as_declared_write(self, request: Outgoing) -> Write | None:
        """The write that a request is by its method and the settings alone, or None for a read."""
        method, target = request.method, request.target
        if request.overrides_method:
            return Write(ANY_METHOD)
        if self._takes_queries(request):
            invoked = undescribed.read(request.message)
            if invoked.writes is None:
                return Write("POST" if method in READ_METHODS else method)
            return Write("POST", invoked.writes, calls=invoked.calls) if invoked.writes else None
        if method in _GETS and any(rule.matches("GET", target) for rule in self._writing_gets):
            return Write("POST")
        return None if method in READ_METHODS or self._is_listed_read(method, target) else Write(method)

    def _as_invoked(self, invoked: Invoked, target: Target) -> Write | None:
        if invoked.writes is None:
            return Write("POST", has_rule=False)
        is_listed = invoked.may_only_read and grants(
            self.reads, "POST", target, invoked.writes, invoked.calls
        )
        write = Write("POST", invoked.writes, calls=invoked.calls)
        return write if invoked.writes and not is_listed else None

    def _takes_queries(self, request: Outgoing) -> bool:
        named = any(rule.matches("POST", request.target) for rule in self._query_urls)
        return named and request.method not in ("HEAD", "OPTIONS")

    def _is_listed_read(self, method: str, target: Target) -> bool:
        return any(rule.matches(method, target) and not rule.fields for rule in self.reads)

    def grants(self, write: Write, target: Target, tool: str, seen: frozenset[str] | None) -> bool:
        return bool(self.granting_rule(write, target, tool, seen))

    def granting_rule(
        self, write: Write, target: Target, tool: str, seen: frozenset[str] | None
    ) -> str | None:
        """The rule that lets a write pass, or the rules if each of its fields has its own."""

        def pass_it(rules: Iterable[Rule]) -> bool:
            return grants(rules, write.method, target, write.fields, write.calls)

        for settings_rules, *others in self.grounds(tool, seen):
            if pass_it(settings_rules) and all(map(pass_it, others)):
                matching = [
                    rule for rule in settings_rules if rule.method and rule.matches(write.method, target)
                ]
                alone = next(([rule] for rule in matching if pass_it([rule])), None)
                return "; ".join(map(spelled, alone or matching))
        return None

    def grounds(self, tool: str, seen: frozenset[str] | None) -> list[list[Sequence[Rule]]]:
        """The ways to grant a write. Each is some lists of rules, all of which must name it."""
        if seen is None:
            return [[self._allow]]
        return [[self._tools.get(tool, ())], [self._allow, [parse_rule(rule) for rule in seen]]]

    def host_settings(self, target: Target) -> HostSettings:
        return next((found for rule, found in self._hosts if rule.names_host(target)), _NO_HOST_SETTINGS)


def _lists(rules: Sequence[Rule], target: Target) -> bool:
    named = [rule for rule in rules if rule.names_host(target)]
    if target.scheme == "http" and not target.is_loopback:
        named = [rule for rule in named if rule.plain_http]
    # A rule for reads that has a path narrows the host to the paths that rules name.
    if any(rule.method is None or rule.method in READ_METHODS for rule in named):
        return any(rule.names_path(target) for rule in named)
    return bool(named)


def _listing(rules: Sequence[Rule], target: Target) -> str:
    narrowed = [rule for rule in rules if rule.path is not None and rule.names_host(target)]
    for rule in narrowed:
        below = replace(rule, path=(*(rule.path or ()), ANY_DEPTH))
        if rule.method is None and below.names_path(target):  # it was most likely meant as a base URL
            return spelled(below)
    return target.listing + (target.path[:200] if narrowed else "")


def _within(rules: Sequence[Rule], ceiling: Sequence[Rule] | None) -> list[Rule]:
    if ceiling is None:
        return list(rules)
    under = [rule for rule in rules if any(_spans(top, rule) for top in ceiling)]
    return under + [top for top in ceiling if any(rule.subdomains and _spans(rule, top) for rule in rules)]


def _spans(wide: Rule, narrow: Rule) -> bool:
    default = 80 if narrow.plain_http else 443
    if (wide.port or default) != (narrow.port or default):
        return False
    return spans_host(wide, narrow)
