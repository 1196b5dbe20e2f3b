"""The specs that a workspace sees: its own, and the home's."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cachetools import LRUCache

from tinsmith.errors import NotFound, TinsmithError, did_you_mean
from tinsmith.openapi.advice import advise
from tinsmith.openapi.matching import Match, Matcher
from tinsmith.openapi.parsing import unreadable
from tinsmith.openapi.recognise import spec_name
from tinsmith.openapi.rehearsal import Answer, rehearse
from tinsmith.openapi.search import Hit, search
from tinsmith.openapi.spec import Api, Spec
from tinsmith.workspace.api_files import ApiFiles
from tinsmith.workspace.files import Files
from tinsmith.workspace.spec_cache import Reading, SpecCache
from tinsmith.workspace.spec_files import Candidates, looks_like_spec, own_folder

__all__ = ["Catalog", "Catalogs", "Hit", "Match", "Source", "Spec", "looks_like_spec"]


@dataclass(frozen=True, slots=True)
class Source:
    shared: bool
    """Whether the paths are in the home's specs/ rather than in the workspace."""
    entry: str
    paths: frozenset[str]


class Catalog:
    def __init__(
        self, specs: dict[str, Spec], errors: dict[str, TinsmithError], sources: dict[str, Source]
    ) -> None:
        self.specs = specs
        self.errors = errors
        self.sources = sources
        self.files: Files = ApiFiles(specs)

    def spec(self, name: str) -> Spec:
        """Raises the reason if there is no such spec, or if it is broken."""
        if name in self.specs:
            return self.specs[name]
        if error := self.errors.get(name):
            raise type(error)(error.code, error.message, error.hint, **error.details)
        hint = did_you_mean(name, self.specs) or "Put an OpenAPI file in the workspace."
        raise NotFound("no_such_spec", f"There is no spec {name!r}.", hint)

    def search(self, query: str, limit: int = 10, spec: str | None = None) -> list[Hit]:
        """An empty query lists operations in the order of their specs."""
        return search([self.spec(spec)] if spec else list(self.specs.values()), query, limit)

    def match(self, method: str, url: str) -> Match | None:
        return self._matcher.match(method, url)

    def advise(self, method: str, url: str, headers: list[tuple[str, str]], body: bytes) -> list[str]:
        return advise(self._matcher, method, url, headers, body)

    def rehearse(self, method: str, url: str, body: bytes) -> Answer:
        match = self.match(method, url)
        return rehearse(match.operation if match else None, body)

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.specs.values())


@dataclass(frozen=True, slots=True)
class _Found:
    shared: bool
    path: str
    reading: Reading
    api: Api | None

    @property
    def folder(self) -> str | None:
        return own_folder(f"specs/{self.path}" if self.shared else self.path)


class Catalogs:
    """One for each server."""

    def __init__(self, cache_dir: Path) -> None:
        self._cache = SpecCache(cache_dir)
        self._candidates = Candidates()
        self._catalogs: LRUCache[object, Catalog] = LRUCache(64)

    async def open(self, files: Files, shared: Files | None, base_urls: Mapping[str, str]) -> Catalog:
        """The specs as they are now. With nothing changed, this only looks at their versions."""
        own = await self._find(files, shared=False)
        common = await self._find(shared, shared=True) if shared else []
        key = (tuple(own), tuple(common), frozenset(base_urls.items()))
        if key not in self._catalogs:
            self._catalogs[key] = _assemble(_named(common) | _named(own), base_urls)
        return self._catalogs[key]

    async def _find(self, files: Files, *, shared: bool) -> list[_Found]:
        prefix = "specs/" if shared else ""
        found = []
        for entry in list(self._candidates.find(files, prefix)):
            reading, api = await self._cache.read(files, entry, prefix)
            if api or reading.error:
                found.append(_Found(shared, entry.path, reading, api))
        return found


def _named(found: list[_Found]) -> dict[str, _Found]:
    """A spec is named after its file; or after its folder, if it has one to itself."""
    parts = {path for each in found for path in each.reading.parts}
    found = [each for each in found if each.path not in parts or (each.api and each.api.operations)]
    in_folder = Counter(each.folder for each in found)
    named: dict[str, _Found] = {}
    for each in sorted(found, key=lambda each: (each.api is None, each.path.count("/"))):
        name = each.folder if each.folder and in_folder[each.folder] == 1 else spec_name(each.path)
        if name in named:
            cause = f"{named[name].path} has the name {name!r} already"
            error = each.reading.error or unreadable(each.path, cause, hint="Rename or remove one of them.")
            name, each = each.path, _Found(each.shared, each.path, Reading(error=error), None)
        named[name] = each
    return named


def _assemble(named: dict[str, _Found], base_urls: Mapping[str, str]) -> Catalog:
    specs, errors, sources = {}, {}, {}
    for name, each in sorted(named.items(), key=lambda pair: (pair[1].shared, pair[0])):
        if each.api:
            specs[name] = Spec(name, each.api, base_urls.get(name))
            paths = [path for path, entry in each.reading.parts.items() if entry]
            sources[name] = Source(each.shared, each.path, frozenset([each.path, *paths]))
        elif each.reading.error:
            errors[name] = each.reading.error
    return Catalog(specs, errors, sources)
