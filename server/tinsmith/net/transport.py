"""An httpx transport that uses the same proxies and trusts the same authorities as the gate."""

import httpx
from yarl import URL

from tinsmith.net.certificates import Certificates
from tinsmith.net.proxies import Proxies
from tinsmith.workspace.settings import HostSettings

# Model servers commonly close an idle connection after five seconds.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=4)


class ProxiedTransport(httpx.AsyncBaseTransport):
    """Sends to hosts that the operator chose, such as a model's. It applies no workspace's policy."""

    def __init__(self, proxies: Proxies, certificates: Certificates) -> None:
        self._proxies = proxies
        self._certificates = certificates
        self._pools: dict[tuple[URL | None, bool], httpx.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        secure = url.scheme == "https"
        proxy = self._proxies.for_host(url.scheme, url.host, url.port or (443 if secure else 80))
        if (proxy, secure) not in self._pools:
            self._pools.setdefault((proxy, secure), await self._open_pool(proxy, secure))
        return await self._pools[proxy, secure].handle_async_request(request)

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()

    async def _open_pool(self, proxy: URL | None, secure: bool) -> httpx.AsyncHTTPTransport:
        secure_proxy = proxy is not None and proxy.scheme == "https"
        trusted = await self._certificates.context(HostSettings()) if secure or secure_proxy else None
        through = httpx.Proxy(str(proxy), ssl_context=trusted if secure_proxy else None) if proxy else None
        # Plain HTTP has nothing to verify, and loading the authorities takes tens of milliseconds.
        return httpx.AsyncHTTPTransport(verify=trusted or False, proxy=through, limits=_LIMITS)
