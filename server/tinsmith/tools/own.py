"""Own tools: the exported functions of `tools.js`, with the contracts set on them."""

import math
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from cachetools import TLRUCache

from tinsmith.egress.api_moves import seen_writes
from tinsmith.errors import Forbidden, NotFound, TinsmithError, did_you_mean
from tinsmith.library.registry import tested_now
from tinsmith.runs.tape import Tape
from tinsmith.tools.access import TOOLS_FILE
from tinsmith.tools.context import PROGRAM_OUTPUT_BYTES, Context
from tinsmith.tools.contracts import accept_arguments, check_contract
from tinsmith.tools.host import CodeHost, code_files, load_module, module_source
from tinsmith.tools.sandbox import run_job, script_error, value_of
from tinsmith.workspace.release import ReleasedTool, Tool
from tinsmith_sandbox import Describe, Invoke, RemoteTools, ScriptError

_LOADING = "Code at the top of a module runs whenever it is loaded. Move this into a function."
_SOURCE_CHARS_KEPT, _LEAST_COST = 16 << 20, 64 << 10
_LOAD_SECONDS = 10
# A module that ends its process is not tried again at every step. Nor is it given up for good: the
# machine may only have been busy.
_FATAL = ("timeout", "out_of_memory")
_FATAL_KEPT_SECONDS = 60


@dataclass(frozen=True)
class Module:
    """What loading a module showed: its exports or its error. It holds while `sources` are unchanged."""

    exports: list[dict[str, Any]]
    error: ScriptError | None
    sources: dict[str, str]


class ModuleCache(TLRUCache[tuple[str, str], Module]):
    """Modules that were loaded lately, by workspace and source."""

    def __init__(self) -> None:
        super().__init__(_SOURCE_CHARS_KEPT, self._expiry, getsizeof=self._cost)

    @staticmethod
    def _expiry(_key: object, module: Module, now: float) -> float:
        return now + _FATAL_KEPT_SECONDS if module.error else math.inf

    @staticmethod
    def _cost(module: Module) -> int:
        return min(sum(map(len, module.sources.values()), _LEAST_COST), _SOURCE_CHARS_KEPT)


async def describe(context: Context, path: str) -> Module:
    """Load a module with no network and no writes, and list its exports."""
    modules = context.home.described
    key = context.workspace.id, module_source(context, path)
    with suppress(KeyError, TinsmithError):
        known = modules[key]
        if all([await load_module(context, name) == text for name, text in known.sources.items()]):
            return known
    loading = replace(
        context.sealed_off(_LOADING),
        call=replace(context.call, tape=Tape()),
        output_bytes=PROGRAM_OUTPUT_BYTES,
        writes="refuse",
        llm=None,
    )
    host = CodeHost(loading)
    outcome = await run_job(loading, Describe(path), host, purpose="describe", seconds=_LOAD_SECONDS)
    module = Module(outcome.value or [], outcome.error, host.sources)
    if outcome.error is None:
        modules[key] = module
    elif outcome.error.code in _FATAL:
        module = modules[key] = replace(module, error=replace(outcome.error, file=path, hint=_LOADING))
    return module


async def check_module(context: Context, path: str) -> dict[str, Any]:
    """Raise if a module cannot be used, and otherwise report its exports.

    Only `tools.js` must load. Any other may be a script that needs the network, so only its syntax counts.
    """
    module = await describe(context, path)
    if module.error and (module.error.code == "syntax_error" or path == TOOLS_FILE):
        raise script_error(module.error)
    for tool in _tools_of(module) if path == TOOLS_FILE else ():
        check_contract(tool)
    return {} if module.error else {"exports": [export["name"] for export in module.exports]}


async def own_tools(context: Context) -> list[Tool]:
    """Every own tool, switched off or not. A broken `tools.js` raises, with its file and line."""
    if context.workspace.release:
        return list(context.workspace.release.tools)
    if not code_files(context).stat(TOOLS_FILE):
        return []
    module = await describe(context, TOOLS_FILE)
    if module.error:
        raise script_error(module.error)
    return _tools_of(module)


async def tools_with_status(context: Context) -> list[Tool]:
    """`own_tools`, with `tested` true to the code as it is now."""
    tools = await own_tools(context)
    if not tools or context.workspace.release:
        return tools
    tested = await tested_now(context.home.database, context.workspace)
    return [tool.model_copy(update={"tested": tool.name in tested}) for tool in tools]


def is_enabled(context: Context, name: str) -> bool:
    switch = context.workspace.settings.tools.get(name)
    return switch is None or switch.enabled


def stand_ins(tools: Collection[Tool]) -> RemoteTools:
    """Stand-ins for the tools, for code that can call them only through the host."""
    return RemoteTools(
        TOOLS_FILE,
        asynchronous=tuple(tool.name for tool in tools if tool.asynchronous),
        blocking=tuple(tool.name for tool in tools if not tool.asynchronous),
    )


async def call_own(context: Context, name: str, arguments: list[Any], others: Iterable[str] = ()) -> Any:
    """Run an own tool under its contract and, in a release, its own grants."""
    tools = {tool.name: tool for tool in await own_tools(context)}
    if name not in tools:
        known = [*others, *tools]
        hint = did_you_mean(name, known) or f"The tools are: {', '.join(known[:50]) or 'none'}."
        raise NotFound("unknown_tool", f"There is no tool {name[:100]!r} here.", hint)
    if not is_enabled(context, name):
        raise Forbidden("tool_disabled", f"The operator has switched {name} off.")
    tool = tools[name]
    arguments = accept_arguments(tool, arguments)
    seen: frozenset[str] | None = frozenset() if context.workspace.release else None
    if context.workspace.release and isinstance(tool, ReleasedTool) and tool.writes:
        seen = seen_writes(context.workspace.settings, await context.catalog(), tool)
    context = context.as_tool(name, seen)
    return value_of(context, await run_job(context, Invoke(TOOLS_FILE, name, arguments)))


def _tools_of(module: Module) -> list[Tool]:
    return [_tool(each) for each in module.exports if each["kind"] != "value" and each["name"] != "default"]


def _tool(export: dict[str, Any]) -> Tool:
    tool = Tool(name=export["name"], asynchronous=export["kind"] == "async")
    if isinstance(export.get("description"), str):
        tool.description = export["description"]
    if isinstance(export.get("parameters"), dict):
        tool.parameters = export["parameters"]
    return tool
