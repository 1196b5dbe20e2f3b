"""One Deno process and the channel to it."""

import asyncio
import logging
import signal
import socket
import time
from collections import deque
from collections.abc import Hashable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from tinsmith_sandbox.confinement import Child, Launcher
from tinsmith_sandbox.protocol import CHUNK_BYTES, MAX_OPEN_REQUESTS, BadFrame, Decoder, Frame, encode

log = logging.getLogger(__name__)

# How long a silent process is taken to be at work: after its start, and after a frame.
STARTING_SECONDS, ANSWERING_SECONDS = 2, 0.02
READ_BYTES = 64 << 10
MAX_STDERR_BYTES = 1 << 20
# A frame waits as a header and a body; those of a call that has ended may still be there.
MAX_UNSENT_PARTS = 4 * (MAX_OPEN_REQUESTS + 2)
# V8 traps when its heap is full, Rust aborts when an allocation fails, and either may touch a refused page.
OUT_OF_MEMORY_SIGNALS = (signal.SIGTRAP, signal.SIGABRT, signal.SIGSEGV, signal.SIGILL)


class Listener(Protocol):
    def on_frame(self, frame: Frame) -> None: ...
    def on_lost(self, fault: BadFrame | None) -> None: ...


class Process:
    """A Deno process. It is usable at once: what is sent waits until it is running under its limits."""

    def __init__(self, launcher: Launcher, memory_mb: int, *, rehearse: bool = False) -> None:
        self.memory_mb = memory_mb
        self.owner: Hashable = None
        self.calls = 0
        self.last_used = time.monotonic()
        self.sources: dict[str, str] = {}
        """The modules that it holds compiled, by path."""
        self.listener: Listener | None = None
        self.decoder = Decoder()
        self._working_until = time.monotonic() + STARTING_SECONDS
        self._launcher = launcher
        self._loop = asyncio.get_running_loop()
        self._unsent: deque[bytes | memoryview] = deque()
        self._writable = False
        self._stderr_text = b""
        self._exit: Future[int] | None = None
        self._channel, their_channel = socket.socketpair()
        self._stderr, their_stderr = socket.socketpair()
        self._channel.setblocking(False)
        self._stderr.setblocking(False)
        self._channel.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2 * CHUNK_BYTES)
        self._launch = launcher.launch(their_channel, their_stderr, memory_mb, rehearse=rehearse)
        asyncio.wrap_future(self._launch).add_done_callback(self._on_launched)

    @property
    def alive(self) -> bool:
        return self._exit is None

    @property
    def working(self) -> bool:
        """Whether it probably needs a core: it is new or was just sent something, and has not answered."""
        return time.monotonic() < self._working_until

    def send(self, header: list[Any], body: bytes = b"") -> None:
        if not self.alive:
            return
        self._working_until = max(self._working_until, time.monotonic() + ANSWERING_SECONDS)
        head = encode(header, len(body))
        self._unsent.extend((head + body,) if len(body) < READ_BYTES else (head, body))
        if self._writable:
            self._flush()
        elif len(self._unsent) > MAX_UNSENT_PARTS:
            self._lose(BadFrame("answers left unread"))

    def kill(self) -> Future[int]:
        if self._exit is None:
            self._exit = self._launcher.kill(self._launch)
            self._unsent.clear()
            self._loop.remove_writer(self._channel.fileno())
            for end in (self._channel, self._stderr):
                self._loop.remove_reader(end.fileno())
                end.close()
        return self._exit

    async def ran_out_of_memory(self) -> bool:
        """Whether a lost process died for lack of memory.

        Any other cause goes only to the log, since stderr may name the host's paths.
        """
        try:
            status = await asyncio.shield(asyncio.wrap_future(self.kill()))
        except OSError as error:
            log.error("Deno could not be started: %s", error)
            return False
        if -status in OUT_OF_MEMORY_SIGNALS or b"os error 11" in self._stderr_text:  # no room for a thread
            return True
        log.warning("A sandbox process ended with status %d: %r", status, self._stderr_text[-2000:])
        return False

    def is_running_code(self) -> bool:
        """Whether the kernel has any of its threads running. False where there is no /proc."""
        with suppress(OSError):
            threads = Path(f"/proc/{self._launch.result().pid}/task").glob("*/stat")
            return any(thread.read_text().rpartition(") ")[2].startswith("R") for thread in threads)
        return False

    def _on_launched(self, launch: asyncio.Future[Child]) -> None:
        if launch.exception():
            self._lose(None)
        elif self.alive:
            self._loop.add_reader(self._channel.fileno(), self._read)
            self._loop.add_reader(self._stderr.fileno(), self._read_stderr)
            self._writable = True
            self._flush()

    def _flush(self) -> None:
        unsent = self._unsent
        try:
            while unsent:
                sent = self._channel.send(unsent[0])
                if sent == len(unsent[0]):
                    unsent.popleft()
                else:
                    unsent[0] = memoryview(unsent[0])[sent:]
        except BlockingIOError:
            if self._writable:
                self._writable = False
                self._loop.add_writer(self._channel.fileno(), self._flush)
        except OSError:
            self._lose(None)
        else:
            if not self._writable:
                self._writable = True
                self._loop.remove_writer(self._channel.fileno())

    def _read(self) -> None:
        try:
            data = self._channel.recv(READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data or self.listener is None:
            self._lose(None)
            return
        self._working_until = 0
        try:
            for frame in self.decoder.feed(data):
                if self.listener is None:
                    raise BadFrame("sent after the call ended")
                self.listener.on_frame(frame)
        except BadFrame as fault:
            self._lose(fault)

    def _read_stderr(self) -> None:
        with suppress(BlockingIOError):
            data = self._stderr.recv(READ_BYTES)
            self._stderr_text += data
            if not data:
                self._loop.remove_reader(self._stderr.fileno())
            elif len(self._stderr_text) > MAX_STDERR_BYTES:
                self._lose(BadFrame("a flood on stderr"))

    def _lose(self, fault: BadFrame | None) -> None:
        if self.alive:
            with suppress(OSError):
                self._stderr_text += self._stderr.recv(READ_BYTES)
        self.kill()
        if self.listener:
            self.listener.on_lost(fault)
