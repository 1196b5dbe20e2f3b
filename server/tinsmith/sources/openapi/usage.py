"""How to use an operation, in words: its authentication, how values are serialised, and its paging."""

import math
from collections.abc import Mapping, Sequence

from tinsmith.sources.openapi.model import Contract, SecurityScheme, Style, is_json
from tinsmith.sources.openapi.nodes import clip, prose
from tinsmith.sources.openapi.schema import Schema
from tinsmith.sources.openapi.security import place_of, unlikeliness
from tinsmith.sources.paging.pages import size_parameter
from tinsmith.sources.paging.styles import STYLES, word

_WAYS_DESCRIBED = 2
_SEPARATORS = {"spaceDelimited": "%20", "pipeDelimited": "|", "tabDelimited": "%09"}
_AMBIGUOUS = frozenset({"after", "before", "since", "until", "start", "from", "next"})
"""Beside a page's size these turn pages. Alone, they are more often dates."""
_BACKWARDS = frozenset({"before", "since", "endingbefore"})
_MARKERS = frozenset(
    [
        *map(word, STYLES.more),
        *(s.words[-1] for s in STYLES.links + STYLES.cursors if not (s.beside or s.header)),
    ]
) - {"href", "uri", "offset", "after"}


def describe_scheme(scheme: SecurityScheme) -> str:
    if scheme.type == "apiKey":
        where = f"{scheme.place} {clip(scheme.name or '', 60)}"
        # Only the description can say what goes before the key, as in "token <key>".
        hint = prose(scheme.description, 100) if (scheme.name or "").lower() == "authorization" else ""
        if (place := place_of(scheme)) and place.scheme:
            return f"Authorization: {place.scheme} <token>"
        return f"API key in {where}" + (f" ({hint.rstrip('.')})" if hint else "")
    if scheme.type == "http":
        kind = clip(scheme.scheme or "bearer", 30).title()
        return f"Authorization: {kind} {'base64(user:password)' if kind == 'Basic' else '<token>'}"
    if scheme.type in ("oauth2", "openIdConnect"):
        return "Authorization: Bearer <OAuth token>"
    return "a client certificate" if scheme.type == "mutualTLS" else clip(scheme.type, 30)


def authentication(contract: Contract, schemes: dict[str, SecurityScheme]) -> str:
    if contract.security is None:
        offered = describe_schemes(schemes, _WAYS_DESCRIBED)
        return f"not stated; the API has {offered}" if offered else "not stated in the spec"
    ranked = sorted(
        contract.security or [{}],
        key=lambda option: min((unlikeliness(schemes.get(name)) for name in option), default=math.inf),
    )
    ways = {_describe_option(option, schemes): "+".join(option) for option in ranked}
    # That none is needed is worth knowing, however many ways there are.
    shown = [way for at, way in enumerate(ways) if at < _WAYS_DESCRIBED or not ways[way]]
    others = ", ".join(names for way, names in ways.items() if way not in shown)
    return clip(" or ".join(shown), 400) + (f"; also {clip(others, 60)}" if others else "")


def describe_schemes(schemes: dict[str, SecurityScheme], most: int | None = None) -> str:
    described = dict.fromkeys(map(describe_scheme, sorted(schemes.values(), key=unlikeliness)))
    return " or ".join(list(described)[:most])


def _describe_option(option: Mapping[str, Sequence[str]], schemes: dict[str, SecurityScheme]) -> str:
    parts = (
        (describe_scheme(schemes[name]) if name in schemes else name)
        + (f" (scopes: {clip(', '.join(scopes), 150)})" if scopes else "")
        for name, scopes in option.items()
    )
    return " and ".join(parts) or "none"


def serialisation(name: str, schema: Schema, style: Style, place: str) -> str | None:
    """How a value is written, by example; None where that is obvious."""
    if style.media_type:
        return f"as {'JSON text' if is_json(style.media_type) else style.media_type}"
    types = {kind for each in (schema, *schema.variants) for kind in each.types}
    prefix = {"label": ".", "matrix": f";{name}="}.get(
        style.name, "" if place in ("path", "header") else f"{name}="
    )
    if "array" in types:
        if style.name == "deepObject":
            items = next((each.items for each in (schema, *schema.variants) if each.items), None)
            return (
                f"as {name}[0][key]=value"
                if items and "object" in items.types
                else f"as {name}[]=a&{name}[]=b"
            )
        repeated = {"label": ".", "matrix": prefix, "simple": ","}.get(style.name, f"&{prefix}")
        return f"as {prefix}a{repeated if style.explode else _SEPARATORS.get(style.name, ',')}b"
    if "object" in types:
        if style.name == "deepObject":
            return f"as {name}[key]=value"
        if not style.explode:
            return f"as {prefix}key{_SEPARATORS.get(style.name, ',')}value"
        start, between = {"label": (".", "."), "matrix": (";", ";"), "simple": ("", ",")}.get(
            style.name, ("", "&")
        )
        return f"as {start}key1=a{between}key2=b"
    return f"as {prefix}value" if style.name in ("label", "matrix") else None


def paging(contract: Contract) -> str | None:
    """How to turn an operation's pages, in words. OpenAPI cannot say, so this goes by the usual names."""
    names = [parameter.name for parameter in contract.parameters if parameter.place == "query"]
    names += contract.body.contents[0].schema.properties if contract.body else []
    size, positions = size_parameter(names), page_parameters(names)
    success = next(iter(contract.successes), None)
    linked = success is not None and "link" in map(str.lower, success.headers)
    if not positions and not linked:
        return None
    facts = [f"set {' or '.join(positions[:3])}"] if positions else []
    facts += [f"size with {size}"] if size else []
    facts += ['follow rel="next" in the Link header'] if linked else []
    if success and success.contents and (markers := _next_markers(success.contents[0].schema)):
        facts.append(f"the response has {', '.join(markers[:3])}")
    return clip("; ".join(facts), 300)


def page_parameters(names: list[str]) -> list[str]:
    """Those that choose a page. One that could mean something else counts only beside a page size."""
    turning = STYLES.turning | _BACKWARDS
    return _named(names, turning - _AMBIGUOUS) or (_named(names, turning) if size_parameter(names) else [])


def _next_markers(schema: Schema, prefix: str = "") -> list[str]:
    found = [prefix + name for name in _named(list(schema.properties), _MARKERS)]
    if prefix.count(".") < 2:
        for name, child in list(schema.properties.items())[:12]:
            found += _next_markers(child, f"{prefix}{name}.")
    return found


def _named(names: list[str], words: frozenset[str]) -> list[str]:
    return [name for name in names if word(name) in words]
