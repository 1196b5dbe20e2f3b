"""The read-only files under @api/. A page is written when it is read, so its listed size is 0."""

from collections.abc import Callable
from functools import cached_property, partial

from tinsmith.files.base import Entry, Files, is_a_directory, no_such_file
from tinsmith.sources.kinds import source_of
from tinsmith.sources.openapi import cards
from tinsmith.sources.openapi.spec import Spec

Pages = dict[str, Callable[[], str]]


class ApiFiles(Files):
    """The pages about each spec. SPEC.md is its overview, and SPEC/ holds a card for each operation.

    SPEC/full/ and SPEC/schemas/ hold what the cards leave out.
    """

    def __init__(self, specs: dict[str, Spec]) -> None:
        self._specs = specs
        self._pages: dict[str, Pages] = {}

    def stat(self, path: str) -> Entry | None:
        if path in self._folders:
            return Entry(path, is_dir=True)
        folder, _, name = path.rpartition("/")
        return self._file(path) if name in self._pages_in(folder) else None

    def entries(self, path: str) -> list[Entry]:
        folders = [
            Entry(each, is_dir=True) for each in self._folders if each and each.rpartition("/")[0] == path
        ]
        files = [self._file(f"{path}/{name}" if path else name) for name in self._pages_in(path)]
        return sorted(folders + files, key=lambda entry: entry.path)

    def read(self, path: str, offset: int = 0, size: int = -1) -> bytes:
        if path in self._folders:
            raise is_a_directory(f"@api/{path}")
        folder, _, name = path.rpartition("/")
        write = self._pages_in(folder).get(name)
        if write is None:
            raise no_such_file(f"@api/{path}")
        return write().encode()[offset : None if size < 0 else offset + size]

    @cached_property
    def _folders(self) -> set[str]:
        return {"", *(name + inner for name in self._specs for inner in ("", "/full", "/schemas"))}

    def _file(self, path: str) -> Entry:
        spec = self._specs[path.partition("/")[0] if "/" in path else path.removesuffix(".md")]
        return Entry(path, version=f"{spec.digest} {spec.base_url}")

    def _pages_in(self, folder: str) -> Pages:
        if folder in self._folders and folder not in self._pages:
            self._pages[folder] = self._list(folder)
        return self._pages.get(folder, {})

    def _list(self, folder: str) -> Pages:
        if not folder:
            return {f"{name}.md": partial(cards.overview, spec) for name, spec in self._specs.items()}
        name, _, inner = folder.partition("/")
        spec = self._specs[name]
        source = source_of(spec)
        if inner == "schemas":
            return {f"{file}.md": write for file, write in source.type_pages().items()}
        return {
            f"{file}.md": partial(source.card, spec.operations[key], full=bool(inner))
            for key, file in spec.api.card_names.items()
        }
