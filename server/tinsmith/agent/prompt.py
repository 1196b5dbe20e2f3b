"""What the model is told before the conversation. It does not grow with the specs."""

from functools import cache
from importlib.resources import files
from typing import Any

from tinsmith.agent.events import Briefed
from tinsmith.agent.workflow_tools import with_workflows
from tinsmith.tools.access import PROMPT_FILE, TOOLS_FILE
from tinsmith.tools.context import Context
from tinsmith.tools.finding import find_tools, signature
from tinsmith.tools.host import code_files
from tinsmith.tools.toolbox import tools_on_offer
from tinsmith.workspace.release import Tool

NAMES_LISTED = 40
LIBRARY_TOOLS_SHOWN = 3


@cache
def prompt_text(name: str, package: str = "agent") -> str:
    return files(f"tinsmith.{package}").joinpath("prompts", f"{name}.md").read_text(encoding="utf-8")


async def brief(context: Context) -> Briefed:
    """A frozen agent gets its own tools and workflows as typed tools. A draft's tools are only listed."""
    tools = await tools_on_offer(context)
    workspace_files = code_files(context)
    if context.access.frozen:
        parts = [prompt_text("frozen")]
        if workflows := with_workflows(context):
            tools += await workflows.offered(context)
    else:
        parts = [
            prompt_text("draft"),
            await _surroundings(context, [tool for tool in tools if not tool.primitive]),
        ]
        tools = [tool for tool in tools if tool.primitive]
    if workspace_files.stat(PROMPT_FILE):
        parts.append(f"# Instructions\n{workspace_files.text(PROMPT_FILE)}".replace("\r\n", "\n"))
    parts.append(context.run.terms.instructions)
    system = "\n\n".join(part.strip() for part in parts if part.strip())
    return Briefed(system=context.home.gate.scrub(context.scope(), system), tools=list(map(_function, tools)))


async def nearest_in_library(context: Context, task: str) -> str | None:
    """To go with the task's message, so that the system prompt stays the same and stays cached."""
    found = [] if context.access.frozen else await find_tools(context, task)
    lines = [f"- {each.use}  // {each.summary}" for each in found if each.path != TOOLS_FILE]
    return "\n".join([prompt_text("library").strip(), *lines[:LIBRARY_TOOLS_SHOWN]]) if lines else None


async def _surroundings(context: Context, saved: list[Tool]) -> str:
    gate, catalog = context.home.gate, await context.catalog()
    facts = {
        "APIs": [f"@api/{name}/ ({len(spec.operations)} operations)" for name, spec in catalog.specs.items()],
        "Allowed hosts": gate.hosts(context.workspace.settings),
        "Environment": sorted(gate.env(context.scope())),
        "Saved tools": [signature(tool) for tool in saved],
    }
    lines = [f"{title}: {_listed(names)}" for title, names in facts.items()]
    lines += [f"The spec {name} cannot be read: {error.message}" for name, error in catalog.errors.items()]
    return "\n".join(["# This workspace", *lines, *(note.message for note in context.call.notes)])


def _listed(names: list[str]) -> str:
    rest = f", and {len(names) - NAMES_LISTED} more" if len(names) > NAMES_LISTED else ""
    return (", ".join(names[:NAMES_LISTED]) or "none") + rest


def _function(tool: Tool) -> dict[str, Any]:
    parameters = {"type": "object", "properties": {}, **tool.parameters}
    return {
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": parameters},
    }
