"""Cookies and OAuth tokens that APIs issued to one conversation. issued_store.py keeps them."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

import orjson

from tinsmith.digests import digest_of
from tinsmith.egress.bindings import Credential
from tinsmith.egress.places import AUTHORIZATION, in_header
from tinsmith.egress.rules import Rule, parse_rule
from tinsmith.egress.scrub import MIN_SECRET_LENGTH, PLACEHOLDER, Scrubber, placeholder, raw, text_spellings
from tinsmith.egress.target import Target

MAX_CREDENTIALS = 256
_COOKIE_PLACES = frozenset(map(in_header, ("cookie", "x-csrf-token", "x-csrftoken", "x-xsrf-token")))
SESSION_COOKIE = re.compile(r"^[^=]*(sess|auth|jwt|sid|(?<!srf)(?<!srf.)token)|;\s*httponly", re.IGNORECASE)
_TOKEN_NAME = rb"((?:access|refresh|id)(?:_t|T)oken)"
_TOKEN_IN_JSON = re.compile(rb'"' + _TOKEN_NAME + rb'"\s{0,9}:\s{0,9}"((?:[^"\\]|\\.){8,16384}+)"')
_TOKEN_IN_FORM = re.compile(rb"(?:^|[?#&])" + _TOKEN_NAME + rb"=([^&#\s]{8,})")


@dataclass(frozen=True, slots=True)
class IssuedCredential:
    credential: Credential
    scrubbed: bool
    """Whether it is taken out of later responses."""
    sent: bool = False
    """Whether code holds it in clear, and has sent it as a credential."""


class IssuedCredentials:
    def __init__(self) -> None:
        self.credentials: dict[str, Credential] = {}
        self._spellings: dict[str, set[bytes]] = {}
        self._scrubber: tuple[Scrubber, Scrubber] | None = None
        self.sent: dict[str, str] = {}
        """The name of each value that code holds in clear, and has sent as a credential."""
        self.sent_scrubber = Scrubber({})
        self.passed_on: set[str] = set()
        """The sent values that came from an earlier call, and are still to be erased from its run."""
        self.restored = False
        self.save: Callable[[str, IssuedCredential], None] | None = None
        self.dropped: set[str] = set()

    def scrubber(self, base: Scrubber) -> Scrubber:
        """A scrubber that takes out the issued credentials, as well as all that `base` does."""
        if not self._spellings:
            return base
        if self._scrubber is None or self._scrubber[0] is not base:
            names = {spelling: name for name, known in self._spellings.items() for spelling in known}
            self._scrubber = base, Scrubber(names) | base
        return self._scrubber[1]

    def take_cookie(self, set_cookie: str, target: Target) -> str:
        """The Set-Cookie header, with a placeholder for its value."""
        pair, mark, attributes = set_cookie.partition(";")
        name, equals, value = pair.partition("=") if "=" in pair else ("", "", pair)
        if not (value := value.strip()):
            return set_cookie
        credential = Credential(value, (parse_rule(target.listing),), _COOKIE_PLACES)
        # Cookies also hold time zones and ids, which must survive where they turn up as data.
        scrubbed = len(value) >= 2 * MIN_SECRET_LENGTH and bool(SESSION_COOKIE.search(set_cookie))
        stand_in = self._keep("cookie", IssuedCredential(credential, scrubbed), target)
        return f"{name}{equals}{stand_in}{mark}{attributes}"

    def take_tokens(
        self, data: bytes, target: Target, earned_by: Iterable[Credential], known: Scrubber, *, form: bool
    ) -> bytes:
        """The data, with a placeholder for each OAuth token in it.

        A token may go to its issuer, and wherever the secrets that earned it may go.
        """
        if b"_token" not in data and b"Token" not in data:
            return data
        inherited = [rule for credential in earned_by for rule in credential.hosts]
        hosts: tuple[Rule, ...] = tuple(dict.fromkeys([parse_rule(target.listing), *inherited]))

        def hide(match: re.Match[bytes]) -> bytes:
            value = match[2].decode("latin-1")
            if PLACEHOLDER.search(value) or match[2] in known.names:
                return match[0]
            with suppress(orjson.JSONDecodeError):
                value = unquote(value) if form else orjson.loads(b'"%b"' % match[2])
            credential = Credential(value, hosts, frozenset({AUTHORIZATION}), (target.origin, target.path))
            token = IssuedCredential(credential, scrubbed=len(value) >= MIN_SECRET_LENGTH)
            stand_in = self._keep(match[1].decode(), token, target)
            return data[match.start() : match.start(2)] + stand_in.encode() + data[match.end(2) : match.end()]

        return (_TOKEN_IN_FORM if form else _TOKEN_IN_JSON).sub(hide, data)

    def keep_sent(self, credential: Credential, target: Target) -> None:
        """Keep a credential that code holds in clear.

        Its placeholder works too, since a later call may be handed that in its place.
        """
        self._keep("token", IssuedCredential(credential, scrubbed=False, sent=True), target)

    def _keep(self, kind: str, issued: IssuedCredential, target: Target) -> str:
        """Keep a credential, and return its placeholder."""
        # Named by its value, so a placeholder can never come to stand for another login.
        digest = digest_of(raw(f"{target.origin} {issued.credential.value}"))
        name = f"{kind}_{digest[:12]}"
        if self.save and name not in self.credentials:
            self.save(name, issued)
        self.hold(name, issued)
        return placeholder(name)

    def hold(self, name: str, issued: IssuedCredential) -> None:
        value = issued.credential.value
        self.credentials[name] = self.credentials.pop(name, issued.credential)
        if issued.scrubbed and name not in self._spellings:
            self._spellings[name], self._scrubber = text_spellings(value), None
        if issued.sent:
            self.sent[value] = name
            self.sent_scrubber |= Scrubber.of([(name, value)])
        if len(self.sent) > 2 * MAX_CREDENTIALS:
            self.sent = dict(list(self.sent.items())[-MAX_CREDENTIALS:])
            self.sent_scrubber = Scrubber.of((name, value) for value, name in self.sent.items())
        if len(self.credentials) > MAX_CREDENTIALS:
            oldest = next(iter(self.credentials))
            del self.credentials[oldest]
            self._spellings.pop(oldest, None)
            self.dropped.add(oldest)

    def touch(self, names: Iterable[str]) -> None:
        """Mark these as just used, so they outlast the cookies that a server sets anew each time."""
        for name in names:
            if name in self.credentials:
                self.credentials[name] = self.credentials.pop(name)
