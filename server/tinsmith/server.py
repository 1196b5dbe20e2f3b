"""Serving a home: for everyone, for the length of one command, or beside another ASGI server."""

import asyncio
import ctypes
import logging
import platform
import resource
import socket
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import cast

import uvicorn
import uvloop
from fastapi import FastAPI
from starlette.types import Scope

from tinsmith import telemetry
from tinsmith.app import open_home
from tinsmith.asgi import new_app
from tinsmith.config import Config
from tinsmith.errors import Conflict, TinsmithError
from tinsmith.home import Home
from tinsmith.store.database import Evicted
from tinsmith.workspace.settings import Settings

DRAIN_SECONDS = 10
_M_ARENA_MAX = -8  # from glibc's malloc.h
Ready = Callable[[Home, str], Awaitable[None]]


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: object) -> None:
        # Uvicorn would raise the signal again on its way out, before the home has closed.
        self.force_exit, self.should_exit = self.should_exit, True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        logging.getLogger("uvicorn.error").addFilter(_is_no_cancellation)
        cast(FastAPI, self.config.app).state.stopping.set()
        await super().shutdown(sockets)


class _PrivateServer(uvicorn.Server):
    """A server for one client, which stops as soon as that is done.

    Uvicorn's own way out takes up to 0.2 s.
    """

    def __init__(self, settings: uvicorn.Config, done: Future[None]) -> None:
        super().__init__(settings)
        self._done = done

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are for the program that it is part of

    async def main_loop(self) -> None:
        await asyncio.wrap_future(self._done)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for server in self.servers:
            server.close()
        if requests := self.server_state.tasks:
            await asyncio.wait(requests, timeout=0.2)  # a stream ends once it sees that its reader has gone
        for request in requests:
            logging.getLogger("uvicorn.error").addFilter(_is_no_cancellation)
            request.cancel()


def _is_no_cancellation(record: logging.LogRecord) -> bool:
    """A log filter that drops Uvicorn's traceback for a request that is cut short, such as an open stream."""
    return not (record.exc_info and record.exc_info[0] is asyncio.CancelledError)


def serve(config: Config, host: str, port: int, ready: Ready) -> None:
    """Serve until interrupted. `ready` gets the home and its URL before the first request is answered."""
    _allow_many_sockets()
    _keep_one_heap()
    with _listen(host, port) as listener, config.serving(_url(listener)):

        async def main() -> None:
            async with open_home(config, serving=True) as home:
                server = _Server(_prepare(home, listener))
                await ready(home, _url(listener))
                _warm_up(home)
                await _serve_until_evicted(home, server, listener)

        uvloop.run(main())


async def _serve_until_evicted(home: Home, server: uvicorn.Server, listener: socket.socket) -> None:
    """Serve until stopped, or until the other replicas give this one up.

    It can then store nothing more, so it exits, to be started afresh.
    """
    evicted = _when_evicted(home, lambda: setattr(server, "should_exit", True))
    await server.serve([listener])
    if evicted.is_set():
        raise Evicted


def _when_evicted(home: Home, stop: Callable[[], None]) -> asyncio.Event:
    evicted = home.run_store.replica.evicted if home.run_store.replica else asyncio.Event()

    async def watch() -> None:
        await evicted.wait()
        stop()

    home.closing.callback(asyncio.create_task(watch()).cancel)
    return evicted


@asynccontextmanager
async def serving_home(config: Config, evicted: Callable[[], None]) -> AsyncIterator[Home]:
    """A home for another ASGI server. Its address is not known here, so commands get a loopback port."""
    _allow_many_sockets()
    done: Future[None] = Future()
    with _listen("127.0.0.1", 0) as listener, config.serving(_url(listener)):
        async with open_home(config, serving=True) as home:
            # Turning the access log off would turn off the other server's too.
            server = _PrivateServer(_prepare(home, listener, access_log=True), done)
            serving = asyncio.create_task(server.serve([listener]))
            _when_evicted(home, evicted)
            _warm_up(home)
            try:
                yield home
            finally:
                if not serving.done():
                    done.set_result(None)
                    await serving


@contextmanager
def private_server(config: Config) -> Iterator[str]:
    """The same application on a loopback port, so that a command has one way to do its work."""
    started: Future[None] = Future()
    done: Future[None] = Future()

    async def main() -> None:
        try:
            async with open_home(config) as home:
                server = _PrivateServer(_prepare(home, listener), done)
                started.set_result(None)
                await server.serve([listener])
        except BaseException as error:
            if started.done():
                raise
            started.set_exception(error)

    with _listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=lambda: uvloop.run(main()), name="private-server")
        thread.start()
        try:
            started.result()
            yield _url(listener)
        finally:
            done.set_result(None)
            thread.join()


def _prepare(home: Home, listener: socket.socket, *, access_log: bool = False) -> uvicorn.Config:
    async def home_for(_: Scope) -> Home:
        return home

    telemetry.start(home)
    home.gate.own_ports.add(listener.getsockname()[1])
    return uvicorn.Config(
        new_app(home_for),
        lifespan="off",
        ws="none",
        access_log=access_log,
        log_config=None,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than clients and proxies keep theirs
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )


def _warm_up(home: Home) -> None:
    with suppress(TinsmithError):  # no default model is set
        home.models.warm_up(home.models.names(Settings()))


def _allow_many_sockets() -> None:
    """Raise the limit on open files. The usual one is 1,024, and each conversation holds two."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 if hard == resource.RLIM_INFINITY else hard
    with suppress(ValueError, OSError):  # macOS has a ceiling of its own
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _keep_one_heap() -> None:
    """Have all threads share one heap. With one each, glibc keeps every thread's peak of memory."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except (OSError, OverflowError) as error:
        raise Conflict(
            "cannot_listen", f"Cannot listen on {host}:{port}: {error}", "Choose another --port."
        ) from None


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
