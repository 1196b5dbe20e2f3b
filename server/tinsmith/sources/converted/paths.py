"""Infers which segments of the examples' paths are parameters."""

import re
from collections import defaultdict
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

from tinsmith.sources.converted.examples import VARIABLE, VERSION, Example
from tinsmith.sources.converted.values import is_common, is_name
from tinsmith.sources.names import camel_case

Route = tuple[str, ...]
"""A path's segments. `{name}` is a parameter, and `{}` one that has no name yet."""

_MAX_SEGMENTS = 40
_PLACEHOLDER = re.compile(r":(\w+)|\{([\w-]+)\}|<([\w -]+)>|((?:[A-Z]+_)+[A-Z]+)")
_ENDING = re.compile(r"(.+?)(\.(?:json|xml|csv|ya?ml|txt|pdf|zip)|:[a-z][A-Za-z]{2,15})")
_NO_COLLECTION = re.compile(r"(?i).*(ics|settings|stats|reports|options|actions|tools|utils|apis)|.{0,3}")
_IDENTIFYING = re.compile(r"(?i)(id|key|slug|name|login|code|handle)$")


def routes_of(examples: list[Example], values: set[str]) -> tuple[list[Route], set[Route]]:
    """The route of each example, and the routes in which a word was only guessed to be a value.

    Examples of one operation get the same route, with the same names. `values` are known to be no names.
    """
    routes = [_route(each, values) for each in examples]
    for position in range(1, max(map(len, routes), default=0)):
        _merge_siblings(examples, routes, position)
    sure, routes = routes, list(map(_without_item_names, examples, routes))
    names: dict[Route, Route] = {}
    for route in sorted(routes, key=lambda each: "".join(each).count("{}")):
        names.setdefault(_unnamed(route), _named(route))
    guessed = {names[_unnamed(route)] for route, was in zip(routes, sure, strict=True) if route != was}
    return [names[_unnamed(route)] for route in routes], guessed


def _without_item_names(example: Example, route: Route) -> Route:
    """The route, with a parameter for each uncommon word after a collection, as in /users/ann.

    At the end of a POST such a word is an action. If the author's own title has it, it is no value.
    """
    guessed, title = [*route], "" if "/" in example.name else example.name.lower()
    for at, (before, written) in enumerate(pairwise(route), 1):
        word, ending = found.groups() if (found := _ENDING.fullmatch(written)) else (written, "")
        after = route[at + 1] if route[at + 1 :] else ""
        is_first = _is_plural(before) and not _NO_COLLECTION.fullmatch(before)
        is_second = guessed[at - 1] != before and _is_plural(after)
        is_action = example.method.upper() == "POST" and not (after or ending.startswith(":"))
        may_be_name = _is_noun(word) and not (_is_plural(word) or is_common(word) or word.lower() in title)
        if (is_first or is_second) and may_be_name and not is_action:
            guessed[at] = "{}" + ending
    return tuple(guessed)


def _route(example: Example, values: set[str]) -> Route:
    route: list[str] = []
    identifiers = {
        value
        for answer in _answers(example)
        for key, value in answer.items()
        if isinstance(value, str) and _IDENTIFYING.search(key)
    }
    for written in example.segments[:_MAX_SEGMENTS]:
        segment = unquote(written)
        stem, ending = found.groups() if (found := _ENDING.fullmatch(segment)) else (segment, "")
        if variable := VARIABLE.fullmatch(stem) or _PLACEHOLDER.fullmatch(stem):
            name = next(filter(None, variable.groups()))
            stem = "{" + re.sub(r"\W", "_", name) * is_name(name.replace(" ", "_")) + "}"
        elif stem in values or (route and stem in identifiers) or (stem and not is_name(stem)):
            stem = "{}"
        route.append(stem + ending)
    return tuple(route)


def _merge_siblings(examples: list[Example], routes: list[Route], position: int) -> None:
    """Make a parameter of the segment at `position`, where examples differ only in that.

    /users/ann/keys and /users/bob/keys are one operation. /status/flags and /status/config are two.
    """
    alike = defaultdict(list)
    for index, (example, route) in enumerate(zip(examples, routes, strict=True)):
        if position >= len(route) or example.name or not _is_noun(route[position - 1]):
            continue
        word, rest = route[position], _unnamed(route[position + 1 :])
        fields = frozenset(key for answer in _answers(example) for key in answer)
        may_vary = any(rest) or (fields and _is_plural(route[position - 1]))
        if may_vary and (word.startswith("{") or (_is_noun(word) and not _is_plural(word))):
            alike[example.origin, example.method, _unnamed(route[:position]), rest, fields].append(index)
    varying = {
        routes[index][: position + 1]
        for indexes in alike.values()
        if len({routes[index][position] for index in indexes}) > 1
        for index in indexes
    }
    for index, route in enumerate(routes):
        if route[: position + 1] in varying and not route[position].startswith("{"):
            routes[index] = (*route[:position], "{}", *route[position + 1 :])


def _answers(example: Example) -> list[dict[str, Any]]:
    return [body.data for _, body in example.answers if body and isinstance(body.data, dict)]


def _is_noun(segment: str) -> bool:
    return segment[:1].isalpha() and segment not in ("api", "rest") and not VERSION.fullmatch(segment)


def _is_plural(word: str) -> bool:
    return word.endswith("s") and not word.endswith(("ss", "us"))


def _unnamed(route: Route) -> Route:
    return tuple(re.sub(r"^\{\w*\}", "{}", segment) for segment in route)


def _named(route: Route) -> Route:
    """The route, with each nameless parameter named after the segment before it, as in /orders/{orderId}."""
    named, taken = [], set[str]()
    for before, segment in zip(("", *route), route, strict=False):
        if segment.startswith("{"):
            name, _, ending = segment[1:].partition("}")
            noun = re.sub(r"s$", "", re.sub(r"ies$", "y", before)) if _is_plural(before) else before
            name = first = name or (camel_case(f"{noun} id") if _is_noun(before) else "id")
            while name in taken:
                name = f"{first}{len(taken) + 1}" if name == first else f"{name}_"
            taken.add(name)
            segment = f"{{{name}}}{ending}"
        named.append(segment)
    return tuple(named)
