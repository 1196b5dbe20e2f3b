"""Conversations. Each belongs to one caller and one workspace, and its id need be unique only there."""

import time

import sqlalchemy as sa
from pydantic import BaseModel, Field

from tinsmith.errors import Conflict, Invalid, NotFound
from tinsmith.home import Home
from tinsmith.people.caller import CONVERSATION_ID, Caller
from tinsmith.runs.holds import GOING, runs_in_conversation
from tinsmith.runs.shapes import Run, new_id
from tinsmith.store.tables.runs import conversations, runs

_TITLE_CHARS = 80


class Conversation(BaseModel):
    id: str
    workspace: str
    caller: str
    title: str
    created: float
    file_bytes: int = Field(0, description="What it takes of its caller's `limits.conversations_mb`")


async def join(
    home: Home, caller: Caller, workspace_id: str, conversation_id: str | None, title: str = ""
) -> str:
    """The id of the caller's conversation, which is begun if it is new. A client may choose the id."""
    begun = Conversation(
        id=new_id("conv") if conversation_id is None else conversation_id,
        workspace=workspace_id,
        caller=caller.name,
        title=title[:_TITLE_CHARS],
        created=time.time(),
    )
    if conversation_id is None:
        home.database.put(conversations, **begun.model_dump())
        return begun.id
    require_valid_id(conversation_id)
    if not (found := await _select(home, id=begun.id, workspace=workspace_id, caller=caller.name)):
        insert = home.database.insert(conversations).values(begun.model_dump())
        await home.database.execute(insert.on_conflict_do_nothing())
    elif title and not found[0].title:  # it began with an attachment
        await home.database.execute(_update(begun).values(title=begun.title))
    return begun.id


def require_valid_id(conversation_id: str) -> None:
    if not CONVERSATION_ID.fullmatch(conversation_id):
        raise Invalid("bad_id", "A conversation's id is up to 128 letters, digits and the marks _ . : -")


async def get_conversation(
    home: Home, caller: Caller, ref: str, conversation_id: str, owner: str | None = None
) -> Conversation:
    """The caller's own. An admin also gets another's, and must name its `owner` if several have this id."""
    workspace_id = caller.reach(ref).partition("@")[0]
    named = {"id": conversation_id, "workspace": workspace_id}
    found = []
    if caller.role == "admin" or owner in (None, caller.name):
        found = await _select(home, **named, caller=owner or caller.name)
    if caller.role == "admin" and not (found or owner):
        found = await _select(home, **named)
    if len(found) > 1:
        message = f"Several callers have a conversation {conversation_id!r} in {workspace_id}."
        raise Conflict("ambiguous", message, "Say whose, with ?caller=NAME.")
    if not found:
        raise NotFound("not_found", f"You have no conversation {conversation_id[:200]!r} in {workspace_id}.")
    return found[0]


async def rename(
    home: Home, caller: Caller, ref: str, conversation_id: str, title: str, owner: str | None = None
) -> None:
    found = await get_conversation(home, caller, ref, conversation_id, owner)
    await home.database.execute(_update(found).values(title=title.strip()[:_TITLE_CHARS]))


async def list_conversations(
    home: Home, caller: Caller, ref: str, *, limit: int, offset: int = 0
) -> list[Conversation]:
    """The caller's own, newest first."""
    workspace_id = caller.reach(ref).partition("@")[0]
    query = conversations.select().filter_by(workspace=workspace_id, caller=caller.name)
    rows = await home.database.rows(
        query.order_by(conversations.c.created.desc()).limit(limit).offset(offset)
    )
    return [Conversation(**row._mapping) for row in rows]


async def is_behind_another(home: Home, run: Run) -> bool:
    """Whether this run has to wait for an earlier one of its conversation."""
    if run.finished or not run.conversation:
        return False
    return bool(await home.database.rows(runs_in_conversation(run).where(GOING, runs.c.id < run.id).limit(1)))


async def _select(home: Home, **equal: str) -> list[Conversation]:
    """Two are enough to tell that there are several."""
    rows = await home.database.rows(conversations.select().filter_by(**equal).limit(2))
    return [Conversation(**row._mapping) for row in rows]


def _update(conversation: Conversation) -> sa.Update:
    return conversations.update().filter_by(**conversation.model_dump(include={"id", "workspace", "caller"}))
