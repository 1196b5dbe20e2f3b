"""Deno's only way out while it downloads: a proxy on loopback that reaches the two registries, and no more.

Deno knows the registries by made-up hosts. Whatever else a package's metadata, imports or redirects name
is refused here, and no registry's address or password gets into a bundle.
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web
from yarl import URL

from tinsmith.errors import Forbidden, TinsmithError, TooLarge, Unavailable
from tinsmith.net.certificates import trusted_context
from tinsmith.net.loopback import serve_on_loopback
from tinsmith.net.proxies import Proxies

NPM, JSR = "http://npm.invalid/", "http://jsr.invalid/"
_PUBLIC_NPM, _PUBLIC_JSR = "https://registry.npmjs.org/", "https://jsr.io/"
MAX_DOWNLOAD_BYTES = 500 << 20


class Relay:
    def __init__(self, environ: Mapping[str, str], session: aiohttp.ClientSession) -> None:
        self.url = ""
        self.failure: TinsmithError | None = None
        """Why a request was not passed on, which Deno would report only as a status."""
        self._session = session
        self._proxies = Proxies(environ)
        self._room = MAX_DOWNLOAD_BYTES
        npm = environ.get("NPM_CONFIG_REGISTRY") or environ.get("npm_config_registry") or _PUBLIC_NPM
        jsr = environ.get("JSR_URL") or _PUBLIC_JSR
        self._registries = {NPM: npm.rstrip("/") + "/", JSR: jsr.rstrip("/") + "/"}

    async def answer(self, request: web.BaseRequest) -> web.Response:
        try:
            return await self.get(request.message.path, request.headers.get("accept", "*/*"))
        except TinsmithError as error:
            self.failure = error
            return web.Response(status=403)

    async def get(self, asked: str, accept: str = "*/*") -> web.Response:
        alias = next((each for each in self._registries if asked.startswith(each)), None)
        if alias is None:
            raise Forbidden("outside_registry", f"It needs {asked[:200]}, which is not in the registry.")
        registry = self._registries[alias]
        url = URL(registry + asked.removeprefix(alias), encoded=True)
        proxy = self._proxies.for_host(url.scheme, url.host or "", url.port or 0)
        try:
            async with self._session.get(
                url, headers={"accept": accept}, proxy=proxy, allow_redirects=False
            ) as response:
                body = b"".join([self._counted(chunk) async for chunk in response.content.iter_any()])
        except aiohttp.ClientError as error:
            message = f"The registry at {url.host} did not answer ({type(error).__name__})."
            raise Unavailable("no_registry", message, "Check NPM_CONFIG_REGISTRY and JSR_URL.") from None
        own = str(URL(registry).with_user(None))
        headers = {"content-type": response.headers.get("content-type", "application/octet-stream")}
        if location := response.headers.get("location"):
            headers["location"] = str(url.with_user(None).join(URL(location))).replace(own, alias, 1)
        if alias == NPM and body.lstrip().startswith(b"{"):
            # A mirror may still name the public registry for its tarballs, which npm reads as the mirror too.
            body = body.replace(own.encode(), NPM.encode()).replace(_PUBLIC_NPM.encode(), NPM.encode())
        return web.Response(status=response.status, headers=headers, body=body)

    def _counted(self, chunk: bytes) -> bytes:
        self._room -= len(chunk)
        if self._room < 0:
            raise TooLarge("package_too_large", f"Its downloads are over {MAX_DOWNLOAD_BYTES >> 20} MB.")
        return chunk


@asynccontextmanager
async def open_relay(environ: Mapping[str, str]) -> AsyncIterator[Relay]:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=trusted_context(environ))) as session:
        relay = Relay(environ, session)
        async with serve_on_loopback(relay.answer, shutdown_seconds=0.1) as url:
            relay.url = url
            yield relay
