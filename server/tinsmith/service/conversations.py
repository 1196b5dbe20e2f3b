"""Conversations. Each belongs to one caller and one workspace."""

import re
import time

from pydantic import BaseModel

from tinsmith.errors import Invalid, NotFound
from tinsmith.home import Home
from tinsmith.people.caller import Caller
from tinsmith.runs.shapes import new_id
from tinsmith.store.tables.runs import conversations

_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)
_TITLE_CHARS = 80


class Conversation(BaseModel):
    id: str
    workspace: str
    caller: str
    title: str
    created: float


async def join(
    home: Home, caller: Caller, workspace_id: str, conversation_id: str | None, title: str = ""
) -> str:
    """The id of the caller's conversation, which is begun if it is new. A client may choose the id."""
    row = {
        "workspace": workspace_id,
        "caller": caller.name,
        "title": title[:_TITLE_CHARS],
        "created": time.time(),
    }
    if conversation_id is None:
        conversation_id = new_id("conv")
        home.database.put(conversations, id=conversation_id, **row)
        return conversation_id
    if not _ID.fullmatch(conversation_id):
        raise Invalid("bad_id", "A conversation's id is up to 128 letters, digits and the marks _ . : -")
    query = conversations.select().where(conversations.c.id == conversation_id)
    if not (found := await home.database.rows(query)):
        insert = home.database.insert(conversations).values(id=conversation_id, **row)
        await home.database.execute(insert.on_conflict_do_nothing())
        found = await home.database.rows(query)
    if (found[0].workspace, found[0].caller) != (workspace_id, caller.name):
        hint = "To begin one, leave the id out, or choose one that is unique on this server, such as a UUID."
        raise _not_yours(workspace_id, conversation_id, hint)
    if title and not found[0].title:  # it began with an attachment
        named = conversations.update().where(conversations.c.id == conversation_id)
        await home.database.execute(named.values(title=row["title"]))
    return conversation_id


async def require_readable(home: Home, caller: Caller, workspace_id: str, conversation_id: str) -> None:
    query = conversations.select().where(
        conversations.c.id == conversation_id, conversations.c.workspace == workspace_id
    )
    if not any(
        caller.role == "admin" or row.caller == caller.name for row in await home.database.rows(query)
    ):
        raise _not_yours(workspace_id, conversation_id)


async def list_conversations(
    home: Home, caller: Caller, ref: str, *, limit: int, offset: int = 0
) -> list[Conversation]:
    """The caller's own, newest first."""
    workspace_id = caller.reach(ref).partition("@")[0]
    query = conversations.select().where(
        conversations.c.workspace == workspace_id, conversations.c.caller == caller.name
    )
    rows = await home.database.rows(
        query.order_by(conversations.c.created.desc()).limit(limit).offset(offset)
    )
    return [Conversation(**row._mapping) for row in rows]


def _not_yours(workspace_id: str, conversation_id: str, hint: str | None = None) -> NotFound:
    message = f"You have no conversation {conversation_id[:200]!r} in {workspace_id}."
    return NotFound("not_found", message, hint)
