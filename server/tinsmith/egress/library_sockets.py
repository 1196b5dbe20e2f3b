"""Holds a library that makes its own connections, as Apprise does, to the gate's rules for addresses.

Python announces each connection to its audit hooks, so this sees the address itself, also after a redirect.
"""

import socket
import sys
from collections.abc import Callable, Collection
from contextvars import ContextVar
from functools import cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies

from tinsmith.egress.addresses import must_be_listed, refuse_own_port
from tinsmith.egress.target import Address, parse_address
from tinsmith.errors import Forbidden
from tinsmith.net.proxies import is_localhost

_check: ContextVar[Callable[[Address, int], None] | None] = ContextVar("check_address", default=None)


def with_checked_addresses(work: Callable[[], bool], host: str, own_ports: Collection[int]) -> bool:
    """Whether blocking work that connects to `host` succeeded. Raises Forbidden if a refusal stopped it."""
    proxies = (url for scheme, url in getproxies().items() if scheme != "no")
    named = {host, *(urlsplit(url if "//" in url else f"//{url}").hostname or "" for url in proxies)}
    refusals: list[Forbidden] = []

    def check(address: Address, port: int) -> None:
        is_named = str(address) in named or (address.is_loopback and any(map(is_localhost, named)))
        try:
            refuse_own_port(address, port, own_ports)
            if must_be_listed(address) and not is_named:
                hint = "If that is meant, write the address in the URL."
                raise Forbidden(
                    "address_not_allowed", f"It leads to {address}, which it does not name.", hint
                )
        except Forbidden as refusal:
            refusals.append(refusal)
            raise PermissionError from None  # libraries handle this one, and close their socket

    _listen()
    token = _check.set(check)
    try:
        succeeded = work()
    finally:
        _check.reset(token)
    if refusals and not succeeded:
        raise refusals[0]
    return succeeded


@cache
def _listen() -> None:
    """Add the audit hook, once. It cannot be removed, so only a server that needs it does this."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.connect" and (check := _check.get()):
        connection, address = arguments
        if connection.family in (socket.AF_INET, socket.AF_INET6):
            # The socket module takes a name here too.
            for *_, found in socket.getaddrinfo(
                address[0], address[1], connection.family, socket.SOCK_STREAM
            ):
                check(parse_address(str(found[0]).partition("%")[0]), address[1])
