"""What there is to save of a snippet: its exported functions, with their contracts, helpers and imports."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from tree_sitter import Node

from tinsmith.errors import Invalid
from tinsmith.library.statements import Script, Statement
from tinsmith.runs.tape import Tape
from tinsmith.saving.formatting import formatted, literal
from tinsmith.saving.signatures import Signatures
from tinsmith.tools.context import Context
from tinsmith.tools.contracts import check_contract
from tinsmith.tools.sandbox import run_job, script_error
from tinsmith.workspace.release import Tool
from tinsmith_sandbox import HostError, StripTypes, WatchedCall
from tinsmith_sandbox.compiler import compile_snippet, unfenced
from tinsmith_sandbox.syntax import text_of


@dataclass(frozen=True)
class Savable:
    """A snippet whose exported functions can be saved."""

    script: Script
    """The snippet, as JavaScript."""
    signatures: Signatures

    async def as_module(self, calls: Collection[WatchedCall] = ()) -> Script:
        script, blocks = self.script, []
        for statement in script.defining(script.needed_by(script.tools)):
            tools = [name for name in statement.functions if name in script.exported]
            blocks.append(statement.spelled({}, exported=bool(tools)))
            blocks += [line for name in tools for line in self._contract(name, calls)]
        return Script(await formatted("\n".join(blocks)))

    def _contract(self, name: str, calls: Collection[WatchedCall]) -> list[str]:
        """The statements that set a tool's description and parameters, unless the snippet does."""
        signature = self.signatures.of(name)
        parameters = signature.parameters
        if parameters and (required := parameters.pop("required", None)):
            # Plain JavaScript cannot say that a field is optional, but a call that did without it shows so.
            given = [(call.arguments or [{}])[0] for call in calls if call.name == name and call.returned]
            if kept := [each for each in required if all(isinstance(g, dict) and each in g for g in given)]:
                parameters["required"] = kept
        check_contract(Tool(name=name, parameters=parameters or {}))
        assigned = {text_of(each.assigned) for each in self.script.defining([name]) if each.assigned}
        values = {f"{name}.description": signature.description, f"{name}.parameters": parameters}
        return [f"{key} = {literal(value)}" for key, value in values.items() if value and key not in assigned]


async def read_snippet(context: Context, code: str) -> Savable:
    """Parse a snippet before it runs.

    Raises if its functions could not be saved, before any request is sent.
    """
    code = unfenced(code).removeprefix("\ufeff").replace("\r\n", "\n")
    try:
        is_javascript = "body" in compile_snippet(code)
        script = Script(code if is_javascript else await _without_types(context, code))
        savable = Savable(script, Signatures(code))
    except HostError as error:
        raise Invalid(error.code, error.message, error.hint) from None
    for statement in script.defining(script.needed_by(script.tools)):
        if _does_work(statement, script.tools):
            name = min(statement.defines)
            message = f"Nothing was run: a function to save uses `{name}`, which is computed outside it."
            raise Invalid("cannot_save", message, f"Compute {name} inside the function, or pass it in.")
    return savable


async def _without_types(context: Context, code: str) -> str:
    apart = replace(context, call=replace(context.call, tape=Tape()))
    outcome = await run_job(apart, StripTypes(code))
    if outcome.error:
        raise script_error(outcome.error)
    return str(outcome.value)


def _does_work(statement: Statement, tools: Collection[str]) -> bool:
    """Whether a statement awaits or calls out when it is loaded.

    In `tools.js`, it would do so at every load.
    """

    def is_work(node: Node) -> bool:
        if node.type == "await_expression":
            return not text_of(node.named_children[0]).startswith("import(")
        called = node.child_by_field_name("function")
        return called is not None and text_of(called).partition(".")[0] in (*tools, "api", "fetch", "llm")

    return any(map(is_work, statement.at_load()))
