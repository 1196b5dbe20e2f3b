"""A request as code made it, cleaned of what only the host may set. Its secrets are still placeholders."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import parse_qsl, urljoin

import re2

from tinsmith.egress.rules import METHODS
from tinsmith.egress.target import Target, parse_target
from tinsmith.errors import Forbidden, Invalid
from tinsmith.sources.messages import Message
from tinsmith.sources.openapi.model import essence

Headers = list[tuple[str, str]]

_HEADER_NAME = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]+")
UNFIT_FOR_HEADER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
_SET_BY_HOST = re.compile(
    r"host|content-length|transfer-encoding|connection|keep-alive|upgrade|te|trailer|expect|accept-encoding|proxy-.*"
)
_REROUTING = re.compile(r"forwarded|x-host|x-(original|rewrite|forwarded)-(url|uri|path|prefix|host|server)")
_METHOD_OVERRIDE = re.compile(r"(x-)?(http-)?method(-override)?|\$?http-?method|[-.]method", re.IGNORECASE)
# `_method` as a field of a form, a multipart body or JSON, with any of its characters escaped.
_METHOD_NAME = "".join(rf"(?:{letter}|(?:%|\\u00){ord(letter):02x})" for letter in "_method")
_METHOD_FIELD = re2.compile(
    rf"""(?i)(?:^|[&;]|name=['"]?|[{{,]\s*"){_METHOD_NAME}(?:[=';\r\n]|"\s*[:;\r\n])""".encode()
)
# Any other header may hold a credential under a name that we do not know.
_CROSS_ORIGIN = frozenset({"accept", "accept-language", "content-type", "range", "user-agent"})


@dataclass(frozen=True, slots=True)
class Outgoing:
    method: str
    target: Target
    headers: Headers
    body: bytes

    @property
    def media_type(self) -> str:
        return media_type(self.headers)

    @property
    def message(self) -> Message:
        return Message(self.method, self.target.url, self.body, self.media_type)

    @property
    def overrides_method(self) -> bool:
        """Whether a web framework might take it for another method than its own."""
        if any(_METHOD_OVERRIDE.fullmatch(name.replace("_", "-")) for name, _ in self.headers):
            return True
        parameters = parse_qsl(self.target.query.replace(";", "&")) if self.target.query else []
        # A parameter called plain "method" is JSON-RPC's, or Flickr's, and no override.
        names = [name for name, _ in parameters if name.lower() != "method"]
        if any(_METHOD_OVERRIDE.fullmatch(name.replace("_", "-")) for name in names):
            return True
        return bool(self.body and _METHOD_FIELD.search(self.body))

    def redirected(self, status: int, location: str, real: Callable[[Target], Target]) -> "Outgoing":
        """The request that follows a redirect. `real` tells where a target leads, after `send_to`."""
        try:
            target = parse_target(urljoin(self.target.url, location))
        except ValueError:
            raise Invalid("bad_url", "The redirect does not lead to a URL.") from None
        method, headers, body = self.method, self.headers, self.body
        if (status == 303 and method != "HEAD") or (status in (301, 302) and method == "POST"):
            method, body = "GET", b""
            headers = [(name, value) for name, value in headers if not name.startswith("content-")]
        if real(target).origin != real(self.target).origin:
            headers = [(name, value) for name, value in headers if name in _CROSS_ORIGIN]
        return Outgoing(method, target, headers, body)


def prepare(method: str, url: str, headers: Headers, body: bytes) -> Outgoing:
    """Check a request and put it in its one spelling, without the headers that the host sets."""
    if method.upper() not in METHODS:
        hint = f"Use one of {', '.join(sorted(METHODS))}."
        raise Invalid("bad_method", f"{method[:40]!r} is not a method that can be sent.", hint)
    kept = []
    for spelled, value in headers:
        name = spelled.lower()
        if not _HEADER_NAME.fullmatch(name) or UNFIT_FOR_HEADER.search(value):
            raise Invalid("bad_header", f"The header {name[:80]!r} has a character that HTTP does not allow.")
        if _REROUTING.fullmatch(name.replace("_", "-")):
            message = f"The header {name} could lead the request to a place that no rule has checked."
            raise Forbidden("bad_header", message, "Leave it out, and put the real host and path in the URL.")
        if not _SET_BY_HOST.fullmatch(name):
            kept.append((name, value))
    return Outgoing(method.upper(), parse_target(url), kept, body)


def header(headers: Headers, name: str) -> str:
    for found, value in headers:
        if found == name:
            return value
    return ""


def media_type(headers: Headers) -> str:
    return essence(header(headers, "content-type"))


def is_json_text(body: bytes) -> bool:
    """Whether a body starts as a JSON object or array does."""
    return body[:64].lstrip().startswith((b"{", b"["))
