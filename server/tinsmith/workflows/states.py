"""The work of a state: a tool call, or a model's answers. It is left in the run's events."""

import asyncio
from dataclasses import replace
from typing import Any

import orjson

from tinsmith.agent.model_caller import ModelCaller
from tinsmith.agent.prompt import prompt_text
from tinsmith.errors import Invalid, TooLarge
from tinsmith.runs.log import RunLog
from tinsmith.tools.context import PROGRAM_OUTPUT_BYTES, Context
from tinsmith.tools.own import call_own, own_tools
from tinsmith.tools.toolbox import recorded
from tinsmith.workflows import templates
from tinsmith.workflows.events import Answered, ContextUpdate
from tinsmith.workflows.parsing import REJECTIONS
from tinsmith.workflows.progress import Progress, Visit

MAX_CONTEXT_BYTES = 16 << 20


async def call_state_tool(context: Context, progress: Progress, visit: Visit) -> None:
    """Call a `run` or `gate` state's tool. Its events name the state and its change, not the context."""
    context, tool = replace(context, output_bytes=PROGRAM_OUTPUT_BYTES), context.call.tool

    async def work(context: Context) -> Any:
        value = await call_own(context, tool, [await _arguments(context, tool, progress.values())])
        if visit.state.gate:
            if value is False:
                raise Invalid("assertion", f"{tool} returned false.")
            return None
        fields = value if isinstance(value, dict) else {} if value is None else {visit.name: value}
        fields.pop(REJECTIONS, None)
        _require_room(context, progress.context | fields)
        return ContextUpdate.between(progress.context, fields).model_dump(exclude_defaults=True)

    await recorded(context, {"state": visit.name}, work)


async def _arguments(context: Context, name: str, values: dict[str, Any]) -> dict[str, Any]:
    """The arguments for a state's tool: the context, or only the fields it names if it allows no others."""
    for tool in await own_tools(context):
        if tool.name == name and tool.parameters.get("additionalProperties") is False:
            return {
                key: value for key, value in values.items() if key in tool.parameters.get("properties", ())
            }
    return values


def _require_room(context: Context, merged: dict[str, Any]) -> None:
    cut = any(note.code == "truncated" and note.about == "result" for note in context.call.notes)
    if cut or len(orjson.dumps(merged)) > MAX_CONTEXT_BYTES:
        raise TooLarge(
            "context_too_large",
            f"The result does not fit in the context, which holds {MAX_CONTEXT_BYTES >> 20} MB.",
            "Save it under data/ and return the file's path.",
        )


async def ask_model(
    model_caller: ModelCaller, log: RunLog, progress: Progress, visit: Visit, prompt: str
) -> None:
    """Ask a state's prompt: once, or a few at a time for each item that has no answer yet."""
    state = visit.state
    values, schema = {REJECTIONS: progress.reasons, **progress.values()}, _schema(state.sets)
    items = await _items(state.each, values) if state.each else [None]
    pending = [index for index in reversed(range(len(items))) if index not in visit.answers]
    failures: list[Exception] = []

    async def answer(index: int) -> None:
        seen = values | {"item": items[index], "index": index} if state.each else values
        text = _with_reasons(await asyncio.to_thread(templates.render, prompt, seen), progress.reasons)
        value = await model_caller.ask(text, schema, call=visit.call)
        fields = {name: value[name] for name in state.sets} if schema else {visit.name: value}
        log.record(Answered(call=progress.call, index=index, fields=fields))

    async def work() -> None:
        # After a failure nothing new is asked, but answers on their way are paid for, so they are kept.
        while pending and not failures:
            try:
                await answer(pending.pop())
            except Exception as failure:
                failures.append(failure)

    await asyncio.gather(*(work() for _ in range(min(state.concurrency, len(pending)))))
    if failures:
        raise failures[0]


async def _items(each: str, values: dict[str, Any]) -> list[Any]:
    items = await asyncio.to_thread(templates.evaluate, each, values)
    if not isinstance(items, list):
        raise Invalid("bad_template", f"`each: {each}` is not a list")
    return items


def _schema(sets: dict[str, Any]) -> dict[str, Any] | None:
    return {"type": "object", "properties": sets, "required": list(sets)} if sets else None


def _with_reasons(prompt: str, reasons: list[str]) -> str:
    unsaid = "\n".join(f"- {reason}" for reason in dict.fromkeys(reasons) if reason not in prompt)
    if not unsaid:
        return prompt
    return prompt_text("rejected", "workflows").format(prompt=prompt, reasons=unsaid).strip()
