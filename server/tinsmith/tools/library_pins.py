"""Pins: saved code that imports a library tool gets a copy of that version under `@library/`."""

import asyncio
import re
from collections.abc import Iterable
from typing import Literal

from tinsmith.errors import Conflict, NotFound, did_you_mean
from tinsmith.files.base import Files
from tinsmith.files.snapshot import Snapshot
from tinsmith.library.catalog import FOLDER, LibraryTool, visible_tools
from tinsmith.tools.context import Context
from tinsmith.tools.history import kept_paths

PinState = Literal["newest", "older", "withdrawn"]
_IMPORTED = re.compile(rf"""["'`]({FOLDER}/[^/"'`\s]+\.js)["'`]""")
_MAX_SCANNED_BYTES = 1 << 20


async def on_offer(context: Context) -> dict[str, LibraryTool]:
    """The library's tools that this call may import, by path.

    A release gets none, since it has its pins. Nor does a trial that must begin with no tools.
    """
    if not context.run.terms.library:
        return {}
    if isinstance(context.workspace.files.bottom, Snapshot):
        return {}
    return await visible_tools(context.home, context.workspace.id)


async def library_files(context: Context) -> Files:
    """What `@library/` holds: the pins, over the newest version of every tool on offer."""
    offered = _files_of(await on_offer(context)) | _pins(context.workspace.files)
    return Snapshot({path.removeprefix(f"{FOLDER}/"): content for path, content in offered.items()})


async def library_module(context: Context, path: str) -> str:
    if context.workspace.files.stat(path):
        return context.workspace.files.text(path)
    offered = await on_offer(context)
    if content := _files_of(offered).get(path):
        if not context.workspace.layers:
            await pin_imports(context)  # the import may have been typed into a file on disk
        return content.decode()
    hint = did_you_mean(path, offered) or "Use find with a query. Only tested tools are in the library."
    raise NotFound("not_found", f"The library has no {path!r}.", hint)


async def pinned_library(context: Context) -> dict[str, bytes]:
    """The files that a snapshot of this draft needs, to resolve `@library/` from itself alone."""
    files = context.workspace.files
    return await _unpinned(context, await asyncio.to_thread(kept_paths, files)) | _pins(files)


async def pin_imports(context: Context, paths: Iterable[str] | None = None) -> None:
    """Pin what these files, or all of the workspace's code, import for the first time."""
    files = context.workspace.files
    paths = await asyncio.to_thread(kept_paths, files) if paths is None else paths
    for path, content in (await _unpinned(context, paths)).items():
        files.write(path, content)


async def update_pins(context: Context, only: str | None = None) -> list[str]:
    """Move pins to the newest versions, and say which moved. One whose tool is not on offer stays."""
    files, moved = context.workspace.files, []
    for path, entry in (await on_offer(context)).items():
        newest = entry.files(path)
        if files.stat(path) and only in (None, entry.tool.name) and _is_older(files.text(path), newest[path]):
            for inner, content in newest.items():
                files.write(inner, content)
            moved.append(path)
    _remove_unnamed_code(files)
    return moved


def remove_pin(files: Files, name: str) -> None:
    """Remove a pin that no code imports. An imported one would only come back, perhaps as another version."""
    path = f"{FOLDER}/{name}.js"
    if path not in (entry.path for entry in files.entries(FOLDER)):
        raise NotFound("not_found", f"The workspace has no copy of the library's {name[:100]!r}.")
    for importer in kept_paths(files):
        for line, text in enumerate(_code_of(files, importer).split("\n"), 1):
            if path in _IMPORTED.findall(text):
                message = f"{importer} still imports {name}, on line {line}."
                raise Conflict("pin_in_use", message, "Take the import out first.", file=importer, line=line)
    files.remove(path)
    _remove_unnamed_code(files)


def _remove_unnamed_code(files: Files) -> None:
    named = "".join(files.text(entry.path) for entry in files.entries(FOLDER) if not entry.is_dir)
    for folder in files.entries(FOLDER):
        if folder.is_dir and f'"./{folder.name}/' not in named:
            files.remove(folder.path)


def _code_of(files: Files, path: str) -> str:
    return files.read(path, 0, _MAX_SCANNED_BYTES).decode(errors="replace")


async def pin_states(context: Context) -> dict[str, PinState]:
    """How each pin stands to what is on offer now, by its tool's name."""
    files, offered = context.workspace.files, await on_offer(context)

    def state(path: str) -> PinState:
        if path not in offered:
            return "withdrawn"
        return "older" if _is_older(files.text(path), offered[path].files(path)[path]) else "newest"

    pins = (entry for entry in files.entries(FOLDER) if not entry.is_dir)
    return {pin.name.removesuffix(".js"): state(pin.path) for pin in pins}


def _is_older(pinned: str, newest: bytes) -> bool:
    """Whether a pin differs from the newest version of the same tool.

    It is false if the name has since passed to another workspace's tool. A pin's first line ends with its
    workspace.
    """
    lines = [text.splitlines() or [""] for text in (pinned, newest.decode())]
    return lines[0] != lines[1] and lines[0][0].split()[-1:] == lines[1][0].split()[-1:]


async def _unpinned(context: Context, paths: Iterable[str]) -> dict[str, bytes]:
    files = context.workspace.files
    code = (_code_of(files, path) for path in paths)
    missing = {path for text in code for path in _IMPORTED.findall(text) if not files.stat(path)}
    offered = await on_offer(context) if missing else {}
    return _files_of({path: entry for path, entry in offered.items() if path in missing})


def _files_of(tools: dict[str, LibraryTool]) -> dict[str, bytes]:
    return {inner: content for path, entry in tools.items() for inner, content in entry.files(path).items()}


def _pins(files: Files) -> dict[str, bytes]:
    return {entry.path: files.read(entry.path) for entry in files.walk(FOLDER)}
