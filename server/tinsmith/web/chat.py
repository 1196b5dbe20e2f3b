"""The chat: a conversation, its turns as they happen, and the files beside it."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from fastapi import Request, Response

from tinsmith.api.calls import Chat
from tinsmith.api.conversations import Owner
from tinsmith.api.routing import Offset, asker
from tinsmith.api.streams import event_stream, frame, in_batches
from tinsmith.runs.shapes import Run, new_id
from tinsmith.service import attachments, calls, conversations, files, runs, secrets, tools
from tinsmith.service.conversations import Conversation
from tinsmith.web.pages import (
    PAGE_SIZE,
    action_router,
    attempt,
    fragment,
    next_page,
    page,
    page_router,
    render,
)
from tinsmith.web.setup import models_of
from tinsmith.web.turn import TurnView

pages = page_router("/ui")
actions = action_router("/ui/w/{ref}")
_FRAME_SECONDS = 0.05
_MOST_FILES = 200


@pages.get("/w/{ref}")
@pages.get("/w/{ref}/chat/{conversation}")
async def chat_page(request: Request, ref: str, before: str | None = None, owner: Owner = None) -> Response:
    home, caller = asker(request)
    workspace = await home.workspaces.open(caller.reach(ref))
    conversation, past = None, []
    if named := request.path_params.get("conversation"):
        conversation = await conversations.get_conversation(home, caller, ref, named, owner)
        past = await _runs_of(request, conversation, limit=PAGE_SIZE, before=before)
    return await page(
        request,
        "chat.html",
        ref=ref,
        release=workspace.release,
        conversation=named or new_id("conv"),
        turns=[await _turn_so_far(request, run) for run in reversed(past) if run.kind == "chat"],
        earlier=next_page(request, past, before=past and past[-1].id),
        conversations=await conversations.list_conversations(home, caller, ref, limit=PAGE_SIZE),
        models=models_of(home, workspace.settings),
        secrets=(await attempt(secrets.list_secrets(home, caller, ref)))[0] or [],
        **await _beside(request, ref, conversation),
    )


@pages.get("/w/{ref}/chat/{conversation}/files")
async def files_beside(request: Request, ref: str, conversation: str, owner: Owner = None) -> Response:
    found = await conversations.get_conversation(*asker(request), ref, conversation, owner)
    shown = await _beside(request, ref, found)
    return await fragment(request, "chat_files.html", ref=ref, conversation=conversation, **shown)


@pages.get("/w/{ref}/conversations")
async def conversations_beside(request: Request, ref: str, offset: Offset = 0, current: str = "") -> Response:
    found = await conversations.list_conversations(*asker(request), ref, limit=PAGE_SIZE, offset=offset)
    shown = {"ref": ref, "conversations": found, "conversation": current, "offset": offset}
    return await fragment(request, "chat_list.html", **shown)


@actions.post("/chat")
async def send_message(request: Request, ref: str, body: Chat) -> Response:
    """The new turn, at once. The page then watches it as it would after a reload."""
    run = await calls.chat(
        *asker(request),
        ref,
        body.message,
        conversation=body.conversation,
        rehearse=body.rehearse,
        attached=body.attachments,
    )
    return await fragment(request, "turn.html", turn=await _blank_turn(request, run), update=None)


@pages.get("/runs/{id}/turn")
async def watch_turn(request: Request, id: str) -> Response:
    """Each frame has the blocks that changed. It starts from nothing, so a client may join at any time."""
    turn = await _blank_turn(request, await runs.get_run(*asker(request), id))
    events = await runs.follow_run(*asker(request), id, through_approvals=True)

    async def frames() -> AsyncGenerator[bytes]:
        async with aclosing(in_batches(events, until=request.app.state.stopping)) as batches:
            async for batch in batches:
                if not batch:
                    continue
                began = time.monotonic()
                for event in batch:
                    turn.add(event)
                html = await render(request, "turn.html", turn=turn, update=turn.take_changed())
                kinds = {event.type for event in batch}
                worked, ended = "tool_result" in kinds, "run_ended" in kinds
                yield frame({"html": html, "worked": worked, "waits": turn.waits, "ended": ended})
                # A long answer is rendered whole each time, so it is rendered less often.
                await asyncio.sleep(max(_FRAME_SECONDS, 4 * (time.monotonic() - began)))

    return event_stream(frames())


async def _blank_turn(request: Request, run: Run) -> TurnView:
    return TurnView(run, behind=await conversations.is_behind_another(asker(request)[0], run))


async def _turn_so_far(request: Request, run: Run) -> TurnView:
    turn = await _blank_turn(request, run)
    for event in await asker(request)[0].run_store.events(run.id):
        turn.add(event)
    return turn


async def _runs_of(
    request: Request, conversation: Conversation, *, limit: int, before: str | None = None
) -> list[Run]:
    """Newest first."""
    own = {
        "conversation": conversation.id,
        "workspace": conversation.workspace,
        "caller": conversation.caller,
    }
    return await runs.list_runs(*asker(request), limit=limit, before=before, **own)


async def _beside(request: Request, ref: str, conversation: Conversation | None) -> dict[str, Any]:
    """A draft's files and the last change to its tools; in a release, the conversation's own files."""
    home, caller = asker(request)
    draft = (await home.workspaces.open(caller.reach(ref))).release is None
    if not draft and conversation and caller.role == "admin" and "@" not in ref:
        # A conversation that forged the tools still shows them after the freeze.
        draft = any(run.release is None for run in await _runs_of(request, conversation, limit=1))
    entries, change = [], None
    if draft:
        entries = await files.list_files(home, caller, ref)
        for last in await tools.list_changes(home, caller, ref, path="tools.js", limit=1):
            change = await tools.show_change(home, caller, ref, last.number)
    elif conversation:
        entries = await attachments.list_files(home, caller, ref, conversation.id, owner=conversation.caller)
    entries = sorted((entry for entry in entries if not entry.is_dir), key=lambda entry: -entry.modified)
    other = conversation.caller if conversation and conversation.caller != caller.name else None
    return {"draft": draft, "files": entries[:_MOST_FILES], "change": change, "other": other}
