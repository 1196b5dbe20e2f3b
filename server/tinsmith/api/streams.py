"""Server-sent events."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

import orjson
from fastapi.responses import StreamingResponse
from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event

from tinsmith.runs.events import Event

PING_SECONDS = 15
_EVENT = {"type": "object", "properties": {name: {"type": "string"} for name in ("event", "id", "data")}}
EVENTS: dict[str, Any] = {"content": {"text/event-stream": {"schema": _EVENT}}}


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
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(_with_pings(frames), headers=headers, media_type="text/event-stream")


async def _with_pings(frames: AsyncGenerator[bytes]) -> AsyncGenerator[bytes]:
    """Proxies close a silent connection. Frames that are ready together are sent together."""
    ready: asyncio.Queue[bytes] = asyncio.Queue(256)

    async def pump() -> None:
        try:
            async with aclosing(frames):
                async for frame in frames:
                    await ready.put(frame)
        finally:
            if not pumping.cancelling():
                await ready.put(b"")

    async def ping() -> None:
        while True:
            await asyncio.sleep(PING_SECONDS)
            await ready.put(KEEPALIVE_COMMENT)

    pumping, pinging = asyncio.create_task(pump()), asyncio.create_task(ping())
    try:
        while True:
            batch = [await ready.get(), *(ready.get_nowait() for _ in range(ready.qsize()))]
            yield b"".join(batch)
            if b"" in batch:
                break
        await pumping
    finally:
        pumping.cancel()
        pinging.cancel()
