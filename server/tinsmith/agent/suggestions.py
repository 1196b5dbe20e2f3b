"""The tools and operations that seem to fit a user's message, so that the first step can be the work."""

from tinsmith.agent.transcript import Transcript, text_of
from tinsmith.sources.task_search import operations_for
from tinsmith.tools.access import TOOLS_FILE
from tinsmith.tools.context import Context
from tinsmith.tools.finding import FoundTool, find_tools
from tinsmith.workspace.catalog import Catalog, Hit

TOOLS_SHOWN = 3
_SIGNATURES = 10
"""How many operations get a signature. They come even beside a saved tool, in case that does not fit."""
_SIGNATURES_ROOM = 4400
"""The characters that the signatures may take. The one that passes this is still written whole."""
_NAMED = 6
_RECENT_MESSAGES = 30


async def suggestions(context: Context, task: str, transcript: Transcript) -> dict[str, list[str]]:
    """The lines that suggest tools and operations for a task, by the code of their note.

    An operation is left out if recent messages have its signature.
    """
    latest = transcript.entries[max(transcript.dropped, len(transcript.entries) - _RECENT_MESSAGES) :]
    recent = "\n".join(text_of(entry.shown) for entry in latest)
    tools = await find_tools(context, task)
    own = [each for each in tools if each.path == TOOLS_FILE]
    return {
        "fitting_tools": _tool_lines(own),
        "library": _tool_lines([each for each in tools if each.path != TOOLS_FILE]),
        "operations": _operation_lines(await context.catalog(), task, recent),
    }


def _tool_lines(found: list[FoundTool]) -> list[str]:
    return [f"- {each.use}  // {each.summary}" for each in found[:TOOLS_SHOWN]]


def _operation_lines(catalog: Catalog, task: str, recent: str) -> list[str]:
    hits = operations_for(task, [*catalog.specs.values()])[: _SIGNATURES + _NAMED]
    write, room, lines, others = catalog.signature_writer(task), _SIGNATURES_ROOM, [], []
    for place, hit in enumerate(hits):
        name = hit.spec.call_name(hit.operation)
        if f"{name}({{" in recent or f"{name}[.all]" in recent or f"{name}()" in recent:
            continue
        if place < _SIGNATURES and room > 0:
            lines.append(f"// {_about(hit)}\n{write(hit)}")
            room -= len(lines[-1])
        elif name not in recent:
            others.append(name)
    return lines + ([f"Others: {', '.join(others)}"] if others else [])


def _about(hit: Hit) -> str:
    operation = hit.operation
    return (
        operation.summary or f"{operation.method} {operation.path}"
    ) + " (deprecated)" * operation.deprecated
