"""An HTTP server on loopback with an event loop of its own, so that sync and async code can use it."""

import asyncio
import socket
import threading
from typing import Self

from aiohttp import web


class LoopbackServer:
    """Subclasses answer in `handle`. The port is known from the start and served inside `with`."""

    def __init__(self):
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port = self._socket.getsockname()[1]
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.host}"

    async def handle(self, request: web.Request) -> web.StreamResponse:
        raise NotImplementedError

    def application(self) -> web.Application:
        app = web.Application(client_max_size=2**31)
        app.router.add_route("*", "/{path:.*}", self.handle)
        return app

    def __enter__(self) -> Self:
        ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(ready),), daemon=True)
        self._thread.start()
        ready.wait()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join()

    async def _serve(self, ready):
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        runner = web.AppRunner(self.application(), access_log=None, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, self._socket, backlog=1024).start()
        ready.set()
        await self._stopping.wait()
        await runner.cleanup()
