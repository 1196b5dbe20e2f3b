"""A URL in the one spelling that is checked, recorded and sent."""

import re
import socket
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import quote, unquote, urlsplit

import yarl

from tinsmith.errors import Invalid
from tinsmith.net.proxies import is_localhost

Address = IPv4Address | IPv6Address

MAX_URL_LENGTH = 65_536
DEFAULT_PORTS = {"http": 80, "https": 443}
_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_ESCAPE = re.compile(r"%([0-9A-Fa-f]{2})?")
_UNRESERVED = re.compile(r"[A-Za-z0-9._~-]")
_PATH_SAFE = "/%!$&'()*+,;=:@"
_QUERY_SAFE = _PATH_SAFE + "?[]{}|^`"


@dataclass(frozen=True, slots=True)
class Target:
    scheme: str
    host: str
    port: int
    path: str
    query: str
    address: Address | None
    """Set when the host is an address and not a name."""
    authority: str
    url: str

    @property
    def is_loopback(self) -> bool:
        return self.address.is_loopback if self.address else is_localhost(self.host)

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    @property
    def listing(self) -> str:
        """The rule that lists this host."""
        return self.authority if self.scheme == "https" or self.is_loopback else self.origin


def parse_target(url: str) -> Target:
    try:
        return _parse(url)
    except ValueError as error:
        raise Invalid("bad_url", f"That URL cannot be fetched: {error}.") from None


def _parse(url: str) -> Target:
    if len(url) > MAX_URL_LENGTH:
        raise ValueError(f"it is longer than {MAX_URL_LENGTH} characters")
    before, mark, after = url.partition("?")
    parts = urlsplit(before.replace("\\", "/") + mark + after)
    host, port, address, authority = _parse_origin(parts.scheme, parts.netloc)
    path = _remove_dots(_ESCAPE.sub(_respell_escape, quote(parts.path, safe=_PATH_SAFE)))
    query = quote(parts.query, safe=_QUERY_SAFE)
    url = f"{parts.scheme}://{authority}{path}{'?' if query else ''}{query}"
    return Target(parts.scheme, host, port, path, query, address, authority, url)


@lru_cache(maxsize=256)
def _parse_origin(scheme: str, netloc: str) -> tuple[str, int, Address | None, str]:
    if scheme not in DEFAULT_PORTS:
        raise ValueError("it must begin with https:// or http://")
    if "@" in netloc:
        raise ValueError("a user name and password go in the Authorization header, not before the host")
    parts = urlsplit(f"//{netloc}")
    host, address = parse_host(parts.hostname or "")
    port = DEFAULT_PORTS[scheme] if parts.port is None else parts.port
    return host, port, address, spell_authority(host, None if port == DEFAULT_PORTS[scheme] else port)


def parse_host(text: str) -> tuple[str, Address | None]:
    """A host in its one spelling, and its address if it is one. Raises ValueError.

    `0x7f.1`, `2130706433` and `::ffff:127.0.0.1` all come out as `127.0.0.1`.
    """
    if ":" in text:
        if "%" in text:
            raise ValueError("an IPv6 address cannot have a zone")
        address = parse_address(text)
        return str(address), address
    name = text if text.isascii() else yarl.URL.build(host=text).raw_host or ""
    name = name.lower().removesuffix(".")
    if len(name) > 253 or not _NAME.fullmatch(name):
        raise ValueError("its host is not a name or an address")
    if not _NUMBER.fullmatch(name.rpartition(".")[2]):
        return name, None
    try:
        address = IPv4Address(socket.inet_aton(name))
    except OSError:
        raise ValueError("its host is not a valid address") from None
    return str(address), address


def parse_address(text: str) -> Address:
    address = ip_address(text)
    return getattr(address, "ipv4_mapped", None) or address


def spell_authority(host: str, port: int | None) -> str:
    host = f"[{host}]" if ":" in host else host
    return host if port is None else f"{host}:{port}"


def _respell_escape(escape: re.Match[str]) -> str:
    if escape[1] is None:
        return "%25"
    character = unquote(escape[0])
    return character if _UNRESERVED.fullmatch(character) else escape[0].upper()


def _remove_dots(path: str) -> str:
    if "/." not in path:
        return path or "/"
    kept: list[str] = []
    segments = path.split("/")[1:]
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if segments[-1] in (".", ".."):
        kept.append("")
    return "/" + "/".join(kept)
