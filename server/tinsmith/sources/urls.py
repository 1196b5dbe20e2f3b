"""Credentials in the URL of a source: in its login, its query or its path.

The audit, the settings and a release would each keep such a URL, so it is refused before it is asked.
"""

import re
from urllib.parse import parse_qsl, unquote, urlsplit

from yarl import URL

from tinsmith.errors import Invalid
from tinsmith.sources.converted.values import is_opaque, names_a_credential
from tinsmith.sources.openapi.nodes import clip

_SHORTEST_TOKEN, _SHORTEST_KEY = 16, 8
_PLACEHOLDER = re.compile(r"secret\.\w+\.hidden")
_CHOOSES_A_FILE = ("format", "group", "version", "api-version", "ref", "raw", "type")
_DATE_OR_VERSION = re.compile(r"20\d\d-?[01]\d-?[0-3]\d|\d+(\.\d+)+")
_COMMIT = re.compile(r"(?<=/)[0-9a-f]{40}(?=/.*\.(json|ya?ml|graphqls?|gql)$)")


def is_token(text: str) -> bool:
    """Whether it is long and looks random. An id may look so too."""
    rest = _PLACEHOLDER.sub("", unquote(text))
    return len(rest) >= _SHORTEST_TOKEN and is_opaque(_DATE_OR_VERSION.sub("-", rest))


def require_no_token(url: str, *, by_looks: bool = True) -> None:
    if refusal := token_refusal(url, by_looks=by_looks):
        raise refusal


def token_refusal(url: str, *, by_looks: bool = True) -> Invalid | None:
    """Why the URL may not be kept, if so. Without `by_looks`, only a password or a named key counts."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]

    def refusal(place: str, binding: str) -> Invalid:
        hint = (
            f'Put it in a variable, bound under [secrets]: NL_KEY = {{ hosts = ["{host}"], {binding} }}.'
            " In a path, write secret.NL_KEY.hidden in its place. Otherwise leave it out of the URL."
        )
        return Invalid("secret_in_url", f"The URL at {host} seems to hold a credential, {place}.", hint)

    if parts.password or (parts.username and by_looks):
        return refusal("before its host", 'user = "NAME"')
    if by_looks and (start := _before_token(parts.path)) is not None:
        return refusal(f"after {start}/", f'path = "{start}/{{}}"')
    for name, value in parse_qsl(parts.query, keep_blank_values=True):
        is_key = names_a_credential(name) and len(_PLACEHOLDER.sub("", value)) >= _SHORTEST_KEY
        if is_key or (by_looks and name not in _CHOOSES_A_FILE and is_token(value or name)):
            named = clip(name, 60) if value else "NAME"
            return refusal("in its query", f'query = "{named}"')
    return None


def without_credentials(url: str) -> str:
    """The URL with no login, and of its query only what chooses a file or names a secret."""
    parsed = URL(url).with_user(None).with_fragment(None)
    kept = [
        pair for pair in parsed.query.items() if pair[0] in _CHOOSES_A_FILE or _PLACEHOLDER.match(pair[1])
    ]
    return str(parsed.with_query(kept))


def storable(url: str) -> str | None:
    """What may be kept of the URL of a file. None if its path holds a token."""
    return None if token_refusal(plain := without_credentials(url)) else plain


def shown(url: str) -> str:
    """The URL for a message: with no login or query, and its path only up to a token."""
    parts = urlsplit(url)
    path = parts.path if (start := _before_token(parts.path)) is None else f"{start}/…"
    return clip(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}", 300)


def _before_token(path: str) -> str | None:
    """The part of a path before a token, or None. A commit's hash on the way to a file is no token."""
    segments, tested = path.split("/"), _COMMIT.sub("", path).split("/")
    return next(("/".join(segments[:at]) for at, each in enumerate(tested) if is_token(each)), None)
