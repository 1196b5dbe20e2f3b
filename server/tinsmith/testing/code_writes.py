"""The writes that a tool's code spells out and its tests never make, such as the update of an upsert.

This reads the source, so it is a lead for the reviewer, and grants or refuses nothing.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from tree_sitter import Node

from tinsmith.egress.overlap import spelled
from tinsmith.egress.rules import ANY_METHOD, WRITE_METHODS, Rule, parse_rule, split_field
from tinsmith.errors import TinsmithError
from tinsmith.library.extract import Extractor
from tinsmith.sources.openapi.model import Operation
from tinsmith.sources.openapi.spec import Spec
from tinsmith.testing.computed_methods import computed_fetches, field_text
from tinsmith.testing.report import Use
from tinsmith.workspace.catalog import Catalog
from tinsmith.workspace.release import UsedOperation
from tinsmith_sandbox import HostError
from tinsmith_sandbox.syntax import parse, text_of, within

Made = Sequence[Use | UsedOperation]
"""The requests that a tool's tests saw it make."""
_COMPUTED = "{method}"
_VALUE = "{…}"
"""In a URL, whatever the code works out when it runs."""
_HANDING_ON = ("ternary_expression", "parenthesized_expression", "pair", "object", "arguments")
_TEXTS = ("string", "template_string")
_PROPERTIES = ("property_identifier", "shorthand_property_identifier_pattern", "string_fragment")
_DEEPEST_NAME = 4


@dataclass(frozen=True)
class Mentions:
    """The requests that one tool's code spells out."""

    requests: set[tuple[str, str]]
    """A method that may write, and the path, which is empty where the code does not show it."""
    operations: set[tuple[str, str]]
    """A spec and an operation, as code names them."""

    def unmade_writes(self, catalog: Catalog, made: Made, granted: Sequence[Rule]) -> list[str]:
        """The writes that a tool's code has and no test makes, each as a method and a path.

        One that is `granted` would not wait for a person, and is left out.
        """
        found = self.unmade_requests(made)
        for spec, operation in self.unmade_operations(catalog, made):
            if operation.method in WRITE_METHODS and not operation.action:
                start = urlsplit(spec.url(operation)).path if operation.path.startswith("#") else ""
                found.add((operation.method, start + operation.path))
        return sorted(" ".join(each).strip() for each in _fitting_none(found, granted))

    def unmade_requests(self, made: Made) -> set[tuple[str, str]]:
        rules = [parse_rule(f"{use.method} {use.rule.partition(' ')[2]}") for use in made]
        return _fitting_none(self.requests, rules)

    def unmade_operations(self, catalog: Catalog, made: Made) -> Iterator[tuple[Spec, Operation]]:
        known = {(use.spec, use.operation) for use in made}
        for spec_name, name in self.operations:
            with suppress(TinsmithError):  # code may have an `api` of its own
                spec = catalog.spec(catalog.spec_in_code(spec_name))
                operation = spec.api.operations_by_name.get(name)
                if operation and (spec.name, operation.id) not in known:
                    yield spec, operation


def mentions_in(code: str, tool: str) -> Mentions:
    """The writes that some code spells out. `code` is that of a tool and its helpers."""
    try:
        nodes = list(within(parse(code.encode())))
    except HostError:  # too large to parse
        nodes = []
    return Mentions(set(_requests(nodes, tool)), set(_operations(nodes)))


def mentions_by_tool(sources: Mapping[str, str], tools: Iterable[str]) -> dict[str, Mentions]:
    extractor = Extractor(sources)
    return {tool: mentions_in(extractor.logic(tool), tool) for tool in tools}


def _fitting_none(requests: set[tuple[str, str]], rules: Sequence[Rule]) -> set[tuple[str, str]]:
    return {each for each in requests if not any(_fits(*each, rule) for rule in rules)}


def _fits(method: str, path: str, rule: Rule) -> bool:
    """Whether the rule may be for this request. A value in the path may hold slashes."""
    path, _, name = path.partition("#")
    names = {split_field(field)[0] for field in rule.fields}
    methods = WRITE_METHODS if method == _COMPUTED else [method]
    if rule.method not in (*methods, ANY_METHOD) or (name and names and name not in names):
        return False
    known = "/" + spelled(rule).partition("#")[0].split("//")[-1].partition("/")[2]
    pattern = ".+".join(map(re.escape, re.split(r"\{[^{}]*\}", path)))
    if rule.path is None or "**" in known or re.search(f"{pattern}/?$", known):
        return True
    # Or the code names one record, where the rule has a star.
    pairs = list(zip(path.split("/")[:0:-1], known.split("/")[::-1], strict=False))
    return any(a == b for a, b in pairs) and all(a == b or b == "*" or "{" in a for a, b in pairs)


def _operations(nodes: list[Node]) -> Iterator[tuple[str, str]]:
    for node in nodes:
        if node.type == "identifier" and node.text == b"api" and (spec := _member_of(node)) and node.parent:
            if operation := _member_of(node.parent):
                yield spec, operation
            else:  # the spec is given a name or taken apart, so any property may be one of its operations
                yield from ((spec, text_of(each)) for each in nodes if each.type in _PROPERTIES)


def _member_of(node: Node) -> str | None:
    """The `name` of `node.name` or `node["name"]`."""
    parent = node.parent
    if parent is None or parent.child_by_field_name("object") != node:
        return None
    index = parent.child_by_field_name("index")
    name = index if index and index.type == "string" else parent.child_by_field_name("property")
    return text_of(name).strip("\"'") if name else None


def _requests(nodes: list[Node], tool: str) -> Iterator[tuple[str, str]]:
    values: dict[str, list[Node]] = {}
    for node in nodes:
        if node.type == "variable_declarator" and (value := node.child_by_field_name("value")):
            values.setdefault(field_text(node, "name"), []).append(value)
    yield from ((_COMPUTED, _path_in(call, values)) for call in computed_fetches(nodes, tool))
    members = {field_text(node, "property") for node in nodes if node.type == "member_expression"}
    for node in nodes:
        if node.type == "call_expression":  # post("/issues"), or client.post("/issues")
            method = field_text(node, "function").rpartition(".")[2].upper()
            if method in WRITE_METHODS and (path := _path_in(node, values)):
                yield method, path
        elif node.type in _TEXTS and (method := text_of(node)[1:-1].upper()) in WRITE_METHODS:
            holder, is_named = _holder_of(node)
            path = _path_in(holder, values) if holder.type in ("call_expression", "new_expression") else ""
            if (is_named or (path and text_of(node).isupper())) and not _is_in_unused_method(node, members):
                yield method, path


def _holder_of(node: Node) -> tuple[Node, bool]:
    """The call or declaration that a value is handed to, and whether it goes by the name `method`."""
    is_named = False
    while node.parent:
        node = node.parent
        is_named |= (
            "method"
            in (field_text(node, "key") or field_text(node, "name") or field_text(node, "left")).lower()
        )
        if node.type not in _HANDING_ON:
            break
    return node, is_named and node.type != "binary_expression"


def _is_in_unused_method(node: Node, members: set[str]) -> bool:
    """Whether a node is in a method that the tool's code never names.

    An object of helpers is cut out whole, though a tool that only reads never calls its `post`.
    """
    while node.parent:
        inner, node = node, node.parent
        is_method = node.type == "method_definition" or (node.type == "pair" and "function" in inner.type)
        if is_method and (field_text(node, "name") or field_text(node, "key")) not in {
            *members,
            "constructor",
        }:
            return True
    return False


def _path_in(call: Node, values: dict[str, list[Node]]) -> str:
    """The path in the first of a call's arguments that looks like a URL."""
    arguments = call.child_by_field_name("arguments")
    for argument in arguments.named_children if arguments else ():
        url = re.sub(r"^\w+://[^/]*|\?.*", "", _text(argument, values), flags=re.DOTALL)
        if "/" in url and not re.search(r"\s", url):
            return url[url.index("/") :].rstrip("/")
    return ""


def _text(node: Node, values: dict[str, list[Node]], depth: int = 0) -> str:
    """As much of a string as the source shows."""
    if node.type == "string_fragment":
        return text_of(node)
    if (
        node.type == "identifier"
        and len(given := values.get(text_of(node), [])) == 1
        and depth < _DEEPEST_NAME
    ):
        text = _text(given[0], values, depth + 1)
        return text if "/" in text else _VALUE
    if node.type in (*_TEXTS, "template_substitution") or field_text(node, "operator") == "+":
        return "".join(_text(child, values, depth) for child in node.named_children)
    return _VALUE
