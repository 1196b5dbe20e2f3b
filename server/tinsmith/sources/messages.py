"""A request as a source reads it, and what the source finds in it."""

import json
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any

Headers = list[tuple[str, str]]
WholeResponse = tuple[int, Headers, bytes]
"""A status, headers and a whole body."""
NamedCall = tuple[str, frozenset[str]]
"""An operation's name, and each of its arguments that a rule can require, as `name=value`."""

READ_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "QUERY"})
ANY_QUERY = "query"
"""Among the names in a rule: every operation that only reads, at a URL that no setting explains."""
_DEEPEST_ARGUMENT = 4


@dataclass(frozen=True, slots=True)
class Message:
    method: str
    url: str
    body: bytes = b""
    media_type: str = "application/json"

    @property
    def query(self) -> str:
        return self.url.partition("?")[2]


@dataclass(frozen=True, slots=True)
class StreamedResponse:
    """A response whose body is still to come. Closing `chunks` releases its connection."""

    status: int
    headers: Headers
    chunks: AsyncGenerator[bytes, None]


Send = Callable[[str, str, Headers, bytes], Awaitable[StreamedResponse]]
"""Sends one request, given its method, URL, headers and body. It adds the credentials."""
Deliver = Callable[[str, bytes, Send], Awaitable[WholeResponse]]
"""Gets the answer to a body at a URL, in as many requests as the protocol takes."""


class Unanswered(Exception):
    """The request may have arrived, and no answer to it did."""


@dataclass(frozen=True, slots=True)
class Session:
    """How a request is sent, if its protocol puts others around it."""

    deliver: Deliver
    own_headers: str
    """The prefix of the headers that only the protocol may set, since they could contradict the body."""


@dataclass(frozen=True, slots=True)
class Invoked:
    """What a request runs, where all operations share one URL and the body chooses among them."""

    names: tuple[str, ...] = ()
    """The operations, as rules spell them."""
    writes: frozenset[str] | None = frozenset()
    """Those that may change something. None if there is no telling what the server would run."""
    may_only_read: bool = False
    """Nothing but the operator's word tells whether it writes."""
    session: Session | None = None
    """The session that it must be sent in, if any."""
    calls: frozenset[NamedCall] = frozenset()
    """Each of the writes, with its arguments. One operation may be called twice."""


def plain_arguments(given: dict[str, Any]) -> frozenset[str]:
    """Each scalar as `name=value`. One inside an object is `object.name=value`."""
    return frozenset(_scalars(given, ""))


def _scalars(given: dict[str, Any], prefix: str) -> Iterator[str]:
    if has_twin_keys(given) or prefix.count(".") >= _DEEPEST_ARGUMENT:
        return
    for name, value in given.items():
        if not re.fullmatch(r"[\w-]+", name):  # with a dot, it would pass for a field of an object
            continue
        if isinstance(value, dict):
            yield from _scalars(value, f"{prefix}{name}.")
        elif isinstance(value, str | int | float):
            yield f"{prefix}{name}={value if isinstance(value, str) else json.dumps(value)}"


def has_twin_keys(given: dict[str, Any]) -> bool:
    """Whether two keys differ only in case. Some servers ignore that, so neither value is certain."""
    return len({key.casefold() for key in given}) < len(given)


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The pairs as a dict. Raises ValueError if a key is repeated, since readers differ on which wins."""
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return found
