"""A function's contract, from its doc comment, its TypeScript or JSDoc types, and its defaults."""

import ast
import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import tree_sitter_typescript
from tree_sitter import Language, Node

from tinsmith.library.statements import Script
from tinsmith_sandbox.syntax import parse, text_of

Schema = dict[str, Any]
_TYPESCRIPT = Language(tree_sitter_typescript.language_typescript())
_PLAIN_TYPES = ("string", "number", "boolean", "object")
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_TAG = re.compile(r"(?:^|\s)@(?=(?:param|arg|argument|returns?|throws|example|typedef|prop|property|see)\b)")
_FIELD_TAG = re.compile(
    r"(?:param|arg|argument|prop|property)\s+(?:\{(?P<type>.*?)\}\s*)?"
    r"(?:\[(?P<optional>[\w$.]+)(?:=(?P<default>[^\]]*\]?))?\]|(?P<name>[\w$.]+))(?=\s|$)[\s:-]*(?P<about>.*)"
)
_OPTIONAL = re.compile(r"^[^:]*\?\s*:|\|\s*undefined$")
_TYPEDEF = re.compile(r"typedef\s+\{(.*)\}\s*(\w+)")
_DECLARE_TYPES = ("type_alias_declaration", "interface_declaration")
_MOST_TYPES_READ = 2000
_NO_DEFAULT = object()


@dataclass
class Signature:
    description: str = ""
    parameters: Schema | None = None
    """The JSON Schema of its argument. None if it does not take one object."""


@dataclass
class _Fields:
    properties: dict[str, Schema] = field(default_factory=dict)
    required: dict[str, bool] = field(default_factory=dict)

    def take(self, schema: Schema) -> None:
        for name, inner in schema.get("properties", {}).items():
            self.add(name, inner, required=name in schema.get("required", ()))

    def add(self, name: str, schema: Schema, *, required: bool | None = None) -> None:
        self.properties[name] = self.properties.get(name, {}) | schema
        if required is not None:
            self.required[name] = required and self.required.get(name, True)

    @property
    def schema(self) -> Schema:
        required = [name for name in self.properties if self.required.get(name)]
        return {"type": "object", "properties": self.properties} | (
            {"required": required} if required else {}
        )


class Signatures:
    """Reads the signatures of one snippet's functions.

    A type with no form in JSON Schema allows any value.
    """

    def __init__(self, code: str) -> None:
        self._script = Script(code, parse(code.encode(), _TYPESCRIPT))
        declarations = (each.inner for each in self._script.statements if each.inner.type in _DECLARE_TYPES)
        self._types = {text_of(node.named_children[0]): node for node in declarations}
        self._types_read = 0
        self._reading: list[str] = []
        self._typedefs: dict[str, Schema] = {}
        for node in self._script.root.children:
            tags = _TAG.split(_prose(text_of(node)))[1:] if node.type == "comment" else []
            if tags and (typedef := _TYPEDEF.match(tags[0])):
                self._typedefs[typedef[2]] = self._documented(tags[1:], self._written(typedef[1]), "").schema

    def of(self, name: str) -> Signature:
        statement = next((each for each in self._script.statements if name in each.functions), None)
        if statement is None:
            return Signature()
        description, *tags = _TAG.split(_prose(statement.comments))
        function = statement.functions[name]
        listed = function.child_by_field_name("parameters")
        given = [each for each in listed.named_children if each.type != "comment"] if listed else [function]
        if not given:
            return Signature(description, _Fields().schema)
        return Signature(description, self._parameters(given[0], tags) if len(given) == 1 else None)

    def _parameters(self, parameter: Node, tags: list[str]) -> Schema | None:
        pattern = parameter.child_by_field_name("pattern") or parameter.child_by_field_name("parameter")
        if pattern is None:
            return None
        is_unpacked = pattern.type == "object_pattern"
        typed = self._schema(parameter.child_by_field_name("type"))
        fields = self._documented(tags, typed, "" if is_unpacked else text_of(pattern))
        if not (is_unpacked or fields.properties):
            return None
        whole_is_optional = parameter.child_by_field_name("value") is not None
        for part in pattern.named_children if is_unpacked else ():
            key = part.child_by_field_name("key") or part.child_by_field_name("left") or part
            default = (part.child_by_field_name("value") or part).child_by_field_name("right")
            if part.type not in ("comment", "rest_pattern") and key.type != "computed_property_name":
                name = text_of(key).strip("\"'")
                fields.add(name, _default(default and text_of(default), fields.properties.get(name, {})))
                fields.required[name] = not default and fields.required.get(name, True)
        if whole_is_optional:
            fields.required.clear()
        return fields.schema

    def _documented(self, tags: list[str], typed: Schema, whole: str) -> _Fields:
        """The type's fields, with those that JSDoc tags add. `whole` is the object's name, if it has one."""
        fields = _Fields()
        fields.take(typed)
        found = [match for tag in tags if (match := _FIELD_TAG.match(tag))]
        paths = [(match["name"] or match["optional"]).split(".") for match in found]
        holders = {whole, *(path[0] for path in paths if len(path) > 1)}
        for match, path in zip(found, paths, strict=True):
            written = match["type"] or ""
            schema = self._written(written.removesuffix("="))
            is_whole = path[0] in holders or (len(found) == 1 and schema.get("type") == "object")
            if len(path) == 1 and is_whole:
                fields.take(schema)
            elif len(path) <= 2:
                schema = schema | ({"description": match["about"]} if match["about"] else {})
                is_optional = match["optional"] or written.endswith("=")
                schema |= _default(match["default"], schema)
                fields.add(path[-1], schema, required=False if is_optional else True if written else None)
        return fields

    def _written(self, text: str) -> Schema:
        root = parse(f"type T = {text};".encode(), _TYPESCRIPT)
        return {} if root.has_error else self._schema(root.children[0].child_by_field_name("value"))

    def _schema(self, node: Node | None) -> Schema:
        self._types_read += 1
        if node is None or self._types_read > _MOST_TYPES_READ:
            return {}
        parts = [child for child in node.named_children if child.type != "comment"]
        match node.type:
            case "type_annotation" | "parenthesized_type" | "readonly_type":
                return self._schema(parts[0])
            case "predefined_type" | "type_identifier":
                return self._named(text_of(node))
            case "literal_type":
                value = _value(text_of(node))
                if value is None or value is _NO_DEFAULT:
                    return {"type": "null"} if value is None else {}
                return {"type": _JSON_TYPES[type(value)], "enum": [value]}
            case "array_type":
                return _array(self._schema(parts[0]))
            case "tuple_type":
                return _array({})
            case "union_type":
                return _union([self._schema(part) for part in parts if text_of(part) != "undefined"])
            case "intersection_type":
                return self._joined(parts)
            case "generic_type":
                return self._generic(
                    text_of(parts[0]), [self._schema(each) for each in parts[1].named_children]
                )
            case "object_type" | "interface_body":
                return self._object(node)
        return {}

    def _named(self, name: str) -> Schema:
        node = self._types.get(name)
        if node is None or name in self._reading:
            return {"type": name.lower()} if name.lower() in _PLAIN_TYPES else self._typedefs.get(name, {})
        self._reading.append(name)
        if node.type == "interface_declaration":
            bases = [
                base
                for each in node.children
                if each.type == "extends_type_clause"
                for base in each.named_children
            ]
            schema = self._joined([*bases, node.named_children[-1]])
        else:
            schema = self._schema(node.child_by_field_name("value"))
        self._reading.pop()
        return schema

    def _joined(self, parts: list[Node]) -> Schema:
        fields = _Fields()
        for part in parts:
            fields.take(self._schema(part))
        return fields.schema if fields.properties else {}

    def _generic(self, name: str, arguments: list[Schema]) -> Schema:
        if name in ("Array", "ReadonlyArray"):
            return _array(arguments[0])
        if name == "Record":
            return {"type": "object"} | ({"additionalProperties": arguments[-1]} if arguments[-1] else {})
        if name in ("Partial", "Readonly"):
            return {key: each for key, each in arguments[0].items() if (name, key) != ("Partial", "required")}
        return {}

    def _object(self, node: Node) -> Schema:
        fields, above, last = _Fields(), "", ""
        for child in node.named_children:
            if child.type == "comment":
                text, before = text_of(child), child.prev_named_sibling
                if (
                    last
                    and before
                    and text.startswith("//")
                    and before.end_point.row == child.start_point.row
                ):
                    fields.add(last, {"description": _prose(text)})
                else:
                    above += f"{text}\n"
            elif child.type == "property_signature" and (name := child.child_by_field_name("name")):
                last, schema = text_of(name).strip("\"'"), self._schema(child.child_by_field_name("type"))
                is_optional = _OPTIONAL.search(text_of(child))
                about, above = {"description": _prose(above)} if above else {}, ""
                fields.add(last, schema | about, required=not is_optional)
        return fields.schema if fields.properties else {"type": "object"}


def _prose(comments: str) -> str:
    bare = re.sub(r"(?m)\*+/[ \t]*\r?$|^[ \t]*(/\*+|//+|\*(?!/))", "", comments)
    return " ".join(bare.split())


def _value(text: str) -> Any:
    """The value of a JavaScript literal. Most read as JSON; single quotes and 1_000 read as Python."""
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return json.loads(json.dumps(read(text), allow_nan=False))
    return _NO_DEFAULT


def _default(text: str | None, declared: Schema) -> Schema:
    value = _value(text) if text else _NO_DEFAULT
    if value is _NO_DEFAULT or value is None:
        return {}
    is_typed = "type" in declared or "anyOf" in declared
    return ({} if is_typed else {"type": _JSON_TYPES[type(value)]}) | {"default": value}


def _array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _union(options: list[Schema]) -> Schema:
    flat: list[Schema] = [inner for option in options for inner in option.get("anyOf", [option])]
    if len(flat) < 2 or not all(flat):
        return flat[0] if len(flat) == 1 else {}
    if all("enum" in each and each["type"] == flat[0].get("type") for each in flat):
        return flat[0] | {"enum": [value for each in flat for value in each["enum"]]}
    return {"anyOf": flat}
