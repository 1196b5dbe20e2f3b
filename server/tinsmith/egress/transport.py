"""Puts one request on the wire, once: no redirects, no cookies and no retries of its own."""

import os
import ssl
from collections.abc import Mapping

import aiohttp
import yarl
from aiohttp.abc import AbstractResolver

from tinsmith.egress.addresses import GuardedResolver, listed_addresses, must_be_listed, refuse_own_port
from tinsmith.egress.outgoing import Headers
from tinsmith.egress.policy import Policy
from tinsmith.egress.target import Target
from tinsmith.errors import TinsmithError, Unavailable
from tinsmith.net.certificates import Certificates
from tinsmith.net.proxies import Proxies

_TIMEOUT = aiohttp.ClientTimeout(connect=20, sock_read=300)
_DEFAULT_HEADERS = {"user-agent": "tinsmith", "accept-encoding": "gzip, deflate"}
_MAX_HEADER_BYTES = 65_536
_READ_KEEPALIVE_SECONDS = 30.0
# A write on a connection that the server is just closing has an unknown fate, so writes use only fresh ones.
_WRITE_KEEPALIVE_SECONDS = 0.5


class NoAnswer(Exception):
    """The request may have arrived. Every other error from `send` means that it surely did not."""


async def _never_resend(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Turn a lost connection into `NoAnswer`, since aiohttp would otherwise send a PUT or DELETE again."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
        raise NoAnswer("the connection was closed") from None


class Transport:
    def __init__(
        self, environ: Mapping[str, str], own_ports: set[int], resolver: AbstractResolver | None
    ) -> None:
        self._own_ports = own_ports
        self._resolver = resolver
        self._certificates = Certificates(environ)
        self._proxies = Proxies(environ)
        self._sessions: dict[tuple[frozenset[str] | None, bool], aiohttp.ClientSession] = {}

    async def send(
        self,
        method: str,
        target: Target,
        url: str,
        headers: Headers,
        body: bytes,
        policy: Policy,
        *,
        write: bool,
    ) -> aiohttp.ClientResponse:
        """Send a request.

        `url` is the target's, with any secret's value in it, so no message here may quote it.
        """
        if target.address:
            refuse_own_port(target.address, target.port, self._own_ports)
        proxy = self._proxy_for(target)
        listed: frozenset[str] | None = None if proxy else frozenset()
        if not (proxy or target.address or target.is_loopback):
            listed = listed_addresses(policy.listed, target)
        secure = target.scheme == "https" or (proxy is not None and proxy.scheme == "https")
        context = await self._certificates.context(policy.host_settings(target)) if secure else None
        try:
            return await self._session(listed, write).request(
                method,
                yarl.URL(url, encoded=True),
                headers=headers,
                data=body or None,
                allow_redirects=False,
                proxy=proxy,
                ssl=context or True,
            )
        except (
            aiohttp.ClientConnectorError,
            aiohttp.ConnectionTimeoutError,
            aiohttp.ClientHttpProxyError,
        ) as error:
            raise _not_connected(error, target, proxied=proxy is not None) from None
        except TimeoutError:
            raise NoAnswer("it timed out") from None
        except aiohttp.ClientError:
            raise NoAnswer("what came back was not HTTP that can be read") from None

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

    def _session(self, listed: frozenset[str] | None, write: bool) -> aiohttp.ClientSession:
        """The pool of connections for reads or for writes. `listed` is None for those to a proxy.

        Workspaces share a pool only if the same addresses pass for both.
        """
        if (listed, write) not in self._sessions:
            resolver = self._resolver or aiohttp.ThreadedResolver()
            connector = aiohttp.TCPConnector(
                resolver=resolver if listed is None else GuardedResolver(resolver, listed, self._own_ports),
                keepalive_timeout=_WRITE_KEEPALIVE_SECONDS if write else _READ_KEEPALIVE_SECONDS,
                limit=0,
            )
            self._sessions[listed, write] = aiohttp.ClientSession(
                connector=connector,
                cookie_jar=aiohttp.DummyCookieJar(),
                headers=_DEFAULT_HEADERS,
                skip_auto_headers=["content-type"],
                middlewares=[_never_resend] if write else [],
                timeout=_TIMEOUT,
                max_field_size=_MAX_HEADER_BYTES,
            )
        return self._sessions[listed, write]

    def _proxy_for(self, target: Target) -> yarl.URL | None:
        if target.address and must_be_listed(target.address):
            return None  # to a proxy, it would mean its own machine
        return self._proxies.for_host(target.scheme, target.host, target.port)


def _not_connected(error: Exception, target: Target, *, proxied: bool) -> TinsmithError:
    where = f"{target.authority}{' through the proxy' if proxied else ''}"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = getattr(error.certificate_error, "verify_message", "it is not valid")
        hint = "For a private authority, whoever runs the server can name it in NODE_EXTRA_CA_CERTS."
        return Unavailable("tls_failed", f"The certificate of {where} was refused: {why}.", hint)
    if isinstance(error, ssl.SSLError):
        hint = "Check that the host speaks HTTPS on this port, and whether it wants a client certificate."
        return Unavailable("tls_failed", f"No secure connection could be made to {where}.", hint)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        why = f"the proxy answered {error.status}"
    elif isinstance(error, aiohttp.ClientConnectorDNSError):
        why = "the name was not found"
    else:
        number = getattr(error, "errno", None)
        why = os.strerror(number).lower() if number else "nothing answered"
    message = f"Could not connect to {where}: {why}. Nothing was sent."
    return Unavailable("connection_failed", message, "Check the host and port, or try again later.")
