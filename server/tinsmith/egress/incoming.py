"""Reads a response into what code may see: decompressed, within its limit, and with no secret in it."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import Protocol

import aiohttp

from tinsmith.egress.bindings import Credential
from tinsmith.egress.compression import decompressed
from tinsmith.egress.exchange import Exchange
from tinsmith.egress.issued import IssuedCredentials
from tinsmith.egress.outgoing import Headers, header, is_json_text, media_type
from tinsmith.egress.scrub import Scrubber, StreamScrubber, quote_bare_placeholders
from tinsmith.egress.target import Target
from tinsmith.errors import Forbidden, TinsmithError, TooLarge, Unavailable
from tinsmith.files.encoding import is_text_type
from tinsmith.sources.openapi.rehearsal import REHEARSED
from tinsmith_sandbox import HostError

MAX_WHOLE_BYTES = 8 << 20
MAX_WHOLE_SECONDS = 5.0
"""Past either, the body streams to the code and is not kept. A watch or a followed log never ends."""
_HIDDEN = frozenset({"connection", "keep-alive", "transfer-encoding", REHEARSED[0]})


def headers_of(response: aiohttp.ClientResponse) -> Headers:
    return [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in response.raw_headers]


async def begun(chunks: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    """Take a generator's first, empty chunk. One that never began would skip its `finally` when closed."""
    await anext(chunks)
    return chunks


class ResponseBody(Protocol):
    @property
    def status(self) -> int: ...

    @property
    def is_readable(self) -> bool: ...

    @property
    def ended(self) -> bool: ...

    async def read(self) -> bytes: ...

    async def read_start(self) -> bytes: ...

    def close(self) -> None: ...


class BodyStream:
    """A response's body, as it comes."""

    def __init__(self, response: aiohttp.ClientResponse, limit_mb: float) -> None:
        self.response = response
        self.status = response.status
        self.headers = headers_of(response)
        self._limit_mb = limit_mb
        self._length = 0
        content = decompressed(response.content, response.headers.getall("content-encoding", []))
        self.is_readable = content is not None
        self._content = content or response.content

    @property
    def ended(self) -> bool:
        return self._content.at_eof()

    def close(self) -> None:
        self.response.close()

    async def read(self) -> bytes:
        try:
            chunk = await self._content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            message = f"The response ({self.response.status}) broke off before its end."
            raise Unavailable("response_broken", message) from None
        self._length += len(chunk)
        if max(self._length, self._declared(chunk)) > self._limit_mb * (1 << 20):
            message = f"The response ({self.response.status}) is over the limit of {self._limit_mb:g} MB."
            raise TooLarge("response_too_large", message, "Ask for less, or raise limits.response_mb.")
        return chunk

    async def read_start(self) -> bytes:
        """Read the whole body, or only its start if it is long or slow."""
        chunks = [await self.read()] if self.response.content.is_eof() else []
        if chunks and self.ended:
            return chunks[0]
        with suppress(TimeoutError):
            async with asyncio.timeout(self._patience()):
                while not self.ended and self._length <= MAX_WHOLE_BYTES:
                    chunks.append(await self.read())
        return b"".join(chunks)

    def _declared(self, chunk: bytes) -> int:
        return (self.response.content_length or 0) if chunk else 0  # HEAD declares a length too

    def _patience(self) -> float | None:
        """How many seconds to wait for the whole body before it is streamed. None if its length is known."""
        if self.response.content_length is not None:
            return None
        return 0.25 if self.response.content_type == "text/event-stream" else MAX_WHOLE_SECONDS


class Incoming:
    """One response on its way to the code. Secrets, cookies and tokens in it become placeholders."""

    def __init__(
        self,
        source: ResponseBody,
        target: Target,
        scrubber: Scrubber,
        issued: IssuedCredentials,
        used: list[Credential],
    ) -> None:
        self._source = source
        self._target = target
        self._known = scrubber
        self._issued = issued
        self._used = used
        self._is_text = False
        self._stream: StreamScrubber

    async def fill(self, exchange: Exchange, headers: Headers) -> None:
        """Put the response into the exchange. If that leaves it `streamed`, `rest` has the remainder."""
        exchange.status, exchange.time = self._source.status, time.time()
        try:
            start = await self._source.read_start()
            exchange.streamed = not self._source.ended
            exchange.headers, exchange.body = self._clean(headers, start)
            exchange.scrubbed = sorted(self._stream.found)
        except BaseException:
            exchange.streamed = False
            self._source.close()
            raise

    async def rest(self, on_scrubbed: Callable[[set[str]], None]) -> AsyncGenerator[bytes, None]:
        return await begun(self._chunks(on_scrubbed))

    async def _chunks(self, on_scrubbed: Callable[[set[str]], None]) -> AsyncGenerator[bytes, None]:
        try:
            yield b""
            ended = False
            while not ended:
                chunk = await self._source.read()
                ended = self._source.ended
                clean = self._scrub(chunk)
                on_scrubbed(self._stream.found)
                if clean:
                    yield clean
        except TinsmithError as error:
            raise HostError(error.code, error.message, error.hint) from None
        finally:
            self._source.close()

    def _clean(self, headers: Headers, start: bytes) -> tuple[Headers, bytes]:
        if start and not self._source.is_readable:
            message = "The response has a Content-Encoding that cannot be searched for secrets."
            raise Unavailable("response_unreadable", message)
        kind = media_type(headers)
        self._is_text = is_text_type(kind)
        shown = [(name, self._take_issued(name, value)) for name, value in headers if name not in _HIDDEN]
        is_form = kind.endswith("urlencoded")
        is_json = (self._is_text or not kind) and is_json_text(start)
        tokenless = self._take_tokens(start, form=is_form) if is_form or is_json else start
        scrubber = self._issued.scrubber(self._known)
        self._stream = StreamScrubber(scrubber)
        body = self._scrub(tokenless)
        if is_json and self._stream.found and self._source.ended:
            body = quote_bare_placeholders(body)
        if tokenless != start:
            self._stream.found.add("token")
        if start and (header(headers, "content-encoding") or self._stream.found):
            shown = [pair for pair in shown if pair[0] not in ("content-length", "content-encoding")]
        return _scrub_headers(shown, scrubber, self._stream.found), body

    def _take_issued(self, name: str, value: str) -> str:
        if name == "set-cookie":
            return self._issued.take_cookie(value, self._target)
        if name == "location":
            return self._take_tokens(value.encode("latin-1"), form=True).decode("latin-1")
        return value

    def _take_tokens(self, data: bytes, *, form: bool) -> bytes:
        return self._issued.take_tokens(data, self._target, self._used, self._known, form=form)

    def _scrub(self, chunk: bytes) -> bytes:
        clean = self._stream.feed(chunk, last=self._source.ended)
        if self._stream.altered and not self._is_text:
            names = ", ".join(sorted(self._stream.found))
            message = (
                f"The response holds the value of {names}. It is not text, so scrubbing would corrupt it."
            )
            raise Forbidden("secret_in_response", message, "Ask the API for it as text or JSON.")
        return clean


def _scrub_headers(headers: Headers, scrubber: Scrubber, found: set[str]) -> Headers:
    def scrub(text: str) -> str:
        return scrubber.scrub(text.encode("latin-1"), found).decode("latin-1")

    # One search of them all is enough for nearly every response.
    together = "\n".join([f"{name}\n{value}" for name, value in headers])
    if not scrubber.names or scrub(together) == together:
        return headers
    return [(scrub(name), scrub(value)) for name, value in headers]
