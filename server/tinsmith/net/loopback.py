"""A short-lived HTTP server that only this machine can reach."""

import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web

Handler = Callable[[web.BaseRequest], Awaitable[web.Response]]


@asynccontextmanager
async def serve_on_loopback(answer: Handler, port: int = 0, *, shutdown_seconds: float) -> AsyncIterator[str]:
    """Serve every request with `answer`, and give the server's URL. With port 0, the system chooses one."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        runner = web.ServerRunner(web.Server(answer, access_log=None), shutdown_timeout=shutdown_seconds)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            await runner.cleanup()
