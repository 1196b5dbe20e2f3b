"""The one module that tells the kinds of source apart. GraphQL and MCP are imported on first use."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tinsmith.errors import Invalid
from tinsmith.sources.messages import Message, WholeResponse
from tinsmith.sources.openapi import advice, rehearsal
from tinsmith.sources.openapi.diff import OperationChange
from tinsmith.sources.openapi.document import ReadPart
from tinsmith.sources.openapi.matching import Match, Matcher, Url
from tinsmith.sources.openapi.parsing import collector_paused, unpack
from tinsmith.sources.openapi.recognise import is_archive_name, may_be_spec, mentions_version, spec_name
from tinsmith.sources.openapi.source import OpenApiSource
from tinsmith.sources.openapi.spec import Api, Spec, base_url_for, load_api, load_spec
from tinsmith.sources.paging.ending import as_last_page
from tinsmith.sources.single_url import SingleUrlApi, named_operation
from tinsmith.sources.source import Source
from tinsmith.sources.unsupported import refusal, unconverted

SDL, INTROSPECTION, TOOL_LIST = ".graphql", ".json", ".mcp.json"
"""The suffix that each is saved with."""
SUFFIXES = (".json", ".yaml", ".yml", ".gz", ".tgz", ".zip", ".graphql", ".graphqls", ".gql")
"""How the name of a description's file may end."""
_SDL_NAME = re.compile(r"\.(graphqls?|gql)(\.gz)?$", re.IGNORECASE)
_ROOT_TYPE = re.compile(rb"(?:^|[\r\n}])[ \t]*(?:extend +)?(?:type +(?:Query|Mutation)\b|schema\s*[{@])")
_INTROSPECTED = re.compile(rb'"__schema"\s*:\s*\{')
_TOOLS = re.compile(rb'"tools"\s*:\s*\[')
_UNLISTED = named_operation("(unlisted)", "", "", ())


def is_description_name(file: str) -> bool:
    """Whether a file of this name may hold a description as text."""
    return spec_name(file) != file.rpartition("/")[2] and not is_archive_name(file)


def suffix_of(file: str, source: bytes) -> str | None:
    """The suffix for a description that is not OpenAPI, or None. `source` is unpacked."""
    if file.lower().endswith(TOOL_LIST):
        return TOOL_LIST
    if _SDL_NAME.search(file):
        return SDL
    if mentions_version(source):
        return None
    if not source[:1000].lstrip().startswith(b"{"):
        return SDL if _ROOT_TYPE.search(source) else None
    if _INTROSPECTED.search(source):
        return INTROSPECTION
    return TOOL_LIST if b'"inputSchema"' in source and _TOOLS.search(source) else None


def may_be_description(url: str, data: bytes) -> bool:
    """Whether a download is worth reading, or is only the page in front of an API."""
    file = Url.parse(url).path.rpartition("/")[2]
    if is_archive_name(file) or data.startswith(b"\x1f\x8b"):
        return True
    return bool(suffix_of(file, data) or may_be_spec(data))


def saved_suffix(file: str, data: bytes) -> str:
    """The suffix to save a description with.

    JSON is YAML too, so `.yaml` suits a spec that came with none.
    """
    own = file.removeprefix(spec_name(file))
    fitting = None if is_archive_name(file) else suffix_of(file, unpack(file, data))
    return fitting if fitting and fitting not in own.lower() else own or ".yaml"


def is_other_description(file: str, source: bytes) -> bool | None:
    """Whether a file that nobody called a spec describes an API. None leaves it to OpenAPI's test."""
    suffix = suffix_of(file, source)
    if suffix == SDL:
        return bool(_SDL_NAME.search(file) and _ROOT_TYPE.search(source))
    return None if suffix is None else file.lower().removesuffix(".gz").endswith(suffix)


def load_description(
    file: str, data: bytes, read_part: ReadPart, cache_dir: Path | None = None, *, whole: bool = False
) -> Api:
    """Read a description of any kind. It blocks, and raises a `TinsmithError` with file, line and cause."""
    source = b"" if is_archive_name(file) else unpack(file, data)
    suffix = suffix_of(file, source)
    if suffix is None:
        try:
            return load_api(file, data, read_part, cache_dir, whole=whole)
        except Invalid as error:
            raise refusal(file, source) or unconverted(file, source) or error from None
    with collector_paused():
        if suffix == TOOL_LIST:
            from tinsmith.sources.mcp.source import McpApi

            return McpApi(file, source)
        from tinsmith.sources.graphql.schema import from_introspection, from_sdl
        from tinsmith.sources.graphql.source import GraphqlApi

        return GraphqlApi((from_sdl if suffix == SDL else from_introspection)(file, source), source)


def diff_descriptions(old: Path, new: Path) -> list[OperationChange]:
    before, after = (load_spec(path, load=load_description) for path in (old, new))
    return source_of(before).changes(after)


def source_of(spec: Spec) -> Source:
    return spec.api.source(spec) if isinstance(spec.api, SingleUrlApi) else OpenApiSource(spec)


def url_from_origin(spec: Spec, origin: str) -> str | None:
    """The URL to set for a spec that came from `origin`. None if it needs none, or that was only a file."""
    if not isinstance(spec.api, SingleUrlApi):
        return base_url_for(spec, origin)
    file = Url.parse(origin).path.rpartition("/")[2]
    return origin if spec_name(file) == file or file == "graphql.json" else None


def rehearse(match: Match | None, message: Message) -> WholeResponse:
    if match is None:
        return rehearsal.rehearse(None, message.body)
    return as_last_page(source_of(match.spec).rehearse(match.operation, message), message)


def arguments_in(match: Match | None, message: Message) -> dict[str, Any] | None:
    """The arguments that a person can read in place of a request's body, if it only wraps them."""
    if match and match.names and isinstance(match.spec.api, SingleUrlApi):
        return match.spec.api.arguments(message)
    return None


class Router:
    """Finds what a request is for, among specs of every kind."""

    def __init__(self, specs: Iterable[Spec]) -> None:
        by_path = []
        self._by_url: dict[tuple[str, str], tuple[Spec, SingleUrlApi]] = {}
        for spec in specs:
            if not isinstance(spec.api, SingleUrlApi):
                by_path.append(spec)
            elif spec.base_url:
                self._by_url.setdefault(_place(spec.base_url), (spec, spec.api))
        self._matcher = Matcher(by_path)

    def match(self, message: Message) -> Match | None:
        if (found := self._by_url.get(_place(message.url))) and (read := found[1].read(message)):
            return Match(found[0], read[0] or _UNLISTED, message.url.partition("?")[0], [], read[1])
        return self._matcher.match(message.method, message.url)

    def advise(self, message: Message, headers: list[tuple[str, str]]) -> list[str]:
        if found := self._by_url.get(_place(message.url)):
            return found[1].advise(message)
        return advice.advise(self._matcher, message.method, message.url, headers, message.body)


def _place(address: str) -> tuple[str, str]:
    url = Url.parse(address)
    return url.host, url.path.rstrip("/")
