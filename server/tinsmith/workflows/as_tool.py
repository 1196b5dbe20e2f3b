"""A workflow as an agent's tool. It runs inside the agent's run, and so on its budget and its approvals."""

from typing import Any

import orjson

from tinsmith.agent.model_caller import ModelCaller
from tinsmith.errors import TinsmithError
from tinsmith.runs.runner import Stopped
from tinsmith.tools.context import Context
from tinsmith.tools.toolbox import as_object, call_tool, recorded
from tinsmith.workflows.catalog import workflow_behind, workflow_tools
from tinsmith.workflows.machine import advance, begin, resumed
from tinsmith.workflows.progress import Progress
from tinsmith.workspace.release import Tool


async def offered(context: Context) -> list[Tool]:
    """The workflows as tools. Each says to call it directly, since the prompt has tools called from code."""
    return [
        tool.model_copy(update={"description": f"{tool.description}\nCall it directly, not from code."})
        for tool in await workflow_tools(context)
    ]


async def call(context: Context, model_caller: ModelCaller, arguments: Any) -> None:
    """Call the workflow that the context names, or else the tool."""
    if name := await workflow_behind(context, context.call.tool):
        await recorded(
            context, arguments, lambda context: _run(context, model_caller, name, as_object(arguments))
        )
    else:
        await call_tool(context, arguments)


async def _run(
    context: Context, model_caller: ModelCaller, name: str, given: dict[str, Any]
) -> dict[str, Any]:
    call = context.call
    progress = resumed(call.log, call.id) or await begin(context, name, given, call=call.id)
    try:
        await advance(context.home, call.log, model_caller, progress)
    except Stopped as ceiling:
        if ceiling.code == "transition_limit":  # the workflow's own, and not the run's
            raise TinsmithError(**ceiling.as_dict()) from None
        raise
    finally:
        for note in progress.notes:
            call.note(note.code, note.message, note.about)
    if progress.rejection:
        raise TinsmithError("rejected", progress.rejection, "Do not use its result.")
    if progress.doubt:
        call.note("unchecked", progress.doubt)
    return _fitted(context, progress)


def _fitted(context: Context, progress: Progress) -> dict[str, Any]:
    """The final context, less its largest fields if it is too long. Those are seldom the answer."""
    sizes = {name: len(orjson.dumps({name: value})) for name, value in progress.context.items()}
    room, left_out = context.output_bytes, set()
    for name in sorted(sizes, key=sizes.__getitem__):
        room -= sizes[name]
        if room < 0:
            left_out.add(name)
    if left_out:
        context.call.note("truncated", f"Too large to show: {', '.join(sorted(left_out))[:500]}.")
    return {name: value for name, value in progress.context.items() if name not in left_out}
