"""Showing the model the images and PDFs that are attached, or that it opens with `cat`."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from tinsmith.agent.events import Reminded, Shown
from tinsmith.errors import Forbidden, TinsmithError, TooLarge
from tinsmith.files.paths import clean
from tinsmith.models import ToolCall, media
from tinsmith.runs.shapes import Note
from tinsmith.tools.context import Context
from tinsmith.tools.toolbox import as_object, primitives_on_offer
from tinsmith.tools.view import view

SHOWN_WITH_A_MESSAGE = 10
"""How many attachments are shown with a message. The agent can `cat` the rest."""


async def opened_by(context: Context, call: ToolCall) -> str | None:
    """The file that a call opens, if it is one to show. Anything else is for `cat` itself, errors too."""
    if call.name == "cat" and "cat" in primitives_on_offer(context):
        with suppress(TinsmithError):
            path = as_object(call.arguments).get("path")
            if isinstance(path, str) and await _can_see(context, clean(path)):
                return clean(path)
    return None


async def show(context: Context, path: str) -> str:
    context.call.log.record(Shown(media=await _load(context, path), call=context.call.id))
    return f"{path} follows."


async def attachments_shown(context: Context, paths: Sequence[str]) -> list[Shown | Reminded]:
    """The events that follow the user's message."""
    events: list[Shown | Reminded] = []
    for path in paths:
        try:
            if len(events) < SHOWN_WITH_A_MESSAGE and await _can_see(context, path):
                events.append(Shown(media=await _load(context, path)))
        except TinsmithError as error:
            note = Note(
                code="not_shown", message=f"An attachment was not shown to the model. {error.message}"
            )
            context.call.log.note(note)
            events.append(Reminded(code=note.code, text=note.message))
    return events


async def _can_see(context: Context, path: str) -> bool:
    """Whether it is an image or PDF, and the model or one of its fallbacks takes those."""
    models, settings = context.home.models, context.workspace.settings
    kind = media.kind_of((await view(context, path)).read(path, 0, media.SIGNATURE_BYTES))
    return kind is not None and any(
        kind in models.facts(name, settings).sees for name in models.names(settings)
    )


async def _load(context: Context, path: str) -> media.Media:
    files, scrubber = await view(context, path), context.home.gate.scrubber(context.scope())

    def load() -> media.Media:
        content = files.read(path, 0, (max(media.MAX_MB.values()) << 20) + 1)
        kind = media.kind_of(content) or "images"
        if len(content) > media.MAX_MB[kind] << 20:
            raise TooLarge(
                "file_too_large", f"{path!r} is over the {media.MAX_MB[kind]} MB that can be shown."
            )
        # An image is drawn anew, which drops any text in its file. A PDF goes as it is.
        if kind == "pdfs" and scrubber.scrub_text(text := content.decode("latin-1")) != text:
            raise Forbidden("holds_secret", f"{path!r} holds the value of a secret.")
        return media.load(path, content)

    return await asyncio.to_thread(load)
