"""Writes values in paths, queries, headers and forms, in each of OpenAPI's styles."""

import json
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

from tinsmith.errors import Invalid
from tinsmith.sources.endpoint import Upload
from tinsmith.sources.openapi.model import Style, is_json

SEPARATORS = {"spaceDelimited": "%20", "pipeDelimited": "%7C", "tabDelimited": "%09"}
Escape = Callable[[str], str]


def escaped(text: str) -> str:
    return quote(text, safe="")


def as_json(value: Any) -> str:
    def refuse(_upload: Upload) -> None:
        hint = (
            "Only a multipart form, or the whole body, can hold bytes. Elsewhere, pass text such as base64."
        )
        raise Invalid("bad_arguments", "Bytes cannot be sent in that place.", hint)

    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=refuse)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else as_json(value)


def in_one_piece(name: str, value: Any, style: Style, escape: Escape) -> str:
    """Write a value for a path or a header, in the simple, label or matrix style."""
    if style.media_type:
        return escape(_document(value, style.media_type))
    start = {"label": ".", "matrix": f";{name}="}.get(style.name, "")
    if not style.explode:
        return start + SEPARATORS.get(style.name, ",").join(_flattened(value, escape))
    if isinstance(value, dict):
        start = start[:1]
        return start + (start or ",").join(f"{escape(key)}={escape(as_text(value[key]))}" for key in value)
    return start + (start or ",").join(_flattened(value, escape))


def in_pairs(name: str, value: Any, style: Style, escape: Escape = escaped) -> Iterator[tuple[str, str]]:
    """Write a value for a query, a cookie or a form, in the form, delimited or deepObject style."""
    if style.media_type:
        yield escape(name), escape(_document(value, style.media_type))
    elif style.name == "deepObject" or not isinstance(value, list | dict):
        yield from ((escape(key), escape(text)) for key, text in _bracketed(name, value))
    elif not style.explode:
        if value:
            yield escape(name), SEPARATORS.get(style.name, ",").join(_flattened(value, escape))
    elif isinstance(value, list):
        yield from ((escape(name), escape(as_text(item))) for item in value)
    else:
        for key, inner in value.items():
            yield from in_pairs(key, inner, Style("deepObject") if isinstance(inner, dict) else style, escape)


def joined(pairs: Iterator[tuple[str, str]] | list[tuple[str, str]], between: str = "&") -> str:
    return between.join(f"{name}={text}" for name, text in pairs)


def _document(value: Any, media_type: str) -> str:
    return as_json(value) if is_json(media_type) and not isinstance(value, str) else as_text(value)


def _flattened(value: Any, escape: Escape) -> list[str]:
    if isinstance(value, dict):
        value = [each for pair in value.items() for each in pair]
    return [escape(as_text(item)) for item in (value if isinstance(value, list) else [value])]


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """A value as `name[key]` pairs.

    OpenAPI stops at one level, so deeper ones are as Rails and PHP read them.
    """
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _bracketed(f"{name}[{key}]", inner)
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from _bracketed(f"{name}[{position if isinstance(item, dict | list) else ''}]", item)
    elif value is not None:
        yield name, as_text(value)
