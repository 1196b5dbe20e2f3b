"""Tells the names in an example, which a spec keeps, from its values, which it must not."""

import re
from collections.abc import Iterable
from typing import Any

from tinsmith.sources.converted.examples import FILE, UNKNOWN, VERSION
from tinsmith.sources.openapi.nodes import JSON_TYPES, Node
from tinsmith.sources.openapi.words import COMMON, terms

_MAX_DEPTH = 20
_NAME = re.compile(r"[@$_.]{0,2}[^\W\d][\w.:$\[\]-]{0,79}")
_ID = re.compile(r"\d{3}|(?:\d+[a-zA-Z]+){2}\d|^(?=.*\d)[0-9a-fA-F]{7,}$")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_NUMBERED_WORD = re.compile(r"(?i)sha-?(256|384|512)|x509|iso-?\d{3,4}|[ou]auth2|(?<![a-z\d])[a-z]365")
_CREDENTIAL = re.compile(
    r"(?i)(^|[_-])(key|sig|signature|auth|authorization|jwt|pass|pwd)$|secret|passw|(api|app|access).?key"
    r"|^(x-.*|(access|api|auth|private|oauth|session|user)?.?)token$"
)


def is_name(word: str) -> bool:
    """Whether a programmer would have chosen it, unlike an id, an address or a token."""
    if VERSION.fullmatch(word):
        return True
    return bool(_NAME.fullmatch(word)) and not is_opaque(word)


def is_common(word: str) -> bool:
    """Whether it is made of words that any API might use, unlike `ann` or `acme-web`."""
    return COMMON.issuperset(terms(word[:200]))


def is_opaque(word: str) -> bool:
    word = _NUMBERED_WORD.sub("", word[:200])
    return bool(_ID.search(word)) or any(map(_is_random, re.split(r"[\W_]", word)))


def _is_random(run: str) -> bool:
    """Whether letters look random: they change case more often than camelCase does, or never make a word."""
    parts = _WORD.findall(run)
    if len(run) < 6 or not parts:
        return False
    is_choppy = len(parts) >= 3 and len(run) / len(parts) <= (2 if len(run) < 14 else 3)
    is_unbroken = len(run) >= 20 and (run.islower() or run.isupper()) and not run.isalpha()
    return (
        is_choppy or is_unbroken or max(map(len, parts)) > 27 or bool(re.search(r"(?i)[^\Waeiouy_]{9}", run))
    )


def names_a_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(name[:100]))


def schema_of(examples: Iterable[Any], depth: int = 0) -> Node:
    """The schema that they all fit. It has their types and their fields' names, and no value."""
    values = [each for each in examples if each is not UNKNOWN]
    if any(each is FILE for each in values):
        return {"type": "string", "format": "binary"}
    types = sorted({JSON_TYPES[type(each)] for each in values if each is not None})
    if not types or depth > _MAX_DEPTH:
        return {}
    if "number" in types and "integer" in types:
        types.remove("integer")
    types += ["null"] if any(each is None for each in values) else []
    schema: Node = {"type": types if types[1:] else types[0]}
    if "array" in types:
        schema["items"] = schema_of((item for v in values if isinstance(v, list) for item in v), depth + 1)
    if "object" in types:
        schema |= _fields([each for each in values if isinstance(each, dict)], depth + 1)
    return schema


def _lists_things(named: dict[str, list[Any]]) -> bool:
    """Whether an object's keys are values, such as the names of users.

    They are if each is repeated in its own object, or if three uncommon ones have objects of one shape.
    """
    items = [(key, each) for key, values in named.items() for each in values]
    if not all(isinstance(each, dict) and each for _, each in items):
        return False
    are_alike = len(named) >= 3 and len({frozenset(each) for _, each in items}) == 1
    return all(key in each.values() for key, each in items) or (are_alike and not any(map(is_common, named)))


def _fields(objects: list[Node], depth: int) -> Node:
    """The schema of some objects' fields.

    An object that is keyed by ids is a map, whose keys are values too.
    """
    named: dict[str, list[Any]] = {}
    for each in objects:
        for key, value in each.items():
            named.setdefault(key, []).append(value)
    keyed = [key for key in named if not is_name(key)]
    if len(keyed) * 2 >= len(named) or _lists_things(named):
        keyed = list(named)
    others = [value for key in keyed for value in named.pop(key)]
    fields = {"properties": {key: schema_of(values, depth) for key, values in named.items()}} if named else {}
    return fields | ({"additionalProperties": schema_of(others, depth)} if others else {})
