"""The specs that a workspace sees: its own, and the home's."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from weakref import WeakKeyDictionary

from cachetools import LRUCache, TTLCache

from tinsmith.errors import NotFound, TinsmithError, did_you_mean
from tinsmith.files.base import Files
from tinsmith.files.folder import Folder
from tinsmith.sources.endpoint import Endpoint
from tinsmith.sources.kinds import Router, source_of
from tinsmith.sources.messages import Message
from tinsmith.sources.names import code_names
from tinsmith.sources.openapi.matching import Match
from tinsmith.sources.openapi.model import Operation
from tinsmith.sources.openapi.parsing import MAX_BYTES, unreadable
from tinsmith.sources.openapi.recognise import spec_name
from tinsmith.sources.openapi.search import Hit, search
from tinsmith.sources.openapi.signatures import SignatureWriter
from tinsmith.sources.openapi.spec import Api, Spec
from tinsmith.workspace.api_files import ApiFiles
from tinsmith.workspace.spec_cache import FILES_CHECKED_ALWAYS, RECHECK_SECONDS, Reading, SpecCache, unraised
from tinsmith.workspace.spec_files import Candidates, is_deep, looks_like_spec, own_folder, stat_if_allowed

__all__ = ["Catalog", "Catalogs", "Hit", "Match", "Spec", "SpecLocation", "looks_like_spec"]

_DRAFT_BYTES_KEPT = 2 * MAX_BYTES
_LEAST_COST = 256 << 10


@dataclass(frozen=True, slots=True)
class SpecLocation:
    shared: bool
    """Whether the paths are in the home's specs/ rather than in the workspace."""
    entry: str
    paths: frozenset[str]


class Catalog:
    def __init__(
        self,
        specs: dict[str, Spec],
        errors: dict[str, TinsmithError],
        sources: dict[str, SpecLocation],
        broken: Mapping[str, SpecLocation] | None = None,
    ) -> None:
        self.specs = specs
        self.errors = errors
        self.sources = sources
        self.locations = {**sources, **(broken or {})}
        """Where each spec's files are. Unlike `sources`, it has the specs that cannot be read too."""
        self.files: Files = ApiFiles(specs)
        self._endpoints: dict[tuple[str, str], Endpoint] = {}
        self._aliases: Callable[[str], list[str]] = lambda _: []

    def with_aliases(self, aliases: Callable[[str], list[str]]) -> "Catalog":
        """The same specs. A URL that they do not describe is matched by its other addresses."""
        view = copy(self)
        view._router, view._aliases = self._router, aliases
        return view

    def spec(self, name: str) -> Spec:
        """The spec of this name. Raises the reason if there is none, or if it is broken."""
        if name in self.specs:
            return self.specs[name]
        if error := self.errors.get(name):
            raise unraised(error)
        hint = (
            did_you_mean(name, self.specs) or "Add an OpenAPI file, or another API, with `tinsmith spec add`."
        )
        raise NotFound("no_such_spec", f"There is no spec {name!r}.", hint)

    def spec_in_code(self, name: str) -> str:
        """The name of the spec that code reaches as `api.NAME`."""
        if name in self.specs:
            return name
        shown = code_names([*self.specs, *self.errors])
        if known := next((spec for spec in shown if name in (spec, shown[spec])), None):
            return self.spec(known).name
        hint = did_you_mean(name, shown.values()) or f"The specs are: {', '.join(shown.values()) or 'none'}."
        raise NotFound("no_such_spec", f"There is no api.{name[:100]}.", hint)

    def code_names(self, spec: str | None) -> list[str]:
        """The names in code of a spec's operations or, with no spec, of the specs."""
        names = self.specs[self.spec_in_code(spec)].api.code_names if spec else code_names(self.specs)
        return list(names.values())

    def endpoint(self, spec: str, operation: str) -> Endpoint:
        if (spec, operation) not in self._endpoints:
            found = self.spec(spec)
            self._endpoints[spec, operation] = source_of(found).endpoint(self._operation(found, operation))
        return self._endpoints[spec, operation]

    def _operation(self, spec: Spec, name: str) -> Operation:
        """The operation of this name, or an error that suggests others.

        A name that is made up is seldom spelled like the right one, so its words are searched for too.
        """
        if operation := spec.api.operations_by_name.get(name):
            return operation
        names = spec.api.code_names
        spelt = get_close_matches(name[:200], names.values(), n=2, cutoff=0.8)
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name[:200])
        nearest = dict.fromkeys([*spelt, *(names[hit.operation.id] for hit in search([spec], words, 3))])
        hint = f"Did you mean {', '.join(list(nearest)[:3])}?" if nearest else "Search for it with find."
        raise NotFound("no_such_operation", f"{spec.name} has no operation {name[:100]!r}.", hint)

    def search(self, query: str, limit: int = 10, spec: str | None = None) -> list[Hit]:
        """The operations that best fit a query. An empty one lists them in the order of their specs."""
        return search([self.spec(spec)] if spec else list(self.specs.values()), query, limit)

    def signature_writer(self, question: str) -> Callable[[Hit], str]:
        """A function that writes one answer's signatures, spelling out each type only once."""
        writer = SignatureWriter(question)
        return lambda hit: source_of(hit.spec).signature(hit.operation, writer)

    def match(
        self, method: str, url: str, body: bytes = b"", media_type: str = "application/json"
    ) -> Match | None:
        """The operation that a request is for. The body counts where operations share a URL."""
        messages = (Message(method, each, body, media_type) for each in (url, *self._aliases(url)))
        return next(filter(None, map(self._router.match, messages)), None)

    def advise(self, method: str, url: str, headers: list[tuple[str, str]], body: bytes) -> list[str]:
        return self._router.advise(Message(method, url, body), headers)

    @cached_property
    def _router(self) -> Router:
        return Router(self.specs.values())


@dataclass(frozen=True, slots=True)
class _Found:
    shared: bool
    reading: Reading
    api: Api | None

    @property
    def path(self) -> str:
        return self.reading.entry.path

    @property
    def folder(self) -> str | None:
        return own_folder(f"specs/{self.path}" if self.shared else self.path)


@dataclass(frozen=True, slots=True)
class _Opened:
    found: list[_Found]
    base_urls: Mapping[str, str]
    catalog: Catalog

    def cost(self) -> int:
        own = sum(each.api.document.size for each in self.found if each.api and not each.shared)
        return min(max(own, _LEAST_COST), _DRAFT_BYTES_KEPT)


class Catalogs:
    """A server's open catalogs. A draft's replaces its last one, and a snapshot's goes with the snapshot."""

    def __init__(self, cache_dir: Path) -> None:
        self._cache = SpecCache(cache_dir)
        self._candidates = Candidates()
        self._of_drafts: LRUCache[Path, _Opened] = LRUCache(_DRAFT_BYTES_KEPT, _Opened.cost)
        self._of_snapshots: WeakKeyDictionary[Files, _Opened] = WeakKeyDictionary()
        self._deep_specs: TTLCache[Path, list[str]] = TTLCache(1000, RECHECK_SECONDS)
        """Where they were last found, in a folder with too many files to look through on every call."""

    async def open(self, files: Folder, shared: Files | None, base_urls: Mapping[str, str]) -> Catalog:
        """The specs as they are now. With nothing changed, this only looks at their versions."""
        own = await self._find(files, shared=False)
        common = await self._find(shared, shared=True) if shared else []
        opened = self._of_drafts.get(files.root)
        if not opened or (opened.found, opened.base_urls) != (own + common, base_urls):
            catalog = _assemble(_named(common) | _named(own), base_urls)
            opened = self._of_drafts[files.root] = _Opened(own + common, base_urls, catalog)
        return opened.catalog

    async def open_snapshot(self, files: Files, base_urls: Mapping[str, str]) -> Catalog:
        """The specs of a snapshot, which has its own copies of the shared ones and never changes."""
        opened = self._of_snapshots.get(files)
        if not opened or opened.base_urls != base_urls:
            found = opened.found if opened else await self._find(files, shared=False)
            opened = _Opened(found, base_urls, _assemble(_named(found), base_urls))
            self._of_snapshots[files] = opened
        return opened.catalog

    async def _find(self, files: Files, *, shared: bool) -> list[_Found]:
        prefix = "specs/" if shared else ""
        root = files.root if isinstance(files, Folder) else None
        known = self._deep_specs.get(root) if root else None
        entries = list(self._candidates.find(files, prefix, deep=known is None))
        entries += filter(None, (stat_if_allowed(files, path) for path in known or ()))
        found = []
        for entry in sorted(entries, key=lambda entry: entry.path):
            reading, api = await self._cache.read(files, entry, prefix)
            if api or reading.error:
                found.append(_Found(shared, reading, api))
        if root and known is None and len(entries) > FILES_CHECKED_ALWAYS:
            self._deep_specs[root] = [each.path for each in found if is_deep(prefix + each.path)]
        return found


def _named(found: list[_Found]) -> dict[str, _Found]:
    """The specs by name. Each is named after its file, or after its folder if it has one to itself."""
    parts = {path for each in found for path in each.reading.parts}
    found = [each for each in found if each.path not in parts or (each.api and each.api.operations)]
    in_folder = Counter(each.folder for each in found)
    named: dict[str, _Found] = {}
    for each in sorted(found, key=lambda each: (each.api is None, each.path.count("/"))):
        folder = (each.folder or "").replace("/", "-")
        name = folder if folder and in_folder[each.folder] == 1 else spec_name(each.path)
        if name in named and folder:
            name = f"{folder}-{spec_name(each.path)}"
        if name in named:
            cause = f"{named[name].path} has the name {name!r} already"
            error = each.reading.error or unreadable(each.path, cause, hint="Rename or remove one of them.")
            name, each = each.path, _Found(each.shared, Reading(each.reading.entry, error=error), None)
        named[name] = each
    return named


def _assemble(named: dict[str, _Found], base_urls: Mapping[str, str]) -> Catalog:
    specs, errors, sources, broken = {}, {}, {}, {}
    for name, each in sorted(named.items(), key=lambda pair: (pair[1].shared, pair[0])):
        paths = [path for path, entry in each.reading.parts.items() if entry]
        location = SpecLocation(each.shared, each.path, frozenset([each.path, *paths]))
        if each.api:
            specs[name] = Spec(name, each.api, base_urls.get(name))
            sources[name] = location
        elif each.reading.error:
            errors[name], broken[name] = each.reading.error, location
    return Catalog(specs, errors, sources, broken)
