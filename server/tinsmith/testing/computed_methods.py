"""Finds the calls of `fetch` whose method the source does not spell out."""

from collections.abc import Iterator

from tree_sitter import Node

from tinsmith_sandbox.syntax import text_of, within

_DEEPEST = 4


def computed_fetches(nodes: list[Node], tool: str) -> Iterator[Node]:
    """`nodes` are all those of a tool and its helpers."""
    for call in _calls_of("fetch", nodes):
        options = (each for argument in _arguments(call)[1:] for each in argument.named_children)
        for option in options:
            if (field_text(option, "key") or text_of(option)).strip("\"'") == "method" and _is_computed(
                option.child_by_field_name("value") or option, nodes, tool, 0
            ):
                yield call


def field_text(node: Node, name: str) -> str:
    child = node.child_by_field_name(name)
    return text_of(child) if child else ""


def _is_computed(value: Node, nodes: list[Node], tool: str, depth: int) -> bool:
    """A name is followed to its declaration, and a helper's parameter to what its callers pass."""
    names = (each for each in within(value) if each.type in ("identifier", "shorthand_property_identifier"))
    name = next(names, None)
    if name is None or depth > _DEEPEST:
        return False
    function, position = _function_taking(name)
    if value.type == "ternary_expression":
        sources = value.named_children[1:]
    elif function and function != tool:
        passed = (_arguments(call)[position : position + 1] for call in _calls_of(function, nodes))
        sources = [each for one in passed for each in one if name == value and each.type != "object"]
    else:
        declared = (each for each in nodes if each.type == "variable_declarator" and name == value)
        named = (each for each in declared if field_text(each, "name") == text_of(name))
        if not (sources := [given for each in named for given in each.named_children[1:]]):
            return True
    return any(_is_computed(each, nodes, tool, depth + 1) for each in sources)


def _function_taking(name: Node) -> tuple[str, int]:
    """The function of which this is a parameter, and that parameter's position."""
    node = name
    while node.parent:
        node = node.parent
        listed, lone = node.child_by_field_name("parameters"), node.child_by_field_name("parameter")
        for position, parameter in enumerate(listed.named_children if listed else filter(None, [lone])):
            if any(each.text == name.text for each in within(parameter)):
                holder = node if field_text(node, "name") else node.parent or node
                return field_text(holder, "name") or field_text(holder, "key"), position
    return "", 0


def _calls_of(function: str, nodes: list[Node]) -> Iterator[Node]:
    calls = (node for node in nodes if node.type == "call_expression")
    return (call for call in calls if field_text(call, "function").rpartition(".")[2] == function)


def _arguments(call: Node) -> list[Node]:
    arguments = call.child_by_field_name("arguments")
    return arguments.named_children if arguments else []
