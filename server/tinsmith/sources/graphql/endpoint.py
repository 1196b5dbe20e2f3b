"""A field as code calls it: from arguments and a selection to a query, and from the answer to its value."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from graphql import (
    GraphQLInputObjectType,
    GraphQLSchema,
    is_leaf_type,
    is_required_argument,
    parse_value,
    print_ast,
    strip_ignored_characters,
    value_from_ast_untyped,
)
from graphql.language import ArgumentNode, FieldNode, NameNode

from tinsmith.errors import Invalid
from tinsmith.sources.endpoint import ApiRequest, PagingFacts, Unwrapped
from tinsmith.sources.graphql import selections
from tinsmith.sources.graphql.schema import Root, named, node_type
from tinsmith.sources.graphql.selections import Selected
from tinsmith.sources.graphql.usage import advise, variables_in
from tinsmith.sources.messages import Message
from tinsmith.sources.openapi.model import Operation
from tinsmith.sources.openapi.nodes import clip, mapping, sequence, text
from tinsmith.sources.openapi.spec import Spec
from tinsmith.sources.single_url import SingleUrlEndpoint

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_JSON_TYPES = {"Int": "integer", "Float": "number", "Boolean": "boolean"}
_ERRORS_QUOTED = 3


@dataclass(frozen=True, slots=True)
class _Call:
    values: dict[str, Any]
    headers: dict[str, str]
    listed: Selected
    """For `.all`, the connection to turn, if there is one. Otherwise the operation's own field."""
    gives_nodes: bool
    """Code selected the fields of a connection's items, so it gets the items."""


class GraphqlEndpoint(SingleUrlEndpoint):
    def __init__(
        self,
        spec: Spec,
        operation: Operation,
        schema: GraphQLSchema,
        root: Root,
        *,
        turns_pages: bool = False,
    ) -> None:
        super().__init__(spec, operation)
        self._operation = operation
        self._schema = schema
        self._root = root
        self._turns_pages = turns_pages

    def listing(self) -> "GraphqlEndpoint":
        return GraphqlEndpoint(self._spec, self._operation, self._schema, self._root, turns_pages=True)

    def request(self, arguments: Sequence[Any], paging: Mapping[str, Any]) -> ApiRequest:
        call, root = self._call(arguments), self._root
        listed, prefix = call.listed, "page_" if len(call.listed.nodes) > 1 else ""
        last = selections.with_variables(listed.nodes[-1], {name: prefix + name for name in paging})
        if self._turns_pages and node_type(listed.field.type):
            last = replace(last, selection_set=selections.with_page_info(last.selection_set))
        values = call.values | {prefix + name: value for name, value in paging.items()}
        known = {name: name for name in root.field.args if name in values}
        field = selections.with_variables(selections.with_last(listed.nodes, last), known)
        types = variables_in(self._schema, root.kind, field)
        # A variable needs a type, so an argument that the schema lacks is written into the query.
        unknown = [name for name in values if name not in types and values[name] is not None]
        written = (
            ArgumentNode(name=NameNode(value=_name(n)), value=parse_value(_literal(values[n])))
            for n in unknown
        )
        field = replace(field, arguments=(*(field.arguments or ()), *written))
        declared = " ".join(f"${name}: {type_}" for name, type_ in types.items())
        query = strip_ignored_characters(
            f"{root.kind} {declared and f'({declared})'} {{ {print_ast(field)} }}"
        )
        body = {"query": query, "variables": {name: values[name] for name in types if name in values}}
        return self._post(body, call.headers, [self._doubt(name, self._argument_names) for name in unknown])

    def paging_facts(self, arguments: Sequence[Any]) -> PagingFacts:
        call = self._call(arguments)
        nodes, field = call.listed.nodes, call.listed.field
        written = {each.name.value: each.value for each in nodes[-1].arguments or ()}
        given = {name: value_from_ast_untyped(value, call.values) for name, value in written.items()}
        given = {
            name: value for name, value in (given if nodes[1:] else call.values).items() if value is not None
        }
        declared = {
            name: _JSON_TYPES.get(named(each.type).name, "string") for name, each in field.args.items()
        }
        if not node_type(field.type):
            return PagingFacts(declared, given)
        if given.keys() & {"last", "before"}:
            raise Invalid("bad_arguments", ".all reads forwards, so it takes neither `last` nor `before`.")
        return PagingFacts({name: declared[name] for name in ("first", "after") if name in declared}, given)

    def unwrap(self, arguments: Sequence[Any], document: Any) -> Unwrapped:
        call, answer = self._call(arguments), mapping(document)
        path = ("data", *call.listed.path)
        if answer.get("errors") or not isinstance(answer.get("data"), dict):
            return Unwrapped(path[:2], failure=_said(answer.get("errors")) or "no data")
        parts = {each.name.value: each for each in selections.children(call.listed.nodes[-1].selection_set)}
        in_edges = selections.children(parts["edges"].selection_set) if "edges" in parts else []
        only_nodes = "nodes" not in parts and {*map(selections.key_of, in_edges)} - {"cursor"} == {"node"}
        if self._turns_pages:
            return Unwrapped(path, "node" if only_nodes and node_type(call.listed.field.type) else "")
        if call.gives_nodes:
            return Unwrapped((*path, "edges"), "node") if only_nodes else Unwrapped((*path, "nodes"))
        return Unwrapped(path)

    def advise(self, request: ApiRequest, status: int) -> list[str]:
        return advise(self._schema, Message(request.method, request.url, request.body))

    @property
    def _argument_names(self) -> list[str]:
        """The arguments' names, and their fields', since code often leaves out the `input` around those."""
        arguments = self._root.field.args
        inputs = {name: named(each.type) for name, each in arguments.items()}
        objects = {name: each for name, each in inputs.items() if isinstance(each, GraphQLInputObjectType)}
        return [*arguments, *(f"{name}.{field}" for name, each in objects.items() for field in each.fields)]

    def _call(self, arguments: Sequence[Any]) -> _Call:
        field = self._root.field
        first, *rest = [None, *arguments] if not arguments or isinstance(arguments[0], str) else arguments
        values = self._named(first, (name for name, each in field.args.items() if is_required_argument(each)))
        written = str(rest.pop(0)) if rest and isinstance(rest[0], str) else ""
        selection, gives_nodes = None, False
        if not is_leaf_type(named(field.type)):
            written = written.strip() or selections.scalar_selection(
                self._schema, node_type(field.type) or field.type
            )
            selection = selections.parse_selection(written)
            if gives_nodes := selections.selects_nodes(field.type, selection):
                selection = selections.through_nodes(field.type, selection)
        own = Selected((FieldNode(name=NameNode(value=self._root.name), selection_set=selection),), field)
        return _Call(values, self._headers(rest), self._listed(own), gives_nodes)

    def _listed(self, own: Selected) -> Selected:
        if not self._turns_pages:
            return own
        if self._root.kind == "mutation":
            raise Invalid(
                "not_a_list", f"{self.name} is a mutation, which .all would run again for each page."
            )
        found = list(selections.connections_in(own))
        if len(found) > 1:
            paths = ", ".join(".".join(each.path) for each in found)
            message = f"The selection has several connections, and .all turns one: {paths}."
            raise Invalid("not_a_list", message, "Make a call for each.")
        return found[0] if found else own


def _said(errors: Any) -> str:
    listed = sequence(errors) or [errors] * bool(errors)
    messages = [text(mapping(each).get("message")) or json.dumps(each) for each in listed[:_ERRORS_QUOTED]]
    more = [f"and {len(listed) - _ERRORS_QUOTED} more"] if listed[_ERRORS_QUOTED:] else []
    return "; ".join([*(clip(each, 300) for each in messages), *more])


def _name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise Invalid("bad_arguments", f"{clip(name, 60)!r} cannot be a name in GraphQL.")
    return name


def _literal(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + " ".join(f"{_name(name)}: {_literal(inner)}" for name, inner in value.items()) + "}"
    if isinstance(value, list):
        return f"[{' '.join(map(_literal, value))}]"
    return json.dumps(value, ensure_ascii=False, default=lambda _: None)
