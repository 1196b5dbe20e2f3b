"""Finding credentials and personal data, which a new recording masks without being asked."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import unquote

from tinsmith.egress.scrub import PLACEHOLDER
from tinsmith.testing.formats import Fields
from tinsmith.testing.masking import STAND_IN, StandIns, replace_values
from tinsmith.testing.recordings import Recording
from tinsmith.workspace.settings import PrivateKind


@dataclass(frozen=True)
class _Signs:
    """How a kind of data is known."""

    anywhere: str | None = None
    """What it looks like in any text."""
    field: str | None = None
    """How the name of its field ends, in lower case and without separators."""
    value: str = ""
    """What it looks like in such a field."""


# It may follow an escape in JSON that is kept as text.
_WORD_START = r"(?:(?<=\\[nrt])|(?<=\\u00..)|(?<![\w.+%\\-]))"
_SIGNS: dict[PrivateKind, _Signs] = {
    "credential": _Signs(
        anywhere=r"\b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|[sr]k_live_|whsec_|sk-|AIza)[\w-]{20,255}"
        r"|\bA[KS]IA[A-Z0-9]{16}\b|(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}"
        r"|(?<=PRIVATE KEY-----)[\w\s+/=\\]{40,}+(?=-----END)",
        field=r"passw(or)?d|passphrase|secret|(api|access|secret|private|signing)key|jwt|authorization"
        r"|(?<!page)(?<!next)(?<!sync)(?<!continuation)(?<!pagination)token",
        value=r"(Bearer |Basic )?\S{6,}",
    ),
    # Not `git@host:path`, `icon@2x.png`, or a domain that is reserved for examples.
    "email": _Signs(
        anywhere=rf"{_WORD_START}(?!git@)[\w.+-]{{1,64}}+@(?!\dx\.)(?:[A-Za-z0-9-]{{1,63}}+\.){{1,8}}"
        r"[A-Za-z]{2,24}+(?<![@.]example\.(?:com|org|net))(?<!\.example)(?<!\.test)(?![\w-]|\.\w)"
    ),
    "phone": _Signs(field=r"(phone|mobile|fax)(number)?|msisdn", value=r"\+?(?:[ ()./-]{0,3}\d){7,15}"),
    "street": _Signs(field=r"street(address)?1?|(address|line|addressline)1", value=r".{6,200}"),
    "identity": _Signs(
        field=r"^(ssn|dob|iban)|birth(day|date)|dateofbirth|(national|tax)id"
        r"|(socialsecurity|passport|card|account|license)number",
        value=r"(?=.*\d).{6,40}",
    ),
}
_DATE, _SOME_DATE = re.compile(r"\d{4}-\d\d-\d\d.*"), "1900-01-01"
_SEPARATORS = re.compile(r"[\W_]")


class _FieldsEndingIn(Fields):
    """Collects the text of the fields whose names match."""

    def __init__(self, ending: str) -> None:
        self.values: list[str] = []
        pattern = re.compile(f"(?:{ending})$")
        self._matches = cache(lambda name: bool(pattern.search(_SEPARATORS.sub("", name.lower()))))
        super().__init__((), self._collect)

    def _collect(self, value: str) -> str:
        self.values.append(value)
        return value

    def _named_in(self, name: str) -> set[str]:
        return {name} if self._matches(name[-100:]) else set()

    def _in_base64(self, text: str) -> None:
        """A value in there could not be replaced."""


def without_private(
    recording: Recording, unmask: Collection[PrivateKind], code: str, arguments: Any = None
) -> tuple[Recording, Any]:
    """The recording, and the `arguments` that its call had, with stand-ins for what is private.

    What the `code` spells out or makes up stays, since a replay will send it again.
    """
    given, stand_ins = json.dumps(arguments, ensure_ascii=False), StandIns(recording)
    found = {value: kind for value, kind in _received(recording, given) if kind not in unmask}
    known = (code + re.sub(_SIGNS["email"].anywhere or "", "", given)).lower()

    def stand_in(value: str, kind: PrivateKind) -> str:
        """Code can still take an address apart, sort by its domain, and parse a date."""
        if value in code:
            return value  # so that no shorter value is found inside it
        if kind != "email":
            return _SOME_DATE if _DATE.fullmatch(value) else stand_ins.received(value)
        domain = value.lower().rpartition("@")[2]
        user = stand_ins.received(value.lower())
        return f"{user}@{domain if domain in known else stand_ins.received(domain) + '.example'}"

    return replace_values(
        recording, {value: stand_in(value, kind) for value, kind in found.items()}, arguments
    )


def private_in(recording: Recording) -> dict[str, PrivateKind]:
    """The private values that it holds in clear."""
    texts = [text for sent, received in _texts(recording) for text in (*sent, *received)]
    return dict(_found_in(texts))


def _received(recording: Recording, given: str) -> Iterator[tuple[str, PrivateKind]]:
    """The values that the code was told, less those that it had sent before then."""
    told: set[str] = set()
    own: set[str] = set()
    for sent, received in [([], [given]), *_texts(recording)]:
        for value, kind in _found_in(sent):
            if value.lower() in told:  # perhaps in another case
                yield value, kind
            else:
                own.add(value.lower())
        for value, kind in _found_in(received):
            if value.lower() not in own:
                told.add(value.lower())
                yield value, kind


def _texts(recording: Recording) -> Iterator[tuple[list[str], list[str]]]:
    """What was sent and what was received, for each request and `llm()` call."""
    for call in recording.calls:
        for each in (request.exchange for request in call.requests):
            sent, received = (body.decode(errors="replace") for body in (each.request_body, each.body))
            yield [each.url, sent], [json.dumps(dict(each.headers)), received]
        for answer in call.llm:
            yield [answer.prompt], [json.dumps(answer.answer, ensure_ascii=False)]


def _found_in(texts: list[str]) -> Iterator[tuple[str, PrivateKind]]:
    for value, kind in _with_signs(texts):
        if not (STAND_IN.search(value) or PLACEHOLDER.search(value) or value == _SOME_DATE):
            yield value, kind


def _with_signs(texts: list[str]) -> Iterator[tuple[str, PrivateKind]]:
    for text in filter(None, texts):
        names = _SEPARATORS.sub("", text.lower())
        for kind, signs in _SIGNS.items():
            for spelling in dict.fromkeys([text, unquote(text)]) if signs.anywhere else ():
                yield from ((found[0], kind) for found in re.finditer(signs.anywhere or "", spelling))
            # Reading a document costs far more than seeing that it has no such name.
            if signs.field and re.search(signs.field.replace("^", ""), names):
                fields = _FieldsEndingIn(signs.field)
                fields.in_body(text)
                yield from ((value, kind) for value in fields.values if re.fullmatch(signs.value, value))
