"""What a call selects: the fields that code named, or the scalar ones, and what paging adds to them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from graphql import (
    GraphQLError,
    GraphQLField,
    GraphQLSchema,
    GraphQLType,
    GraphQLUnionType,
    is_leaf_type,
    is_required_argument,
    parse,
)
from graphql.language import (
    ArgumentNode,
    FieldNode,
    NameNode,
    OperationDefinitionNode,
    SelectionSetNode,
    VariableNode,
)

from tinsmith.errors import Invalid
from tinsmith.sources.graphql.requests import MAX_TOKENS
from tinsmith.sources.graphql.schema import fields_of, is_list, named, node_type

_PAGE_INFO = "pageInfo { hasNextPage endCursor }"


@dataclass(frozen=True, slots=True)
class Selected:
    """A field in a query, with those that lead to it from the operation's."""

    nodes: tuple[FieldNode, ...]
    field: GraphQLField

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(key_of(node) for node in self.nodes)


def parse_selection(text: str) -> SelectionSetNode:
    """Parse a selection, with or without its braces."""
    whole = text if text.lstrip().startswith("{") else f"{{ {text}\n}}"
    try:
        first, *others = parse(whole, no_location=True, max_tokens=MAX_TOKENS).definitions
    except (GraphQLError, RecursionError) as error:
        cause = error.message if isinstance(error, GraphQLError) else "It is nested too deeply."
    else:
        if isinstance(first, OperationDefinitionNode) and not others:
            return first.selection_set
        cause = "It closes more braces than it opens."
    hint = 'Give only fields, as in "id owner { email }". Values go in the first argument.'
    raise Invalid("bad_arguments", f"The selection is not GraphQL. {cause}", hint)


def key_of(node: FieldNode) -> str:
    return (node.alias or node.name).value


def children(selection: SelectionSetNode | None) -> list[FieldNode]:
    return [each for each in selection.selections if isinstance(each, FieldNode)] if selection else []


def scalar_selection(schema: GraphQLSchema, type_: GraphQLType) -> str:
    """The selection for a call that gives none: the type's scalar fields.

    A type that only wraps others, as a mutation's payload does, gives their scalars.
    """
    core = named(type_)
    if isinstance(core, GraphQLUnionType):
        return " ".join(["__typename", *_alternatives(schema, core)])
    names = _scalars(core)
    if not set(names) - {"clientMutationId"}:
        names += [
            f"{name} {{ {' '.join(inner)} }}"
            for name, field in _plain_fields(core).items()
            if not node_type(field.type) and (inner := _scalars(field.type))
        ]
    return " ".join(names) or "__typename"


def _plain_fields(type_: GraphQLType) -> dict[str, GraphQLField]:
    return {
        name: field
        for name, field in fields_of(type_).items()
        if field.deprecation_reason is None and not any(map(is_required_argument, field.args.values()))
    }


def _scalars(type_: GraphQLType) -> list[str]:
    return [name for name, field in _plain_fields(type_).items() if is_leaf_type(named(field.type))]


def _alternatives(schema: GraphQLSchema, union: GraphQLUnionType) -> Iterator[str]:
    """A fragment with the scalars of each member of a union.

    One name cannot be selected with two types, so the first member that has it decides.
    """
    types: dict[str, str] = {}
    for member in schema.get_possible_types(union):
        written = {name: str(member.fields[name].type) for name in _scalars(member)}
        if names := [name for name, type_ in written.items() if types.setdefault(name, type_) == type_]:
            yield f"... on {member.name} {{ {' '.join(names)} }}"


def selects_nodes(connection: GraphQLType, selection: SelectionSetNode) -> bool:
    """Whether a selection on a connection names the fields of its items, and not its own."""
    own = fields_of(connection)
    return bool(node_type(connection)) and not any(each.name.value in own for each in children(selection))


def through_nodes(connection: GraphQLType, selection: SelectionSetNode) -> SelectionSetNode:
    """The connection's selection, given that of its items."""
    for name in ("nodes",) if "nodes" in fields_of(connection) else ("node", "edges"):
        selection = SelectionSetNode(
            selections=(FieldNode(name=NameNode(value=name), selection_set=selection),)
        )
    return with_page_info(selection)


def with_page_info(selection: SelectionSetNode | None) -> SelectionSetNode:
    """The selection with `pageInfo` added. If it had that already, GraphQL merges the two."""
    needed = parse_selection(_PAGE_INFO).selections
    others = (each for each in (selection.selections if selection else ()) if each not in needed)
    return SelectionSetNode(selections=(*others, *needed))


def connections_in(selected: Selected) -> Iterator[Selected]:
    """The outermost connections in a selection.

    One inside a list has a cursor for each item, so is left out.
    """
    if node_type(selected.field.type):
        yield selected
    elif not is_list(selected.field.type):
        fields = fields_of(selected.field.type)
        for child in children(selected.nodes[-1].selection_set):
            if field := fields.get(child.name.value):
                yield from connections_in(Selected((*selected.nodes, child), field))


def with_variables(node: FieldNode, variables: Mapping[str, str]) -> FieldNode:
    """The field, with each of these arguments set to the variable that is named for it."""
    kept = [each for each in node.arguments or () if each.name.value not in variables]
    added = [
        ArgumentNode(name=NameNode(value=name), value=VariableNode(name=NameNode(value=variable)))
        for name, variable in variables.items()
    ]
    return replace(node, arguments=(*kept, *added))


def with_last(nodes: tuple[FieldNode, ...], last: FieldNode) -> FieldNode:
    """The first of a chain of nested fields, with the last one replaced."""
    if len(nodes) == 1:
        return last
    siblings = cast(Any, nodes[0].selection_set).selections
    changed = tuple(with_last(nodes[1:], last) if each is nodes[1] else each for each in siblings)
    return replace(nodes[0], selection_set=SelectionSetNode(selections=changed))
