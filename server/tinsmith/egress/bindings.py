"""The `NL_*` variables of one workspace and caller, and where each may be sent."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote_plus

from tinsmith.egress import places
from tinsmith.egress.keys import SigningKey, choose_key
from tinsmith.egress.outgoing import UNFIT_FOR_HEADER, Headers, Outgoing
from tinsmith.egress.places import AUTHORIZATION, Place, bound_places, in_header, in_query
from tinsmith.egress.policy import parse_hosts
from tinsmith.egress.rules import Rule
from tinsmith.egress.scrub import KEPT_IN_PATH, MIN_SECRET_LENGTH, PLACEHOLDER, Scrubber, placeholder, raw
from tinsmith.egress.target import Target
from tinsmith.errors import Invalid
from tinsmith.sources.openapi.model import FORM
from tinsmith.workspace.settings import SETTINGS_FILE, Secret, Settings

NAMES_A_CREDENTIAL = re.compile(r"authorization|token|secret|passw|api.?key|\bkey\b", re.IGNORECASE)
_NAMES_A_KEY = re.compile(r"(?i)authorization|api.?key|(access|auth|private).token")
_SECRET_WORD = re.compile(
    r"(?i)(token|secret|passw(or)?d|passphrase|api_?key|_(pass|pwd?|pat|auth|credentials?|cookie|jwt|bearer))"
    r"(_|\d|$)"
)
_ABOUT_A_SECRET = re.compile(
    r"(?i)_(url|uri|endpoint|host|path|file|name|user|type|mode|method|header|scopes?)$"
)
_PUBLIC_NUMBER = re.compile(r"(?i)_(id|sha|commit|digest)$")
_RANDOM_RUN = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*+[0-9])(?=[0-9]*+[A-Za-z])[A-Za-z0-9]{20,}")
_URL_WITH_PASSWORD = re.compile(r"://[^/\s:@]*:[^/\s@]+@")
# No name, address, path or version has letters of both cases, digits and one of these signs.
_PASSWORD = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*[0-9])(?=.*[!#$%&*^?])[^\s/\\{\[(]+")
ANYWHERE = "anywhere"
"""Among a credential's places: every place in a request to its hosts."""


def seems_secret(name: str, value: str) -> bool:
    """Whether a variable that is not bound looks like a secret. A number is taken for an id."""
    if value.lstrip("-").isdigit():
        return False
    if _RANDOM_RUN.search(value) and not _PUBLIC_NUMBER.search(name):
        return True
    if _URL_WITH_PASSWORD.search(value) or _PASSWORD.fullmatch(value):
        return True
    if name.upper().endswith("_KEY") and not value.replace("-", "").replace("_", "").isalpha():
        return True  # but a project's key, or a key to sort by, is a word
    return bool(_SECRET_WORD.search(name)) and not _ABOUT_A_SECRET.search(name)


@dataclass(frozen=True, slots=True)
class Credential:
    """A secret's value, with the hosts and the places in a request that it may be sent to."""

    value: str = field(repr=False)
    hosts: tuple[Rule, ...] = ()
    places: frozenset[str] = frozenset()
    issuer: tuple[str, str] | None = None
    """The origin and path that issued a token, which may have it back in a body, to refresh it."""

    def may_go(self, target: Target, place: Place) -> bool:
        if place.in_body and self.issuer == (target.origin, target.path):
            return True
        return bool({place.name, ANYWHERE} & self.places) and any(
            rule.names_host(target) for rule in self.hosts
        )


@dataclass(slots=True)
class Revealed:
    """A request with its secrets' values in it. Only the transport may see it."""

    url: str = field(repr=False)
    headers: Headers = field(repr=False)
    body: bytes = field(repr=False)
    used: dict[str, Credential] = field(default_factory=dict)
    misplaced: list[tuple[str, Place]] = field(default_factory=list)
    """The name and place of each use that needs a person's consent."""
    key: SigningKey | None = None
    """What is to sign it as it leaves."""
    proof: str | None = field(default=None, repr=False)
    """The signature or token that the key gave it."""


class SecretBindings:
    """What code sees of the `NL_*` variables, and the swap of their placeholders for their values."""

    def __init__(self, settings: Settings, server: Mapping[str, str], own: Mapping[str, str | None]) -> None:
        apart = {name: None for name, secret in settings.bound_secrets.items() if not secret.from_environment}
        given = {**server, **apart, **own}
        # A value read from a file often ends in a newline that is no part of it.
        values = {name: value.strip() for name, value in given.items() if value and value.strip()}
        plain = {name for name, binding in settings.secrets.items() if binding == "plain"}
        # Code sees a placeholder before there is a value, so that its request fails with the reason.
        names = sorted({*values, *apart, *own})
        self.env = {name: values[name] if name in plain else placeholder(name) for name in names}
        self.credentials = {name: Credential(value) for name, value in values.items()}
        self._keys: dict[str, SigningKey] = {}
        self._paths = {name: secret.path for name, secret in settings.bound_secrets.items()}
        for name, binding in settings.secrets.items():
            if isinstance(binding, Secret):
                hosts = parse_hosts(binding.hosts, f"{SETTINGS_FILE}: secrets.{name}")
                if name in values:
                    self.credentials[name] = Credential(values[name], hosts, bound_places(binding))
                if binding.sign:
                    self._keys[name] = SigningKey(name, values.get(name, ""), binding.sign, hosts)
        self._bound = {name: found.value for name, found in self.credentials.items() if found.hosts}
        self._unset = sorted(settings.bound_secrets.keys() - values.keys())
        self._bound_places = {
            place for each in settings.bound_secrets.values() for place in bound_places(each)
        }
        # Any other variable holds a region or a name, which data and files may honestly contain.
        self.scrubber = Scrubber.of(
            (name, value.strip())
            for name, value in [*server.items(), *values.items()]
            if name in settings.bound_secrets or (name not in plain and seems_secret(name, value.strip()))
        ) | Scrubber.of((key.name, part) for key in self._keys.values() for part in key.secret_parts)
        self._bound_in_requests = Scrubber.of(self._bound.items(), lambda v: {raw(v), raw(_for_url(v))})

    def check(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self._bound and len(self._bound[name]) < MIN_SECRET_LENGTH:
                raise Invalid(
                    "secret_too_short",
                    f"{name} cannot be bound: under {MIN_SECRET_LENGTH} characters, it cannot be scrubbed.",
                    f'Use a longer secret, or if it is none, set {name} = "plain" under [secrets].',
                )

    def disguise(self, url: str, headers: Headers, body: bytes) -> tuple[str, Headers, bytes]:
        """Put placeholders for any bound values that code was handed and has put in a request.

        Such a value is then held to the same binding, and never stored.
        """
        bound = self._bound_in_requests
        headers = [(name, bound.scrub_text(text)) for name, text in headers]
        return bound.scrub_text(url), headers, bound.scrub(body, set())

    def scrubber_for(self, revealed: Revealed) -> Scrubber:
        """The scrubber for a request's response. A variable sent as a credential counts as a secret."""
        names = [name for name, place in revealed.misplaced if NAMES_A_CREDENTIAL.search(place.name)]
        sent = [(name, revealed.used[name].value) for name in names]
        if revealed.key and revealed.proof:
            sent.append((revealed.key.name, revealed.proof))
        return self.scrubber | Scrubber.of(sent)

    def _require_values(self, request: Outgoing) -> None:
        """Refuse a request with "undefined" where a credential goes.

        That is how JavaScript spells a variable that is not set, and an API would take it for a key.
        """
        texts = [(in_header(name), decoded_login(text) or text) for name, text in request.headers]
        if "=undefined" in request.target.query:
            texts += [(in_query(name), text) for name, text in parse_qsl(request.target.query)]
        for place, text in texts:
            is_undefined = "undefined" in text and "undefined" in re.split("[ :=]", text)
            if is_undefined and (place in self._bound_places or _NAMES_A_KEY.search(place)):
                unset = " or ".join(self._unset)
                cause = (
                    f"{unset} has no value" if unset else "a variable or field that the code reads is not set"
                )
                hint = (
                    f"Ask the user to set {unset}."
                    if unset
                    else f"These are set: {', '.join(self.env) or 'none'}."
                )
                raise Invalid("secret_missing", f'The request has "undefined" in {place}: {cause}.', hint)

    def reveal(self, request: Outgoing, issued: Mapping[str, Credential]) -> Revealed:
        """The request with a value for each placeholder, noting those that are not where they are bound."""
        self._require_values(request)
        target = request.target
        revealed = Revealed(target.url, [], request.body)

        in_authorization: dict[str, None] = {}

        def value_of(name: str, place: Place) -> str:
            if (key := self._keys.get(name)) and not (place.name == AUTHORIZATION and key.signs_for(target)):
                raise key.never_sent(place.name, target)
            if place.name == AUTHORIZATION:
                in_authorization[name] = None
            credential = revealed.used[name] = self.credentials.get(name) or _issued(name, issued)
            is_plain = self.env.get(name) == credential.value
            if not (is_plain or credential.may_go(target, place) or (name, place) in revealed.misplaced):
                revealed.misplaced.append((name, place))
            return "" if key else credential.value

        def swap(text: str, place: Place, encode: Callable[[str], str]) -> str:
            return PLACEHOLDER.sub(lambda found: encode(value_of(found[1], place)), text)

        def for_path(found: re.Match[str]) -> str:
            value = value_of(found[1], places.path_place(found, self._paths.get(found[1])))
            return quote(raw(value), safe=KEPT_IN_PATH)

        if PLACEHOLDER.search(target.url):
            pairs = [(pair, unquote_plus(pair.partition("=")[0])) for pair in target.query.split("&")]
            query = "&".join(swap(pair, places.query_place(name), _for_url) for pair, name in pairs)
            path = PLACEHOLDER.sub(for_path, target.path)
            revealed.url = f"{target.origin}{path}{'?' if query else ''}{query}"
        for name, text in request.headers:
            place = places.header_place(name)
            if name == "authorization" and (login := basic_login(text)):
                login = swap(login, place, _for_bytes)
                text = f"Basic {base64.b64encode(login.encode('latin-1')).decode()}"
            revealed.headers.append((name, swap(text, place, _for_header)))
        if b".hidden" in request.body:
            encode, each_place = _body_encoder(request.media_type), places.body_places(request)
            revealed.body = PLACEHOLDER.sub(
                lambda found: encode(value_of(found[1], next(each_place))), request.body.decode("latin-1")
            ).encode("latin-1")
        if key := choose_key(self._keys, target, in_authorization):
            revealed.key = key
            revealed.used[key.name] = self.credentials.get(key.name) or _issued(key.name, {})
            if key.name in in_authorization:
                revealed.headers = [pair for pair in revealed.headers if pair[0] != "authorization"]
        self.check(revealed.used)
        return revealed


def basic_login(authorization: str) -> str | None:
    """The `user:password` of a Basic header, if it has a placeholder."""
    login = decoded_login(authorization)
    return login if login and PLACEHOLDER.search(login) else None


def decoded_login(authorization: str) -> str | None:
    """The `user:password` of a Basic header."""
    scheme, _, encoded = authorization.partition(" ")
    if scheme.lower() != "basic":
        return None
    try:
        return base64.b64decode(encoded.strip(), validate=True).decode("latin-1")
    except ValueError:
        return None


def _issued(name: str, issued: Mapping[str, Credential]) -> Credential:
    if name in issued:
        return issued[name]
    if name.startswith("NL_"):
        raise Invalid("secret_missing", f"{name} has no value.", f"Ask the user to set {name}.")
    message = f"The value behind {placeholder(name)} is gone: it lasts for one conversation, until a restart."
    raise Invalid("credential_gone", message, "Sign in to the API again.")


def _body_encoder(media_type: str) -> Callable[[str], str]:
    if media_type.endswith("json"):
        return lambda value: json.dumps(value)[1:-1]
    return _for_url if media_type == FORM else _for_bytes


def _for_url(value: str) -> str:
    return quote(raw(value), safe="")


def _for_bytes(value: str) -> str:
    return raw(value).decode("latin-1")


def _for_header(value: str) -> str:
    if UNFIT_FOR_HEADER.search(value):
        message = "A secret has a line break or control character, so it cannot go in a header."
        raise Invalid("bad_header", message, "Ask the user to check its value.")
    return value
