"""state.md and log.md. A draft's are its files; a frozen workspace's are in the database.

Its folder follows where that can be written, so people and proposals find them in one place.
"""

import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import sqlalchemy as sa

from tinsmith.errors import TinsmithError
from tinsmith.files.base import Files
from tinsmith.files.folder import Folder
from tinsmith.files.layer import Layer
from tinsmith.home import Home
from tinsmith.loops.definition import LOG, STATE, Loop
from tinsmith.loops.history import latest_log
from tinsmith.runs.shapes import session_of
from tinsmith.store.tables.loops import loops

logger = logging.getLogger(__name__)
_LAST_COPIED = "lent.md"
"""Beside the loop's layer: the state as it was last copied in or out, to tell what a run changed."""


async def read_state(home: Home, loop: Loop) -> str:
    folder, path = home.workspaces.folder(loop.workspace.id), loop.path(STATE)
    entry, in_folder = folder.stat(path), _text(folder, path)
    if loop.workspace.release:
        saved = sa.select(loops).where(loop.owns(loops), loops.c.state.is_not(None))
        for row in await home.database.rows(saved, flush=False):
            edited_since = entry and entry.modified >= row.state_saved and in_folder != row.state_file
            return in_folder if edited_since else str(row.state)
    return in_folder


async def copy_state_in(home: Home, loop: Loop) -> None:
    """Put a frozen workspace's state where its runs read files. A change not yet copied out is kept."""
    if loop.workspace.release:
        scratch, state = _scratch(home, loop), await read_state(home, loop)
        record = Folder(scratch.place)
        if not record.stat(_LAST_COPIED) or record.text(_LAST_COPIED) != state:
            scratch.write(loop.path(STATE), state.encode())
            record.write(_LAST_COPIED, state.encode())


@asynccontextmanager
async def files_in_place(home: Home, loop: Loop) -> AsyncIterator[None]:
    """Within this a run finds both files, and what it writes to its state is kept however it ends."""
    if not loop.workspace.release:
        yield
        return
    await copy_state_in(home, loop)
    _scratch(home, loop).write(loop.path(LOG), (await latest_log(home, loop)).encode())
    try:
        yield
    finally:
        await _copy_state_out(home, loop)


def write_to_folder(home: Home, loop: Loop, file: str, text: str, *, append: bool = False) -> None:
    """Write a loop's file in the draft's folder, if that can be done. The database has the text too."""
    try:
        folder = home.workspaces.folder(loop.workspace.id)
        if loop.workspace.id not in home.workspaces.mounted and folder.stat(f"loops/{loop.name}"):
            if append and _ends_mid_line(folder, loop.path(file)):
                text = "\n" + text
            folder.write(loop.path(file), text.encode(errors="replace"), append=append)
    except TinsmithError as error:
        logger.debug("%s was not written: %s", loop.path(file), error.message)


async def _copy_state_out(home: Home, loop: Loop) -> None:
    """Store the state that a run has changed in its layer."""
    scratch, path = _scratch(home, loop), loop.path(STATE)
    record, state = Folder(scratch.place), _text(scratch, path)
    if state != _text(record, _LAST_COPIED):
        write_to_folder(home, loop, STATE, state)
        folder = home.workspaces.folder(loop.workspace.id)
        # File systems round their times down.
        saved = {"state": state, "state_file": _text(folder, path), "state_saved": time.time() - 1}
        await home.database.execute(loops.update().where(loop.owns(loops)).values(saved))
        record.write(_LAST_COPIED, state.encode())


def _scratch(home: Home, loop: Loop) -> Layer:
    return home.workspaces.layer(loop.workspace.id, session_of(loop.caller, None), loop.workspace.files)


def _ends_mid_line(folder: Folder, path: str) -> bool:
    entry = folder.stat(path)
    return bool(entry and entry.size and folder.read(path, entry.size - 1) != b"\n")


def _text(files: Files, path: str) -> str:
    return files.text(path) if files.stat(path) else ""
