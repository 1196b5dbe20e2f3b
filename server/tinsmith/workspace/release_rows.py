"""The database's record of releases, and of which one is live. Each function is part of a transaction.

A deleted release leaves an empty row. Its number is then never given out again, so no client and no
replica's cache can take another release for it.
"""

import sqlalchemy as sa

from tinsmith.errors import Conflict, NotFound
from tinsmith.files.snapshot import Snapshot
from tinsmith.store.database import Database
from tinsmith.store.tables.releases import releases, workspaces
from tinsmith.workspace.release import Release, WorkspaceState


def kept(workspace_id: str) -> sa.Select[str]:
    """The query for a workspace's releases that have not been deleted."""
    return sa.select(releases.c.data).where(releases.c.workspace == workspace_id, releases.c.data != "")


def no_such_release(workspace_id: str, number: int) -> NotFound:
    hint = f"See `tinsmith release list {workspace_id}`."
    return NotFound("not_found", f"{workspace_id} has no release {number}.", hint)


def change_state(
    connection: sa.Connection, database: Database, workspace_id: str, **fields: bool | int | None
) -> WorkspaceState:
    """Set these fields. It locks the workspace's row, so that changes to its releases take turns."""
    changed = {"id": workspace_id} | fields
    insert = database.insert(workspaces).values({"frozen": False} | changed)
    upsert = insert.on_conflict_do_update(index_elements=["id"], set_=changed).returning(workspaces)
    state = WorkspaceState(**connection.execute(upsert).one()._mapping)
    if (number := fields.get("release")) and not _find(connection, workspace_id, number):
        raise no_such_release(workspace_id, number)
    return state


def publish(
    connection: sa.Connection,
    database: Database,
    workspace_id: str,
    release: Release,
    snapshot: Snapshot,
    replacing: int | None,
) -> Release:
    """Store a release under the next number and make it live, unless the live one is the same."""
    active = change_state(connection, database, workspace_id, frozen=True).release
    if replacing not in (None, active):
        message = f"Release {active} of {workspace_id} was activated meanwhile."
        raise Conflict("changed_underneath", message, "Nothing was changed. Try again.")
    if (same := _find(connection, workspace_id, active)) and same.matches(release):
        return same
    last = connection.scalar(sa.select(sa.func.max(releases.c.number)).filter_by(workspace=workspace_id))
    numbered = release.model_copy(update={"release": (last or 0) + 1, "replaced": active})
    snapshot.store(connection, database)
    row = {"workspace": workspace_id, "number": numbered.release, "data": numbered.model_dump_json()}
    connection.execute(releases.insert(), row)
    change_state(connection, database, workspace_id, release=numbered.release)
    return numbered


def delete_one(connection: sa.Connection, database: Database, workspace_id: str, number: int) -> None:
    """Delete a release, unless it is live or another release's drift is measured from its specs."""
    if change_state(connection, database, workspace_id).release == number:
        hint = "Make another release live first, or delete the whole workspace."
        raise Conflict("release_in_use", f"Release {number} is live.", hint)
    for later in map(Release.model_validate_json, connection.scalars(kept(workspace_id)).all()):
        if any(each.since == number for each in later.broken):
            message = f"The drift of release {later.release} is measured from release {number}."
            raise Conflict("release_in_use", message, f"Delete release {later.release} first.")
    connection.execute(releases.update().filter_by(workspace=workspace_id, number=number).values(data=""))


def delete_all(connection: sa.Connection, workspace_id: str) -> None:
    connection.execute(workspaces.delete().filter_by(id=workspace_id))
    connection.execute(releases.update().filter_by(workspace=workspace_id).values(data=""))


def _find(connection: sa.Connection, workspace_id: str, number: int | None) -> Release | None:
    data = connection.scalar(kept(workspace_id).where(releases.c.number == number))
    return Release.model_validate_json(data) if data else None
