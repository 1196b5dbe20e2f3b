"""A plan as its call's tape holds it: each write exactly, and what its record held before."""

import json
import re
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, TypeAdapter

from tinsmith.egress.outgoing import Outgoing, is_json_text
from tinsmith.egress.plans.made_up import Pattern, Reference, references
from tinsmith.egress.scrub import raw, text_spellings

Resolve = Callable[[Reference], Any]
"""The value that an answer really holds, or None."""


class Before(BaseModel):
    """What a GET of a write's URL gave."""

    exists: bool = True
    value: Any = None


class Step(BaseModel):
    """One planned write, exactly enough to recognise it when the code makes it."""

    key: str
    """As on a tape: the method, the URL and a digest of the body."""
    place: str
    """Which of the code's requests it was. That only tells apart steps that are otherwise the same."""
    method: str
    url: Pattern
    headers: list[tuple[str, Pattern]]
    body: Pattern | None
    """None unless it has references, since the key covers it."""
    warning: str | None
    after: list[int]
    readable: bool
    """Whether a GET of its URL would show what it changes."""
    fields: list[str] | None
    """Those that its body sets, if it has fields."""
    query: str = ""
    """What that GET needs as well, to show the branch that the write's body names."""
    before: Before | None = None

    @property
    def is_known(self) -> bool:
        return not any(references(self.url, self.body or [], *(value for _, value in self.headers)))

    def goes_where(self, request: Outgoing, resolve: Resolve) -> bool:
        url = raw(request.target.url)
        return request.method == self.method and _fits(self.url, url, resolve, _as_text, raw)

    def matches(self, request: Outgoing, key: str, resolve: Resolve) -> bool:
        """Whether this is the planned request, with the real value in the place of each reference."""
        if [n for n, _ in request.headers] != [n for n, _ in self.headers]:
            return False
        pairs = zip(self.headers, request.headers, strict=True)
        fitting = (_fits(planned, raw(text), resolve, _as_text, raw) for (_, planned), (_, text) in pairs)
        if not (self.goes_where(request, resolve) and all(fitting)):
            return False
        if self.body is None:
            return key.split(" ")[2:] == self.key.split(" ")[2:]
        spell = _as_json if is_json_text(request.body) else _as_text
        return _fits(self.body, request.body, resolve, spell, lambda text: text.encode("latin-1"))


STEPS = TypeAdapter(list[Step])


def plan_key(approval_id: str) -> str:
    return f"plan {approval_id}"


def _fits(
    pattern: Pattern,
    actual: bytes,
    resolve: Resolve,
    spell: Callable[[Any], set[bytes]],
    encode: Callable[[str], bytes],
) -> bool:
    ends = {0}
    for part in pattern:
        if isinstance(part, str):
            spellings = {encode(part)}
        else:
            value = resolve(part)
            spellings = spell(value) if isinstance(value, str | int | float) else set()
        ends = {end + len(each) for end in ends for each in spellings if actual.startswith(each, end)}
    return len(actual) in ends


def _as_text(value: Any) -> set[bytes]:
    return text_spellings(value if isinstance(value, str) else json.dumps(value))


def _as_json(value: Any) -> set[bytes]:
    """The ways to spell a value inside JSON. All are escaped, so that a value cannot add a field."""
    whole = json.dumps(value, ensure_ascii=False)
    return {raw(whole), raw(re.sub(r'^"|"$', "", whole))}
