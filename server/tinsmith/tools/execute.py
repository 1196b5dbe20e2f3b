"""The primitive that runs code."""

from dataclasses import dataclass, replace
from typing import Any

from tinsmith.errors import Conflict
from tinsmith.tools.access import TOOLS_FILE
from tinsmith.tools.context import PROGRAM_OUTPUT_BYTES, Context
from tinsmith.tools.host import CodeHost
from tinsmith.tools.own import call_own, describe, own_tools, stand_ins
from tinsmith.tools.sandbox import located, run_job, value_of
from tinsmith_sandbox import Snippet, WatchedCall

_FROZEN = "This workspace is frozen. Call its saved tools, which are globals here: only they can reach APIs."
_ENDS_A_CALL = ("timeout", "out_of_memory", "sandbox_died", "exception")


@dataclass(frozen=True)
class SnippetResult:
    """A snippet that succeeded, and the clock and seed that it began with."""

    value: Any
    calls: list[WatchedCall]
    clock: float
    seed: str


async def execute_code(context: Context, code: str, save: bool = False) -> Any:
    if context.access.frozen:
        if save:
            raise Conflict(
                "frozen", "This workspace is frozen, so nothing can be saved.", "Leave `save` out."
            )
        return await _combine_tools(context, code, _tools_file(context))
    if save:
        return await context.home.run_and_save(context, code)
    return (await run_in_draft(context, code)).value


async def run_in_draft(context: Context, code: str, *, watched: bool = False) -> SnippetResult:
    tools_file = _tools_file(context)
    broken = await _why_tools_cannot_load(context) if tools_file else ""
    host = CodeHost(context, run_tests=context.home.test_from_code)
    outcome = await run_job(context, Snippet(code, None if broken else tools_file, watched=watched), host)
    if broken := located(outcome.load_error) if outcome.load_error else broken:
        context.call.note("broken_module", f"The saved tools could not be loaded. {broken}")
    return SnippetResult(value_of(context, outcome), outcome.calls, host.clock, host.seed)


def _tools_file(context: Context) -> str | None:
    return TOOLS_FILE if context.workspace.files.stat(TOOLS_FILE) else None


async def _why_tools_cannot_load(context: Context) -> str:
    """The error if loading `tools.js` ends its process, or else an empty string.

    It is tried in another process, since a module that hangs or exits would end the snippet's call too.
    """
    error = (await describe(context, TOOLS_FILE)).error
    why = located(error) if error and error.code in _ENDS_A_CALL else ""
    return context.call.tape.constant("broken tools", lambda: why)


async def _combine_tools(context: Context, code: str, tools_file: str | None) -> Any:
    """Run a snippet in a release.

    It gets a process of its own, and reaches the tools only through the host.
    """
    for_tools = replace(context, depth=context.depth + 1, output_bytes=PROGRAM_OUTPUT_BYTES)
    fresh = context.sealed_off(_FROZEN)
    host = CodeHost(fresh, lambda name, arguments: call_own(for_tools, name, arguments), secrets=False)
    job = Snippet(code, tools_file, stand_ins(await own_tools(context)) if tools_file else None)
    return value_of(context, await run_job(fresh, job, host, purpose="fresh"))
