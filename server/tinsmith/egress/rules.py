"""Rules, as the settings spell them: `[METHOD] [http://]host[:port][/path][#field,field]`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

from tinsmith.egress.target import DEFAULT_PORTS, Target, parse_host, parse_target, spell_authority
from tinsmith.errors import Invalid
from tinsmith.sources.messages import READ_METHODS, NamedCall

ANY_METHOD = "*"
WRITE_METHODS = frozenset({"POST", "PUT", "PATCH", "DELETE"})
_WEBDAV_METHODS = {"PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH"}
METHODS = READ_METHODS | WRITE_METHODS | _WEBDAV_METHODS | {"PURGE", "MERGE", "LIST", "LINK", "UNLINK"}

_ARGUMENT = r"[\w.-]+=[\w./@:+-]+"
_FIELD = rf"[\w./-]+(?:\({_ARGUMENT}(?:&{_ARGUMENT})*\))?"
_RULE = re.compile(
    r"(?:(?P<method>[A-Za-z]+|\*)\s+)?(?:(?P<scheme>https?)://)?"
    r"(?P<subdomains>\*\.)?(?P<host>\[[^\]]+\]|[^\s/:#?@]+)(?::(?P<port>[0-9]{1,5}))?"
    rf"(?P<path>/[^\s#?]*)?(?:#(?P<fields>{_FIELD}(?:,{_FIELD})*))?"
)
PATH_VARIABLES = re.compile(r"(\{[^{}]*\})+")
_SEPARATOR = re.compile(r"[/\\?#\x00-\x1f]")
_PATH_END = re.compile(r"[?#\x00-\x1f]")
_HINT = 'A rule looks like "api.example.com", "localhost:3000" or "POST api.example.com/repos/*/issues".'

Glob = tuple[str, ...]
"""The literal text around the stars of one segment."""
ANY_DEPTH: Glob = ("", "", "")


@dataclass(frozen=True, slots=True)
class Rule:
    method: str | None
    plain_http: bool
    host: str
    subdomains: bool
    port: int | None
    path: tuple[Glob, ...] | None
    fields: frozenset[str]
    """The operations that it names, where the body chooses one. With none, it does not look at the body.
    Each may have the arguments that it must be given, as in `create_issue(team=ops&urgent=false)`."""

    @property
    def listing(self) -> str:
        """The rule without its method and path."""
        authority = spell_authority(self.host, self.port)
        return f"{'http://' if self.plain_http else ''}{'*.' if self.subdomains else ''}{authority}"

    def matches(self, method: str, url: str | Target) -> bool:
        """Whether it names this method, host and path. A rule with no method names them all."""
        target = parse_target(url) if isinstance(url, str) else url
        named = self.method in (None, ANY_METHOD, method)
        return named and self.names_host(target) and self.names_path(target)

    def names_host(self, target: Target) -> bool:
        if target.port != (DEFAULT_PORTS[target.scheme] if self.port is None else self.port):
            return False
        return target.host.endswith(f".{self.host}") if self.subdomains else target.host == self.host

    def names_path(self, target: Target) -> bool:
        return self.path is None or _path_matches(self.path, _segments(target.path))


@lru_cache(maxsize=4096)
def parse_rule(text: str) -> Rule:
    try:
        return _parse(text.strip())
    except ValueError as error:
        raise Invalid("bad_rule", f"{text[:200]!r} is not a rule: {error}.", _HINT) from None


def as_pasted(typed: str) -> str:
    """A rule as it is meant. People paste an API's base URL, and mean all that is below it."""
    rule = parse_rule(typed)
    is_base_url = rule.method is None and rule.path and "*" not in typed.partition(rule.host)[2]
    return f"{typed.strip().rstrip('/')}/**" if is_base_url else typed


def _parse(text: str) -> Rule:
    if text in METHODS or text.upper() in {"GET", *WRITE_METHODS}:
        raise ValueError("a method needs a host after it")
    parts = _RULE.fullmatch(text)
    if not parts and "(" in text.partition("#")[2]:
        raise ValueError("write arguments as #tool(name=value&name=value), with no spaces or quotes")
    if not parts:
        raise ValueError("it must be a host, with at most a method before it and a path after it")
    method = parts["method"] and parts["method"].upper()
    if method and method != ANY_METHOD and method not in METHODS:
        raise ValueError(f"{method} is not an HTTP method")
    host, address = parse_host(parts["host"].strip("[]"))
    if address and parts["subdomains"]:
        raise ValueError("an address has no subdomains")
    port = int(parts["port"]) if parts["port"] else None
    if port is not None and not 0 < port < 65_536:
        raise ValueError("its port is out of range")
    # "https://example.com/" is a host as people paste it; "POST example.com/" is the root alone.
    path = None if not parts["path"] or (parts["path"] == "/" and not method) else _globs(parts["path"])
    written = parts["fields"].split(",") if parts["fields"] else []
    fields = frozenset(field for each in written if (field := spell_field(*split_field(each))))
    if not all(spell_field(*split_field(each)) for each in written):
        raise ValueError("it gives one argument two values")
    return Rule(method, parts["scheme"] == "http", host, bool(parts["subdomains"]), port, path, fields)


def split_field(field: str) -> NamedCall:
    """The name in a rule's field, and each `name=value` that it requires."""
    name, _, arguments = field.removesuffix(")").partition("(")
    return name, frozenset(arguments.split("&") if arguments else ())


def spell_field(name: str, arguments: frozenset[str]) -> str | None:
    """A rule's field as it is written. None if no call could have all of these arguments."""
    if len({each.partition("=")[0] for each in arguments}) < len(arguments):
        return None
    return f"{name}({'&'.join(sorted(arguments))})" if arguments else name


def _globs(path: str) -> tuple[Glob, ...]:
    if "{" in path:
        raise ValueError("write * where the path has a variable")
    segments = _segments(path)
    if any(segment in (".", "..") or ("**" in segment and segment != "**") for segment in segments):
        raise ValueError("its path cannot have . or .., and ** must be a whole segment")
    return tuple(tuple(_decode(text) for text in segment.split("*")) for segment in segments)


def grants(
    rules: Iterable[Rule],
    method: str,
    target: Target,
    fields: Iterable[str] = (),
    calls: Iterable[NamedCall] = (),
) -> bool:
    """Whether these rules let a write pass. Each of its `fields`, which its body names, needs one.

    `calls` are the same fields with their arguments, where those are known.
    """
    matching = [rule for rule in rules if rule.method and rule.matches(method, target)]
    if any(not rule.fields for rule in matching):
        return True
    wanted = [*calls] or [split_field(field) for field in fields]
    named = [split_field(field) for rule in matching for field in rule.fields]
    return bool(wanted) and all(
        any(name == other and required <= given for other, required in named) for name, given in wanted
    )


def spans_host(wide: Rule, narrow: Rule) -> bool:
    """Whether `wide` names every host that `narrow` does, whatever their ports."""
    same = (wide.host, wide.subdomains) == (narrow.host, narrow.subdomains)
    return same or (wide.subdomains and narrow.host.endswith(f".{wide.host}"))


def spell_rule(method: str, target: Target, template: str | None, fields: Iterable[str] = ()) -> str:
    path = _template_path(template) if template else None
    if path is None or not _path_matches(path[1], _segments(target.path)):
        spelled = target.path.replace("*", "%2A")
    else:
        spelled = path[0]
    names = ",".join(sorted(fields))
    return f"{method} {target.listing}{spelled}{'#' if names else ''}{names}"


@lru_cache(maxsize=4096)
def _template_path(template: str) -> tuple[str, tuple[Glob, ...]] | None:
    path = re.sub(r"^[^/]*//[^/]*|[?#].*", "", template) or "/"
    path = PATH_VARIABLES.sub("*", path.replace("*", "%2A").replace(" ", "%20"))
    try:
        return path, _globs(path)
    except ValueError:
        return None


def _segments(path: str) -> list[str]:
    return path.removesuffix("/").split("/")[1:]


def _decode(text: str) -> str:
    return unquote(text, errors="surrogateescape")


def _path_matches(globs: Sequence[Glob], segments: Sequence[str]) -> bool:
    """Whether a path fits a rule's. It tracks every position reached, so that no path makes it backtrack."""
    if ANY_DEPTH not in globs:
        return len(globs) == len(segments) and all(map(_segment_matches, globs, map(_decode, segments)))
    reached = _skip_any_depth(globs, {0})
    for segment in segments:
        text = _decode(segment)
        following = set()
        for at in reached - {len(globs)}:
            if globs[at] == ANY_DEPTH:
                is_last = at + 1 == len(globs)
                if not _may_climb(text) and (is_last or not _PATH_END.search(_decode(text))):
                    following.add(at)
            elif _segment_matches(globs[at], text):
                following.add(at + 1)
        if not following:
            return False
        reached = _skip_any_depth(globs, following)
    return len(globs) in reached


def _skip_any_depth(globs: Sequence[Glob], reached: set[int]) -> set[int]:
    for at, glob in enumerate(globs):
        if at in reached and glob == ANY_DEPTH:
            reached.add(at + 1)
    return reached


def _segment_matches(glob: Glob, text: str) -> bool:
    if len(glob) == 1:
        return text == glob[0]
    if not (text.isalnum() or _stays_one_segment(text)):
        return False
    first, *middle, last = glob
    at, end = len(first), len(text) - len(last)
    if at > end or not text.startswith(first) or not text.endswith(last):
        return False
    for part in middle:
        if (at := text.find(part, at, end)) < 0:
            return False
        at += len(part)
    return True


def _stays_one_segment(text: str) -> bool:
    """Whether every server takes this for one segment of a path.

    Some decode it again, merge slashes, or drop what follows a semicolon.
    """
    return bool(text.partition(";")[0]) and not _SEPARATOR.search(_decode(text)) and not _may_climb(text)


def _may_climb(text: str) -> bool:
    pieces = _SEPARATOR.split(_decode(text))
    return any(piece.partition(";")[0].strip() in (".", "..") for piece in pieces)
