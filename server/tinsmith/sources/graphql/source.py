"""A schema behind the protocol of every source."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial

from graphql import GraphQLSchema, is_specified_scalar_type

from tinsmith.digests import digest_of
from tinsmith.sources.graphql import cards, rehearsal, usage
from tinsmith.sources.graphql.diff import diff_schemas
from tinsmith.sources.graphql.endpoint import GraphqlEndpoint
from tinsmith.sources.graphql.requests import arguments_of, invoked_by, queries_in
from tinsmith.sources.graphql.schema import Root, fields_of, is_list, named, node_type, roots_of
from tinsmith.sources.messages import ANY_QUERY, Invoked, Message, WholeResponse
from tinsmith.sources.names import names_word
from tinsmith.sources.openapi.diff import OperationChange, diff_specs
from tinsmith.sources.openapi.model import Operation
from tinsmith.sources.openapi.nodes import Node
from tinsmith.sources.openapi.signatures import SignatureWriter
from tinsmith.sources.openapi.spec import Spec
from tinsmith.sources.single_url import SingleUrlApi, described, named_operation


class GraphqlApi(SingleUrlApi):
    usual_path = "/graphql"

    def __init__(self, schema: GraphQLSchema, source: bytes) -> None:
        self.schema = schema
        self.roots = roots_of(schema)
        self._ids = {(root.kind, root.name): key for key, root in self.roots.items()}
        info = {"title": "GraphQL API", "description": schema.description}
        operations = {key: _operation(key, root) for key, root in self.roots.items()}
        super().__init__(described(info, source, digest_of(source)), operations)

    def source(self, spec: Spec) -> "GraphqlSource":
        return GraphqlSource(spec, self)

    def read(self, message: Message) -> tuple[Operation | None, Invoked] | None:
        if message.method != "POST" and not (message.method == "GET" and message.query):
            return None
        invoked = invoked_by(queries_in(message))
        kind = "mutation" if invoked.calls else "query"
        if ANY_QUERY in (invoked.writes or ()):  # a rule for this mutation would stand for every query
            invoked = replace(invoked, writes=None)
        ids = (self._ids[kind, name] for name in invoked.names if (kind, name) in self._ids)
        return next((self.operations[each] for each in ids), None), invoked

    def arguments(self, message: Message) -> Node | None:
        return arguments_of(queries_in(message))

    def advise(self, message: Message) -> list[str]:
        return usage.advise(self.schema, message)


def _operation(key: str, root: Root) -> Operation:
    field, result = root.field, named(root.field.type)
    node = node_type(field.type)
    inputs = [name for each in field.args.values() for name in getattr(named(each.type), "fields", ())]
    # What a query returns is often the best word for it, as `viewer` returns a User.
    topic = (node or result).name if root.kind == "query" else "mutation"
    operation = named_operation(key, field.description or "", topic, [*field.args, *inputs])
    operation.deprecated = field.deprecation_reason is not None
    if root.kind == "query":
        operation.action = "list" if node or is_list(field.type) else "get"
        # Most lists have no query of their own: the issues of a repository are found through `repository`.
        operation.tags += [name for name, each in fields_of(result).items() if node_type(each.type)]
    return operation


class GraphqlSource:
    def __init__(self, spec: Spec, api: GraphqlApi) -> None:
        self._spec = spec
        self._schema = api.schema
        self._roots = api.roots
        self._used: dict[Message, set[str]] = {}

    def signature(self, operation: Operation, writer: SignatureWriter) -> str:
        return cards.signature(
            self._schema, self._spec.call_name(operation), self._roots[operation.id], writer.is_asked
        )

    def card(self, operation: Operation, *, full: bool = False) -> str:
        spec, root = self._spec, self._roots[operation.id]
        text = cards.card(
            self._schema, spec.call_name(operation), root, f"@api/{spec.name}/schemas", full=full
        )
        return text if spec.base_url else f"{text}{spec.base_url_advice}\n"

    def type_pages(self) -> dict[str, Callable[[], str]]:
        return {
            name: partial(cards.type_page, self._schema, type_)
            for name, type_ in self._schema.type_map.items()
            if not name.startswith("__") and not is_specified_scalar_type(type_)
        }

    def endpoint(self, operation: Operation) -> GraphqlEndpoint:
        return GraphqlEndpoint(self._spec, operation, self._schema, self._roots[operation.id])

    def rehearse(self, operation: Operation, message: Message) -> WholeResponse:
        return rehearsal.rehearse(self._schema, message)

    def changes(self, new: Spec) -> list[OperationChange]:
        if not isinstance(new.api, GraphqlApi):
            return diff_specs(self._spec, new)
        ids = {f"{root.parent.name}.{root.name}": key for key, root in (new.api.roots | self._roots).items()}
        found = []
        for change in diff_schemas(self._schema, new.api.schema) if new.digest != self._spec.digest else ():
            subject = change.used.partition("(")[0]
            subject = ids.get(subject) or subject.partition(".")[0]
            facts = {"change": change.sentence, "breaking": change.breaking, "field": change.used}
            found.append(
                OperationChange.model_validate(
                    {"operation": subject, "method": "POST", "path": f"#{subject}"} | facts
                )
            )
        return sorted(found, key=lambda change: not change.breaking)

    def subject_of(self, change: OperationChange) -> Hashable:
        return change.operation, change.field, change.breaking

    def affects(self, change: OperationChange, operation: str | None, message: Message) -> bool:
        if change.field is None:
            return change.operation == operation
        if message not in self._used:
            self._used[message] = usage.coordinates_in(self._schema, message)
        return change.field in self._used[message]

    def seems_used(self, change: OperationChange, code: str) -> bool:
        """Whether the code names both the field and some operation.

        Only breaking changes are worth a guess.
        """
        names = (change.field or change.operation).rstrip(":)").replace("(", ".").split(".")
        return (
            change.breaking
            and all(names_word(code, name) for name in names[1:] or names)
            and any(names_word(code, root.name) for root in self._roots.values())
        )
