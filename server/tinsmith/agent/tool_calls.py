"""Making the tool calls of one step."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import groupby

from tinsmith.agent.events import FilesChanged, ModelReplied
from tinsmith.agent.model_caller import ModelCaller
from tinsmith.agent.showing import opened_by, show
from tinsmith.agent.workflow_tools import with_workflows
from tinsmith.files.base import Files
from tinsmith.home import Home
from tinsmith.models import ToolCall
from tinsmith.runs.call import Suspended
from tinsmith.runs.events import ToolReturned
from tinsmith.runs.log import RunLog
from tinsmith.runs.tape import Tape
from tinsmith.tools.context import open_context
from tinsmith.tools.primitives import changes_files
from tinsmith.tools.toolbox import call_tool, recorded

CALLS_AT_ONCE = 8
_FILE_CHANGES = ("write ", "mkdir ", "remove ", "rename ")
_PATHS_RECORDED = 100


async def call_tools(
    home: Home, log: RunLog, step: ModelReplied, model_caller: ModelCaller, mounts: Mapping[str, Files]
) -> None:
    """Make the step's calls that have no result yet: together, but file changes keep their order."""
    at_once = asyncio.Semaphore(CALLS_AT_ONCE)

    async def make(call_id: str, call: ToolCall) -> None:
        async with at_once:
            context = await open_context(home, log, call_id, call.name, model_caller.llm)
            context = replace(context, mounts={**context.mounts, **mounts})
            if workflows := with_workflows(context):
                await workflows.call(context, model_caller, call.arguments)
            elif path := await opened_by(context, call):
                await recorded(context, call.arguments, partial(show, path=path))
            else:
                await call_tool(context, call.arguments)
        if paths := _changed_by_code(context.call.tape):
            log.record(FilesChanged(call=call_id, paths=paths[:_PATHS_RECORDED]))

    done = {event.call for event in log.events[step.seq :] if isinstance(event, ToolReturned)}
    calls = [(step.call_id(index), call) for index, call in enumerate(step.reply.tool_calls)]
    for in_order, group in groupby(
        (pair for pair in calls if pair[0] not in done), lambda pair: changes_files(pair[1].name)
    ):
        together = list(group)
        if in_order or len(together) == 1:
            for pair in together:
                await make(*pair)
            continue
        # One call's wait or failure must not cut short another's write.
        outcomes = await asyncio.gather(*(make(*pair) for pair in together), return_exceptions=True)
        for failure in sorted(filter(None, outcomes), key=lambda failure: isinstance(failure, Suspended)):
            raise failure


def _changed_by_code(tape: Tape) -> list[str]:
    changes = (slot for slot in tape.slots if slot.key.startswith(_FILE_CHANGES))
    return sorted({slot.key.partition(" ")[2] for slot in changes if "error" not in slot.answer.data})
