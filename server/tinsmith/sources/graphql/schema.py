"""Reads a schema, as SDL or as an introspection result, and answers small questions about its types."""

from dataclasses import dataclass
from typing import Any

from graphql import (
    GraphQLError,
    GraphQLField,
    GraphQLInterfaceType,
    GraphQLNamedType,
    GraphQLObjectType,
    GraphQLSchema,
    GraphQLType,
    Source,
    build_ast_schema,
    build_client_schema,
    concat_ast,
    get_named_type,
    get_nullable_type,
    is_list_type,
    parse,
)
from graphql.language import ObjectTypeDefinitionNode, ObjectTypeExtensionNode

from tinsmith.errors import pasting_hint
from tinsmith.sources.openapi.nodes import clip, mapping
from tinsmith.sources.openapi.parsing import decode, parse_json, too_large, unreadable

MAX_SDL_BYTES = 16 << 20
"""Ten times GitHub's. The parser is in Python, and takes about a second for each megabyte."""
_WHOLE_SCHEMA = "Give the whole schema in one file, or add the API by its URL."


@dataclass(frozen=True, slots=True)
class Root:
    """A field of Query or Mutation."""

    kind: str
    """query or mutation."""
    parent: GraphQLObjectType
    name: str

    @property
    def field(self) -> GraphQLField:
        return fields_of(self.parent)[self.name]


def from_sdl(file: str, source: bytes) -> GraphQLSchema:
    """Parse a schema. Flaws that do not hinder reading pass, such as an undeclared directive."""
    if len(source) > MAX_SDL_BYTES:
        raise too_large(file, f"{MAX_SDL_BYTES >> 20} MB of GraphQL")
    text = decode(file, source)
    try:
        document = parse(Source(text), no_location=True)
        # A federated service extends types that only the gateway defines.
        nodes = document.definitions
        extended = {each.name.value for each in nodes if isinstance(each, ObjectTypeExtensionNode)}
        extended -= {each.name.value for each in nodes if isinstance(each, ObjectTypeDefinitionNode)}
        bases = [parse(f"type {name}") for name in sorted(extended)]
        schema = build_ast_schema(concat_ast([*bases, document]), assume_valid=True)
    except GraphQLError as error:
        line = error.locations[0].line if error.locations else None
        hint = pasting_hint(text, line) if line else _WHOLE_SCHEMA
        raise unreadable(file, f"not valid GraphQL: {clip(error.message, 300)}", line, hint) from None
    except TypeError as error:
        raise unreadable(file, f"not a whole schema: {clip(str(error), 300)}", None, _WHOLE_SCHEMA) from None
    except RecursionError:
        raise unreadable(file, "it is nested too deeply") from None
    if not (schema.query_type or schema.mutation_type):
        raise unreadable(file, "it has no Query or Mutation type, so it is not a schema", 1, _WHOLE_SCHEMA)
    return schema


def from_introspection(file: str, source: bytes) -> GraphQLSchema:
    result: Any = mapping(parse_json(file, source))
    try:
        return build_client_schema(result.get("data") or result, assume_valid=True)
    except (GraphQLError, TypeError, LookupError, AttributeError, ValueError, RecursionError) as error:
        raise unreadable(file, f"not a whole introspection result: {clip(str(error), 300)}") from None


def roots_of(schema: GraphQLSchema) -> dict[str, Root]:
    """The queries and mutations, by operation id. A mutation with a query's name is `mutation.name`."""
    roots: dict[str, Root] = {}
    for kind, parent in (("query", schema.query_type), ("mutation", schema.mutation_type)):
        for name in fields_of(parent):
            assert parent
            roots[f"{kind}.{name}" if name in roots else name] = Root(kind, parent, name)
    return roots


def named(type_: GraphQLType) -> GraphQLNamedType:
    return get_named_type(type_)


def fields_of(type_: GraphQLType | None) -> dict[str, GraphQLField]:
    """The fields that can be selected of a type, if it has any."""
    core = get_named_type(type_)
    return core.fields if isinstance(core, GraphQLObjectType | GraphQLInterfaceType) else {}


def is_list(type_: Any) -> bool:
    return is_list_type(get_nullable_type(type_))


def node_type(type_: GraphQLType) -> GraphQLNamedType | None:
    """What a Relay connection lists. None for any other type."""
    fields = fields_of(type_)
    if "pageInfo" not in fields or is_list(type_):
        return None
    edge = fields_of(fields["edges"].type) if "edges" in fields else {}
    node = fields.get("nodes") or edge.get("node")
    return named(node.type) if node else None
