"""Undoes the codings that browsers undo and aiohttp does not: `x-gzip`, and several on top of each other."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from aiohttp.compression_utils import BrotliDecompressor, ZLibDecompressor, ZSTDDecompressor
from aiohttp.http_exceptions import ContentEncodingError

_PIECE_BYTES = 1 << 20
_MAX_CODINGS = 4
_BY_AIOHTTP: dict[str, Callable[[], Any]] = {
    "gzip": partial(ZLibDecompressor, "gzip"),
    "deflate": partial(ZLibDecompressor, "deflate"),
    "br": BrotliDecompressor,
    "zstd": ZSTDDecompressor,
}
_DECOMPRESSORS = _BY_AIOHTTP | {"x-gzip": _BY_AIOHTTP["gzip"]}
# The last two are common mistakes for none.
_NO_CODING = ("", "identity", "utf-8", "none")


class ByteStream(Protocol):
    async def readany(self) -> bytes: ...
    def at_eof(self) -> bool: ...


def decompressed(content: ByteStream, header_lines: list[str]) -> ByteStream | None:
    """The body with its remaining codings undone. None if it has a coding that we do not know."""
    # aiohttp has undone the last line that names just one of its codings.
    done = [at for at, line in enumerate(header_lines) if line.lower() in _BY_AIOHTTP][-1:]
    lines = (line for at, line in enumerate(header_lines) if at not in done)
    names = [
        name for line in lines for each in line.split(",") if (name := each.strip().lower()) not in _NO_CODING
    ]
    if len(names) > _MAX_CODINGS or not _DECOMPRESSORS.keys() >= set(names):
        return None
    for name in reversed(names):
        content = _Decompressed(content, name)
    return content


class _Decompressed:
    """Undoes one coding, a piece at a time, so that a small body cannot fill the memory."""

    def __init__(self, source: ByteStream, coding: str) -> None:
        self._source = source
        self._coding = coding
        self._decompressor = _DECOMPRESSORS[coding]()

    def at_eof(self) -> bool:
        return self._source.at_eof() and not self._decompressor.data_available

    async def readany(self) -> bytes:
        piece = b""
        while not (piece or self.at_eof()):
            data = b"" if self._decompressor.data_available else await self._source.readany()
            try:
                piece = self._decompressor.decompress_sync(data, _PIECE_BYTES)
            except Exception as error:  # each library has its own
                raise ContentEncodingError(self._coding) from error
        return piece
