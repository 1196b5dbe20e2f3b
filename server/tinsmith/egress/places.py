"""The places in a request where a secret can stand."""

import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any
from urllib.parse import parse_qsl

import orjson

from tinsmith.egress.outgoing import Outgoing
from tinsmith.egress.scrub import PLACEHOLDER
from tinsmith.sources.openapi.model import FORM
from tinsmith.workspace.secret_settings import Secret

AUTHORIZATION = "the authorization header"
BODY = "the body"
_PLAIN_FORM = re.compile(r"[\w%+=&.*~!'()@:/\[\]-]*", re.ASCII)
_MAX_DEPTH = 16
_MAX_PATH_START = 200
_MAX_NAMED = 16
"""A body with more placeholders than this is no login, and a person could not read about each."""


@dataclass(frozen=True, slots=True)
class Place:
    name: str
    """As a person is told it. A credential lists its places by this."""
    setting: dict[str, Any] = field(default_factory=dict)
    """What binds a secret to it, if anything can."""
    in_body: bool = False


def in_header(name: str) -> str:
    return f"the {name.lower()} header"


def in_query(name: str) -> str:
    return f"the query parameter {name}"


def _in_path(template: str) -> str:
    return f"the path {template}"


def _in_field(request: str, name: str) -> str:
    return f"the body of {request}, as {name}"


def bound_places(secret: Secret) -> frozenset[str]:
    named = [
        secret.header and in_header(secret.header),
        secret.query and in_query(secret.query),
        secret.path and _in_path(secret.path),
        secret.body and _in_field(secret.body.request, secret.body.field),
    ]
    return frozenset({AUTHORIZATION, *(place for place in named if isinstance(place, str) and place)})


def header_place(name: str) -> Place:
    return Place(in_header(name), {"header": name})


def query_place(name: str) -> Place:
    return Place(in_query(name), {"query": name} if name else {})


def path_place(found: re.Match[str], bound: str | None) -> Place:
    """The place of a placeholder that was found in a path. `bound` is its secret's `path` setting."""
    template = found.string[: found.start()] + "{}"
    if len(template) > _MAX_PATH_START:
        return Place("the path")
    if bound and bound.startswith(template) and found.string.startswith(bound[len(template) :], found.end()):
        template = bound
    return Place(_in_path(template), {"path": template})


def body_places(request: Outgoing) -> Iterator[Place]:
    """One for each placeholder in the body, in order. Only the whole value of a field can be bound.

    Each is told apart by a mark of its own, so that no escape or repeated key can pass one off as another.
    """
    mark, numbers = f"secret{secrets.token_hex(8)}-", count()
    marked = PLACEHOLDER.sub(lambda _: f"{mark}{next(numbers)}", request.body.decode("latin-1"))
    fields = {value: name for name, value in _fields(marked, request.media_type) if value.startswith(mark)}
    total = next(numbers)
    which = (
        None if request.overrides_method or total > _MAX_NAMED else f"{request.method} {request.target.path}"
    )
    for number in range(total):
        if which and (name := fields.get(f"{mark}{number}")):
            yield Place(_in_field(which, name), {"body": {"request": which, "field": name}}, in_body=True)
        else:
            yield Place(BODY, in_body=True)


def _fields(body: str, media_type: str) -> list[tuple[str, str]]:
    if media_type == FORM:
        # Anything else could also be read as JSON, by a server that ignores the type.
        return parse_qsl(body) if _PLAIN_FORM.fullmatch(body) else []
    try:
        return list(_strings(orjson.loads(body.encode("latin-1")), ())) if media_type.endswith("json") else []
    except orjson.JSONDecodeError:
        return []


def _strings(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Each string in JSON, by its dotted name. A key with a dot of its own could pass for a nested one."""
    if isinstance(value, str):
        yield ".".join(path), value
    elif isinstance(value, dict | list) and len(path) < _MAX_DEPTH:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if "." not in str(key):
                yield from _strings(inner, (*path, str(key)))
