"""An OpenAI-compatible server, called without LiteLLM, which spends 30 times the CPU on each chunk."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, suppress
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
import httpx
import orjson
from httpx_aiohttp import AiohttpTransport

from tinsmith.models import failures
from tinsmith.models.assembler import END
from tinsmith.models.failures import Failure
from tinsmith.models.shapes import Json, Request, encode

MAX_REPLY_MB = 64
_CONNECT_SECONDS = 15
_LINGER_SECONDS = 0.1
_URL_HINT = "Check OPENAI_BASE_URL (such as http://localhost:8080/v1), and that the server there is running."


class DirectProvider:
    def __init__(self, environ: Mapping[str, str], quiet_seconds: float) -> None:
        base = _base_url(environ)
        self._url = base.copy_with(path=base.path.rstrip("/") + "/chat/completions", userinfo=b"")
        self._headers = httpx.Headers({"Content-Type": "application/json", "User-Agent": "tinsmith"})
        self._headers.update(_authorization(environ, base))
        self._quiet_seconds = quiet_seconds
        self._reports_usage = True
        # No httpx client on top: its cookies, redirects and hooks are unwanted here, and cost CPU.
        self._transport = AiohttpTransport(
            verify=base.scheme == "https",  # Plain HTTP is spared loading the root certificates.
            limits=httpx.Limits(max_connections=None, keepalive_expiry=4),
            proxy=_proxy(environ, base),
        )

    async def chunks(self, request: Request) -> AsyncGenerator[Json, None]:
        response = await self._send(request)
        try:
            async with aclosing(self._body(response)) as body:
                if not response.is_success:
                    raise _refusal(request.model, response, b"".join([data async for data in body]))
                async with aclosing(parse_chunks(body)) as chunks:
                    async for chunk in chunks:
                        yield chunk
        except Failure as failure:
            if failure.status in (400, 422) and "stream_options" in failure.said and self._reports_usage:
                self._reports_usage, failure.retries = False, 1
            raise
        finally:
            await response.aclose()

    async def close(self) -> None:
        await self._transport.aclose()

    async def _send(self, request: Request) -> httpx.Response:
        # Streamed even when nobody watches, since only then can silence be told from a long answer.
        body = {"model": request.model.removeprefix("openai/"), **request.body(), "stream": True}
        if self._reports_usage:
            body["stream_options"] = {"include_usage": True}
        timeout = {"connect": _CONNECT_SECONDS, "read": self._quiet_seconds}
        post = httpx.Request(
            "POST", self._url, headers=self._headers, content=encode(body), extensions={"timeout": timeout}
        )
        try:
            return await self._post(post)
        except httpx.ReadTimeout:
            raise failures.silent(self._quiet_seconds) from None
        except (httpx.HTTPError, aiohttp.ClientError) as error:
            problem = f"could not be reached at {self._url.netloc.decode()}"
            raise failures.unavailable(problem, str(error), hint=_URL_HINT) from None

    async def _post(self, post: httpx.Request) -> httpx.Response:
        try:
            return await self._transport.handle_async_request(post)
        except httpx.ConnectError as error:
            if isinstance(error.__cause__, aiohttp.ClientConnectorError):
                raise
        # llama.cpp closes a connection after each stream without saying so, and a quick next call meets that.
        return await self._transport.handle_async_request(post)

    async def _body(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        size = 0
        try:
            async for data in response.aiter_bytes():
                if (size := size + len(data)) > MAX_REPLY_MB << 20:
                    raise failures.unavailable(f"sent more than {MAX_REPLY_MB} MB", retries=0)
                yield data
        except httpx.TimeoutException:
            raise failures.silent(self._quiet_seconds) from None
        except (httpx.HTTPError, aiohttp.ClientError, aiohttp.http.HttpProcessingError):
            raise failures.cut_short() from None


async def parse_chunks(body: AsyncIterator[bytes]) -> AsyncGenerator[Json, None]:
    """Server-sent events or, from a server that ignores `stream`, one JSON document.

    Content types are often wrong, so the body decides. httpx's `aiter_lines` would also split at U+2028,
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
    """A connection can be used again only if its response was read to the end."""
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
    return failures.from_status(model, response.status_code, said, response.headers.get("retry-after"))


def _base_url(environ: Mapping[str, str]) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(environ["OPENAI_BASE_URL"].strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    raise Failure("model_refused", "has a base URL that is not an http or https URL", _URL_HINT)


def _authorization(environ: Mapping[str, str], base: httpx.URL) -> dict[str, str]:
    if base.userinfo:
        signed = next(httpx.BasicAuth(base.username, base.password).auth_flow(httpx.Request("POST", base)))
        return {"Authorization": signed.headers["Authorization"]}
    key = environ.get("OPENAI_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise Failure("model_refused", "has a key with stray characters in it", "Set OPENAI_API_KEY again.")
    return {"Authorization": f"Bearer {key}"} if key else {}


def _proxy(environ: Mapping[str, str], base: httpx.URL) -> httpx.Proxy | None:
    def variable(name: str) -> str:
        return environ.get(name) or environ.get(name.upper(), "")

    address = variable(f"{base.scheme}_proxy")
    exempt = {"no": variable("no_proxy")}
    if not address or base.host in ("localhost", "127.0.0.1", "::1"):
        return None
    if proxy_bypass_environment(base.netloc.decode(), exempt):
        return None
    return httpx.Proxy(address if "://" in address else f"http://{address}")
