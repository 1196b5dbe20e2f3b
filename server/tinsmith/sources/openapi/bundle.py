"""Joins a split spec into one document.

Schemas, which may form cycles, move to the components and stay references. prance inlines the rest. It is
given only data that our own reader loaded, so it never opens a file or a URL.
"""

from pathlib import Path
from typing import Any

from tinsmith.errors import Invalid
from tinsmith.sources.openapi.nodes import Node, file_names, mapping, text
from tinsmith.sources.openapi.parsing import too_large, unreadable
from tinsmith.sources.openapi.spec import Api, load_spec

_PARTS = "x-tinsmith-parts"
_KEPT_REF = "\0ref"  # a key that prance takes no notice of
_MAX_VALUES = 10_000_000


def bundle_spec(path: Path) -> Node:
    api = load_spec(path, whole=True).api
    if broken := api.document.broken_refs:
        hint = "Put what it refers to in the spec's folder, or remove the reference."
        raise Invalid("broken_reference", f"{path.name}: {api.document.explain(broken[0])}.", hint)
    return join(path.name, api)


def join(file: str, api: Api) -> Node:
    """One document whose references all point into itself. A broken reference becomes an empty object."""
    from prance.util.resolver import RESOLVE_INTERNAL, RefResolver
    from prance.util.url import ResolutionError

    try:
        resolver = RefResolver(_Gatherer(api).gather(), "file:///spec.json", resolve_types=RESOLVE_INTERNAL)
        resolver.resolve_references()
        del resolver.specs[_PARTS]
        if _size(resolver.specs, {}) > _MAX_VALUES:
            raise too_large(file, f"{_MAX_VALUES:,} values when joined")
        return mapping(_unmasked(resolver.specs))
    except (ResolutionError, RecursionError):
        cause = "it is nested too deeply to join, or something other than a schema refers to itself"
        raise unreadable(file, cause) from None


class _Gatherer:
    def __init__(self, api: Api) -> None:
        self.document = document = api.document
        self.home = ["definitions"] if document.is_swagger else ["components", "schemas"]
        listed = document.root
        for key in self.home:
            listed = document.resolve(listed.get(key))
        self.moved = sorted(ref for ref in document.refs if not document.is_local(ref))
        self.parts = {ref: number for number, ref in enumerate(self.moved)}
        # A schema that the components list already keeps the name that it has there.
        given = {text(node.get("$ref")): name for name, node in listed.items() if len(mapping(node)) == 1}
        unnamed = [ref for ref in self.moved if ref in api.schema_names and ref not in given]
        fresh = file_names([*listed, *(api.schema_names[ref] for ref in unnamed)])[len(listed) :]
        self.names = dict(zip(unnamed, fresh, strict=True))
        self.names |= {ref: name for ref, name in given.items() if ref in self.parts and self.is_object(ref)}
        self.schemas = listed | {name: document.target(ref) for ref, name in self.names.items()}

    def is_object(self, ref: str) -> bool:
        return isinstance(self.document.target(ref), dict)

    def gather(self) -> Node:
        root = dict(self.document.root)
        if self.names and self.document.is_swagger:
            root["definitions"] = self.schemas
        elif self.names:
            root["components"] = self.document.resolve(root.get("components")) | {"schemas": self.schemas}
        targets = [None if ref in self.names else self.document.target(ref) for ref in self.moved]
        root[_PARTS] = [{} if target is None else target for target in targets]
        return mapping(self.masked(root))

    def masked(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.masked(item) for item in value]
        if not isinstance(value, dict):
            return value
        ref = text(value.get("$ref"))
        if ref in self.parts and ref not in self.names:
            if len(value) > 1 and "$ref" not in (merged := self.document.resolve(value)):
                return self.masked(merged)  # prance would drop the siblings
            return {"$ref": f"#/{_PARTS}/{self.parts[ref]}"}
        node = {_KEPT_REF if key == "$ref" else key: self.masked(item) for key, item in value.items()}
        if ref in self.names:
            name = self.names[ref].replace("~", "~0").replace("/", "~1")
            node[_KEPT_REF] = "/".join(["#", *self.home, name])
        if self.moved and isinstance(node.get("$id"), str):
            del node["$id"]  # it would change what the references below it are relative to
        return node


def _size(value: Any, known: dict[int, int]) -> int:
    """How many values it holds once spelled out. prance shares what is inlined twice, so this is quick."""
    if not isinstance(value, dict | list):
        return 1
    if id(value) not in known:
        items = value.values() if isinstance(value, dict) else value
        known[id(value)] = 1 + sum(_size(item, known) for item in items)
    return known[id(value)]


def _unmasked(value: Any) -> Any:
    if isinstance(value, dict):
        return {"$ref" if key == _KEPT_REF else key: _unmasked(item) for key, item in value.items()}
    return [_unmasked(item) for item in value] if isinstance(value, list) else value
