"""A spec: the `Api` that its content decides, with the name and base URL that a workspace gives it."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from tinsmith.errors import NotFound
from tinsmith.sources.names import camel_case, code_names, is_identifier, member
from tinsmith.sources.openapi.document import Document, ReadPart, load_document
from tinsmith.sources.openapi.index import Index
from tinsmith.sources.openapi.model import Operation, SecurityScheme
from tinsmith.sources.openapi.nodes import file_names, mapping, prose, text, texts
from tinsmith.sources.openapi.operations import has_host, read_operations, read_security_schemes, root_servers
from tinsmith.sources.openapi.parsing import MAX_BYTES, collector_paused, too_large
from tinsmith.sources.openapi.recognise import spec_name
from tinsmith.sources.openapi.routes import Routes
from tinsmith.sources.openapi.schema import is_schema

WARNINGS = "x-tinsmith-warnings"
"""The field in which a converted spec says what was left out of it."""
_ORIGIN = re.compile(r"https?://(?:[^/@]*@)?([^/]*)", re.IGNORECASE)


class Api:
    """Everything that follows from a spec's content, shared by all who have the same files."""

    url_setting = "base_url"
    usual_path = ""

    def __init__(self, document: Document, operations: dict[str, Operation] | None = None) -> None:
        """`operations` are given for the kinds of description that are not OpenAPI."""
        self.document = document
        self.operations, self._path_warnings = (
            read_operations(document) if operations is None else (operations, [])
        )
        self.index = Index(list(self.operations.values()), document)
        self.has_queries_in_paths = any("?" in operation.path for operation in self.operations.values())
        self.info = document.resolve(document.root.get("info"))

    @cached_property
    def routes(self) -> Routes:
        return Routes(self.operations.values())

    @cached_property
    def server(self) -> str:
        """The server that `base_url` stands in for."""
        first = next((operation.servers[0] for operation in self.operations.values()), "")
        return root_servers(self.document)[0] or first

    @cached_property
    def card_names(self) -> dict[str, str]:
        """File names, by operation id."""
        return dict(zip(self.operations, file_names(self.operations), strict=True))

    @cached_property
    def code_names(self) -> dict[str, str]:
        """What follows `api.SPEC.` in a signature, by operation id."""
        shown = code_names(self.card_names.values())
        return {key: shown[name] for key, name in self.card_names.items()}

    @cached_property
    def operations_by_name(self) -> dict[str, Operation]:
        """The operations, by every name that code may use. Where two share one, the more exact wins."""
        spellings = [
            {key: camel_case(key) for key in self.operations},
            {key: f"{each.method} {each.path}" for key, each in self.operations.items()},
            {key: key for key in self.operations},
            self.code_names,
            self.card_names,
        ]
        return {name: self.operations[key] for names in spellings for key, name in names.items()}

    @cached_property
    def schema_names(self) -> dict[str, str]:
        """File names, by reference, for the schemas that are referred to."""
        refs = [ref for ref in sorted(self.document.refs) if is_schema(self.document.target(ref))]
        names = [spec_name(ref) for ref in refs]
        # A namespace, as in `com.example.v1.Pet`, is dropped where the name is unique without it.
        short = [re.sub(r".*\.(?=[A-Z])", "", name[:500]) for name in names]
        uses = Counter(short)
        names = [brief if uses[brief] == 1 else name for brief, name in zip(short, names, strict=True)]
        return dict(zip(refs, file_names(names), strict=True))

    @cached_property
    def warnings(self) -> list[str]:
        found = texts(self.document.root.get(WARNINGS)) + self._path_warnings
        with collector_paused():
            for operation in self.operations.values():
                found += [f"{operation.id}: {warning}" for warning in operation.contract.warnings]
        reported = {warning[warning.find("cannot follow") :] for warning in found}
        broken = map(self.document.explain, self.document.broken_refs)
        return found + [warning for warning in broken if warning not in reported]


class Spec:
    def __init__(self, name: str, api: Api, base_url: str | None = None) -> None:
        self.name = name
        self.api = api
        self.given_url = base_url
        self.base_url = base_url.rstrip("/") if base_url else None
        self.title = prose(text(api.info.get("title")), 100) or name
        self.digest = api.document.digest
        self.operations = api.operations

    def servers(self, operation: Operation) -> list[str]:
        """Where the operation is served, the usual place first. Only a path, if the host is unknown."""
        main = self.base_url or self.api.server
        if self.base_url and self.api.server in operation.servers:
            return [main]
        if has_host(main) and not has_host(operation.servers[0]):
            return [origin_of(main) + operation.servers[0]]
        return operation.servers

    def url(self, operation: Operation) -> str:
        # Some specs tell operations on one path apart by a fragment, which is never sent.
        return self.servers(operation)[0] + operation.path.partition("#")[0]

    @cached_property
    def all_servers(self) -> list[str]:
        """The operations' servers, the longest first, so that the first match is the most specific."""
        found = {server for operation in self.operations.values() for server in self.servers(operation)}
        return sorted(found, key=lambda server: (-len(server), server))

    @cached_property
    def hosts(self) -> list[str]:
        """The hosts that the cards name."""
        servers = dict.fromkeys([self.base_url or self.api.server])
        servers |= dict.fromkeys(self.servers(operation)[0] for operation in self.operations.values())
        return list(dict.fromkeys(found[1].lower() for server in servers if (found := _ORIGIN.match(server))))

    @cached_property
    def needs_base_url(self) -> bool:
        return not all(has_host(self.servers(operation)[0]) for operation in self.operations.values())

    @property
    def base_url_advice(self) -> str:
        example = f"https://HOST{'' if has_host(self.api.server) else self.api.server or self.api.usual_path}"
        table = self.name if re.fullmatch(r"[A-Za-z0-9_-]+", self.name) else f'"{self.name}"'
        setting = f'{self.api.url_setting} = "{example}" under [apis.{table}]'
        return f"The spec names no host, so it needs {setting} in tinsmith.toml."

    @cached_property
    def warnings(self) -> list[str]:
        found = [self.base_url_advice] if self.needs_base_url else []
        path = self.api.server
        if self.base_url and path and not has_host(path) and self.base_url == origin_of(self.base_url):
            found.append(
                f"base_url has no path, but the spec is served under {path}: try {self.base_url}{path}."
            )
        return found + self.api.warnings

    @cached_property
    def security_schemes(self) -> dict[str, SecurityScheme]:
        """The spec's ways to sign in. Relative OAuth URLs start from the server, as OpenAPI says."""

        def absolute(url: str | None) -> str | None:
            server = self.base_url or self.api.server
            return origin_of(server) + url if url and url.startswith("/") else url

        schemes = read_security_schemes(self.api.document)
        for scheme in schemes.values():
            for name, flow in scheme.flows.items():
                scheme.flows[name] = replace(
                    flow,
                    authorization_url=absolute(flow.authorization_url),
                    token_url=absolute(flow.token_url),
                    refresh_url=absolute(flow.refresh_url),
                )
        return schemes

    def call_name(self, operation: Operation) -> str:
        name = self.name if is_identifier(self.name) else camel_case(self.name)
        return f"api{member(name)}{member(self.api.code_names[operation.id])}"

    def card_path(self, operation: Operation) -> str:
        return f"@api/{self.name}/{self.api.card_names[operation.id]}.md"


def origin_of(url: str) -> str:
    found = _ORIGIN.match(url)
    return found[0] if found else ""


def load_api(
    file: str, data: bytes, read_part: ReadPart, cache_dir: Path | None = None, *, whole: bool = False
) -> Api:
    with collector_paused():
        return Api(load_document(file, data, read_part, cache_dir, whole=whole))


def load_spec(
    path: Path, base_url: str | None = None, *, whole: bool = False, load: Callable[..., Api] = load_api
) -> Spec:
    """Read a spec from disk. Blocks; raises a `TinsmithError` with file, line and cause."""
    if not path.is_file():
        raise NotFound("not_found", f"There is no file {str(path)!r}.", "Name the spec's main file.")
    api = load(path.as_posix(), read_limited(path), folder_reader(path.parent), whole=whole)
    return Spec(spec_name(path.name), api, base_url)


def folder_reader(folder: Path) -> ReadPart:
    root = folder.resolve()

    def read(part: str) -> bytes | None:
        try:
            path = (root / part).resolve()
            return read_limited(path) if path.is_relative_to(root) and path.is_file() else None
        except (OSError, RuntimeError):
            return None

    return read


def read_limited(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise too_large(path.as_posix())
    return path.read_bytes()


def base_url_for(spec: Spec, source_url: str) -> str | None:
    """The `base_url` to set for a spec that was downloaded from `source_url`; None if it needs none."""
    if not spec.needs_base_url:
        return None
    source = urlsplit(source_url)
    location = f"{source.scheme}://{source.netloc.rpartition('@')[2]}{source.path}"
    servers = spec.api.document.root.get("servers")
    written = text(mapping(servers[0]).get("url")) if isinstance(servers, list) and servers else ""
    beside_the_spec = written and not written.startswith("/") and not re.search("[{:]", written)
    return urljoin(location, written if beside_the_spec else spec.api.server or "/").rstrip("/")
