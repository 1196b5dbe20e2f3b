"""Asks an API for its description from the user's own machine, as a spec is downloaded from there."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager

import httpx

from tinsmith.errors import Unavailable
from tinsmith.sources.asking import ask_for_description
from tinsmith.sources.kinds import Router
from tinsmith.sources.messages import Headers, Message, StreamedResponse, Unanswered, WholeResponse
from tinsmith.sources.openapi.parsing import MAX_BYTES, too_large
from tinsmith.sources.openapi.spec import Spec
from tinsmith.sources.urls import shown

_SECONDS = 60


def ask_directly(url: str, headers: httpx.Headers) -> tuple[str, bytes]:
    """A file name, and the file."""
    try:
        return asyncio.run(_asked(url, headers))
    except (Unanswered, TimeoutError) as error:
        raise Unavailable("download_failed", f"Cannot ask {shown(url)}: {error}") from None


async def _asked(url: str, given: httpx.Headers) -> tuple[str, bytes]:
    async def send(method: str, to: str, headers: Headers, body: bytes) -> StreamedResponse:
        with _as_unanswered():
            request = http.build_request(method, to, headers=headers, content=body)
            response = await http.send(request, stream=True)
        return StreamedResponse(response.status_code, response.headers.multi_items(), _chunks(response))

    async def ask(spec: Spec, message: Message) -> WholeResponse:
        match = Router([spec]).match(message)
        if match and match.invoked and match.invoked.session:
            return await match.invoked.session.deliver(message.url, message.body, send)
        headers = [("accept", "application/json"), ("content-type", message.media_type)]
        reply = await send(message.method, message.url, headers, message.body)
        return reply.status, reply.headers, b"".join([chunk async for chunk in reply.chunks])

    async with asyncio.timeout(_SECONDS), httpx.AsyncClient(headers=given, timeout=_SECONDS) as http:
        return await ask_for_description(url, ask)


async def _chunks(response: httpx.Response) -> AsyncGenerator[bytes, None]:
    """A response's body, up to the largest size of a spec."""
    length = 0
    try:
        with _as_unanswered():
            async for chunk in response.aiter_bytes():
                if (length := length + len(chunk)) > MAX_BYTES:
                    raise too_large(shown(str(response.url)))
                yield chunk
    finally:
        await response.aclose()


@contextmanager
def _as_unanswered() -> Iterator[None]:
    try:
        yield
    except httpx.HTTPError as error:
        raise Unanswered(str(error)) from None
