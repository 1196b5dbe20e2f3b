"""A body that is long or slow, taped in the pieces that the code was handed.

A call that resumes is handed the same pieces. Those for which the tape had no room are read again, and must
be the same as before.
"""

from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from tinsmith.digests import digest_of
from tinsmith.egress.incoming import begun
from tinsmith.errors import TinsmithError
from tinsmith.runs.call import Call
from tinsmith.runs.tape import Answer
from tinsmith_sandbox import HostError

Chunks = AsyncGenerator[bytes, None]
Body = tuple[bytes, Chunks | None]
"""Its start, and the remainder if there is one."""

_CUT_OFF = "The response was cut off while the call was paused."


class TapedBody:
    def __init__(self, call: Call, key: str) -> None:
        self._call = call
        self._key = f"body {call.tape.place} {key}"
        """It names the place, since later pieces are pulled by other requests."""
        self._earlier = deque(slot.answer for slot in call.tape.ahead(self._key))
        self._handed: list[Answer] = []
        self._source: Chunks | None = None
        self._spare = bytearray()

    @property
    def is_on_tape(self) -> bool:
        return bool(self._earlier)

    async def record(self, start: bytes, rest: Chunks | None) -> Chunks | None:
        """Tape a body as the code reads it. Returns the remainder, to be read in the place of `rest`."""
        self._keep(start, whole=rest is None)
        self._source = rest
        return rest and await begun(self._remainder(None))

    async def replay(self, read_again: Callable[[], Awaitable[Body]] | None) -> Body:
        """The body as it was taped.

        `read_again` is None for the answer to a write, which cannot be read again.
        """
        whole = self._earlier[0].data["whole"]
        start = await self._earlier_piece(read_again)
        if not whole:
            return start, await begun(self._remainder(read_again))
        if self._source:
            async with aclosing(self._source):
                more = await anext(self._source, b"")
            if more or self._spare:
                raise self._call.diverged()
        return start, None

    async def _remainder(self, read_again: Callable[[], Awaitable[Body]] | None) -> Chunks:
        try:
            yield b""
            while self._earlier:
                if "end" in self._earlier[0].data:
                    if failure := self._earlier[0].data["end"]:
                        raise HostError(*failure)
                    return
                yield await self._earlier_piece(read_again)
            try:
                while chunk := await self._new_piece(read_again):
                    self._keep(chunk)
                    yield chunk
            except HostError as error:
                self._call.tape.add(self._key, Answer({"end": [error.code, error.message, error.hint]}))
                raise
            self._call.tape.add(self._key, Answer({"end": None}))
        finally:
            if self._source:
                await self._source.aclose()

    def _keep(self, piece: bytes, *, whole: bool = False) -> None:
        tape = self._call.tape
        if tape.has_room(piece):
            tape.remember(self._key, Answer({"size": len(piece), "whole": whole}, piece))
        else:
            tape.add(self._key, Answer({"size": len(piece), "whole": whole, "digest": digest_of(piece)}))

    async def _earlier_piece(self, read_again: Callable[[], Awaitable[Body]] | None) -> bytes:
        piece = self._earlier.popleft()
        self._handed.append(piece)
        if "digest" not in piece.data:
            return piece.body
        if (content := await self._read_past_handed(read_again)) is None:
            message = "A response was too long to keep, and could not be read again as it was."
            raise self._call.diverged(TinsmithError("response_not_kept", message))
        return content

    async def _new_piece(self, read_again: Callable[[], Awaitable[Body]] | None) -> bytes:
        if self._handed and await self._read_past_handed(read_again) is None:
            hint = "Read a body to its end before a write that may wait for a person."
            raise HostError("response_broken", _CUT_OFF, hint)
        assert self._source
        spare, self._spare = bytes(self._spare), bytearray()
        return spare or await anext(self._source, b"")

    async def _read_past_handed(self, read_again: Callable[[], Awaitable[Body]] | None) -> bytes | None:
        """Reads a new response as far as the code has. Gives the last piece, or None if any differs."""
        if read_again is None:
            return None
        handed, self._handed, content = self._handed, [], b""
        try:
            if self._source is None:
                start, rest = await read_again()
                self._spare, self._source = bytearray(start), rest or _nothing()
            for piece in handed:
                size = piece.data["size"]
                while len(self._spare) < size and (chunk := await anext(self._source, b"")):
                    self._spare += chunk
                content = bytes(self._spare[:size])
                del self._spare[:size]
                if digest_of(content) != (piece.data.get("digest") or digest_of(piece.body)):
                    await self._source.aclose()
                    return None
        except (TinsmithError, HostError):
            return None
        return content


async def _nothing() -> Chunks:
    yield b""
