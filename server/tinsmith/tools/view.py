"""The files as an agent reads them: what its access allows, beside `@api/` and `@library/`."""

from collections.abc import Mapping
from dataclasses import replace

from tinsmith.errors import NotFound, did_you_mean
from tinsmith.files.base import Entry, Files, Reader
from tinsmith.tools.access import Access
from tinsmith.tools.context import Context
from tinsmith.tools.library_pins import library_files


class View(Files):
    """The workspace's files that an access may read, with read-only folders such as `@api/` beside them."""

    def __init__(self, files: Files, access: Access, mounts: Mapping[str, Files]) -> None:
        self._files = files
        self._access = access
        self._mounts = mounts

    def stat(self, path: str) -> Entry | None:
        top, _, inner = path.partition("/")
        if top in self._mounts:
            entry = self._mounts[top].stat(inner) if inner else Entry("", is_dir=True)
            return entry and replace(entry, path=path)
        return self._files.stat(path) if self._access.can_read(path) else None

    def entries(self, path: str) -> list[Entry]:
        top, _, inner = path.partition("/")
        if top in self._mounts:
            return [replace(entry, path=f"{top}/{entry.path}") for entry in self._mounts[top].entries(inner)]
        mounts = (
            [] if path else [Entry(name, True) for name, files in self._mounts.items() if files.entries("")]
        )
        own = (entry for entry in self._files.entries(path) if entry.path not in self._mounts)
        return mounts + [entry for entry in own if self._access.can_read(entry.path)]

    def read(self, path: str, offset: int = 0, size: int = -1) -> bytes:
        top, _, inner = path.partition("/")
        if top in self._mounts:
            self.require(path)
            return self._mounts[top].read(inner, offset, size)
        self._access.require_readable(path)
        return self._files.read(path, offset, size)

    def open(self, path: str) -> Reader:
        if path.partition("/")[0] in self._mounts:
            return super().open(path)
        self._access.require_readable(path)
        return self._files.open(path)

    def require(self, path: str) -> Entry:
        """The entry, or an error that names the nearest paths."""
        self._access.require_readable(path)
        if entry := self.stat(path):
            return entry
        folder = path.rpartition("/")[0]
        while folder and not self.stat(folder):
            folder = folder.rpartition("/")[0]
        nearest = did_you_mean(path, (entry.path for entry in self.entries(folder)))
        raise NotFound(
            "not_found", f"There is no file {path!r}.", nearest or "Use tree or find to see what exists."
        )


async def view(context: Context, path: str = "") -> View:
    """A view that is good for `path` and all below it. Specs are not read unless it reaches them."""
    mounts: dict[str, Files] = {**context.mounts} if path[:1] in ("", "@") else {}
    if path.partition("/")[0] in ("", "@api"):
        mounts["@api"] = (await context.catalog()).files
    if path.partition("/")[0] in ("", "@library"):
        mounts["@library"] = await library_files(context)
    return View(context.workspace.files, context.access, mounts)
