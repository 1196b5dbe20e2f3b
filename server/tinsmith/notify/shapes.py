"""A notice, as a webhook receives it."""

import re
from typing import Literal

from pydantic import BaseModel, Field

from tinsmith.runs.shapes import Approval, Problem

News = Literal[
    "approval",
    "run_failed",
    "paused",
    "item_failed",
    "drift",
    "proposed",
    "applied",
    "trigger_would_miss",
    "test",
]
LOOP_CALLER = "loop:"
_MAX_CHARACTERS = 600
_HARMLESS = str.maketrans({"<": "‹", ">": "›", "@": "@\N{ZERO WIDTH SPACE}", "[": "⟦", "]": "⟧"})


class Notice(BaseModel):
    version: Literal[1] = 1
    id: str = Field(description="The same in every attempt, so that a receiver can drop a repeat")
    event: News
    workspace: str
    loop: str | None = None
    about: str = Field(description="The id of the approval, run or proposal, or a release's number")
    who: str = Field("", description="The caller whose run it is")
    run: str | None = None
    text: str
    link: str = Field("", description="The page where one acts. It is stored as a path")


def new_notice(
    event: News, workspace: str, about: str, text: str, *, who: str, page: str, run: str | None = None
) -> Notice:
    """A notice that links to `page`, under /ui. The same event about the same thing is told only once."""
    loop = who.removeprefix(LOOP_CALLER) if who.startswith(LOOP_CALLER) else None
    return Notice(
        id=f"{event}:{about}",
        event=event,
        workspace=workspace,
        loop=loop,
        about=about,
        who=who,
        run=run,
        text=as_plain_text(f"{workspace}{f'/{loop}' if loop else ''}: {text}"),
        link=f"/ui/{page}",
    )


def as_plain_text(text: str) -> str:
    """One line, in which no chat service finds a mention, a tag or a link in disguise."""
    line = " ".join(re.sub(r"[\0-\x1f\x7f\u202a-\u202e\u2066-\u2069]", " ", text[:10_000]).split())
    cut = line if len(line) <= _MAX_CHARACTERS else line[:_MAX_CHARACTERS] + "…"
    return cut.encode(errors="replace").decode().translate(_HARMLESS)


def of_approval(asked: Approval) -> Notice:
    """The notice of an approval. It names the request, and leaves out its query, headers and body."""
    request = f"{asked.method} {(asked.url or '').partition('?')[0]}"
    if len(asked.plan) > 1:
        wish = f"to send {len(asked.plan):,} writes: {asked.summary}. The first is {request}"
    elif asked.url:
        wish = f"to send {request}"
    else:
        wish = f"to go on. {asked.reason}"
    text = f"{asked.caller} runs {asked.tool}, which needs approval {wish}"
    return new_notice(
        "approval", asked.workspace, asked.id, text, who=asked.caller, page=f"runs/{asked.run}", run=asked.run
    )


def cause_of(error: Problem | None) -> str:
    """The error's code, and not its message, which may quote what an API answered."""
    return error.code if error else "rejected by its check"
