"""The workflows of a workspace: finding, checking and offering them."""

import asyncio
import re
from contextlib import suppress
from typing import Any

from tinsmith.errors import Forbidden, Invalid, NotFound, TinsmithError, did_you_mean
from tinsmith.files.base import Files
from tinsmith.files.encoding import decode
from tinsmith.tools.context import Context
from tinsmith.tools.contracts import accept_arguments
from tinsmith.tools.host import code_files
from tinsmith.tools.own import is_enabled, own_tools
from tinsmith.tools.primitives import PRIMITIVES
from tinsmith.workflows.parsing import parse_workflow
from tinsmith.workflows.shapes import Workflow
from tinsmith.workspace.release import Tool

FOLDER = "workflows"
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,54}")
_PATH = re.compile(rf"{FOLDER}/([^/.][^/]*)\.ya?ml")
_WHEN_TAKEN = "_workflow"
_READ_BYTES = 1 << 20


def workflow_name(path: str) -> str | None:
    """The name of the workflow that a file holds, if it holds one."""
    return found[1] if (found := _PATH.fullmatch(path)) else None


def workflow_paths(files: Files) -> dict[str, str]:
    """Each workflow's path, by name. Of NAME.yaml and NAME.yml, the first counts."""
    named = ((workflow_name(entry.path), entry) for entry in reversed(files.entries(FOLDER)))
    return dict(sorted({name: entry.path for name, entry in named if name and not entry.is_dir}.items()))


async def load_workflow(context: Context, name: str) -> Workflow:
    paths = workflow_paths(code_files(context))
    if name not in paths:
        hint = did_you_mean(name, paths) or f"The workflows are: {', '.join(list(paths)[:50]) or 'none'}."
        raise NotFound("not_found", f"There is no workflow {name[:100]!r}.", hint)
    return await check_workflow(context, paths[name])


async def runnable_workflow(context: Context, name: str) -> Workflow:
    if not is_enabled(context, name):
        raise Forbidden("tool_disabled", f"The operator has switched {name} off.")
    return await load_workflow(context, name)


async def check_workflow(context: Context, path: str, content: bytes | None = None) -> Workflow:
    """The workflow in a file, or in `content` that is about to be saved there. Raises Invalid, by line."""
    if not NAME.fullmatch(workflow_name(path) or ""):
        hint = "It becomes a tool's name: use up to 55 letters, digits, dashes and underscores."
        raise Invalid("bad_workflow", f"{path}: this cannot be a workflow's name.", hint, file=path)
    content = code_files(context).read(path, 0, _READ_BYTES) if content is None else content
    try:
        text = decode(path, content[:_READ_BYTES])
    except Invalid as error:
        raise Invalid("bad_workflow", error.message, error.hint, **error.details) from None
    workflow = await asyncio.to_thread(parse_workflow, path, text)
    tools = {tool.name for tool in await own_tools(context)} if workflow.tools else set()
    return workflow if workflow.tools <= tools else parse_workflow(path, text, tools)


async def check_written(context: Context, path: str, content: bytes | None = None) -> dict[str, Any]:
    """What to report of any file that is written. Raises Invalid if it is a workflow that cannot run."""
    if not (name := workflow_name(path)):
        return {}
    workflow = await check_workflow(context, path, content)
    return {"valid": True, "workflow": name, "states": list(workflow.states), "gated": workflow.gated}


def contract(name: str, workflow: Workflow) -> Tool:
    description = workflow.description.strip() or f"Run the workflow {name}."
    return Tool(name=name, description=description, parameters=workflow.parameters)


async def workflow_tools(context: Context) -> list[Tool]:
    """The workflows that can run, as typed tools."""
    tools = []
    for tool, name in (await _offered(context)).items():
        with suppress(TinsmithError):
            tools.append(contract(tool, await runnable_workflow(context, name)))
    return tools


async def workflow_behind(context: Context, tool: str) -> str | None:
    """The workflow that is offered under a tool's name, if one is."""
    return (await _offered(context)).get(tool)


async def _offered(context: Context) -> dict[str, str]:
    """Each workflow's name by its tool's. They differ only where an own tool or a primitive has the name."""
    names = workflow_paths(code_files(context))
    if not names:
        return {}
    taken = set(PRIMITIVES)
    with suppress(TinsmithError):
        taken.update(tool.name for tool in await own_tools(context))
    offered = {name + _WHEN_TAKEN if name in taken else name: name for name in names}
    return {tool: name for tool, name in offered.items() if tool not in taken}


def first_context(name: str, workflow: Workflow, given: Any) -> dict[str, Any]:
    """What was given, over the defaults of the workflow's parameters. Raises Invalid if it does not fit."""
    if not isinstance(given, dict):
        raise Invalid(
            "bad_arguments", "The context must be a JSON object.", 'Write it like {"name": "value"}.'
        )
    fields: Any = workflow.parameters.get("properties", {})
    defaults = {key: it["default"] for key, it in fields.items() if isinstance(it, dict) and "default" in it}
    (accepted,) = accept_arguments(contract(name, workflow), [defaults | given])
    return defaults | dict(accepted)
