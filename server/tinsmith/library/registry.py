"""What the last run of a draft's tests showed: which tools are tested, and their entries in the library."""

from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel

from tinsmith.digests import digest_of
from tinsmith.errors import TinsmithError
from tinsmith.library.catalog import LibraryTool
from tinsmith.store.database import Database
from tinsmith.store.tables.library import library, tested_drafts
from tinsmith.workspace.workspaces import Workspace


class TestedDraft(BaseModel):
    version: Literal[1] = 1
    tools: list[str]
    digests: dict[str, str]
    """The SHA-256 of each module and recording that the tests used, by path."""


async def tested_now(database: Database, workspace: Workspace) -> set[str]:
    """The draft's tested tools. An edit to anything that the tests used leaves none until they run again."""
    query = tested_drafts.select().where(tested_drafts.c.workspace == workspace.id)
    for row in await database.rows(query, flush=False):
        draft, files = TestedDraft.model_validate_json(row.data), workspace.files
        try:
            if all(digest_of(files.text(path).encode()) == digest for path, digest in draft.digests.items()):
                return set(draft.tools)
        except TinsmithError:
            break
    return set()


async def publish(
    database: Database, workspace_id: str, draft: TestedDraft, entries: list[LibraryTool]
) -> None:
    """List these entries of the workspace, and no others."""

    def transact(connection: sa.Connection) -> None:
        # Writing this row first makes two runs take turns.
        insert = database.insert(tested_drafts).values(workspace=workspace_id, data=draft.model_dump_json())
        connection.execute(
            insert.on_conflict_do_update(index_elements=["workspace"], set_={"data": insert.excluded.data})
        )
        ours = library.c.workspace == workspace_id
        connection.execute(library.update().where(ours, library.c.listed).values(listed=False))
        for entry in entries:
            _list(connection, entry)

    await database.write(transact)


def _list(connection: sa.Connection, entry: LibraryTool) -> None:
    """List an entry as its tool's next version. Unchanged code keeps its version and its provenance."""
    key = {"workspace": entry.provenance.workspace, "name": entry.tool.name}
    newest = library.select().filter_by(**key).order_by(library.c.version.desc()).limit(1)
    if row := connection.execute(newest).first():
        last = LibraryTool.model_validate_json(row.data)
        if (last.digest, last.tool) == (entry.digest, entry.tool):
            last.tests = entry.tests
            same = library.update().filter_by(**key, version=last.version)
            connection.execute(same.values(listed=True, data=last.model_dump_json()))
            return
        entry.version = last.version + 1
    connection.execute(
        library.insert().values(**key, version=entry.version, listed=True, data=entry.model_dump_json())
    )
