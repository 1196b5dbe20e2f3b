"""Which tools are on offer, and calling one by name."""

import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import orjson

from tinsmith import exact_json
from tinsmith.errors import Conflict, Invalid, TinsmithError
from tinsmith.runs.call import Halted
from tinsmith.runs.consent import NeedsPlan
from tinsmith.runs.events import ToolCalled, ToolReturned
from tinsmith.runs.runner import Stopped
from tinsmith.runs.shapes import Result
from tinsmith.tools.context import Context
from tinsmith.tools.own import call_own, is_enabled, tools_with_status
from tinsmith.tools.planning import Work, ask_for_plan, with_plans
from tinsmith.tools.primitives import CONTRACTS, PRIMITIVES
from tinsmith.workspace.release import Tool

# The agent can mend what these notes tell of, so they stay with their call and are not the run's.
_OF_THE_MOMENT = ("broken_module", "bad_spec", "untested_writes", "saved", "not_saved", "tests_removed")


def primitives_on_offer(context: Context) -> Iterator[str]:
    kinds = {"reads"}
    if not context.access.frozen:
        kinds |= {"writes", "executes"}
    elif context.run.terms.tools != "reading" and context.workspace.settings.execute_code:
        kinds.add("executes")
    if context.run.terms.writable and context.access.only:  # a frozen loop still keeps its state
        kinds.add("writes")
    for name, primitive in PRIMITIVES.items():
        if primitive.kind in kinds and is_enabled(context, name):
            yield name


async def tools_on_offer(context: Context) -> list[Tool]:
    """The primitives and own tools that may be called. If `tools.js` is broken, only the primitives are."""
    offered = [CONTRACTS[name] for name in primitives_on_offer(context)]
    if context.run.terms.tools == "reading":
        return offered
    try:
        own = await tools_with_status(context)
    except TinsmithError as error:
        context.call.note("broken_module", f"The saved tools could not be loaded: {error.message}")
        return offered
    return offered + [tool for tool in own if tool.name not in PRIMITIVES and is_enabled(context, tool.name)]


async def call_tool(context: Context, arguments: Any) -> Result:
    """Call the tool that the context names. `arguments` may still be the JSON text that a model wrote."""
    return await recorded(context, arguments, lambda context: _dispatch(context, arguments))


async def recorded(context: Context, arguments: Any, work: Work) -> Result:
    """Do a call's work between its two events. Raises Suspended to wait; other failures are results."""
    call, log = context.call, context.call.log
    if call.id not in log.calls_begun:
        log.record(ToolCalled(call=call.id, name=call.tool, arguments=arguments))
    began = time.perf_counter()
    context = await with_plans(context)
    try:
        result = await settled(context, lambda: work(context))
    except NeedsPlan as need:
        raise await ask_for_plan(context, work, need.effect) from None
    if log.durable and log.run.kind != "tool":  # a direct call ends, and so shares them, at once
        await log.share_files()  # a peer that takes the run over will not make this call again
    log.note(*(note for note in result.notes if note.code not in _OF_THE_MOMENT))
    log.record(ToolReturned(call=call.id, name=call.tool, result=result, seconds=time.perf_counter() - began))
    return result


async def settled(context: Context, work: Callable[[], Awaitable[Any]]) -> Result:
    """Do a call's work, and see every effect that it began to its end."""
    call = context.call
    value, failure = None, None
    try:
        try:
            value = await work()
        except Stopped:
            raise
        except TinsmithError as error:
            failure = error
        finally:
            await call.settle()
        if call.tape.effects_ahead:
            raise call.diverged(failure)
    except Halted as halt:
        if isinstance(halt.error, Stopped):
            raise halt.error from None
        value, failure = None, halt.error
    if context.plans and (note := context.plans.outcome(denied=bool(failure and failure.code == "denied"))):
        call.notes.append(note)
    call.note_unfinished_work(failed=failure is not None)
    context.home.gate.finish(call)
    told = {
        "error": failure and failure.as_dict(),
        "logs": call.logs,
        "notes": [note.model_dump() for note in call.notes],
    }
    sent = context.home.gate.issued(context.scope()).sent_scrubber
    return Result(ok=failure is None, result=value, **sent.scrub_data(told))


async def _dispatch(context: Context, arguments: Any) -> Any:
    name = context.call.tool
    offered = primitives_on_offer(context)
    if name in PRIMITIVES and name in offered:
        return await PRIMITIVES[name].call(context, as_object(arguments))
    if name in PRIMITIVES or context.run.terms.tools == "reading":
        code, why = (
            ("frozen", "This workspace is frozen")
            if context.access.frozen
            else ("tool_disabled", "It is off")
        )
        raise Conflict(code, f"{why}, so {name} cannot be used.", "Use the tools on offer, or tell the user.")
    return await call_own(context, name, [as_object(arguments)], others=offered)


def as_object(arguments: Any) -> dict[str, Any]:
    if isinstance(arguments, str):
        try:
            arguments = exact_json.loads(arguments.strip().encode(errors="surrogatepass") or b"{}")
        except orjson.JSONDecodeError as error:
            hint = "Send one JSON object, with newlines as \\n. If it was cut off, send less at a time."
            raise Invalid("bad_arguments", f"The arguments are not valid JSON: {error}", hint) from None
    if not isinstance(arguments, dict):
        raise Invalid(
            "bad_arguments", "The arguments must be a JSON object.", 'Write them like {"name": "value"}.'
        )
    return arguments
