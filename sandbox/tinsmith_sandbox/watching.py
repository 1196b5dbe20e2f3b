"""Takes in what runner/watching.js tells of a snippet's calls."""

import json
from collections.abc import Mapping
from typing import Any

from tinsmith_sandbox.jobs import WatchedCall
from tinsmith_sandbox.protocol import BadFrame, Frame

MAX_CALLS = 100
MAX_FRAME_BYTES = 8 << 20


def take_in(calls: list[WatchedCall], frame: Frame, requests: Mapping[str, int]) -> None:
    index = frame.arguments[0]
    if frame.size > MAX_FRAME_BYTES or index >= MAX_CALLS:
        raise BadFrame("calls past their limit")
    if frame.operation == "returned" and index < len(calls):
        call, (_, text, cut) = calls[index], frame.arguments
        call.returned, call.value, call.value_cut = True, _parsed(text), cut
        return
    if frame.operation == "called" and index == len(calls):
        _, name, text, seed, elapsed = frame.arguments
        if isinstance(arguments := _parsed(text), list):
            calls.append(WatchedCall(name, arguments, seed, elapsed, dict(requests)))
            return
    raise BadFrame("a call out of turn")


def _parsed(text: str) -> Any:
    """Parse JSON with Python's own parser, which keeps integers of any length exact."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise BadFrame("not JSON") from None
