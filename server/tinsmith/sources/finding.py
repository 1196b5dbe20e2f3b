"""Finds the description of an API from a URL: the file's own, a Swagger UI or Redoc page, or the API's root.

The caller decides how requests are sent. Only the host that the URL leads to is searched.
"""

import html
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from urllib.parse import quote, unquote, urljoin

from yarl import URL

from tinsmith.errors import Forbidden, Invalid, NotFound, TinsmithError, Unavailable
from tinsmith.sources.converted.formats import is_convertible
from tinsmith.sources.kinds import may_be_description
from tinsmith.sources.messages import WholeResponse
from tinsmith.sources.openapi.packing import with_parts
from tinsmith.sources.openapi.recognise import spec_name
from tinsmith.sources.unsupported import refusal
from tinsmith.sources.urls import is_token, require_no_token, shown, storable, without_credentials

Get = Callable[[str], WholeResponse]
"""Sends one GET, and follows no redirect."""
Describe = Callable[[str], tuple[str, bytes]]
"""Asks the API at a URL to describe itself."""

_USUAL_PLACES = (
    *("openapi.json", "openapi.yaml", "swagger.json", "swagger.v1.json", "swagger/v1/swagger.json"),
    *("v3/api-docs", "v2/api-docs", "api-docs", "api/openapi.json", "api/schema/", "q/openapi", "openapi/v2"),
    *("$discovery/rest", "docs", "api/docs"),
)
_MOST_REQUESTS, _MOST_REDIRECTS, _MOST_LINKS = 50, 10, 5
_NOT_SERVED = (403, 404, 410)
_PAGE = re.compile(rb"(?i)\s*(<!--(?s:.*?)-->\s*)?<(!doctype html|html|head|body|div|script|meta)\b")
_SPEC_LINK = re.compile(
    r"""(?i)(?:\b(?:spec-?|config|data-|apiDescription)?url["']?\s*[:=]|data-source=|Redoc\.init\()\s*["'`]([^"'`\s]+)"""
)
_SETUP_SCRIPT = re.compile(r"""src=["']([^"']{0,300}?(?:swagger-initializer|swagger-ui-init|index)\.js)""")
_SPEC_IN_PAGE = re.compile(r"""(?:"spec":\s*\{"data"|"swaggerDoc"|\bspec)\s*:\s*(?=\{\s*")""")


@dataclass(frozen=True)
class Found:
    file_name: str
    content: bytes
    url: str | None = None
    """Where the file was, or the API that gave it."""
    source: str | None = None
    """What an update makes it from."""


@dataclass(frozen=True)
class _Download:
    url: str
    status: int
    content: bytes

    @property
    def file_name(self) -> str:
        """The name to save it under. The spec is named after that, so it is never a token."""
        name = unquote(URL(self.url).raw_path.rstrip("/").rpartition("/")[2])
        stem = spec_name(name)
        return name if name and not is_token(stem) else "api" + name.removeprefix(stem)

    @property
    def is_page(self) -> bool:
        return bool(_PAGE.match(self.content[:2000].removeprefix(b"\xef\xbb\xbf")))

    @property
    def is_description(self) -> bool:
        if not 200 <= self.status < 300 or self.is_page or self.file_name.endswith(".js"):
            return False
        return may_be_description(self.url, self.content) or is_convertible(self.file_name, self.content)


def parse_header(line: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"([\w-]+) *: *([ -~]*)", line.strip(), re.ASCII)):
        raise Invalid("bad_request", 'Write the header as "NAME: VALUE", in ASCII and on one line.')
    return found[1], found[2]


def find_description(url: str, get: Get, describe: Describe) -> Found:
    """Find and download the description that a URL leads to. It blocks. A split spec comes as one archive."""
    found = _find(url, get, describe)
    if found.source:  # the API described itself, and every call will go to this URL, query and all
        require_no_token(url)
    return replace(found, source=found.source or storable(url))


def _find(url: str, get: Get, describe: Describe) -> Found:
    try:
        first = _download(url, get)
    except (Unavailable, Forbidden):
        with suppress(TinsmithError):  # some MCP servers never answer a GET, and a rule may allow only a POST
            return Found(*describe(url), url, url)
        raise
    if first.is_description:
        return _whole(first, get)
    if first.status == 200 and not first.is_page and (refused := refusal(first.file_name, first.content)):
        raise refused
    search = _Search(first, get)
    if found := search.in_links(first, first.url):
        return found
    failure: TinsmithError | None = None
    names_a_file = spec_name(first.file_name) != first.file_name
    try:
        return Found(*describe(url), url, url)
    except TinsmithError as error:
        failure = error if error.code in ("no_schema", "needs_credentials") else None
    if names_a_file and first.status == 200:
        return _whole(first, get)  # whoever reads it will say what is wrong with it
    is_exact = names_a_file or re.search("(?i)graphql|mcp", URL(url).path)
    if not is_exact and (found := search.in_usual_places()):
        return found
    raise search.failure(failure)


class _Search:
    def __init__(self, start: _Download, get: Get) -> None:
        self._start = start
        self._get = get
        self._tried = {start.url}
        self._locked = [start] if start.status in (401, 403) else []
        self._elsewhere: list[str] = []

    def in_links(self, page: _Download, base: str, depth: int = 0) -> Found | None:
        """The spec that a page holds or names, perhaps through a script or a configuration."""
        if page.status != 200 or depth > 2 or not (depth or page.is_page):
            return None
        text = page.content[: 32 << 20].decode(errors="replace")
        if embedded := _embedded(text):
            return Found("openapi.json", embedded, without_credentials(base))
        links = islice(chain(_SPEC_LINK.finditer(text), _SETUP_SCRIPT.finditer(text)), _MOST_LINKS)
        return self._first((html.unescape(each[1]).replace("\\/", "/") for each in links), base, depth)

    def in_usual_places(self) -> Found | None:
        root = URL(self._start.url).path.rstrip("/")
        places = (f"{base}/{place}" for base in dict.fromkeys([root, ""]) for place in _USUAL_PLACES)
        return self._first(places, self._start.url, -1)

    def failure(self, asked: TinsmithError | None) -> TinsmithError:
        start = shown(self._start.url)
        if asked and asked.code == "no_schema":
            return asked
        if self._locked or asked:
            locked = self._locked and f"{shown(self._locked[0].url)} answered {self._locked[0].status}."
            hint = 'Give --header "NAME: VALUE", or allow its host and bind a secret to it.'
            return Forbidden("needs_credentials", locked or f"{start} wants credentials.", hint)
        if self._elsewhere:
            message = f"{start} names a spec on another host: {without_credentials(self._elsewhere[0])[:300]}"
            return NotFound("no_description", message, "If that is the one, add it by its own URL.")
        hint = "Add a few curl commands that call the API, or put its documentation in the workspace."
        return NotFound(
            "no_description", f"{start} answered {self._start.status}, and no spec was found there.", hint
        )

    def _first(self, links: Iterator[str], base: str, depth: int) -> Found | None:
        for link in links:
            if (download := self._on_this_host(base, link)) is None:
                continue
            if download.is_description:
                return _whole(download, self._get)
            if found := self.in_links(download, download.url if download.is_page else base, depth + 1):
                return found
        return None

    def _on_this_host(self, base: str, link: str) -> _Download | None:
        with suppress(ValueError, Unavailable, Forbidden):
            url = urljoin(base, link)
            if not same_origin(url, self._start.url):
                self._elsewhere += [url] if re.search(r"(?i)^http.*(\.json|\.ya?ml|api-docs)$", url) else []
            elif url not in self._tried and len(self._tried) < _MOST_REQUESTS:
                self._tried.add(url)
                download = _download(url, self._get, stay=True)
                self._locked += [download] if download.status == 401 else []
                return download
        return None


def same_origin(one: str, other: str) -> bool:
    first, second = URL(one), URL(other)
    return (first.scheme, first.host, first.port) == (second.scheme, second.host, second.port)


def _embedded(text: str) -> bytes | None:
    for start in islice(_SPEC_IN_PAGE.finditer(text), _MOST_LINKS):
        with suppress(ValueError, RecursionError):
            spec, end = json.JSONDecoder().raw_decode(text, start.end())
            if "paths" in spec:
                return text[start.end() : end].encode()
    return None


def _download(url: str, get: Get, *, stay: bool = False) -> _Download:
    for _ in range(_MOST_REDIRECTS):
        status, headers, content = get(url)
        location = next((value for name, value in headers if name.lower() == "location"), None)
        if not (300 <= status < 400 and location) or (stay and not same_origin(urljoin(url, location), url)):
            return _Download(url, status, content)
        url = urljoin(url, location)
    raise Unavailable("download_failed", f"{shown(url)} redirects too many times.")


def _whole(main: _Download, get: Get) -> Found:
    def read_part(path: str) -> bytes | None:
        """Download one part. None if it is missing, which gets a warning later."""
        part = _download(urljoin(main.url, quote(path)), get)
        if part.status >= 300 and part.status not in _NOT_SERVED:
            raise Unavailable("download_failed", f"{shown(part.url)} answered {part.status}.")
        return part.content if part.status < 300 else None

    return Found(*packed(main.file_name, main.content, read_part), without_credentials(main.url))


def packed(file: str, content: bytes, read_part: Callable[[str], bytes | None]) -> tuple[str, bytes]:
    """A file's name and content, or an archive's if it is OpenAPI with parts.

    Other formats have `$ref` too.
    """
    is_other = is_convertible(file, content) or refusal(file, content)
    return (file, content) if is_other else with_parts(file, content, read_part)
