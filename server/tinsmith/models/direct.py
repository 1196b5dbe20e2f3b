"""An OpenAI-compatible server, called without LiteLLM, which spends 30 times the CPU on each chunk."""

import asyncio
import base64
import re
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, suppress

import httpx
import orjson
from yarl import URL

from tinsmith.models import failures
from tinsmith.models.assembler import END
from tinsmith.models.failures import Failure
from tinsmith.models.shapes import Json, ModelRequest, encode
from tinsmith.net.certificates import Certificates
from tinsmith.net.proxies import Proxies
from tinsmith.net.transport import ProxiedTransport
from tinsmith.sources.openapi.nodes import mapping, sequence

MAX_REPLY_MB = 64
_PIECES_PER_TURN = 16
"""A short reply needs no turn, so it does not wait for every other stream."""
_CONNECT_SECONDS = 15
_LINGER_SECONDS = 0.1
# OpenAI's list of models has no size. vLLM adds the first of these, OpenRouter the second and Groq the third.
_CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window")
_URL_HINT = "Check OPENAI_BASE_URL (such as http://localhost:8080/v1), and that the server there is running."


class DirectProvider:
    def __init__(self, environ: Mapping[str, str], quiet_seconds: float) -> None:
        base = _base_url(environ)
        self._url, self._listing_url = (
            base.with_user(None).with_path(f"{base.path.rstrip('/')}/{route}", keep_query=True)
            for route in ("chat/completions", "models")
        )
        self._headers = {"Content-Type": "application/json", "User-Agent": "tinsmith"}
        self._headers |= _authorization(environ, base)
        self._transport = ProxiedTransport(Proxies(environ), Certificates(environ))
        self._quiet_seconds = quiet_seconds
        self._reports_usage = True
        self._unstreamed: set[str] = set()
        self._turns = asyncio.Lock()

    async def chunks(self, request: ModelRequest) -> AsyncGenerator[Json, None]:
        streaming = self._streaming(request.model)
        response = await self._send(request, streaming)
        try:
            async with aclosing(self._body(response)) as body:
                if response.status_code >= 300:
                    raise _refusal(request.model, response, b"".join([data async for data in body]))
                async with aclosing(parse_chunks(body)) as chunks:
                    async for chunk in chunks:
                        yield chunk
        except Failure as failure:
            if failure.status in (400, 422):
                self._ask_for_less(request.model, streaming, failure)
            raise
        finally:
            await response.aclose()

    async def context_of(self, model: str) -> int | None:
        """The context size in the server's list of models, if it has such a list and that says."""
        request = httpx.Request("GET", str(self._listing_url), headers=self._headers)
        with suppress(httpx.TransportError, TimeoutError, Failure, ValueError):
            async with asyncio.timeout(_CONNECT_SECONDS):
                async with aclosing(await self._transport.handle_async_request(request)) as response:
                    listing = orjson.loads(b"".join([data async for data in self._body(response)]))
            for listed in map(mapping, sequence(mapping(listing).get("data"))):
                if listed.get("id") == model.removeprefix("openai/"):
                    sizes = map(listed.get, _CONTEXT_FIELDS)
                    return next((size for size in sizes if type(size) is int and size > 0), None)
        return None

    async def close(self) -> None:
        await self._transport.aclose()

    def _streaming(self, model: str) -> Json:
        """The fields that ask for a stream, which even unwatched tells silence from a long answer."""
        if model in self._unstreamed:
            return {}
        usage = {"stream_options": {"include_usage": True}} if self._reports_usage else {}
        return {"stream": True, **usage}

    def _ask_for_less(self, model: str, streaming: Json, refusal: Failure) -> None:
        """Learn from a refusal that the server cannot report a stream's usage, or cannot stream at all."""
        if not streaming:
            self._unstreamed.discard(model)  # streaming may never have been the cause
        elif "stream_options" in streaming and "stream_options" in refusal.said:
            self._reports_usage, refusal.retries = False, 1
        elif refusal.code == "model_refused" and re.search(r"\bstream(ing)?\b", refusal.said, re.I):
            self._unstreamed.add(model)
            refusal.retries = 2  # one may have gone on stream_options

    async def _send(self, request: ModelRequest, streaming: Json) -> httpx.Response:
        body = {
            "model": request.model.removeprefix("openai/"),
            **request.facts.own.params,
            **request.body(),
            **streaming,
        }
        try:
            return await self._post(encode(body))
        except (httpx.ReadTimeout, httpx.WriteTimeout):
            raise failures.silent(self._quiet_seconds) from None
        except httpx.TransportError as error:
            problem = f"could not be reached at {self._url.host_port_subcomponent}"
            raise failures.unavailable(problem, str(error), hint=_URL_HINT) from None

    async def _post(self, body: bytes) -> httpx.Response:
        timeout = httpx.Timeout(self._quiet_seconds, connect=_CONNECT_SECONDS).as_dict()
        request = httpx.Request(
            "POST", str(self._url), headers=self._headers, content=body, extensions={"timeout": timeout}
        )
        try:
            return await self._transport.handle_async_request(request)
        except (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError):
            # llama.cpp closes a connection after each stream without saying so. A quick next call meets that.
            return await self._transport.handle_async_request(request)

    async def _body(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        size = pieces = 0
        try:
            async for data in response.aiter_bytes():
                if (size := size + len(data)) > MAX_REPLY_MB << 20:
                    raise failures.unavailable(f"sent more than {MAX_REPLY_MB} MB", retries=0)
                yield data
                # One stream for each pass of the loop, so that hundreds cannot hold other requests up.
                if (pieces := pieces + 1) % _PIECES_PER_TURN == 0:
                    async with self._turns:
                        await asyncio.sleep(0)
        except httpx.TimeoutException:
            raise failures.silent(self._quiet_seconds) from None
        except httpx.RequestError:
            raise failures.cut_short() from None


async def parse_chunks(body: AsyncIterator[bytes]) -> AsyncGenerator[Json, None]:
    """Server-sent events or, from a server that ignores `stream`, one JSON document.

    Content types are often wrong, so the body decides. `str.splitlines` would also split at U+2028,
    which JSON strings may hold.
    """
    unfinished, other_lines, streaming = bytearray(), bytearray(), False
    async for data in body:
        unfinished += data
        if b"\n" not in data:
            continue
        *lines, unfinished = unfinished.split(b"\n")
        for line in lines:
            if not line.startswith(b"data:"):
                other_lines += line
            elif (payload := line[5:].strip()) == b"[DONE]":
                yield END
                await _linger(body)
                return
            elif payload:
                streaming = True
                yield _load(payload)
    if not streaming:
        yield _completion(other_lines + unfinished)
    if not streaming or unfinished.split() == [b"data:", b"[DONE]"]:
        yield END


async def _linger(body: AsyncIterator[bytes]) -> None:
    """Read briefly past the last event, since a connection is used again only if it was read to the end."""
    with suppress(TimeoutError, Failure):
        async with asyncio.timeout(_LINGER_SECONDS):
            await anext(body, None)


def _load(payload: bytearray) -> Json:
    with suppress(ValueError):
        if isinstance(chunk := orjson.loads(payload), dict):
            return chunk
    raise failures.garbled(payload[:20_000].decode(errors="replace"))


def _completion(body: bytearray) -> Json:
    completion = _load(body)
    if not (completion.get("choices") or completion.get("error")):
        raise failures.garbled(str(completion))
    return completion


def _refusal(model: str, response: httpx.Response, body: bytes) -> Failure:
    try:
        answer = orjson.loads(body)
        said = failures.error_text(answer.get("error", answer))
    except (ValueError, AttributeError):
        said = body.decode(errors="replace")
    return failures.from_status(model, response.status_code, said, response.headers)


def _base_url(environ: Mapping[str, str]) -> URL:
    with suppress(ValueError):
        url = URL(environ["OPENAI_BASE_URL"].strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    raise Failure("model_refused", "has a base URL that is not an http or https URL", _URL_HINT)


def _authorization(environ: Mapping[str, str], base: URL) -> dict[str, str]:
    if base.user or base.password:
        login = f"{base.user or ''}:{base.password or ''}".encode()
        return {"Authorization": f"Basic {base64.b64encode(login).decode()}"}
    key = environ.get("OPENAI_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise Failure("model_refused", "has a key with stray characters in it", "Set OPENAI_API_KEY again.")
    return {"Authorization": f"Bearer {key}"} if key else {}
