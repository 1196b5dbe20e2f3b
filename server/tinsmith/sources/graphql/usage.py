"""Holds a query against the schema: the types of its variables, what it uses, and what is wrong with it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from graphql import (
    FieldsOnCorrectTypeRule,
    GraphQLEnumType,
    GraphQLInputObjectType,
    GraphQLSchema,
    GraphQLType,
    KnownArgumentNamesRule,
    KnownTypeNamesRule,
    OperationType,
    PossibleFragmentSpreadsRule,
    ProvidedRequiredArgumentsRule,
    ScalarLeafsRule,
    TypeInfo,
    TypeInfoVisitor,
    Visitor,
    is_leaf_type,
    type_from_ast,
    validate,
    value_from_ast_untyped,
    visit,
)
from graphql.language import (
    ArgumentNode,
    FieldNode,
    NamedTypeNode,
    OperationDefinitionNode,
    SelectionSetNode,
    VariableNode,
)

from tinsmith.errors import did_you_mean
from tinsmith.sources.graphql.requests import GraphqlQuery, queries_in
from tinsmith.sources.graphql.schema import named
from tinsmith.sources.messages import Message
from tinsmith.sources.openapi.nodes import clip

_MAX_ADVICE = 5
# The other rules quote values, which may be secret.
_RULES = [
    FieldsOnCorrectTypeRule,
    KnownArgumentNamesRule,
    KnownTypeNamesRule,
    PossibleFragmentSpreadsRule,
    ProvidedRequiredArgumentsRule,
    ScalarLeafsRule,
]


class _Usage(Visitor):
    """Collects coordinates, such as `Type`, `Type.field`, `Type.field(argument:)` and `Enum.VALUE`."""

    def __init__(self, schema: GraphQLSchema, variables: dict[str, Any]) -> None:
        super().__init__()
        self.info = TypeInfo(schema)
        self.values = variables
        self.coordinates: set[str] = set()
        self.variables: dict[str, str] = {}
        self._field = ""

    def enter_field(self, node: FieldNode, *_: Any) -> None:
        parent, type_ = self.info.get_parent_type(), self.info.get_type()
        self._field = f"{parent.name if parent else ''}.{node.name.value}"
        self.coordinates.add(self._field)
        if type_ and is_leaf_type(named(type_)):
            self.coordinates.add(named(type_).name)

    def enter_named_type(self, node: NamedTypeNode, *_: Any) -> None:
        self.coordinates.add(node.name.value)

    def enter_argument(self, node: ArgumentNode, *_: Any) -> None:
        self.coordinates.add(f"{self._field}({node.name.value}:)")
        if type_ := self.info.get_input_type():
            self.coordinates.update(_in_value(type_, value_from_ast_untyped(node.value, self.values)))

    def enter_variable(self, node: VariableNode, *_: Any) -> None:
        if type_ := self.info.get_input_type():
            known = self.variables.get(node.name.value, "")
            self.variables[node.name.value] = known if known.endswith("!") else str(type_)


def _in_value(type_: GraphQLType, value: Any) -> Iterator[str]:
    core = named(type_)
    if isinstance(value, list):
        for item in value:
            yield from _in_value(core, item)
    elif isinstance(core, GraphQLEnumType) and isinstance(value, str):
        yield f"{core.name}.{value}"
    elif isinstance(core, GraphQLInputObjectType) and isinstance(value, dict):
        yield core.name
        for name, inner in value.items():
            yield f"{core.name}.{name}"
            yield from _in_value(core.fields[name].type, inner) if name in core.fields else ()


def variables_in(schema: GraphQLSchema, kind: str, field: FieldNode) -> dict[str, str]:
    """The type of each variable under a field of Query or Mutation, by where it is used."""
    usage = _Usage(schema, {})
    operation = OperationDefinitionNode(
        operation=OperationType(kind), selection_set=SelectionSetNode(selections=(field,))
    )
    visit(operation, TypeInfoVisitor(usage.info, usage))
    return usage.variables


def coordinates_in(schema: GraphQLSchema, message: Message) -> set[str]:
    found: set[str] = set()
    for query in queries_in(message) or ():
        usage = _Usage(schema, query.variables)
        visit(query.document, TypeInfoVisitor(usage.info, usage))
        found |= usage.coordinates
    return found


def advise(schema: GraphQLSchema, message: Message) -> list[str]:
    found: list[str] = []
    for query in queries_in(message) or ():
        with suppress(RecursionError):
            found += [error.message for error in validate(schema, query.document, _RULES, 100)]
            found += _unknown_in_variables(schema, query)
    return [f"By the schema: {clip(each, 300)}" for each in dict.fromkeys(found)][:_MAX_ADVICE]


def _unknown_in_variables(schema: GraphQLSchema, query: GraphqlQuery) -> Iterator[str]:
    operations = (each for each in query.document.definitions if isinstance(each, OperationDefinitionNode))
    for definition in (each for operation in operations for each in operation.variable_definitions or ()):
        type_ = type_from_ast(schema, definition.type)
        for coordinate in (
            _in_value(type_, query.variables.get(definition.variable.name.value)) if type_ else ()
        ):
            owner, _, name = coordinate.partition(".")
            match schema.get_type(owner):
                case GraphQLInputObjectType(fields=fields) if name and name not in fields:
                    nearest = did_you_mean(name, fields) or ""
                    yield f"{owner} has no field {clip(name, 60)!r}. {nearest}".strip()
                case GraphQLEnumType(values=values) if name not in values:
                    yield f"{owner} is one of {', '.join(values)}."
