"""Reads the spec that a command names, from disk or from a URL, with the files that it refers to."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tinsmith.errors import Forbidden, Invalid, NotFound, Unavailable

if TYPE_CHECKING:
    import httpx

    from tinsmith.sources.messages import WholeResponse


@dataclass(frozen=True)
class SpecArgument:
    file_name: str
    content: bytes
    """Empty for an API that wants credentials, which the server may have."""
    url: str | None = None
    """Where the file was."""
    source: str | None = None
    """The URL that led to it."""


def load_source(source: str, headers: Sequence[str] = ()) -> SpecArgument:
    """A split spec comes back as one archive. `headers` go only to the host of the URL."""
    if source.lower().startswith(("http://", "https://")):
        return _from_url(source, headers)
    if headers:
        raise Invalid("bad_request", "--header is for a URL, and this is a file.")
    return (
        SpecArgument("commands.curl", sys.stdin.buffer.read()) if source == "-" else _from_disk(Path(source))
    )


def _from_disk(path: Path) -> SpecArgument:
    from tinsmith.sources.finding import packed
    from tinsmith.sources.openapi.spec import folder_reader, read_limited

    try:
        return SpecArgument(*packed(path.name, read_limited(path), folder_reader(path.parent)))
    except OSError as error:
        raise NotFound("not_found", f"Cannot read {path}: {error.strerror}.") from None


def _from_url(url: str, lines: Sequence[str]) -> SpecArgument:
    import httpx

    from tinsmith.cli.asking import ask_directly
    from tinsmith.egress.scrub import PLACEHOLDER
    from tinsmith.sources.finding import find_description, parse_header, same_origin
    from tinsmith.sources.urls import require_no_token, token_refusal

    headers = [parse_header(each) for each in lines]

    def get(target: str) -> WholeResponse:
        return _download(http, target, headers if same_origin(target, url) else [])

    try:
        if PLACEHOLDER.search(url):  # only the server has its value
            require_no_token(url)
            return SpecArgument("", b"", url)
        with httpx.Client(timeout=60) as http:
            found = find_description(url, get, lambda at: ask_directly(at, httpx.Headers(headers)))
    except (ValueError, httpx.InvalidURL) as error:
        raise Invalid("bad_url", f"That is no URL, or leads to none: {error}") from None
    except Forbidden:
        if headers or token_refusal(url):
            raise
        return SpecArgument("", b"", url)
    return SpecArgument(found.file_name, found.content, found.url, found.source)


def _download(http: httpx.Client, url: str, headers: list[tuple[str, str]]) -> WholeResponse:
    import httpx

    from tinsmith.sources.openapi.parsing import MAX_BYTES, too_large
    from tinsmith.sources.urls import shown

    content = bytearray()
    try:
        with http.stream("GET", url, headers=headers) as response:
            is_endless = response.headers.get("content-type", "").startswith("text/event-stream")
            for chunk in () if is_endless else response.iter_bytes():
                content += chunk
                if len(content) > MAX_BYTES:
                    raise too_large(shown(url))
    except httpx.HTTPError as error:
        raise Unavailable("download_failed", f"Cannot download {shown(url)}: {error}") from None
    return response.status_code, response.headers.multi_items(), bytes(content)
