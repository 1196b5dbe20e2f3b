"""Server-sent events."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any, TypeVar

import orjson
from fastapi.responses import StreamingResponse
from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event
from starlette.types import Receive, Scope, Send

from tinsmith.people.caller import Caller
from tinsmith.people.identity import Identities
from tinsmith.runs.events import Event

T = TypeVar("T")
PING_SECONDS = 15
_EVENT = {"type": "object", "properties": {name: {"type": "string"} for name in ("event", "id", "data")}}
EVENTS: dict[str, Any] = {"content": {"text/event-stream": {"schema": _EVENT}}}
_ENDED = {"code": "unauthorized", "message": "The token has expired or been revoked.", "hint": None}
_TOKEN_ENDED = format_sse_event(
    data_str=orjson.dumps({"type": "error", "error": _ENDED}).decode(), event="error"
)


def run_stream(events: AsyncGenerator[Event]) -> StreamingResponse:
    """Stored events carry their number as the id, for `Last-Event-ID`."""

    async def frames() -> AsyncGenerator[bytes]:
        async with aclosing(events):
            async for event in events:
                number = str(event.seq) if event.seq else None
                yield format_sse_event(data_str=event.model_dump_json(), event=event.type, id=number)

    return event_stream(frames())


def frame(value: Any) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(value)


def event_stream(frames: AsyncGenerator[bytes]) -> StreamingResponse:
    return _EventStream(_with_pings(frames))


class _EventStream(StreamingResponse):
    """It can stay open for hours, so its token is checked again before anything is sent."""

    def __init__(self, batches: AsyncGenerator[bytes]) -> None:
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        super().__init__(batches, headers=headers, media_type="text/event-stream")
        self._batches = batches

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.body_iterator = self._while_admitted(scope["home"].people.identities, scope["caller"])
        await super().__call__(scope, receive, send)

    async def _while_admitted(self, identities: Identities, caller: Caller) -> AsyncGenerator[bytes]:
        async with aclosing(self._batches):
            async for batch in self._batches:
                if not await identities.still_stands(caller):
                    yield _TOKEN_ENDED
                    return
                yield batch


async def _with_pings(frames: AsyncGenerator[bytes]) -> AsyncGenerator[bytes]:
    """Proxies close a silent connection."""
    async with aclosing(in_batches(frames, most=256)) as batches:
        async for batch in batches:
            yield b"".join(batch) or KEEPALIVE_COMMENT


async def in_batches(
    items: AsyncGenerator[T], most: int = 0, until: asyncio.Event | None = None
) -> AsyncGenerator[list[T]]:
    """All that has come since the last batch was taken, and now and then an empty batch."""
    stop = until or asyncio.Event()
    ready: asyncio.Queue[T | None] = asyncio.Queue(most)

    async def pump() -> None:
        try:
            async with aclosing(items):
                async for item in items:
                    await ready.put(item)
        finally:
            with suppress(asyncio.QueueFull):  # then the reader has something to wake for already
                ready.put_nowait(None)

    async def tick() -> None:
        while not stop.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), PING_SECONDS)
            await ready.put(None)

    pumping, ticking = asyncio.create_task(pump()), asyncio.create_task(tick())
    try:
        while not (pumping.done() and ready.empty()):
            if stop.is_set():
                return
            taken = [await ready.get(), *(ready.get_nowait() for _ in range(ready.qsize()))]
            if (batch := [item for item in taken if item is not None]) or not pumping.done():
                yield batch
        await pumping
    finally:
        pumping.cancel()
        ticking.cancel()
