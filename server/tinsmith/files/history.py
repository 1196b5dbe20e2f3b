"""The stored versions of a draft's files, with who made each and in which run."""

import time
from collections.abc import Mapping

import sqlalchemy as sa
from pydantic import BaseModel, Field

from tinsmith.files.snapshot import Snapshot, load_blobs
from tinsmith.store.database import Database
from tinsmith.store.tables.library import file_changes


class FileChange(BaseModel):
    number: int
    path: str
    digest: str | None = Field(description="The SHA-256 of the content; null when the file was removed")
    time: float
    author: str | None = Field(description="The caller; null for an edit that was found on disk")
    run: str | None


async def changes(
    database: Database,
    workspace_id: str,
    *,
    path: str | None = None,
    before: int | None = None,
    limit: int = 100,
) -> list[FileChange]:
    """A page of the versions of a draft's files, or of one file, the newest first."""
    query = file_changes.select().where(file_changes.c.workspace == workspace_id)
    if path is not None:
        query = query.where(file_changes.c.path == path)
    if before is not None:
        query = query.where(file_changes.c.number < before)
    rows = await database.rows(query.order_by(file_changes.c.number.desc()).limit(limit))
    return [FileChange(**row._mapping) for row in rows]


async def content_of(database: Database, change: FileChange) -> bytes | None:
    return (await load_blobs(database, [change.digest]))[change.digest] if change.digest else None


async def paths(database: Database, workspace_id: str) -> set[str]:
    """Every file that has a version."""
    known = sa.select(file_changes.c.path).where(file_changes.c.workspace == workspace_id).distinct()
    return {row.path for row in await database.rows(known)}


async def add(
    database: Database,
    workspace_id: str,
    now: Snapshot,
    modified: Mapping[str, float | None],
    *,
    author: str | None,
    run: str | None,
) -> None:
    """Add a version of each path in `modified` that differs from its last. If `now` lacks it, it is gone."""
    newest = sa.select(file_changes).where(file_changes.c.workspace == workspace_id)
    newest = newest.order_by(file_changes.c.number.desc()).limit(1)

    def transact(connection: sa.Connection) -> None:
        now.store(connection, database)
        for path, when in modified.items():
            last = connection.execute(newest.where(file_changes.c.path == path)).first()
            if (last and last.digest) == (digest := now.manifest.get(path)):
                continue
            row = {"workspace": workspace_id, "path": path, "digest": digest, "author": author, "run": run}
            added = None
            while not added:  # another replica may take the number
                top = connection.execute(newest).first()
                insert = database.insert(file_changes).values(
                    number=top.number + 1 if top else 1, time=when or time.time(), **row
                )
                added = connection.scalar(insert.on_conflict_do_nothing().returning(file_changes.c.number))

    await database.write(transact)
