"""Deleting a workspace, or a conversation in one. The audit always stays."""

import asyncio

import sqlalchemy as sa

from tinsmith.errors import Invalid
from tinsmith.files.disk import explained, remove_folder
from tinsmith.home import Home
from tinsmith.people.caller import ADMIN, Caller
from tinsmith.runs.holds import GOING
from tinsmith.runs.shapes import Run, new_id, session_of
from tinsmith.service.conversations import Conversation, get_conversation
from tinsmith.store.tables import all_tables
from tinsmith.store.tables.loops import loops
from tinsmith.store.tables.runs import conversations, runs
from tinsmith.telemetry.retention import erase_conversations, erase_runs_of, erase_scratch_files
from tinsmith.wording import counted

_NOT_SIMPLY_EMPTIED = {"audit", "releases", "runs", "approvals", "tapes", "conversations"}
"""Every other table with a `workspace` column loses that workspace's rows."""


async def consequences(home: Home, caller: Caller, workspace_id: str) -> list[str]:
    """What deleting a workspace would do, in sentences, for a person to confirm."""
    _require_deletable(home, caller, workspace_id)
    live = (await home.workspaces.state(workspace_id)).release
    going = await home.run_store.select(runs.c.workspace == workspace_id, GOING, large_outputs=False)
    scheduled = sa.select(loops.c.loop).where(loops.c.workspace == workspace_id).order_by(loops.c.loop)
    stopped = ", ".join(row.loop for row in await home.database.rows(scheduled))
    holders = ", ".join(sorted({token.name for token in await home.people.tokens.naming(workspace_id)}))
    sentences = [
        live and f"Release {live} is live. Its callers get an error from then on.",
        going and f"It has {counted(len(going), 'run')} under way, which will be cancelled.",
        stopped and f"These loops stop: {stopped}.",
        holders and f"It is taken off the tokens of {holders}.",
        "Its folder, releases, history, runs, conversations and stored secrets are deleted for good.",
        "The audit stays. Other workspaces keep their copies of the tools that it shared.",
    ]
    return [sentence for sentence in sentences if isinstance(sentence, str) and sentence]


async def delete_workspace(home: Home, caller: Caller, workspace_id: str, confirm: str) -> None:
    """Delete a workspace, so that a new one of its name inherits nothing. `confirm` must be its id."""
    _require_deletable(home, caller, workspace_id)
    if confirm.strip() != workspace_id:
        message = f"Nothing was deleted. To confirm, give the workspace's name, {workspace_id}."
        raise Invalid("not_confirmed", message)
    await asyncio.shield(_erase(home, workspace_id))


async def delete_conversation(
    home: Home, caller: Caller, ref: str, conversation_id: str, owner: str | None = None
) -> None:
    """Cancel its turns, and delete it with its own files. Its runs stay, since callers may do this."""
    found = await get_conversation(home, caller, ref, conversation_id, owner)
    whose = {"workspace": found.workspace, "caller": found.caller}
    await _cancel(home, conversation=found.id, **whose)
    await _detach_runs(home, found)
    this = [conversations.c[name] == value for name, value in {"id": found.id, **whose}.items()]
    await erase_conversations(home, *this)


def _require_deletable(home: Home, caller: Caller, workspace_id: str) -> None:
    caller.require("admin")
    home.workspaces.folder(workspace_id)
    home.workspaces.require_own(workspace_id)


async def _erase(home: Home, workspace_id: str) -> None:
    """Erase all that a workspace has. Its folder goes last, so a deletion cut short can be repeated."""

    def empty_tables(connection: sa.Connection) -> None:
        for table in all_tables().tables.values():
            if "workspace" in table.c and table.name not in _NOT_SIMPLY_EMPTIED:
                connection.execute(table.delete().where(table.c.workspace == workspace_id))

    holders = {ADMIN.name, *(token.name for token in await home.people.tokens.naming(workspace_id))}
    await home.people.tokens.take_off(workspace_id)
    paused = loops.update().filter_by(workspace=workspace_id).values(paused="The workspace is being deleted.")
    await home.database.execute(paused)
    for _ in range(2):  # a run can begin until the folder has gone
        await _cancel(home, workspace=workspace_id)
        await home.database.write(empty_tables)
        await _erase_callers_files(home, workspace_id, holders)
        await erase_runs_of(home, workspace_id)
        await home.workspaces.delete_releases(workspace_id)
        await asyncio.to_thread(_remove_from_disk, home, workspace_id)


async def _cancel(home: Home, **equal: str) -> None:
    """Cancel these runs, parents first and newest first, so that none goes on because another has ended."""
    going = sa.select(runs.c.id).where(GOING).filter_by(**equal)
    for row in await home.database.rows(going.order_by(runs.c.parent.is_not(None), runs.c.id.desc())):
        await home.runner.cancel(row.id)


async def _detach_runs(home: Home, deleted: Conversation) -> None:
    """Move a conversation's runs to an id of their own, so that a new one with its id recalls nothing."""
    own = sa.select(runs.c.id, runs.c.data).filter_by(
        conversation=deleted.id, workspace=deleted.workspace, caller=deleted.caller
    )
    moved = {"conversation": new_id("deleted")}

    def transact(connection: sa.Connection) -> None:
        for row in connection.execute(own).all():
            data = Run.model_validate_json(row.data).model_copy(update=moved).model_dump_json()
            connection.execute(runs.update().filter_by(id=row.id).values(**moved, data=data))

    await home.database.write(transact)


async def _erase_callers_files(home: Home, workspace_id: str, holders: set[str]) -> None:
    """Erase the files of direct calls and loops. `holders` adds the callers whose runs may be too old."""
    ran = await home.database.rows(sa.select(runs.c.caller).filter_by(workspace=workspace_id).distinct())
    callers = holders | {row.caller for row in ran}
    await erase_scratch_files(home, [(workspace_id, session_of(caller, None)) for caller in callers])


def _remove_from_disk(home: Home, workspace_id: str) -> None:
    """Of a linked folder, only the link goes."""
    with explained(workspace_id):
        for place in (home.workspaces.journals / workspace_id, home.workspaces.root / workspace_id):
            if place.is_dir() and not place.is_symlink():
                remove_folder(place)
            else:
                place.unlink(missing_ok=True)
