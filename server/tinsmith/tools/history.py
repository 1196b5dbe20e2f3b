"""Which of a draft's files have a history: its code, its prompt and added specs, less any secret."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from tinsmith.errors import TinsmithError
from tinsmith.files import history
from tinsmith.files.base import Entry, Files
from tinsmith.files.snapshot import Snapshot
from tinsmith.home import Home
from tinsmith.sources.openapi.parsing import MAX_BYTES as MAX_SPEC_BYTES
from tinsmith.tools.access import CODE_SUFFIXES, PROMPT_FILE
from tinsmith.tools.context import scope_of

# Several times what the sandbox will load, or a model read.
MAX_KEPT_BYTES = 8 << 20


def is_kept(path: str) -> bool:
    """Whether a file has a history: the prompt, and code outside `data/`."""
    return path == PROMPT_FILE or (
        path.lower().endswith(CODE_SUFFIXES) and not path.startswith(("data/", "@"))
    )


def kept_paths(files: Files) -> list[str]:
    def skipped(entry: Entry) -> bool:
        return entry.name.startswith(".") or entry.path in ("data", "recordings", "node_modules")

    return [entry.path for entry in files.walk(skip=skipped) if is_kept(entry.path)]


@asynccontextmanager
async def changing(
    home: Home,
    workspace_id: str,
    paths: Iterable[str],
    author: str,
    run: str | None = None,
    *,
    every_kind: bool = False,
) -> AsyncIterator[None]:
    """Record in the draft's history the change that is made inside this block.

    Any earlier edit on disk is recorded first, so that it is not lost.
    """
    kept = [path for path in paths if every_kind or is_kept(path)]
    if not kept:
        yield
        return
    async with home.lock("history", workspace_id):
        await _keep(home, workspace_id, kept, None, None)
        try:
            yield
        finally:
            await _keep(home, workspace_id, kept, author, run)


async def notice_edits(home: Home, workspace_id: str) -> None:
    """Keep whatever was changed on disk since it was last seen."""
    paths = await history.paths(home.database, workspace_id)
    paths.update(await asyncio.to_thread(kept_paths, home.workspaces.folder(workspace_id)))
    async with home.lock("history", workspace_id):
        await _keep(home, workspace_id, sorted(paths), None, None)


async def _without_secrets(home: Home, workspace_id: str, content: bytes) -> bytes:
    """The content with placeholders for any secrets' values that a person left in it."""
    try:
        scrubber = home.gate.scrubber(scope_of(await home.workspaces.at(workspace_id, None)))
    except TinsmithError:  # settings that cannot be read bind no secret
        return content
    return scrubber.scrub(content, set())


def _limit(path: str) -> int:
    """The largest size at which a file is kept. Any file here that is not code or the prompt is a spec."""
    return MAX_KEPT_BYTES if is_kept(path) else MAX_SPEC_BYTES


async def _keep(home: Home, workspace_id: str, paths: list[str], author: str | None, run: str | None) -> None:
    folder = home.workspaces.folder(workspace_id)
    entries = {path: entry if (entry := folder.stat(path)) and not entry.is_dir else None for path in paths}
    entries = {path: entry for path, entry in entries.items() if not entry or entry.size <= _limit(path)}
    now = Snapshot(
        {
            path: await _without_secrets(home, workspace_id, folder.read(path))
            for path, entry in entries.items()
            if entry
        }
    )
    modified = {path: entry.modified if entry else None for path, entry in entries.items()}
    await history.add(home.database, workspace_id, now, modified, author=author, run=run)
