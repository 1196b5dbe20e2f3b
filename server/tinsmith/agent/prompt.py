"""What the model is told. It does not grow with the specs.

The system prompt holds nothing that the agent itself changes. What does change goes with the user's message,
so that each prompt begins as the last did: providers cache that prefix, and sign their reasoning against it.
"""

from functools import cache
from importlib.resources import files
from typing import Any

from tinsmith.agent.events import Briefed, Reminded
from tinsmith.agent.suggestions import suggestions
from tinsmith.agent.transcript import SAVED_TOOLS, Transcript
from tinsmith.agent.workflow_tools import with_workflows
from tinsmith.tools.access import PROMPT_FILE
from tinsmith.tools.context import Context
from tinsmith.tools.finding import signature
from tinsmith.tools.host import code_files
from tinsmith.tools.primitives import CONTRACTS
from tinsmith.tools.toolbox import primitives_on_offer, tools_on_offer
from tinsmith.workspace.release import Tool

NAMES_LISTED = 40


@cache
def prompt_text(name: str, package: str = "agent") -> str:
    return files(f"tinsmith.{package}").joinpath("prompts", f"{name}.md").read_text(encoding="utf-8")


async def brief(context: Context) -> Briefed:
    """The system prompt and the tools for a model.

    A frozen agent gets its own tools and workflows as typed tools. In a draft, they are only listed.
    """
    if context.access.frozen:
        tools, parts = await tools_on_offer(context), [prompt_text("frozen")]
        if workflows := with_workflows(context):
            tools += await workflows.offered(context)
    else:
        tools = [CONTRACTS[name] for name in primitives_on_offer(context)]
        parts = [prompt_text("draft"), prompt_text("rules"), await _surroundings(context)]
    return Briefed(
        system=_joined(context, *parts, *_instructions(context)), tools=list(map(_function, tools))
    )


async def brief_client(context: Context) -> Briefed:
    """The prompt and tools for a client with its own model. It lists the saved tools too."""
    briefing = await brief(context)
    return Briefed(
        system=_joined(context, briefing.system, await _saved_tools(context)), tools=briefing.tools
    )


async def short_prompt(context: Context) -> str:
    """The prompt for MCP's instructions. Claude Code keeps 2,048 characters, so the rules come first."""
    if context.access.frozen:
        return _joined(context, prompt_text("frozen"), *_instructions(context))
    parts = [prompt_text("rules"), await _surroundings(context), *_instructions(context)]
    return _joined(context, *parts, prompt_text("draft_short"))


async def with_message(context: Context, task: str, transcript: Transcript) -> list[Reminded]:
    """What goes with the user's message. The saved tools are listed unless the model has that list."""
    saved, told_of_tools = await _saved_tools(context), transcript.told_of_tools
    if not saved and told_of_tools is not None and not context.access.frozen:
        saved = "Saved tools: none"
    notes = {SAVED_TOOLS: saved if saved != told_of_tools else ""}
    for code, lines in (
        () if context.access.frozen else (await suggestions(context, task, transcript)).items()
    ):
        notes[code] = _joined(context, "\n".join([prompt_text(code).strip(), *lines])) if lines else ""
    return [Reminded(code=code, text=text) for code, text in notes.items() if text]


async def _saved_tools(context: Context) -> str:
    """The lines that list a draft's saved tools. Empty in a release, and while there are none."""
    tools = [] if context.access.frozen else await tools_on_offer(context)
    saved = [signature(tool) for tool in tools if not tool.primitive]
    faults = [] if context.access.frozen else [note.message for note in context.call.notes]
    return _joined(context, f"Saved tools: {_listed(saved)}" if saved else "", *faults)


async def _surroundings(context: Context) -> str:
    gate, catalog = context.home.gate, await context.catalog()
    facts = {
        "APIs": [f"@api/{name}/ ({len(spec.operations)} operations)" for name, spec in catalog.specs.items()],
        "Allowed hosts": gate.hosts(context.workspace.settings),
        "Environment": sorted(gate.env(context.scope())),
    }
    secrets = context.workspace.settings.bound_secrets.values()
    if signed := [host for secret in secrets if secret.sign for host in secret.hosts]:
        facts["Signed for you, so send no key or signature"] = signed
    lines = [f"{title}: {_listed(names)}" for title, names in facts.items()]
    lines += [f"The spec {name} cannot be read: {error.message}" for name, error in catalog.errors.items()]
    return "\n".join(["# This workspace", *lines])


def _instructions(context: Context) -> list[str]:
    """The workspace's own instructions, and then the run's."""
    workspace_files = code_files(context)
    own = f"# Instructions\n{workspace_files.text(PROMPT_FILE)}" if workspace_files.stat(PROMPT_FILE) else ""
    return [own.replace("\r\n", "\n"), context.run.terms.instructions]


def _joined(context: Context, *parts: str) -> str:
    text = "\n\n".join(part.strip() for part in parts if part.strip())
    return context.home.gate.scrub(context.scope(), text)


def _listed(names: list[str]) -> str:
    rest = f", and {len(names) - NAMES_LISTED} more" if len(names) > NAMES_LISTED else ""
    return (", ".join(names[:NAMES_LISTED]) or "none") + rest


def _function(tool: Tool) -> dict[str, Any]:
    parameters = {"type": "object", "properties": {}, **tool.parameters}
    return {
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": parameters},
    }
