"""The agent loop. It can be entered at any point, since all that it knows is in the run's events."""

import asyncio
from itertools import groupby

from tinsmith.agent.events import Briefed, ModelReplied, Recalled, UserSaid
from tinsmith.agent.mind import Mind
from tinsmith.agent.prompt import brief
from tinsmith.agent.transcript import TYPES, Transcript
from tinsmith.home import Home
from tinsmith.models import ToolCall
from tinsmith.runs.call import Suspended
from tinsmith.runs.events import Event, ToolReturned
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import Note
from tinsmith.store.tables.runs import runs
from tinsmith.tools.context import open_context
from tinsmith.tools.primitives import PRIMITIVES
from tinsmith.tools.toolbox import call_tool

CALLS_AT_ONCE = 8


async def drive(home: Home, log: RunLog) -> None:
    """Alternate model turns and tool calls until there is an answer or no budget."""
    mind = Mind(home, log)
    transcript = await _open_transcript(home, log)
    step = next((event for event in reversed(log.of(ModelReplied)) if event.call is None), None)
    while step is None or step.reply.tool_calls:
        if step:
            transcript.add(*await _call_tools(home, log, mind, step))
        step = await mind.turn(transcript.messages, transcript.briefing.tools)
        transcript.add(step)
    log.run.output = step.reply.text
    if step.reply.finish_reason == "length":
        log.note(Note(code="truncated", message="The model's answer was cut at its output limit."))


async def _open_transcript(home: Home, log: RunLog) -> Transcript:
    transcript = Transcript([*await _earlier_events(home, log), *log.events])
    if not log.of(UserSaid):
        briefing = await brief(await open_context(home, log, "prompt", ""))
        if not _same(briefing, transcript.briefing):
            transcript.add(log.record(briefing))
        if history := log.run.input.get("history"):
            transcript.add(log.record(Recalled(messages=history)))
        transcript.add(log.record(UserSaid(text=log.run.input["message"])))
    return transcript


async def _earlier_events(home: Home, log: RunLog) -> list[Event]:
    run = log.run
    if not run.input.get("continues"):
        return []
    await home.runner.take_turn(log)
    earlier = (
        runs.select()
        .with_only_columns(runs.c.id)
        .where(runs.c.conversation == run.conversation, runs.c.id < run.id)
    )
    return await home.ledger.events(earlier, types=TYPES)


def _same(one: Briefed, other: Briefed) -> bool:
    return (one.system, one.tools) == (other.system, other.tools)


async def _call_tools(home: Home, log: RunLog, mind: Mind, step: ModelReplied) -> list[Event]:
    """Make the step's calls that have no result yet: together, but file changes keep their order."""
    room = asyncio.Semaphore(CALLS_AT_ONCE)

    async def make(call_id: str, call: ToolCall) -> None:
        async with room:
            await call_tool(await open_context(home, log, call_id, call.name, mind.llm), call.arguments)

    done = {event.call for event in log.events[step.seq :] if isinstance(event, ToolReturned)}
    calls = [(step.call_id(index), call) for index, call in enumerate(step.reply.tool_calls)]
    for in_order, group in groupby(
        (pair for pair in calls if pair[0] not in done), lambda pair: _changes_files(pair[1])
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
    return log.events[step.seq :]


def _changes_files(call: ToolCall) -> bool:
    return call.name in PRIMITIVES and PRIMITIVES[call.name].kind == "writes"
