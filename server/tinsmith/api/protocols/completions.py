"""OpenAI's chat completions, with a workspace as the model."""

import re
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any, Literal

from fastapi import Request, Response
from pydantic import BaseModel, Field

from tinsmith.api.errors import error_response, openai_error
from tinsmith.api.protocols.common import (
    PastCall,
    TokenCounts,
    as_links,
    files_left,
    inline_file,
    why_waiting,
)
from tinsmith.api.routing import asker, json_response, new_router
from tinsmith.api.streams import EVENTS, event_stream, frame
from tinsmith.errors import TinsmithError
from tinsmith.runs.events import RunEnded, RunWaiting, TextDelta, ToolCalled
from tinsmith.runs.shapes import Run
from tinsmith.service import turns, workspaces

router = new_router("chat completions", "/v1")

# A request names no earlier reply, so the ids in the replies' text are what it finds its run and files by.
_WAIT_ID = re.compile(r"\(((?:ask|run)_[0-9a-f]+)\)\s*\Z")
_LINK = re.compile(r"/conversations/(conv_[0-9a-f]+)/files/")


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class File(BaseModel):
    filename: str | None = None
    file_data: str | None = None


class FilePart(BaseModel):
    type: Literal["file"]
    file: File


class Image(BaseModel):
    url: str


class ImagePart(BaseModel):
    type: Literal["image_url"]
    image_url: Image


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Annotated[TextPart | FilePart | ImagePart, Field(discriminator="type")]] | None = None
    tool_calls: list[PastCall] | None = None
    tool_call_id: str | None = None


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class TextFormat(BaseModel):
    type: Literal["text"]


class CompletionRequest(BaseModel):
    """Sampling options and `tools` are ignored. What would change the answer's shape is refused."""

    model: str = Field(description="A workspace")
    messages: list[Message] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None
    response_format: TextFormat | None = None
    tool_choice: Literal["auto", "none"] | None = None


class Completion(BaseModel):
    id: str = Field(description="The run")
    object: Literal["chat.completion"] = "chat.completion"
    created: int
    model: str
    choices: list[dict[str, Any]]
    usage: dict[str, Any]


class Model(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "tinsmith"


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[Model]


@router.get("/models")
async def list_models(request: Request) -> ModelList:
    """The workspaces that the caller may use."""
    return ModelList(data=[Model(id=state.id) for state in await workspaces.list_workspaces(*asker(request))])


@router.get("/models/{model}")
async def get_model(request: Request, model: str) -> Model:
    await workspaces.get_workspace(*asker(request), model)
    return Model(id=model)


@router.post("/chat/completions", response_model=Completion, responses={200: EVENTS})
async def complete_chat(request: Request, body: CompletionRequest) -> Response:
    """The agent's answer. After a reply that says it waits, the next message takes that run up again."""
    home, _ = asker(request)
    turn = await _turn(request, body)
    if body.stream:
        return event_stream(_chunks(request, body, turn))
    tokens, run = TokenCounts(), await home.run_store.wait(turn.run.id)
    for event in await home.run_store.events(run.id, turn.after, types=("model_call",)):
        tokens.count(event)
    if failure := _failure(run):
        response = error_response(failure, 502)
        # OpenAI's clients retry by themselves, and a second run would make the first one's writes again.
        response.headers["X-Should-Retry"] = "false"
        return response
    content = "\n\n".join(filter(None, [run.output, await _closing_words(request, body.model, run)]))
    message = {"role": "assistant", "content": content}
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(run)}
    return json_response(Completion(**_heading(body, run), choices=[choice], usage=_usage(tokens)))


async def _turn(request: Request, body: CompletionRequest) -> turns.Turn:
    home, caller = asker(request)
    said = [_said(message) for message in body.messages]
    replies = [message.text for message in said if message.role == "assistant"]
    if replies and (waited := _WAIT_ID.search(replies[-1])):
        return await turns.take_up(home, caller, body.model, waited[1])
    linked = _LINK.findall("\n".join(replies))
    conversation = caller.conversation or (linked[-1] if linked else None)
    return await turns.begin(home, caller, body.model, said, conversation)


def _said(message: Message) -> turns.Said:
    parts = (
        [TextPart(type="text", text=message.content)] if isinstance(message.content, str) else message.content
    )
    said = turns.Said(
        message.role,
        "\n".join(part.text for part in parts or () if isinstance(part, TextPart)),
        tool_calls=[call.model_dump() for call in message.tool_calls or ()],
        answers=message.tool_call_id,
    )
    for part in parts or ():
        if isinstance(part, FilePart):
            said.files.append(inline_file(part.file.filename, part.file.file_data))
        elif isinstance(part, ImagePart):
            said.files.append(inline_file(None, part.image_url.url))
    return said


async def _chunks(request: Request, body: CompletionRequest, turn: turns.Turn) -> AsyncGenerator[bytes]:
    heading = {**_heading(body, turn.run), "object": "chat.completion.chunk"}

    def chunk(finish_reason: str | None = None, **delta: str) -> bytes:
        return frame({**heading, "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

    yield chunk(role="assistant", content="")
    tokens, run, spoken, gap = TokenCounts(), turn.run, False, ""
    async with aclosing(turns.follow(asker(request)[0], turn)) as events:
        async for event in events:
            tokens.count(event)
            match event:
                case TextDelta():
                    yield chunk(content=gap + event.text)
                    spoken, gap = True, ""
                case ToolCalled() if spoken:
                    gap = "\n\n"
                case RunEnded() | RunWaiting():
                    run = event.run
    if failure := _failure(run):
        yield frame(openai_error(failure, 502))
        return
    if closing := await _closing_words(request, body.model, run):
        yield chunk(content=f"\n\n{closing}" if spoken else closing)
    yield chunk(_finish_reason(run))
    if body.stream_options and body.stream_options.include_usage:
        yield frame({**heading, "choices": [], "usage": _usage(tokens)})
    yield b"data: [DONE]\n\n"


async def _closing_words(request: Request, ref: str, run: Run) -> str:
    """What the user must know besides the agent's own words."""
    if not run.finished:
        return f"{why_waiting(run)}\nSend any message to take this up again. ({turns.wait_of(run)})"
    if run.status == "cancelled":
        return "The run was cancelled."
    stopped = run.error.message if run.error else ""
    return "\n\n".join(filter(None, [stopped, as_links(await files_left(request, ref, run))]))


def _failure(run: Run) -> TinsmithError | None:
    if run.status == "failed" and run.error:
        return TinsmithError(**{**run.error.model_dump(), "run": run.id})
    return None


def _finish_reason(run: Run) -> str:
    return "length" if run.status == "stopped" else "stop"


def _heading(body: CompletionRequest, run: Run) -> dict[str, Any]:
    return {"id": run.id, "created": int(time.time()), "model": body.model}


def _usage(tokens: TokenCounts) -> dict[str, Any]:
    return {
        "prompt_tokens": tokens.input,
        "completion_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.output,
        "prompt_tokens_details": {"cached_tokens": tokens.cached},
    }
