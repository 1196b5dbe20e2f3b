"""Responses whose text is not UTF-8. Code gets their bytes as they came, and the call gets a note."""

import re

from tinsmith.egress.exchange import Exchange
from tinsmith.egress.outgoing import header, media_type
from tinsmith.files.encoding import is_text_type, is_utf8, marked_encoding, not_utf8

_CHARSET = re.compile(r""";\s*charset\s*=\s*["']?([\w.:-]{1,40})""", re.IGNORECASE)
_SAME_AS_UTF8 = ("utf-8", "utf8", "us-ascii", "ascii")


def declared_charset(exchange: Exchange) -> str | None:
    """The charset, other than UTF-8, that a response's byte-order mark or else its Content-Type names."""
    if exchange.body.startswith(b"\xef\xbb\xbf"):
        return None
    found = _CHARSET.search(header(exchange.headers, "content-type") or "")
    named = found[1] if found and found[1].lower() not in _SAME_AS_UTF8 else None
    return marked_encoding(exchange.body) or named


def utf8_body(exchange: Exchange) -> bytes:
    """The response's body, turned from its declared charset into UTF-8 for the server to read."""
    charset = declared_charset(exchange)
    try:
        return exchange.body.decode(charset or "utf-8", "replace").removeprefix("\ufeff").encode()
    except (LookupError, UnicodeError):
        return exchange.body


def charset_note(exchange: Exchange) -> str | None:
    kind, body = media_type(exchange.headers), exchange.body
    if not (is_text_type(kind) or (not kind and body[:1] in (b"{", b"["))):
        return None
    what, charset = f"The response from {exchange.url[:300]}", declared_charset(exchange)
    readable = is_utf8(body, last=not exchange.streamed)
    if not charset:
        return None if readable else not_utf8(what)
    if not readable:
        return not_utf8(what, charset, "text() and json() decode it")
    if body.isascii():
        return None
    return (
        f"{what} says that it is {charset}, so text() and json() decode it as that. It may really be UTF-8: "
        "if it reads wrongly, use new TextDecoder().decode(await response.bytes())."
    )
