"""What a GraphQL request could run. It needs no schema, and imports graphql-core on first use."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

from tinsmith.sources.messages import Invoked, Message, NamedCall, plain_arguments, unique_keys

if TYPE_CHECKING:
    from graphql.language import ArgumentNode, DocumentNode, FieldNode, ObjectFieldNode

MAX_BODY_BYTES = 1 << 20
MAX_TOKENS = 20_000
_KNOWN_KEYS = {"query", "variables", "operationName"}


@dataclass(frozen=True, slots=True)
class GraphqlQuery:
    document: "DocumentNode"
    variables: dict[str, Any]
    operation_name: str | None
    has_sure_variables: bool = True
    """False if the URL gives some too, which a server may prefer."""


def queries_in(message: Message) -> list[GraphqlQuery] | None:
    """The queries in a request. None where we cannot tell what the server would run."""
    from graphql import GraphQLError, parse

    try:
        return [
            GraphqlQuery(
                parse(call["query"], no_location=True, max_tokens=MAX_TOKENS),
                call["variables"] if isinstance(call.get("variables"), dict) else {},
                call.get("operationName"),
                "variables" not in dict(parse_qsl(message.query)),
            )
            for call in _calls(message)
        ]
    except (ValueError, RecursionError, GraphQLError):
        return None


def invoked_by(queries: list[GraphqlQuery] | None) -> Invoked:
    """What the queries run: their mutations if they have any, and otherwise their fields of Query."""
    found = [root_fields(query.document, "mutation") for query in queries or ()]
    calls = [
        _call(field, query)
        for query, fields in zip(queries or (), found, strict=True)
        for field in fields or ()
    ]
    names = [name for name, _ in calls] or [
        field.name.value for query in queries or () for field in root_fields(query.document, "query") or ()
    ]
    writes = None if queries is None or [] in found else frozenset(name for name, _ in calls)
    return Invoked(tuple(dict.fromkeys(names)), writes, calls=frozenset(calls))


def arguments_of(queries: list[GraphqlQuery] | None) -> dict[str, Any] | None:
    """The arguments of a request for one field. None if they and its selection do not tell all of it.

    The selection comes with them, since a field inside a mutation can change things too.
    """
    from graphql import language, print_ast

    match queries:
        case [GraphqlQuery(language.DocumentNode(definitions=[definition]), variables, _, True)]:
            if not isinstance(definition, language.OperationDefinitionNode):
                return None
        case _:
            return None
    match definition.selection_set.selections:
        case [language.FieldNode() as field] if not (field.directives or definition.directives):
            selection = print_ast(field.selection_set)[1:-1] if field.selection_set else ""
        case _:
            return None
    try:
        given = _values(field.arguments or (), variables)
        json.dumps(given)  # it refuses the value of a variable that was not given
    except (ValueError, TypeError, RecursionError):
        return None
    if "$" in selection:
        return None
    return given | ({"(selection)": " ".join(selection.split())} if selection else {})


def _call(field: "FieldNode", query: GraphqlQuery) -> NamedCall:
    try:
        given = _values(field.arguments or (), query.variables if query.has_sure_variables else {})
    except (ValueError, RecursionError):
        given = {}
    return field.name.value, plain_arguments(given)


def _values(nodes: Iterable["ArgumentNode | ObjectFieldNode"], variables: dict[str, Any]) -> dict[str, Any]:
    from graphql import ObjectValueNode, value_from_ast_untyped

    def value(node: Any) -> Any:
        if isinstance(node, ObjectValueNode):
            return _values(node.fields, variables)
        return value_from_ast_untyped(node, variables)

    return unique_keys([(node.name.value, value(node.value)) for node in nodes])


def root_fields(document: "DocumentNode", kind: str) -> "list[FieldNode] | None":
    """The top fields of every operation of this kind, whichever `operationName` picks.

    None if there is none.
    """
    from graphql import language

    fragments: dict[str, list[language.SelectionNode]] = {}
    pending: list[language.SelectionNode] = []
    for node in document.definitions:
        if isinstance(node, language.FragmentDefinitionNode):
            fragments.setdefault(node.name.value, []).extend(node.selection_set.selections)
        elif isinstance(node, language.OperationDefinitionNode) and node.operation.value == kind:
            pending += node.selection_set.selections
    fields = []
    for selection in pending:  # it grows on the way
        match selection:
            case language.FieldNode():
                fields.append(selection)
            case language.InlineFragmentNode(selection_set=inner):
                pending += inner.selections
            case language.FragmentSpreadNode(name=name):
                pending += fragments.pop(name.value, [])
    return fields if pending else None


def _calls(message: Message) -> list[dict[str, Any]]:
    """The calls in the URL and in the body. Servers differ on which of the two wins, so both count."""
    if message.method not in ("GET", "POST") or len(message.body) > MAX_BODY_BYTES:
        raise ValueError("not a GraphQL request")
    in_url = unique_keys(parse_qsl(message.query))
    calls: list[Any] = [in_url] if in_url.keys() & {"query", "extensions"} or not message.body else []
    if message.media_type == "application/graphql":
        calls.append({"query": message.body.decode()})
    elif message.body and message.media_type in ("application/json", "text/plain"):
        parsed = json.loads(message.body, object_pairs_hook=unique_keys)
        calls += parsed if isinstance(parsed, list) else [parsed]
    elif message.body:
        raise ValueError("a form can be read in more than one way")
    for call in calls:
        # Any other key may name a persisted operation, whose text we never see.
        if not isinstance(call, dict) or call.keys() - _KNOWN_KEYS or not isinstance(call.get("query"), str):
            raise ValueError("not a plain GraphQL call")
    return calls
