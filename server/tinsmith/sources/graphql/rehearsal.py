"""Answers a request by running it against the schema, with made-up values."""

import json
from typing import Any

from graphql import (
    GraphQLEnumType,
    GraphQLError,
    GraphQLResolveInfo,
    GraphQLSchema,
    execute_sync,
    is_leaf_type,
    is_non_null_type,
)

from tinsmith.sources.graphql.requests import GraphqlQuery, queries_in
from tinsmith.sources.graphql.schema import is_list, named
from tinsmith.sources.messages import Message, WholeResponse
from tinsmith.sources.openapi.rehearsal import REHEARSED

_SAMPLES: dict[str, Any] = {"Int": 1, "Float": 1.0, "Boolean": True, "DateTime": "2030-01-01T00:00:00Z"}
_JSON_TYPES: dict[str, Any] = {"Int": int, "Float": int | float, "Boolean": bool}
_MAX_FIELDS = 20_000


def rehearse(schema: GraphQLSchema, message: Message) -> WholeResponse:
    results = [_result(schema, query) for query in queries_in(message) or ()]
    document: Any = results[0] if len(results) == 1 else results or {"data": {}}
    return 200, [("content-type", "application/json"), REHEARSED], json.dumps(document).encode()


def _result(schema: GraphQLSchema, query: GraphqlQuery) -> dict[str, Any]:
    """A made-up result. It has no errors, since the real API may accept what an old schema does not."""
    made = 0

    def resolve(given: Any, info: GraphQLResolveInfo[Any], **arguments: Any) -> Any:
        nonlocal made
        if (made := made + 1) > _MAX_FIELDS:  # fragments can multiply a short query
            raise GraphQLError("too many fields")
        return _value(info, (given or {}) | _flattened(arguments))

    def first_member(_: Any, __: GraphQLResolveInfo[Any], abstract: Any) -> str:
        return schema.get_possible_types(abstract)[0].name

    result = execute_sync(
        schema,
        query.document,
        variable_values=query.variables,
        operation_name=query.operation_name,
        field_resolver=resolve,
        type_resolver=first_member,
    )
    return {"data": result.data or {}}


def _flattened(arguments: dict[str, Any]) -> dict[str, Any]:
    inner = {
        name: each for value in arguments.values() if isinstance(value, dict) for name, each in value.items()
    }
    return inner | arguments


def _value(info: GraphQLResolveInfo[Any], given: dict[str, Any]) -> Any:
    """A made-up value for a field, or the one that was sent, since an API answers a write with that."""
    type_, core = info.return_type, named(info.return_type)
    tells_of_errors = info.field_name.lower().endswith(("error", "errors"))
    if tells_of_errors and (is_list(type_) or not is_non_null_type(type_)):
        return [] if is_list(type_) else None
    value: Any = given
    if is_leaf_type(core):
        sent = given.get(info.field_name)
        if isinstance(core, GraphQLEnumType):
            value = sent if isinstance(sent, str) and sent in core.values else next(iter(core.values))
        elif isinstance(sent, _JSON_TYPES.get(core.name, str)):
            value = sent
        else:
            value = info.field_name != "hasNextPage" and _SAMPLES.get(core.name, "string")
    for _ in range(str(type_).count("[")):
        value = [value]
    return value
