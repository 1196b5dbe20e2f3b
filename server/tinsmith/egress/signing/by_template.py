"""An HMAC of the parts of a request that a template in the settings names."""

import base64
import hmac
import uuid
from datetime import UTC, datetime
from email.utils import format_datetime
from urllib.parse import quote, unquote_plus, urlencode, urlsplit

from tinsmith.digests import digest_of
from tinsmith.egress.keys import Signed, SigningKey
from tinsmith.egress.outgoing import Headers, header
from tinsmith.egress.scrub import raw
from tinsmith.workspace.secret_settings import HmacSigning


def sign(
    key: SigningKey, settings: HmacSigning, method: str, url: str, headers: Headers, body: bytes
) -> Signed:
    parts = {**_fresh_parts(), "body_sha256": digest_of(body)}
    # Parameters such as a timestamp are part of what is signed. The signature's own comes after them.
    last = {name: template for name, template in settings.query.items() if "{signature}" in template}
    first = {name: template for name, template in settings.query.items() if name not in last}
    url = _with_parameters(url, first, parts, dropping=settings.query)
    split = urlsplit(url)
    message = settings.message.format(
        **parts,
        method=method,
        url=url,
        host=split.netloc,
        path=split.path,
        query=split.query,
        path_and_query=split._replace(scheme="", netloc="").geturl(),
        content_type=header(headers, "content-type"),
        body=body.decode(errors="surrogateescape"),
    )
    digest = hmac.digest(_key_bytes(key, settings), message.encode(errors="surrogateescape"), settings.hash)
    parts["signature"] = digest.hex() if settings.encoding == "hex" else base64.b64encode(digest).decode()
    added = [(name.lower(), template.format(**parts)) for name, template in settings.headers.items()]
    return Signed(_with_parameters(url, last, parts, dropping={}), added, parts["signature"])


def _fresh_parts() -> dict[str, str]:
    now = datetime.now(UTC)
    return {
        "timestamp": str(int(now.timestamp())),
        "timestamp_ms": str(int(now.timestamp() * 1000)),
        "iso_time": now.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "http_date": format_datetime(now, usegmt=True),
        "nonce": str(uuid.uuid4()),
    }


def _with_parameters(
    url: str, templates: dict[str, str], parts: dict[str, str], *, dropping: dict[str, str]
) -> str:
    base, _, query = url.partition("?")
    kept = [pair for pair in query.split("&") if unquote_plus(pair.partition("=")[0]) not in dropping]
    added = urlencode({name: text.format(**parts) for name, text in templates.items()}, quote_via=quote)
    query = "&".join(filter(None, [*kept, added]))
    return f"{base}?{query}" if query else base


def _key_bytes(key: SigningKey, settings: HmacSigning) -> bytes:
    try:
        if settings.key_encoding == "base64":
            return base64.b64decode(key.value, validate=True)
        return bytes.fromhex(key.value) if settings.key_encoding == "hex" else raw(key.value)
    except ValueError:
        raise key.unusable(f"in {settings.key_encoding}, as `key_encoding` says") from None
