"""The agent loop. It can be entered at any point, since all that it knows is in the run's events."""

from functools import partial

from tinsmith.agent.conversation import ChatInput, Conversation
from tinsmith.agent.events import ModelReplied, Reminded
from tinsmith.agent.finished_lists import withdraw_outdated_notes
from tinsmith.agent.model_caller import ModelCaller
from tinsmith.agent.prompt import prompt_text
from tinsmith.agent.repetition import Repetition
from tinsmith.agent.tool_calls import call_tools
from tinsmith.errors import Unavailable
from tinsmith.home import Home
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import Note
from tinsmith.tools.context import open_context
from tinsmith.tools.toolbox import tools_on_offer


async def drive(home: Home, log: RunLog, given: ChatInput) -> str:
    """Alternate model turns and tool calls until there is an answer, a loop or no budget."""
    conversation = await Conversation.open(home, log, given)
    model_caller, repetition = ModelCaller(home, log), Repetition(log, partial(_saved_tools, home, log))
    step = conversation.last_step or await conversation.next_step(model_caller)
    while step.reply.tool_calls or step.is_empty:
        if step.is_empty:
            _nudge(log, step)
        else:
            async with model_caller.in_time():
                await call_tools(home, log, step, model_caller, conversation.mounts)
            await repetition.review()
        step = await conversation.next_step(model_caller)
    if cause := step.reply.cut_by:
        log.note(Note(code="truncated", message=f"The model's answer was cut by {cause}."))
    withdraw_outdated_notes(log)
    conversation.remember()
    return step.reply.text


async def _saved_tools(home: Home, log: RunLog) -> list[str]:
    tools = await tools_on_offer(await open_context(home, log, "prompt", ""))
    return [tool.name for tool in tools if not tool.primitive]


def _nudge(log: RunLog, step: ModelReplied) -> None:
    """Remind a model that said nothing to answer. Raises if it has said nothing twice in a row."""
    *earlier, _ = (event for event in log.of(ModelReplied) if event.call is None)
    if earlier and earlier[-1].is_empty:
        cause = step.reply.cut_by
        raise Unavailable(
            "empty_answer",
            f"{step.reply.model} answered with nothing, twice" + (f", stopped by {cause}." if cause else "."),
            "Put the message another way, or use another model.",
        )
    if not any(isinstance(event, Reminded) for event in log.events[step.seq :]):
        log.record(Reminded(code="empty_answer", text=prompt_text("empty").strip()))
