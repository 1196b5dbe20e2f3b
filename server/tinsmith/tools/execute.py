"""The primitive that runs code."""

from dataclasses import replace
from typing import Any

from tinsmith.tools.access import TOOLS_FILE
from tinsmith.tools.context import PROGRAM_OUTPUT_BYTES, Context
from tinsmith.tools.host import CodeHost
from tinsmith.tools.own import call_own, own_tools, stand_ins
from tinsmith.tools.sandbox import located, run_job, value_of
from tinsmith.tools.testing.draft import test_from_code
from tinsmith_sandbox import Snippet

_FROZEN = "This workspace is frozen. Call its saved tools, which are globals here: only they can reach APIs."


async def execute_code(context: Context, code: str) -> Any:
    tools_file = TOOLS_FILE if context.workspace.files.stat(TOOLS_FILE) else None
    if context.access.frozen:
        return await _combine_tools(context, code, tools_file)
    outcome = await run_job(context, Snippet(code, tools_file), CodeHost(context, run_tests=test_from_code))
    if outcome.load_error:
        context.call.note(
            "broken_module", f"The saved tools could not be loaded. {located(outcome.load_error)}"
        )
    return value_of(context, outcome)


async def _combine_tools(context: Context, code: str, tools_file: str | None) -> Any:
    """Fresh code gets a process of its own, and reaches the tools only through the host."""
    for_tools = replace(context, depth=context.depth + 1, output_bytes=PROGRAM_OUTPUT_BYTES)
    fresh = context.sealed_off(_FROZEN)
    host = CodeHost(fresh, lambda name, arguments: call_own(for_tools, name, arguments), secrets=False)
    job = Snippet(code, tools_file, stand_ins(await own_tools(context)) if tools_file else None)
    return value_of(context, await run_job(fresh, job, host, purpose="fresh"))
