"""Tested tools that fit a query or a task: the workspace's own, and the library's."""

from contextlib import suppress
from dataclasses import dataclass

from tinsmith.errors import TinsmithError
from tinsmith.library.search import parameter_names, rank
from tinsmith.sources.names import specs_called
from tinsmith.tools.access import TOOLS_FILE
from tinsmith.tools.context import Context
from tinsmith.tools.library_pins import on_offer
from tinsmith.tools.own import is_enabled, tools_with_status
from tinsmith.workspace.release import Tool

_SUMMARY_CHARS = 200


@dataclass(frozen=True)
class FoundTool:
    """A tested tool that fits a query. `path` is the module that exports it."""

    path: str
    tool: Tool
    score: float

    @property
    def summary(self) -> str:
        return " ".join(self.tool.description.split())[:_SUMMARY_CHARS]

    @property
    def use(self) -> str:
        if self.path == TOOLS_FILE:
            return f"await {signature(self.tool)}"
        return f'import {{ {self.tool.name} }} from "{self.path}"; await {signature(self.tool)}'


async def find_tools(context: Context, text: str) -> list[FoundTool]:
    """The tested tools that fit a text, best first.

    It leaves out the library's copies of own tools, and tools that call a spec which this workspace lacks.
    """
    own: dict[str, Tool] = {}
    with suppress(TinsmithError):  # a broken tools.js leaves the library
        own = {tool.name: tool for tool in await tools_with_status(context)}
    tools = {name: tool for name, tool in own.items() if tool.tested and is_enabled(context, name)}
    offered = await on_offer(context)
    specs = set((await context.catalog()).code_names(None) if offered else ())
    for path, entry in offered.items():
        is_own = entry.provenance.workspace == context.workspace.id and entry.tool.name in own
        if not is_own and all(specs_called(code) <= specs for code in entry.code.values()):
            tools[path] = entry.tool
    return [
        FoundTool(TOOLS_FILE if key in own else key, tools[key], score) for key, score in rank(text, tools)
    ]


def signature(tool: Tool) -> str:
    names = parameter_names(tool)
    return f"{tool.name}({{ {', '.join(names)} }})" if names else f"{tool.name}()"
