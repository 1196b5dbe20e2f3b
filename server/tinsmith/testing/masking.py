"""Taking the fields that `mask` names out of a recording."""

import html
import json
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, quote_plus

from tinsmith.egress.exchange import key_for
from tinsmith.egress.outgoing import media_type
from tinsmith.egress.target import parse_target
from tinsmith.errors import Invalid
from tinsmith.testing.formats import Fields
from tinsmith.testing.recordings import RecordedBody, RecordedRequest, Recording, parse_recording

# What the code itself supplies has no number, since a replay could not tell which to look for.
_SENT = "masked"
STAND_IN = re.compile(r"masked(?:-([0-9]{1,9}))?")
# A shorter value is masked in its own field only: elsewhere it is more likely a coincidence.
_SHORTEST_TRACED = 4
_WITHOUT_FIELDS = ("image/", "audio/", "video/", "font/")


def masked(recording: Recording, fields: Collection[str], code: str) -> Recording:
    """A copy of the recording, with stand-ins for the values of these fields.

    A value gets the same stand-in wherever it turns up, so that requests made from it still replay. One that
    the `code` spells out is masked only in its field, since the code will send it again. Raises Invalid if a
    body may hold a field that cannot be taken out of it.
    """
    recording = recording.model_copy(deep=True)
    requests = recording.requests
    answers = [answer for call in recording.calls for answer in call.llm]
    stand_ins = StandIns(recording)
    sent = Fields(fields, stand_ins.sent)
    received = Fields([*fields, *_aliases(requests, fields)], stand_ins.received)
    for request in requests:
        _hidden(sent, request.url, request.exchange.request_body)  # only to learn the values, in their order
        _hide_response(received, request)
        if stuck := sent.out_of_reach | received.out_of_reach:
            raise _cannot_mask(request, f"a body has `{min(stuck)}`, in a format that cannot be masked")
    for answer in answers:
        answer.answer = received.in_data(answer.answer)
    if trace := _Trace.of({value: name for value, name in stand_ins.names.items() if value not in code}):
        trace.in_recording(recording)
        for request in requests:
            _hide_response(received, request)  # spelled out anew, so that masking it again changes nothing
    recording.masked = sorted({*recording.masked, *sent.found})
    for request in requests:
        _hide_request(request, recording.masked)
    return parse_recording("The recording", recording.text())  # which puts back any filler that was masked


def replace_values(recording: Recording, names: Mapping[str, str], beside: Any) -> tuple[Recording, Any]:
    """The recording, and any data `beside` it, with each value's name wherever that value turns up."""
    if trace := _Trace.of(names):
        recording, beside = recording.model_copy(deep=True), trace.within(beside)
        trace.in_recording(recording)
    return recording, beside


def masked_key(recording: Recording, method: str, url: str, body: bytes) -> str:
    """The key under which this recording has a request, once its fields are masked."""
    return key_for(method, *_hidden(Fields(recording.masked, _unless_stand_in), parse_target(url).url, body))


def with_masked_requests(recording: Recording) -> Recording:
    """A copy with its requests masked as `masked_key` does. An older one may have had less masked."""
    if recording.masked:
        recording = recording.model_copy(deep=True)
        for request in recording.requests:
            _hide_request(request, recording.masked)
    return recording


def _aliases(requests: list[RecordedRequest], fields: Collection[str]) -> set[str]:
    """The other names under which GraphQL queries ask for the fields, as in `{ contact: email }`."""
    alias = re.compile(rf"(?i)(?:\\[nt]|(?<![\w$\\]))(\w++)\s*:\s*(?:{'|'.join(map(re.escape, fields))})\b")
    bodies = (request.exchange.request_body.decode(errors="replace") for request in requests)
    return {name for body in bodies if "{" in body for name in alias.findall(body)}


def _unless_stand_in(value: str) -> str:
    return value if STAND_IN.fullmatch(value) else _SENT


def _hidden(fields: Fields, url: str, body: bytes) -> tuple[str, bytes]:
    with suppress(UnicodeDecodeError):
        body = fields.in_body(body.decode()).encode()
    return fields.in_url(url), body


def _hide_request(request: RecordedRequest, names: Collection[str]) -> None:
    """Mask a request's URL and body in place. Of a body that is not text, only the digest is kept."""
    request.url, body = _hidden(Fields(names, _unless_stand_in), request.url, request.exchange.request_body)
    request.body = RecordedBody.of(body, exact=True)
    if request.key:
        request.key = f"{key_for(request.method, request.url)} {request.key.rpartition(' ')[2]}"
    elif request.body and request.body.base64:
        request.key, request.body = key_for(request.method, request.url, body), None


def _hide_response(fields: Fields, request: RecordedRequest) -> None:
    request.headers = [fields.in_header(line) for line in request.headers]
    request.failure = fields.in_data(request.failure)
    if body := request.response:
        if body.base64 and not media_type(request.exchange.headers).startswith(_WITHOUT_FIELDS):
            raise _cannot_mask(request, "the response is not UTF-8 text, so its fields cannot be masked")
        body.data, body.text = fields.in_data(body.data), body.text and fields.in_body(body.text)


def _cannot_mask(request: RecordedRequest, cause: str) -> Invalid:
    message = f"{request.method} {request.url.partition('?')[0][:200]} cannot be kept: {cause}."
    return Invalid("cannot_mask", message, "Ask the API for JSON, XML or CSV, or do without `mask`.")


class StandIns:
    """Gives each masked value of one recording its own name."""

    def __init__(self, recording: Recording) -> None:
        self.names: dict[str, str] = {}
        self._last = max((int(number or 0) for number in STAND_IN.findall(recording.text())), default=0)

    def sent(self, value: str) -> str:
        return value if STAND_IN.fullmatch(value) else self.names.setdefault(value, _SENT)

    def received(self, value: str) -> str:
        if value not in self.names and not STAND_IN.fullmatch(value):
            self._last += 1
            self.names[value] = f"masked-{self._last}"
        return self.names.get(value, value)


class _Trace:
    """Finds masked values outside their fields, as they are or escaped."""

    def __init__(self, names: dict[str, str]) -> None:
        self._names = names
        # By how they begin. An export has tens of thousands, which is too many for a regular expression.
        self._lengths: dict[str, set[int]] = defaultdict(set)
        for value in names:
            self._lengths[value[:_SHORTEST_TRACED]].add(len(value))

    @classmethod
    def of(cls, names: Mapping[str, str]) -> "_Trace | None":
        spellings = {
            spelling: spelled_name
            for value, name in names.items()
            if len(value) >= _SHORTEST_TRACED
            for spelling, spelled_name in zip(_spellings(value), _spellings(name), strict=True)
        }
        return cls(spellings) if spellings else None

    def in_recording(self, recording: Recording) -> None:
        for call in recording.calls:
            for request in call.requests:
                self._in_request(request)
            for answer in call.llm:
                answer.prompt, answer.answer = self.within(answer.prompt), self.within(answer.answer)

    def _in_request(self, request: RecordedRequest) -> None:
        request.key = request.key and self.in_url(request.key)
        request.url, request.rule = self.in_url(request.url), self.in_url(request.rule)
        request.headers, request.failure = self.within(request.headers), self.within(request.failure)
        for body in filter(None, (request.body, request.response)):
            body.data, body.text = self.within(body.data), self.within(body.text)
            body.dropped = frozenset(
                tuple(self._names.get(key, key) for key in path) for path in body.dropped
            )

    def in_url(self, url: str) -> str:
        """Replace masked values in a URL's path and query. The host stays as it is."""
        scheme, slashes, rest = url.partition("//") if "//" in url else ("", "", url)
        host, slash, path = rest.partition("/")
        return f"{scheme}{slashes}{host}{slash}{self.within(path)}"

    def within(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._names.get(key, key): self.within(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.within(inner) for inner in value]
        return self._in_text(value) if isinstance(value, str) else value

    def _in_text(self, text: str) -> str:
        pieces: list[str] = []
        done = 0
        for at in range(len(text)):
            if at >= done and (lengths := self._lengths.get(text[at : at + _SHORTEST_TRACED])):
                found = (value for length in lengths if (value := text[at : at + length]) in self._names)
                if longest := max(found, key=len, default=""):
                    pieces += text[done:at], self._names[longest]
                    done = at + len(longest)
        return "".join([*pieces, text[done:]])


def _spellings(value: str) -> list[str]:
    """The ways in which a value may be escaped: in a URL, in JSON, in XML and in CSV."""
    text = value.encode(errors="backslashreplace").decode()
    in_json = json.dumps(text, ensure_ascii=False), json.dumps(value), json.dumps(value).replace("/", "\\/")
    escaped = html.escape(text, quote=False), html.escape(text).replace("&#x27;", "'")
    return [
        text,
        quote(text, safe="!'()*"),
        quote_plus(text),
        *(quoted[1:-1] for quoted in in_json),
        html.escape(text),
        *(in_xml.replace("'", mark) for in_xml in escaped for mark in ("'", "&apos;", "&#39;")),
        text.replace('"', '""'),
    ]
