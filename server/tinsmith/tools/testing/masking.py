"""Taking the fields that `mask` names out of a recording."""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any
from urllib.parse import quote, quote_plus

import re2

from tinsmith.tools.testing.recordings import Body, Recording

# A shorter value is masked in its own field only: elsewhere it is more likely a coincidence.
_SHORTEST_TRACED = 4


def masked(recording: Recording, fields: Collection[str], code: str) -> Recording:
    """A value gets the same stand-in wherever it turns up, so that requests made from it still replay.

    One that the `code` spells out is masked only in its field, since the code will send it again.
    """
    if not fields:
        return recording
    recording = recording.model_copy(deep=True)
    requests = [request for call in recording.calls for request in call.requests]
    answers = [answer for call in recording.calls for answer in call.llm]
    mask = _Mask(fields)
    for request in requests:
        if request.response:
            mask.in_body(request.response)
        request.headers = [mask.header(line) for line in request.headers]
    for answer in answers:
        answer.answer = mask.fields_of(answer.answer)
    if trace := _Trace.of({value: name for value, name in mask.names.items() if value not in code}):
        for request in requests:
            request.url, request.rule = trace.in_url(request.url), trace.in_url(request.rule)
            request.headers = trace.within(request.headers)
            trace.in_body(request.body)
            trace.in_body(request.response)
        for answer in answers:
            answer.prompt, answer.answer = trace.within(answer.prompt), trace.within(answer.answer)
    return recording


class _Mask:
    def __init__(self, fields: Collection[str]) -> None:
        self._fields = {field.casefold() for field in fields}
        self.names: dict[str, str] = {}

    def in_body(self, body: Body) -> None:
        body.data = self.fields_of(body.data)
        with suppress(ValueError):  # JSON is kept as text where data would not give the same bytes back
            data = json.loads((body.text or "").encode())
            if (hidden := self.fields_of(data)) != data:
                body.text = json.dumps(hidden)

    def header(self, line: str) -> str:
        name, _, value = line.partition(": ")
        return f"{name}: {self.fields_of(value, hidden=name in self._fields)}"

    def fields_of(self, value: Any, *, hidden: bool = False) -> Any:
        if isinstance(value, dict):
            return {
                key: self.fields_of(inner, hidden=hidden or key.casefold() in self._fields)
                for key, inner in value.items()
            }
        if isinstance(value, list):
            return [self.fields_of(inner, hidden=hidden) for inner in value]
        if not (hidden and value):
            return value
        if isinstance(value, str):
            return self.names.setdefault(value, f"masked-{len(self.names) + 1}")
        return False if isinstance(value, bool) else 0


class _Trace:
    """Finds masked values outside their fields, as they are or encoded for a URL."""

    def __init__(self, names: dict[str, str]) -> None:
        self._names = names
        options = re2.Options()
        options.longest_match, options.max_mem = True, 256 << 20
        self._pattern = re2.compile("|".join(map(re2.escape, names)), options)

    @classmethod
    def of(cls, names: dict[str, str]) -> "_Trace | None":
        spellings = {
            spelling: name
            for value, name in names.items()
            if len(value) >= _SHORTEST_TRACED
            for spelling in (value, quote(value, safe="!'()*"), quote_plus(value))
        }
        return cls(spellings) if spellings else None

    def in_url(self, url: str) -> str:
        """The host stays, whatever was masked."""
        scheme, slashes, rest = url.partition("//") if "//" in url else ("", "", url)
        host, slash, path = rest.partition("/")
        return f"{scheme}{slashes}{host}{slash}{self.within(path)}"

    def in_body(self, body: Body | None) -> None:
        if body:
            body.data, body.text = self.within(body.data), self.within(body.text)

    def within(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._names.get(key, key): self.within(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.within(inner) for inner in value]
        return (
            self._pattern.sub(lambda match: self._names[match[0]], value) if isinstance(value, str) else value
        )
