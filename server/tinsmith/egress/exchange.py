"""One request and its answer as a tape holds them: with placeholders, never values."""

import base64
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any

from tinsmith.digests import digest_of
from tinsmith.egress.outgoing import Headers
from tinsmith.egress.scrub import PLACEHOLDER
from tinsmith.egress.target import parse_target
from tinsmith.runs.tape import Answer

VERSION = 1
MAX_KEPT_REQUEST_BYTES = 1 << 20


@dataclass(slots=True)
class Exchange:
    method: str
    url: str
    request_body: bytes = b""
    """Empty once taped, if it was over MAX_KEPT_REQUEST_BYTES; `key` still tells it from others."""
    rule: str = ""
    operation: str | None = None
    spec: str | None = None
    write: bool = False
    rehearsed: bool = False
    status: int = 0
    headers: Headers = field(default_factory=list)
    body: bytes = b""
    time: float = 0.0
    scrubbed: list[str] = field(default_factory=list)
    """The secrets that were taken out of the response."""
    streamed: bool = False
    """The body was too long or too slow to keep whole. The tape has it in pieces."""
    failure: dict[str, Any] | None = None
    """The error that code got in place of a response."""
    key: str = ""
    variant: str = ""
    """A digest of its headers, which tells apart requests that share a key."""

    def __post_init__(self) -> None:
        self.key = self.key or key_for(self.method, self.url, self.request_body)


_PLAIN_FIELDS = [each.name for each in fields(Exchange) if each.type is not bytes]
_plain_values = attrgetter(*_PLAIN_FIELDS)


def key_for(method: str, url: str, body: bytes = b"") -> str:
    """What a request is found by on a tape."""
    return normal_key(method.upper(), parse_target(url).url, body)


def normal_key(method: str, url: str, body: bytes) -> str:
    """`key_for`, where the method and URL are already normalised."""
    return f"{method} {url} {digest_of(body)[:32]}" if body else f"{method} {url}"


def variant_of(headers: Headers) -> str:
    """Tells apart requests that share a key. A credential counts by its name, since its value is renewed."""
    steady = [
        (name, PLACEHOLDER.findall(value) if name in ("authorization", "cookie") else value)
        for name, value in headers
    ]
    return digest_of(ascii(steady).encode())[:12] if headers else ""


def to_answer(exchange: Exchange) -> Answer:
    data = dict(zip(_PLAIN_FIELDS, _plain_values(exchange), strict=True))
    kept = exchange.request_body if len(exchange.request_body) <= MAX_KEPT_REQUEST_BYTES else b""
    data["request_body"] = base64.b64encode(kept).decode()
    data["exchange"] = VERSION
    return Answer(data, b"" if exchange.streamed else exchange.body)


def from_answer(answer: Answer) -> Exchange | None:
    """The exchange in a tape's slot. None for a clock, a model call, or a write that was never answered."""
    if answer.data.get("exchange") != VERSION:
        return None
    plain = {name: answer.data[name] for name in _PLAIN_FIELDS if name in answer.data}
    plain["headers"] = [(name, value) for name, value in plain["headers"]]
    return Exchange(**plain, request_body=base64.b64decode(answer.data["request_body"]), body=answer.body)
