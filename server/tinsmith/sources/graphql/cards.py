"""The pages that a model reads of a schema. Types are written as GraphQL writes them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from graphql import (
    GraphQLEnumType,
    GraphQLField,
    GraphQLInputObjectType,
    GraphQLNamedType,
    GraphQLSchema,
    is_abstract_type,
    is_leaf_type,
    is_required_argument,
    print_ast,
)
from graphql.utilities import get_default_value_ast

from tinsmith.sources.graphql.schema import Root, fields_of, named, node_type
from tinsmith.sources.openapi.nodes import prose
from tinsmith.sources.openapi.outline import listed
from tinsmith.sources.openapi.priority import rank

# In characters, about four to a token.
_ARGUMENTS_CHARS = 1100
_RESULT_CHARS = 900
_SIGNATURE_CHARS = 390
_INNER_CHARS = 180
_INPUT_DEPTH = 3
_INLINE_VALUES = 6
_OPENED_FIELDS = 12
_TURNING = ("first", "after", "last", "before")


def signature(schema: GraphQLSchema, call: str, root: Root, is_asked: Callable[[str], bool]) -> str:
    field = root.field
    result = node_type(field.type) or named(field.type)
    shape = _opened_shape(result, _SIGNATURE_CHARS) or _shape(schema, result, _SIGNATURE_CHARS, is_asked)
    call += "[.all]" if node_type(field.type) else ""
    return f"{_call(call, root, _inline_inputs(field.args, 1))} -> {_result(field)} {shape}".rstrip()


def card(schema: GraphQLSchema, call: str, root: Root, pages: str, *, full: bool) -> str:
    """An operation's card. `pages` is the folder with the pages of the types."""
    field = root.field
    result = node_type(field.type) or named(field.type)
    chars = 100_000 if full else _RESULT_CHARS
    lines = [
        f"# {root.name}: a GraphQL {root.kind}",
        _call(
            call, root, listed([name for name, each in field.args.items() if is_required_argument(each)], 200)
        ),
        prose(field.description or "", 10_000 if full else 280),
        "" if field.deprecation_reason is None else f"Deprecated. {prose(field.deprecation_reason, 160)}",
        *_arguments(field.args, full=full),
        f"Returns {_result(field)} {_opened_shape(result, chars) or _shape(schema, result, chars)}".rstrip(),
    ]
    if node_type(field.type):
        lines.append(f"A connection: select the fields of {result.name}. `.all` gives every page.")
    elif any(node_type(each.type) for each in fields_of(result).values()):
        lines.append('`.all` gives every page of one connection in the selection: "name { nodes { … } }".')
    if not is_leaf_type(result):
        lines.append(f"With no selection you get the scalar fields. Any type: cat {pages}/{result.name}.md")
    return "\n".join(filter(None, lines)) + "\n"


def type_page(schema: GraphQLSchema, type_: GraphQLNamedType) -> str:
    lines = [f"# {type_.name}", prose(type_.description or "", 2000)]
    if isinstance(type_, GraphQLEnumType):
        lines += [f"- {name}{_about(each, 200)}" for name, each in type_.values.items()]
    elif isinstance(type_, GraphQLInputObjectType):
        lines += _input_lines(type_.fields, 200, 0, 0)
    for name, field in fields_of(type_).items():
        arguments = ", ".join(f"{each}: {argument.type}" for each, argument in field.args.items())
        lines.append(f"- {name}{arguments and f'({arguments})'}: {field.type}{_about(field, 160)}")
    if members := _members(schema, type_):
        lines.append(f"One of, for `... on`: {', '.join(members)}")
    return "\n".join(filter(None, lines)) + "\n"


def default_of(argument: Any) -> str:
    default = get_default_value_ast(argument)
    return print_ast(default) if default else ""


def _call(call: str, root: Root, arguments: str) -> str:
    result = node_type(root.field.type) or named(root.field.type)
    selection = "" if is_leaf_type(result) else f', "{_example(result)}" /* the fields to return */'
    return f"{call}({{{arguments and f' {arguments} '}}}{selection})"


def _example(type_: GraphQLNamedType, depth: int = 1) -> str:
    """A short selection that the server would take: one scalar field, and one of an object inside."""
    plain = {
        name: named(field.type)
        for name, field in sorted(
            _current_fields(type_).items(), key=lambda pair: (rank(pair[0]), len(pair[0]))
        )
        if _called(name, field) == name and not node_type(field.type)
    }
    scalars = [name for name, each in plain.items() if is_leaf_type(each)]
    objects = [name for name in plain if depth and name not in scalars]
    inner = [f"{name} {{ {_example(plain[name], depth - 1)} }}" for name in objects[:1]]
    return " ".join(scalars[:1] + inner) or "__typename"


def _current_fields(type_: GraphQLNamedType) -> dict[str, GraphQLField]:
    return {
        name: field
        for name, field in fields_of(type_).items()
        if field.deprecation_reason is None and name != "clientMutationId"
    }


def _opened_shape(type_: GraphQLNamedType, chars: int) -> str | None:
    """Every field, with the values of enums and the fields of objects as deep as fits. None if none does."""
    shapes = (_opened(type_, depth) for depth in (2, 1))
    if is_abstract_type(type_):
        return None
    return next((each for each in shapes if len(each) <= chars), None)


def _opened(type_: GraphQLNamedType, depth: int, around: tuple[GraphQLNamedType, ...] = ()) -> str:
    entries = []
    for name, field in _current_fields(type_).items():
        core, entry = named(field.type), _entry(name, field)
        if node := node_type(field.type):
            entry = f"{_called(name, field)}: connection of {node.name}"
        elif depth and core not in (type_, *around) and len(fields_of(core)) <= _OPENED_FIELDS:
            entry = f"{entry} {_opened(core, depth - 1, (*around, type_))}".rstrip()
        entries.append(entry)
    return f"{{ {', '.join(entries)} }}" if entries else ""


def _with_values(type_: Any) -> str:
    """A type as it is written, with a short enum's values in place of its name."""
    core, written = named(type_), str(type_).replace("!", "")
    if isinstance(core, GraphQLEnumType) and len(core.values) <= _INLINE_VALUES:
        return written.replace(core.name, "|".join(f'"{value}"' for value in core.values))
    return written


def _result(field: GraphQLField) -> str:
    node = node_type(field.type)
    return f"a page of [{node.name}]" if node else str(field.type)


def _members(schema: GraphQLSchema, type_: Any) -> list[str]:
    return [each.name for each in schema.get_possible_types(type_)] if is_abstract_type(type_) else []


def _about(member: Any, chars: int) -> str:
    words = prose(member.description or "", chars) if chars else ""
    return (", deprecated" if member.deprecation_reason is not None else "") + (words and f". {words}")


def _required_first(inputs: Mapping[str, Any]) -> list[tuple[str, Any]]:
    shown = (pair for pair in inputs.items() if pair[0] != "clientMutationId")
    return sorted(shown, key=lambda pair: not is_required_argument(pair[1]))


def _inline_inputs(inputs: Mapping[str, Any], depth: int) -> str:
    entries = []
    for name, each in _required_first(inputs):
        core, written = named(each.type), _with_values(each.type)
        if isinstance(core, GraphQLInputObjectType) and depth and is_required_argument(each):
            written = written.replace(core.name, f"{{ {_inline_inputs(core.fields, depth - 1)} }}")
        entries.append(f"{name}{'' if is_required_argument(each) else '?'}: {written}")
    return listed(entries, _SIGNATURE_CHARS * (1 + depth))


def _arguments(arguments: Mapping[str, Any], *, full: bool) -> list[str]:
    """The lines about the arguments, at the richest level that fits. What is required always shows."""
    levels = [(1000, _INPUT_DEPTH)] if full else [(100, _INPUT_DEPTH), (60, 2), (0, 2), (0, 1), (0, 0)]
    for words, depth in levels:
        lines = list(_input_lines(arguments, words, depth, 0))
        if sum(map(len, lines)) <= _ARGUMENTS_CHARS:
            break
    return ["Arguments (! is required):", *lines] if lines else []


def _input_lines(
    inputs: Mapping[str, Any], words: int, depth: int, level: int, around: Iterable[str] = ()
) -> Iterator[str]:
    for name, each in _required_first(inputs):
        core, default = named(each.type), default_of(each)
        values = f" ({listed(list(core.values), 160)})" if isinstance(core, GraphQLEnumType) else ""
        about = _about(each, 0 if name in _TURNING else words)
        yield f"{'  ' * level}- {name}: {each.type}{values}{default and f' = {default}'}{about}"
        opened = level < depth or (level < _INPUT_DEPTH and is_required_argument(each))
        if isinstance(core, GraphQLInputObjectType) and opened and core.name not in around:
            yield from _input_lines(core.fields, words, depth, level + 1, (*around, core.name))


def _shape(
    schema: GraphQLSchema,
    type_: GraphQLNamedType,
    chars: int,
    is_asked: Callable[[str], bool] = lambda _: False,
) -> str:
    """The likeliest fields: scalars, other objects and connections. One with no type is a string or an id."""
    if isinstance(type_, GraphQLEnumType):
        return f"({listed(list(type_.values), chars)})"
    fields = _current_fields(type_)
    names = sorted(fields, key=lambda name: (min(rank(name), 1), not is_asked(name), len(name)))
    scalars = [_entry(name, fields[name]) for name in names if is_leaf_type(named(fields[name].type))]
    connections = [_called(name, fields[name]) for name in names if node_type(fields[name].type)]
    objects = [
        name for name in names if not (is_leaf_type(named(fields[name].type)) or node_type(fields[name].type))
    ]
    entries = [_entry(name, fields[name]) for name in objects]
    if objects and not scalars and chars > _INNER_CHARS:  # a payload, which only wraps what matters
        inner = _shape(schema, named(fields[objects[0]].type), min(chars // 2, _INNER_CHARS), is_asked)
        entries[0] += f" {inner}"
    groups = [group for group in (scalars, entries, connections) if group]
    sizes = sorted(sum(len(each) + 2 for each in group) for group in groups)
    share = max(((chars - sum(sizes[:at])) // (len(sizes) - at) for at in range(len(sizes))), default=0)
    parts = [f"{'connections: ' * (group is connections)}{listed(group, share)}" for group in groups]
    members = listed(_members(schema, type_), chars // 3 if parts else chars)
    return " ".join(
        filter(None, [f"{{ {'; '.join(parts)} }}" * bool(parts), members and f"one of {members}"])
    )


def _called(name: str, field: GraphQLField) -> str:
    needed = [each for each, argument in field.args.items() if is_required_argument(argument)]
    return f"{name}({', '.join(needed)})" if needed else name


def _entry(name: str, field: GraphQLField) -> str:
    written = _with_values(field.type)
    return _called(name, field) + ("" if written in ("String", "ID") else f": {written}")
