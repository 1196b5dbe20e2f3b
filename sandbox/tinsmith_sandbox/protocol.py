"""The frames that cross the channel; runner/channel.js is the other end.

A frame is two big-endian 32-bit lengths, a JSON array, and raw bytes. The process sends
`[operation, id, ...arguments]`. The host sends `[id, value, refusal, time]`; a job has id 0.
"""

import json
import operator
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import orjson

PREFIX = struct.Struct(">II")
MAX_HEADER_BYTES = 16 << 20
CHUNK_BYTES = 1 << 20
# The runner holds requests back at these marks, and only one blocking request may go past them.
MAX_OPEN_REQUESTS = 64
MAX_OPEN_BYTES = 64 << 20

Check = Callable[[Any], bool]


class BadFrame(Exception):
    """The process sent what our runner never would."""


class Frame(NamedTuple):
    operation: str
    id: int
    arguments: list[Any]
    body: bytes
    size: int


def _is(kind: type) -> Check:
    return lambda value: type(value) is kind


def _optional(check: Check) -> Check:
    return lambda value: value is None or check(value)


def _up_to(most: int) -> Check:
    return lambda value: type(value) is int and 0 <= value <= most


def _text_up_to(most: int) -> Check:
    return lambda value: type(value) is str and len(value) <= most


def _row(*checks: Check) -> Check:
    def check_row(value: Any) -> bool:
        if type(value) is not list or len(value) != len(checks):
            return False
        return all(map(operator.call, checks, value))

    return check_row


def _rows(*checks: Check) -> Check:
    check_row = _row(*checks)
    return lambda value: type(value) is list and all(map(check_row, value))


_text, _flag, _count = _is(str), _is(bool), _up_to(2**53)
_headers = _rows(_text, _text)
_words, _place = _optional(_text_up_to(8000)), _optional(_count)
_error = _optional(_row(_text_up_to(100), _text_up_to(8000), _words, _words, _place, _place, *[_words] * 3))

_ARGUMENTS: dict[str, Check] = {
    "done": _row(_error, _error, _flag, _flag, _flag),
    "log": _row(_text, _flag),
    "alarm": _row(_up_to(2**31)),
    "delivered": _row(_rows(_text_up_to(100), lambda value: type(value) in (int, float))),
    "dropped": _row(_rows(_count, _text_up_to(300))),
    "cancel": _row(_count),
    "module": _row(_text),
    "package": _row(_text),
    "compile": _row(_text, _flag),
    "fetch": _row(_text, _text, _headers, lambda value: value in ("follow", "manual", "error")),
    "called": _row(_count, _text, _text, _text, lambda value: type(value) in (int, float)),
    "returned": _row(_count, _text, _flag),
    "api": _row(_is(dict)),
    "pull": _row(_count),
    "release": _row(_count),
    "stat": _row(_text),
    "entries": _row(_text),
    "pin": _row(_text),
    "read": _row(_text, _count, _up_to(CHUNK_BYTES), _optional(_count)),
    "open": _row(_text, _flag, _flag),
    "sync": _row(_count),
    "write": _row(_count),
    "close": _row(_count),
    "abort": _row(_count),
    "mkdir": _row(_text, _flag),
    "remove": _row(_text, _flag),
    "rename": _row(_text, _text),
    "reads": _row(_is(dict)),
    "llm": _row(_text, _optional(_is(dict))),
    "generated": _row(_text, _is(list)),
    "confirm": _row(_text),
    "test": _row(_is(dict)),
    "tool": _row(_text, _is(list)),
    "check": _row(_text, _is(dict), _is(list)),
}


def encode(header: list[Any], body_bytes: int = 0) -> bytes:
    """A frame, up to where its body begins."""
    try:
        text = orjson.dumps(header)
    except TypeError:  # lone surrogates, very long integers and deep nesting are all valid JSON
        text = json.dumps(header).encode()
    return PREFIX.pack(len(text), body_bytes) + text


def parse_json(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        raise BadFrame("not JSON") from None


class Decoder:
    """Turns a process's bytes into valid frames. One that is too long is refused by its prefix."""

    def __init__(self) -> None:
        self.max_body_bytes = 0
        self._buffer = bytearray()

    @property
    def mid_frame(self) -> bool:
        return bool(self._buffer)

    def feed(self, data: bytes) -> Iterator[Frame]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= PREFIX.size:
            header_bytes, body_bytes = PREFIX.unpack_from(buffer)
            if header_bytes > MAX_HEADER_BYTES or body_bytes > self.max_body_bytes:
                raise BadFrame("too long")
            body_start = PREFIX.size + header_bytes
            end = body_start + body_bytes
            if len(buffer) < end:
                return
            with memoryview(buffer) as view:
                header, body = bytes(view[PREFIX.size : body_start]), bytes(view[body_start:end])
            del buffer[:end]
            yield _validated(parse_json(header), body, header_bytes + body_bytes)


def _validated(header: Any, body: bytes, size: int) -> Frame:
    if type(header) is not list or len(header) < 2 or not _text(header[0]) or not _count(header[1]):
        raise BadFrame("no operation and id")
    operation, request_id, *arguments = header
    check = _ARGUMENTS.get(operation)
    if check is None or not check(arguments):
        raise BadFrame("unknown operation or wrong arguments")
    return Frame(operation, request_id, arguments, body, size)
