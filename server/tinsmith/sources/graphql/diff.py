"""What changed between two schemas. A change belongs to a type, and touches whichever query uses it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from graphql import (
    GraphQLEnumType,
    GraphQLInputObjectType,
    GraphQLNamedType,
    GraphQLSchema,
    GraphQLUnionType,
    is_list_type,
    is_non_null_type,
    is_required_argument,
)

from tinsmith.sources.graphql.cards import default_of
from tinsmith.sources.graphql.schema import fields_of


@dataclass(frozen=True, slots=True)
class SchemaChange:
    used: str
    """The coordinate that a query must use to be touched. For a new requirement, that is its owner."""
    sentence: str
    breaking: bool


def diff_schemas(old: GraphQLSchema, new: GraphQLSchema) -> Iterator[SchemaChange]:
    for name, before in old.type_map.items():
        after = new.type_map.get(name)
        if name.startswith("__"):
            continue
        if type(after) is not type(before):
            # Its members go with it, and a query may use those without naming the type.
            yield SchemaChange(
                name, f"The type `{name}` {'is now of another kind' if after else 'was removed'}.", True
            )
        if after:
            yield from _members(name, before, after)


def _members(owner: str, before: GraphQLNamedType, after: GraphQLNamedType) -> Iterator[SchemaChange]:
    if isinstance(before, GraphQLInputObjectType) and isinstance(after, GraphQLInputObjectType):
        yield from _inputs("input field", owner, f"{owner}.{{}}", before.fields, after.fields)
    elif isinstance(before, GraphQLEnumType) and isinstance(after, GraphQLEnumType):
        for value in before.values | after.values:
            if value not in after.values:
                yield SchemaChange(f"{owner}.{value}", f"`{owner}` can no longer be {value}.", True)
            elif value not in before.values:
                yield SchemaChange(owner, f"`{owner}` can now also be {value}.", False)
    elif isinstance(before, GraphQLUnionType) and isinstance(after, GraphQLUnionType):
        for gone in sorted({each.name for each in before.types} - {each.name for each in after.types}):
            yield SchemaChange(gone, f"`{owner}` can no longer be a {gone}.", True)
    else:
        yield from _fields(owner, fields_of(before), fields_of(after))


def _fields(owner: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[SchemaChange]:
    for name in {**old, **new}:
        before, after, at = old.get(name), new.get(name), f"{owner}.{name}"
        if not (before and after):
            yield SchemaChange(at, f"The field `{at}` was {'removed' if before else 'added'}.", bool(before))
            continue
        if str(before.type) != str(after.type):
            sentence = f"The field `{at}` changed type from {before.type} to {after.type}."
            yield SchemaChange(at, sentence, not _holds(before.type, after.type))
        if after.deprecation_reason is not None and before.deprecation_reason is None:
            yield SchemaChange(at, f"The field `{at}` is now deprecated.", False)
        yield from _inputs("argument", at, f"{at}({{}}:)", before.args, after.args)


def _inputs(
    noun: str, owner: str, spelling: str, old: Mapping[str, Any], new: Mapping[str, Any]
) -> Iterator[SchemaChange]:
    for name in {**old, **new}:
        before, after, at = old.get(name), new.get(name), spelling.format(name)
        title = f"The {noun} `{at}`"
        if not after:
            yield SchemaChange(at, f"{title} was removed.", True)
        elif not before:
            required = is_required_argument(after)
            yield SchemaChange(
                owner if required else at, f"{title} was added{', and is required' * required}.", required
            )
        else:
            if is_required_argument(after) and not is_required_argument(before):
                yield SchemaChange(owner, f"{title} is now required.", True)
            elif str(before.type) != str(after.type):
                sentence = f"{title} changed type from {before.type} to {after.type}."
                yield SchemaChange(at, sentence, not _holds(after.type, before.type))
            if (default := default_of(after)) and default != default_of(before):
                yield SchemaChange(owner, f"{title} now defaults to {default}.", False)


def _holds(wide: Any, narrow: Any) -> bool:
    """Whether each value of one type is a value of the other. They are from two schemas, so names decide."""
    if is_non_null_type(narrow):
        return _holds(wide.of_type if is_non_null_type(wide) else wide, narrow.of_type)
    if is_list_type(wide) and is_list_type(narrow):
        return _holds(wide.of_type, narrow.of_type)
    return str(wide) == str(narrow)
