"""Counting the changes between two versions: tools, states and prompts. Wiring and tests come free."""

from collections.abc import Collection
from contextlib import suppress

from tree_sitter import Node

from tinsmith.errors import Invalid
from tinsmith.improve.proposals import Contents
from tinsmith.library.extract import Extractor
from tinsmith.library.statements import without_layout
from tinsmith.tools.access import CODE_SUFFIXES, PROMPT_FILE, TOOLS_FILE
from tinsmith.workflows.catalog import workflow_name
from tinsmith.workflows.parsing import parse_workflow
from tinsmith.workflows.shapes import State, Workflow
from tinsmith_sandbox.syntax import parse

Definitions = dict[tuple[str, str], list[object]]
"""The statements that define each top-level name, without their layout, by module and name."""
_ROUTES = {"next", "on_reject"}
_FIELDS_TO_NAME = ("declaration", "name", "left", "object")


def changes_between(
    old: Contents, new: Contents, old_tools: Collection[str], new_tools: Collection[str]
) -> list[str]:
    tools = _changed_tools(_definitions(old, old_tools), _definitions(new, new_tools))
    before, after = _workflows(old), _workflows(new)
    edited = [name for name in sorted({*before, *after}) if before.get(name) != after.get(name)]
    changes = [f"tool {name}" for name in tools]
    for name in edited:
        changes += _changed_states(name, before.get(name), after.get(name), tools)
    if _text(old, PROMPT_FILE).split() != _text(new, PROMPT_FILE).split():
        changes.append(f"prompt {PROMPT_FILE}")
    return changes or [f"wiring of {name}" for name in edited]


def _changed_states(name: str, old: Workflow | None, new: Workflow | None, tools: list[str]) -> list[str]:
    """The states that changed in a workflow.

    One that calls a changed tool is only its wiring, and so is any tool's state in a first workflow.
    """
    if new is None:
        return [f"removal of {name}"]
    before, changes = old.states if old else {}, []
    for key in {**before, **new.states}:
        state = new.states.get(key) or before[key]
        is_wiring = state.tool in tools or (old is None and state.tool)
        if not is_wiring and _work(before.get(key)) != _work(new.states.get(key)):
            changes.append(f"state {key} of {name}")
    return changes


def _work(state: State | None) -> object:
    return state and state.model_dump(exclude=_ROUTES)


def _workflows(contents: Contents) -> dict[str, Workflow]:
    workflows = {}
    for path in contents:
        if name := workflow_name(path):
            with suppress(Invalid):  # the replay of the tests reports it
                workflows[name] = parse_workflow(path, _text(contents, path))
    return workflows


def _changed_tools(old: dict[str, Definitions], new: dict[str, Definitions]) -> list[str]:
    """The tools that changed.

    One does not count if it differs only in code that another changed tool uses.
    """
    differences = {}
    for tool in sorted({*old, *new}):
        before, after = old.get(tool, {}), new.get(tool, {})
        differences[tool] = {key for key in {*before, *after} if before.get(key) != after.get(key)}
    changed = [
        tool
        for tool, keys in differences.items()
        if (tool in old) != (tool in new) or any(name == tool for _, name in keys)
    ]
    for tool in sorted(differences, key=lambda tool: -len(differences[tool])):
        if differences[tool].difference(*(differences[other] for other in changed)):
            changed.append(tool)
    return sorted(changed)


def _definitions(contents: Contents, tools: Collection[str]) -> dict[str, Definitions]:
    """For each tool, all the code that it rests on."""
    sources = {path: _text(contents, path) for path in contents if path.endswith(CODE_SUFFIXES)}
    extractor = Extractor({TOOLS_FILE: ""} | sources)
    found: dict[str, Definitions] = {tool: {} for tool in tools}
    for tool, definitions in found.items():
        for path, source in extractor.extract(tool).items():
            for statement in parse(source.encode()).named_children:
                if statement.type not in ("comment", "import_statement", "empty_statement"):
                    definitions.setdefault((path, _subject(statement)), []).append(without_layout(statement))
    return found


def _subject(statement: Node) -> str:
    """The name that a statement declares or assigns to, or that it exports; empty if there is none."""
    node: Node | None = statement
    while node and node.type != "identifier":
        inner = filter(None, map(node.child_by_field_name, _FIELDS_TO_NAME))
        node = next(inner, None) or next(iter(node.named_children), None)
    return (node.text or b"").decode() if node else ""


def _text(contents: Contents, path: str) -> str:
    return contents.get(path, b"").decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
