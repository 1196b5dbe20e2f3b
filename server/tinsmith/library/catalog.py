"""The library as one workspace sees it: its own tested tools, and those that others share."""

import json
import time
from collections.abc import Sequence
from typing import Any, Literal

import sqlalchemy as sa
from cachetools import LRUCache
from pydantic import BaseModel, Field

from tinsmith.errors import TinsmithError
from tinsmith.home import Home
from tinsmith.store.tables.library import library
from tinsmith.workspace.release import TOOLS_FILE, Tool

FOLDER = "@library"
_OWNERS = sa.select(library.c.workspace).where(library.c.listed).distinct()


class Provenance(BaseModel):
    workspace: str
    run: str | None = None
    task: str | None = None
    model: str | None = None


class LibraryTool(BaseModel):
    format: Literal[1] = 1
    tool: Tool
    version: int
    digest: str = Field(description="The SHA-256 of its code")
    created: float = Field(default_factory=time.time)
    tests: list[str] = []
    provenance: Provenance
    code: dict[str, str] = Field(description="Only what it needs of each module")

    def for_others(self) -> "LibraryTool":
        """The entry as other workspaces see it: its code and contract, without its tests or its task."""
        return self.model_copy(
            update={"tests": [], "provenance": Provenance(workspace=self.provenance.workspace)}
        )

    def files(self, path: str) -> dict[str, bytes]:
        """The entry as files: its code, in a folder named by its digest, and a module that exports it."""
        name, folder = self.tool.name, f"{self.tool.name}@{self.digest[:16]}"
        # As JSON, no text can end a comment's line and become code.
        module = (
            f"// {name}, version {self.version}, from the workspace {self.provenance.workspace}\n"
            f"// description: {json.dumps(self.tool.description)}\n"
            f"// parameters: {json.dumps(self.tool.parameters)}\n"
            f'export {{ {name} }} from "./{folder}/{TOOLS_FILE}";\n'
        )
        code = {f"{FOLDER}/{folder}/{inner}": text.encode() for inner, text in self.code.items()}
        return code | {path: module.encode()}


class LibraryEntries(LRUCache[tuple[str, str, bool], tuple[str, LibraryTool]]):
    """The listed version of each tool, beside the text that it was parsed from."""

    def __init__(self) -> None:
        super().__init__(4096)

    def entry(self, row: Any, *, own: bool) -> LibraryTool:
        key = row.workspace, row.name, own
        if key not in self or self[key][0] != row.data:
            entry = LibraryTool.model_validate_json(row.data)
            self[key] = row.data, entry if own else entry.for_others()
        return self[key][1]


async def visible_tools(home: Home, workspace_id: str) -> dict[str, LibraryTool]:
    """The tools that a workspace may import, by path. Its own tool wins a name that others share."""
    by_name: dict[str, list[LibraryTool]] = {}
    for row in await _rows_on_offer(home, workspace_id):
        entry = home.library_entries.entry(row, own=row.workspace == workspace_id)
        by_name.setdefault(row.name, []).append(entry)
    return {
        _path(entry, alone=len(namesakes) == 1 or entry.provenance.workspace == workspace_id): entry
        for namesakes in by_name.values()
        for entry in namesakes
    }


async def versions(home: Home, workspace_id: str, name: str) -> list[LibraryTool]:
    """Every version of a workspace's own tool, the newest first."""
    query = library.select().where(library.c.workspace == workspace_id, library.c.name == name)
    rows = await home.database.rows(query.order_by(library.c.version.desc()))
    return [LibraryTool.model_validate_json(row.data) for row in rows]


async def _rows_on_offer(home: Home, workspace_id: str) -> Sequence[Any]:
    """The listed tools of this workspace and of those that share.

    Every message asks, so no others are read.
    """
    owners = [row.workspace for row in await home.database.rows(_OWNERS, flush=False)]
    if not (offering := [owner for owner in owners if owner == workspace_id or _shares(home, owner)]):
        return []
    query = library.select().where(library.c.listed, library.c.workspace.in_(offering))
    return await home.database.rows(query.order_by(library.c.name, library.c.workspace), flush=False)


def _path(entry: LibraryTool, *, alone: bool) -> str:
    owner = "" if alone else f"{entry.provenance.workspace}."
    return f"{FOLDER}/{owner}{entry.tool.name}.js"


def _shares(home: Home, workspace_id: str) -> bool:
    try:
        return home.workspaces.settings(workspace_id).share
    except TinsmithError:  # it is gone, or its settings cannot be read
        return False
