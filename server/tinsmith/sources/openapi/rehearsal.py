"""Answers a request from the spec's examples or schema, so that a write need not be sent."""

import json
from contextlib import suppress
from typing import Any

import orjson

from tinsmith.sources.messages import WholeResponse
from tinsmith.sources.openapi.model import Content, Operation, is_json
from tinsmith.sources.openapi.schema import Schema

REHEARSED = ("x-tinsmith-rehearsed", "true")
PLAIN_SAMPLES = ("string", 1)
"""What is made up for a text or a number of which nothing is known."""
_JSON = ("content-type", "application/json")
_MAX_VALUES = 2000
_MAX_DEPTH = 12
_OPTIONAL_DEPTH = 3
_STRINGS = {
    "date": "2030-01-01",
    "date-time": "2030-01-01T00:00:00Z",
    "time": "00:00:00Z",
    "email": "someone@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.com/",
    "url": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "byte": "AA==",
}


def rehearse(operation: Operation | None, body: bytes) -> WholeResponse:
    """A made-up answer, which is always the same for one request."""
    response = next(iter(operation.contract.successes), None) if operation else None
    if response is None:
        return 200, [_JSON, REHEARSED], b"{}"
    status = int(response.status) if response.status.isdecimal() and "200" <= response.status < "300" else 200
    if not response.contents or status in (204, 205):
        return status, [REHEARSED], b""
    content = response.contents[0]
    value = _example(content)
    plain_type = (
        content.media_type.isascii() and content.media_type.isprintable() and "*" not in content.media_type
    )
    header = ("content-type", content.media_type) if plain_type else _JSON
    if not is_json(header[1]):
        return status, [header, REHEARSED], value.encode() if isinstance(value, str) else b""
    with suppress(orjson.JSONDecodeError):
        value = echo(orjson.loads(body), value)
    with suppress(RecursionError):
        return status, [header, REHEARSED], json.dumps(value).encode()
    return status, [header, REHEARSED], b"{}"


def _example(content: Content) -> Any:
    """The first example that fits the schema, or else a sample.

    Many are JSON in a string, or of a wrong type.
    """
    for example in content.examples + content.schema.examples:
        if isinstance(example, str) and is_json(content.media_type) and content.schema.types != ["string"]:
            with suppress(orjson.JSONDecodeError):
                example = orjson.loads(example)
        if _suits(example, content.schema):
            return example
    return Sampler().value(content.schema)


def _suits(value: Any, schema: Schema) -> bool:
    kinds = {
        dict: {"object"},
        list: {"array"},
        str: {"string"},
        bool: {"boolean"},
        int: {"integer", "number"},
    }
    return value is not None and (
        not schema.types or not kinds.get(type(value), {"number"}).isdisjoint(schema.types)
    )


def echo(sent: Any, answer: Any) -> Any:
    """The answer, with the scalars that were sent.

    Real APIs answer so, and code that follows may rely on it.
    """
    if not (isinstance(sent, dict) and isinstance(answer, dict)):
        return answer
    scalars = {name: value for name, value in sent.items() if not isinstance(value, dict | list)}
    return answer | {
        name: value for name, value in scalars.items() if type(answer.get(name, ())) is type(value)
    }


class Sampler:
    """Makes up a value that fits a schema, of bounded size."""

    def __init__(self) -> None:
        self.made = 0

    def value(self, schema: Schema, depth: int = 0) -> Any:
        self.made += 1
        for given in (*schema.examples[:1], *schema.enum[:1], schema.keywords.get("default")):
            if _suits(given, schema) and (not schema.enum or given in schema.enum):
                return given
        if depth > _MAX_DEPTH or (depth > 1 and self.made > _MAX_VALUES):
            return None
        if schema.variants and not schema.properties:
            return self.value(schema.variants[0], depth + 1)
        match schema.types[:1]:
            case ["array"]:
                wanted = depth < _OPTIONAL_DEPTH or schema.keywords.get("minItems")
                return [self.value(schema.items, depth + 1)] if schema.items and wanted else []
            case ["string"]:
                return _STRINGS.get(schema.format, "string")
            case ["integer" | "number"]:
                return _number(schema)
            case ["boolean"]:
                return True
        return {
            name: self.value(field, depth + 1)
            for name, field in schema.fields(sending=False).items()
            if depth < _OPTIONAL_DEPTH or name in schema.required
        }


def _number(schema: Schema) -> float:
    low, high = schema.keywords.get("minimum"), schema.keywords.get("maximum")
    number = max(1, low) if isinstance(low, int | float) else 1
    return min(number, high) if isinstance(high, int | float) else number
