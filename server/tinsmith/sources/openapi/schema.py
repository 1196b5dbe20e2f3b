"""One view of a JSON Schema in any of OpenAPI's dialects, with `$ref` and `allOf` folded in."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from tinsmith.sources.openapi.document import Document
from tinsmith.sources.openapi.nodes import Node, flag, mapping, sequence, text, texts

_MAX_PARTS = 200
_ANYTHING: Node = {}
_SHAPING = frozenset({"properties", "items", "oneOf", "anyOf", "enum"})
_INERT = frozenset({"$ref", "allOf", "description", "title"})
_TYPES = frozenset({"string", "number", "integer", "boolean", "array", "object", "null", "file"})


def is_schema(value: object) -> bool:
    """Tells a schema from other things that a `$ref` leads to, such as parameters."""
    node = mapping(value)
    if "type" in node:
        return "in" not in node and not _TYPES.isdisjoint(texts(node["type"]))
    return "allOf" in node or not _SHAPING.isdisjoint(node)


class Schema:
    """One schema.

    Its children are made on demand and may lead back to it, so whoever walks it sets a limit.
    """

    def __init__(self, document: Document, node: object) -> None:
        self.document = document
        self.keywords: Node = {}
        self.ref: str | None = None
        """The named schema that this one is, if it adds nothing to its shape."""
        self.required: set[str] = set()
        self.nullable = False
        self._properties: dict[str, list[Any]] = {}
        self._choices: list[list[Any]] = []
        self._parts: list[Node] = []
        self._fold(node)

    @classmethod
    def of(cls, document: Document, node: object) -> Schema:
        """The view of a node.

        There is only one, so walking a cycle, or walking it again, takes no new memory.
        """
        node = mapping(node) or _ANYTHING
        key = (len(node) == 1 and text(node.get("$ref"))) or id(node)
        view: Schema | None = document.views.get(key)
        if view is None:
            view = document.views[key] = cls(document, node)
        return view

    def _child(self, node: object) -> Schema:
        return Schema.of(self.document, node)

    def _fold(self, node: object) -> None:
        """Take in a node and its `$ref` and `allOf` parts. Outer keywords win over those of the parts."""
        pending, seen, shaped = [node], set[str](), False
        for _ in range(_MAX_PARTS):
            if not pending:
                break
            part = mapping(pending.pop())
            self._parts.append(part)
            self.keywords = part | self.keywords
            self.required.update(texts(sequence(part.get("required"))))
            for name, child in self.document.resolve(part.get("properties")).items():
                if name != "$ref" or not isinstance(child, str):
                    self._properties.setdefault(name, []).append(child)
            inner = sequence(part.get("allOf")) + self._sole_choices(part)
            shaped = shaped or len(inner) > 1 or (not inner and not _SHAPING.isdisjoint(part))
            pending += reversed(inner)
            ref = part.get("$ref")
            if isinstance(ref, str) and ref not in seen:
                seen.add(ref)
                pending.append(self.document.target(ref))
                if not (self.ref or shaped or self._properties):
                    self.ref = ref
        self.nullable = (
            self.nullable
            or "null" in texts(self.keywords.get("type"))
            or flag(self.keywords.get("nullable", self.keywords.get("x-nullable")))
        )

    def _sole_choices(self, part: Node) -> list[Any]:
        """Note the part's alternatives. "X or null" is no real choice, and is folded in as X."""
        sole = []
        for keyword in ("oneOf", "anyOf"):
            if options := sequence(part.get(keyword)):
                real = [option for option in options if mapping(option).get("type", "") not in ("null", None)]
                self.nullable = self.nullable or len(real) < len(options)
                if len(real) == 1:
                    sole += real
                elif real:
                    self._choices.append(real)
        return sole

    @cached_property
    def identity(self) -> frozenset[int]:
        """Equal for two views of the same parts of a document, however they were reached."""
        return frozenset(id(part) for part in self._parts if part.keys() - _INERT)

    @cached_property
    def types(self) -> list[str]:
        """The JSON types allowed, null aside. Empty if any is."""
        if declared := [name.lower() for name in texts(self.keywords.get("type")) if name != "null"]:
            return ["string" if name == "file" else name for name in declared]
        if self._properties or "additionalProperties" in self.keywords:
            return ["object"]
        return ["array"] if "items" in self.keywords else []

    @cached_property
    def properties(self) -> dict[str, Schema]:
        return {
            name: self._child(parts[0] if len(parts) == 1 else {"allOf": parts})
            for name, parts in self._properties.items()
        }

    def fields(self, *, sending: bool) -> dict[str, Schema]:
        """The properties that travel in a request, or in a response."""
        hidden = "readOnly" if sending else "writeOnly"
        return {
            name: child for name, child in self.properties.items() if not flag(child.keywords.get(hidden))
        }

    @cached_property
    def items(self) -> Schema | None:
        items = self.keywords.get("items") or self.keywords.get("prefixItems")
        if isinstance(items, list):
            items = {"anyOf": items}
        return self._child(items) if items and "array" in self.types else None

    @cached_property
    def values(self) -> Schema | None:
        """What an object that is used as a map holds."""
        patterns = mapping(self.keywords.get("patternProperties"))
        node = mapping(self.keywords.get("additionalProperties")) or mapping(
            next(iter(patterns.values()), None)
        )
        return self._child(node) if node else None

    @cached_property
    def variants(self) -> list[Schema]:
        """The alternatives of `oneOf` or `anyOf`, unless they only spell out an enum."""
        if self._constants:
            return []
        return [self._child(option) for options in self._choices for option in options]

    @cached_property
    def _constants(self) -> list[Any]:
        options = [mapping(option) for options in self._choices for option in options]
        return [option["const"] for option in options] if all("const" in each for each in options) else []

    @cached_property
    def enum(self) -> list[Any]:
        if "const" in self.keywords:
            return [self.keywords["const"]]
        return [
            value for value in sequence(self.keywords.get("enum")) or self._constants if value is not None
        ]

    @property
    def description(self) -> str:
        return text(self.keywords.get("description"))

    @property
    def format(self) -> str:
        return text(self.keywords.get("format"))

    @property
    def is_file(self) -> bool:
        raw_content = "contentMediaType" in self.keywords and "contentEncoding" not in self.keywords
        return self.format == "binary" or self.keywords.get("type") == "file" or raw_content

    @property
    def examples(self) -> list[Any]:
        single = [self.keywords["example"]] if self.keywords.get("example") is not None else []
        return single + sequence(self.keywords.get("examples"))
