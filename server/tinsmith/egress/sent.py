"""Credentials that code holds in clear: a sign-in answered with them, or the code sent them as such.

Code keeps the value, since it may compare or decode it. What people and files get is a placeholder.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl

from tinsmith.egress.bindings import ANYWHERE, Credential, decoded_login
from tinsmith.egress.exchange import Exchange
from tinsmith.egress.issued import SESSION_COOKIE, IssuedCredentials
from tinsmith.egress.outgoing import Outgoing, header
from tinsmith.egress.places import AUTHORIZATION, in_header, in_query
from tinsmith.egress.rules import parse_rule
from tinsmith.egress.scrub import MIN_SECRET_LENGTH, PLACEHOLDER, text_spellings

if TYPE_CHECKING:
    from tinsmith.workspace.catalog import Catalog

_RESPONSES_KEPT, _BYTES_KEPT = 64, 64 << 10
_COOKIE = in_header("cookie")
_PARAMETER = re.compile(r'[\w-]+="?([^\s,;"=][^\s,;"]*)')
_RANDOM = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])[\w.~+/=:|%!-]+")
# Cookies and the parameters of a header also hold short names, such as `hmac-sha256`.
_SHORTEST_AMONG_OTHERS = 20
_SIGN_IN_PATH = re.compile(r"(?i)[/._-](log[_-]?[io]n|sign[_-]?in|authenticate)\b|[/-]auth/?$")
_TOKEN_FIELD = re.compile(
    rb'(?i)"(?:(?:auth|session|client|api|user|bearer|jwt)?[_-]?token|jwt|ticket|session[_-]?(?:id|key))"'
    rb'\s{0,9}:\s{0,9}"(?:Bearer )?([!#-\[\]-~]{12,16384}+)"'
)


class RecentResponses:
    """The start of the latest responses to one call."""

    def __init__(self) -> None:
        self._texts: deque[bytes] = deque(maxlen=_RESPONSES_KEPT)

    def add(self, exchange: Exchange) -> None:
        self._texts.append(response_text(exchange, _BYTES_KEPT))

    def hold(self, value: str) -> bool:
        return is_in(value, self._texts)


def notice_credentials(
    request: Outgoing, catalog: "Catalog | None", responses: RecentResponses, issued: IssuedCredentials
) -> None:
    """Keep the values that a request sends in clear where credentials go.

    A value that an earlier call got, and passed on in a file or a result, is told only by its looks.
    """
    parameters = _PARAMETER.findall(header(request.headers, "authorization") or "")
    for value, place in _in_credential_places(request, catalog):
        is_new = (
            len(value) >= MIN_SECRET_LENGTH and value not in issued.sent and not PLACEHOLDER.search(value)
        )
        is_alone = place != _COOKIE and value not in parameters
        is_random = _RANDOM.fullmatch(value) and (is_alone or len(value) >= _SHORTEST_AMONG_OTHERS)
        if is_new and (is_random or responses.hold(value)):
            hosts = (parse_rule(request.target.listing),)
            issued.keep_sent(Credential(value, hosts, frozenset({AUTHORIZATION, place})), request.target)
            if not responses.hold(value):
                issued.passed_on.add(value)


def notice_sign_in(
    request: Outgoing, exchange: Exchange, secrets: Mapping[str, Credential], issued: IssuedCredentials
) -> None:
    """Keep the tokens in the answer to a sign-in, which is known by its path or by a password in its body.

    Nothing says where the API wants them, so their placeholders work anywhere in a request to it.
    """
    names = PLACEHOLDER.findall(request.body.decode("latin-1")) if b".hidden" in request.body else []
    used = [secrets[name] for name in names if name in secrets]
    if (used and b"passw" in request.body.lower()) or _SIGN_IN_PATH.search(request.target.path):
        hosts = (parse_rule(request.target.listing), *(rule for each in used for rule in each.hosts))
        for value in map(bytes.decode, _TOKEN_FIELD.findall(exchange.body, endpos=_BYTES_KEPT)):
            if value not in issued.sent and not PLACEHOLDER.search(value):
                issued.keep_sent(Credential(value, hosts, frozenset({ANYWHERE})), request.target)


def _in_credential_places(request: Outgoing, catalog: "Catalog | None") -> Iterator[tuple[str, str]]:
    specs = catalog.specs.values() if catalog else ()
    schemes = [each for spec in specs for each in spec.security_schemes.values() if each.name]
    named = {(each.place, (each.name or "").lower()) for each in schemes}
    for name, text in request.headers:
        if name == "authorization":
            yield from ((value, AUTHORIZATION) for value in _in_authorization(text))
        elif name == "cookie":
            yield from ((value, _COOKIE) for value in _in_cookies(text, named))
        elif ("header", name) in named:
            yield text.rpartition(" ")[2], in_header(name)
    for name, value in parse_qsl(request.target.query) if named else ():
        if ("query", name.lower()) in named:
            yield value, in_query(name)


def _in_authorization(text: str) -> list[str]:
    if login := decoded_login(text):
        user, _, password = login.partition(":")
        # The user is a name, unless the password is left out or is a fixed word, like x-oauth-basic.
        is_fixed = len(password) < MIN_SECRET_LENGTH or re.fullmatch(r"x-[a-z-]+|api_?token", password)
        return [user if is_fixed else password]
    scheme, _, rest = text.partition(" ")
    return _PARAMETER.findall(rest) or [rest.strip() or scheme]


def _in_cookies(text: str, named: set[tuple[str | None, str]]) -> Iterator[str]:
    for pair in text.split(";"):
        name, _, value = pair.strip().partition("=")
        # Cookies also hold languages and time zones, which must survive where they turn up as data.
        if ("cookie", name.lower()) in named or SESSION_COOKIE.search(name) or re.search("[0-9]", value):
            yield value.strip('"')


def response_text(exchange: Exchange, most: int | None = None) -> bytes:
    headers = "\n".join(value for _, value in exchange.headers)
    return headers.encode(errors="replace") + b"\n" + exchange.body[:most]


def is_in(value: str, texts: Iterable[bytes]) -> bool:
    known = text_spellings(value)
    return any(spelling in text for text in texts for spelling in known)
