"""Every change that an agent or its code makes to a file comes through here, to be checked."""

import asyncio
from contextlib import AbstractAsyncContextManager

from tinsmith.errors import Forbidden, TinsmithError, TooLarge
from tinsmith.files.base import Files, already_exists, is_a_directory, no_such_file, not_a_directory
from tinsmith.files.journal import FileOperation, MovedOn, Outcome, Receipt
from tinsmith.sources import kinds
from tinsmith.tools import history
from tinsmith.tools.access import PROMPT_FILE, operators_file
from tinsmith.tools.applying import apply
from tinsmith.tools.context import Context
from tinsmith.tools.library_pins import pin_imports
from tinsmith.tools.quotas import Quota
from tinsmith.workspace.catalog import looks_like_spec
from tinsmith.workspace.spec_files import is_candidate

SET_ASIDE = "data/unsaved"
"""Where content goes that could not be written where it was meant to."""


class FileWrite:
    """A file being written, within the limits on size. Its path has passed `require_file_writable`."""

    def __init__(self, context: Context, path: str, *, append: bool = False) -> None:
        self._context = context
        self._path = path
        self._writer = context.workspace.files.open_writer(path, append=append)
        self._written = 0
        self.append = append

    def write(self, data: bytes) -> None:
        self._written += len(data)
        try:
            _require_size_allowed(self._context, self._path, self._written)
            self._writer.write(data)
        except TinsmithError:
            self.abort()
            raise

    async def close(self, receipt: Receipt | None, base: str | None = None, *, keep: bool = True) -> Outcome:
        """Save it, as a change to the revision `base`. If that is refused, `keep` sets the content aside."""
        try:
            return await self._save(receipt, base)
        except MovedOn:
            if keep and receipt:
                raise MovedOn(self._path, await self.set_aside(receipt.id)) from None
            raise
        finally:
            self.abort()

    async def set_aside(self, name: str) -> str:
        """Save the content where it replaces nothing, and say where."""
        path = f"{SET_ASIDE}/{name[:8]}-{self._path.rpartition('/')[2][-50:]}"
        try:
            copy = FileWrite(self._context, path)
            for chunk in self._writer.chunks():
                copy.write(chunk)
            await copy.close(None)
        except TinsmithError as error:
            return f"The new content could not be kept: {error.message}"
        return f"The new content is in {path!r}."

    def abort(self) -> None:
        self._writer.abort()

    async def _save(self, receipt: Receipt | None, base: str | None) -> Outcome:
        context, path, files = self._context, self._path, self._context.workspace.files

        def make() -> None:
            if self.append and (kept := files.stat(path)):
                _require_size_allowed(context, path, kept.size + self._written)
            self._writer.close()

        await require_thawed(context)
        await context.home.sizes.grow(context.workspace, path, self._written, append=self.append)
        if is_candidate(path):
            before = files.content(path) if self.append else None
            await _refuse_spec(path, (before or b"") + b"".join(self._writer.chunks()))
        quota = _quota(context)
        change = FileOperation(path, make, base, self._written if self.append else None)
        async with (
            quota.writing(path, self._written, append=self.append) if quota else _in_history(context, [path])
        ):
            outcome = await apply(context, change, receipt)
        if history.is_kept(path):
            await pin_imports(context, [path])
        return outcome


async def require_writable(context: Context, path: str) -> None:
    """Raise unless the call may write this path: its access allows it, and it is no part of a spec."""
    context.access.require_writable(path)
    await require_thawed(context)
    if not path.startswith("data/") and path.lower().endswith(kinds.SUFFIXES):
        catalog = await context.catalog()
        sources = (source for source in catalog.sources.values() if not source.shared)
        if any(path.casefold() == part.casefold() for source in sources for part in source.paths):
            raise operators_file(path)


def needs_consent(context: Context, path: str) -> bool:
    """Whether a person must agree to a change of this file.

    In a layer, the review comes when it is applied.
    """
    return path == PROMPT_FILE and not context.workspace.layers


async def require_file_writable(context: Context, path: str, *, consented: bool = False) -> None:
    await (require_writable if consented else _require_writable_unasked)(context, path)
    context.workspace.files.require_place_for_file(path)


async def create(context: Context, path: str, receipt: Receipt) -> Outcome:
    """Make an empty file where there is none. Of all who try at once, one succeeds."""
    files, quota = context.workspace.files, _quota(context)

    def make() -> None:
        if files.stat(path):
            raise already_exists(path)
        files.write(path, b"")

    await _require_writable_unasked(context, path)
    async with quota.writing(path, 0, append=True) if quota else _in_history(context, [path]):
        return await _take_lock(context, FileOperation(path, make), receipt)


async def make_directory(
    context: Context, path: str, receipt: Receipt, *, exclusive: bool = False
) -> Outcome:
    files = context.workspace.files

    def make() -> None:
        if exclusive and files.stat(path):
            raise already_exists(path)
        if path:
            files.mkdir(path)

    if not path:
        make()
        return {}
    context.access.require_changeable(path)
    await require_thawed(context)
    return await (_take_lock if exclusive else apply)(context, FileOperation(path, make), receipt)


async def remove(
    context: Context, path: str, receipt: Receipt, *, base: str | None, recursive: bool
) -> Outcome:
    files, quota = context.workspace.files, _quota(context)

    def make() -> None:
        if not recursive and files.entries(path):
            raise TinsmithError("not_empty", f"{path!r} is not empty.", "Pass { recursive: true }.")
        files.remove(path)

    paths = await _removable(context, path)
    async with quota.removing(path) if quota else _in_history(context, paths):
        return await apply(context, FileOperation(path, make, base), receipt)


async def rename(context: Context, source: str, target: str, receipt: Receipt, base: str | None) -> Outcome:
    """Move a file or folder, checking both paths.

    `base` is the revision of `target` that the code has read.
    """
    files, quota = context.workspace.files, _quota(context)

    def make() -> None:
        if base is not None and base != files.revision(target):
            raise MovedOn(target, f"The new content is still in {source!r}.")
        _require_movable(files, source, target)
        files.rename(source, target)

    paths = await _removable(context, source)
    if source == target:
        return {}
    context.access.require_changeable(target)
    moved = [target + path.removeprefix(source) for path in paths]
    for old, new in zip(paths, moved, strict=True):
        await require_file_writable(context, new)
        entry = files.stat(old)
        _require_size_allowed(context, new, entry.size if entry else 0)
        if is_candidate(new):
            await _refuse_spec(new, files.read(old))
    async with quota.moving(source, target) if quota else _in_history(context, moved + paths):
        outcome = await apply(context, FileOperation(source, make), receipt, target)
    if code := [path for path in moved if history.is_kept(path)]:
        await pin_imports(context, code)
    return outcome


async def _take_lock(context: Context, change: FileOperation, receipt: Receipt) -> Outcome:
    """Create a file or folder that code uses as a lock, and then fetch other replicas' changes.

    Whoever gets a lock must see what its last holder wrote.
    """
    outcome = await apply(context, change, receipt)
    await context.home.workspaces.layers.pull(context.workspace.id, context.run.layers)
    return outcome


def _require_movable(files: Files, source: str, target: str) -> None:
    moved, there = files.stat(source), files.stat(target)
    if moved is None:
        raise no_such_file(source)
    if target.startswith(f"{source}/"):
        raise TinsmithError("bad_path", f"{source!r} cannot be moved into itself.")
    if there and there.is_dir != moved.is_dir:
        raise is_a_directory(target) if there.is_dir else not_a_directory(target)
    if files.entries(target):
        raise TinsmithError("not_empty", f"{target!r} is a folder that is not empty.", "Use another name.")
    files.require_directories(target.rpartition("/")[0])


def _require_size_allowed(context: Context, path: str, size: int) -> None:
    limit = context.workspace.settings.limits.file_mb
    if size > limit * 1e6:
        raise TooLarge("file_too_large", f"A file is at most {limit:g} MB (limits.file_mb).")
    context.access.require_state_fits(path, size)


async def _refuse_spec(path: str, content: bytes) -> None:
    if await asyncio.to_thread(looks_like_spec, path, content):
        raise Forbidden("protected", "Only the operator adds specs.", "Save it under data/ instead.")


def _quota(context: Context) -> Quota | None:
    """The quota of a conversation with a release, or None.

    A caller's direct calls share one layer, and need none.
    """
    run = context.run
    if run.conversation and run.release is not None and not context.look_ahead:
        return Quota(context.home, context.workspace, run.caller, run.conversation)
    return None


def _in_history(context: Context, paths: list[str]) -> AbstractAsyncContextManager[None]:
    """Record a change to these paths in the draft's history.

    A layer's changes enter it when they are applied.
    """
    kept = [] if context.workspace.layers else paths
    return history.changing(context.home, context.workspace.id, kept, context.run.caller, context.run.id)


async def _removable(context: Context, path: str) -> list[str]:
    """The files at or below a path, provided that every one may be removed."""
    context.access.require_changeable(path)
    await require_thawed(context)
    files = context.workspace.files
    entry = files.stat(path)
    if entry is None:
        raise no_such_file(path)
    paths = [inner.path for inner in files.walk(path)] if entry.is_dir else [path]
    for inner in paths:
        await _require_writable_unasked(context, inner)
    return paths


async def require_thawed(context: Context) -> None:
    """Raise if the call would change a draft that has been frozen since its run began."""
    if not context.workspace.layers:
        await context.home.workspaces.require_draft(context.workspace.id)


async def _require_writable_unasked(context: Context, path: str) -> None:
    """Raise unless the file may be changed without asking a person."""
    await require_writable(context, path)
    if needs_consent(context, path):
        hint = "Use the write tool, which asks a person."
        raise Forbidden("protected", f"Code cannot change {PROMPT_FILE}.", hint)
