"""Writes schemas in few tokens: what is sent as a list of fields, what comes back as one line."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import accumulate, islice

from tinsmith.sources.openapi.nodes import clip, flag, literal, prose, text
from tinsmith.sources.openapi.priority import rank, shortlist
from tinsmith.sources.openapi.schema import Schema

_BOUNDS = {
    "minimum": "min",
    "maximum": "max",
    "exclusiveMinimum": "above",
    "exclusiveMaximum": "below",
    "minItems": "min items",
    "maxItems": "max items",
    "maxLength": "max length",
}
_UNHELPFUL_FORMATS = ("", "int32", "int64", "float", "double", "string")
_MAX_NESTING = 8
_MAX_REQUIRED_NESTING = 16
_NAMES_CHARS = 900
_REFERENCE = "to name an existing one"

Notes = Callable[[str, Schema], list[str]]
"""Gives further remarks on a field, such as how a form encodes it."""


@dataclass(frozen=True, slots=True)
class Detail:
    depth: int
    """Levels of optional fields to open. Two more inside required ones, and what is required always shows."""
    prose: int
    """Characters of description for a parameter or a field."""
    inner_prose: int
    """The same for the fields inside those."""
    choices: int
    """Values of an enum, or alternatives of a union."""
    optional: int | None = None
    """Optional parameters, or fields of one object, that get a line each. The others are only named."""


def innermost(schema: Schema) -> Schema:
    """What is left when the arrays and maps around a schema are taken off."""
    for _ in range(_MAX_NESTING):
        inner = schema.items or (None if schema.properties else schema.values)
        if inner is None or schema.variants:
            break
        schema = inner
    return schema


def has_structure(schema: Schema, nesting: int = 0) -> bool:
    core = innermost(schema)
    return bool(core.properties) or (
        nesting < 2 and any(has_structure(each, nesting + 1) for each in set(core.variants[:20]))
    )


class Outline:
    def __init__(self, names: dict[str, str], detail: Detail) -> None:
        self.names = names
        self.detail = detail
        self.was_cut = False
        self.unopened: dict[str, None] = {}
        """The named schemas that were mentioned and not spelled out."""
        self._opened: set[str] = set()

    def name_of(self, schema: Schema) -> str | None:
        return self.names.get(schema.ref or "")

    def leave_out(self, schema: Schema) -> None:
        self.was_cut = True
        if name := self.name_of(schema):
            self.unopened[name] = None

    def label(self, schema: Schema, nesting: int = 0) -> str:
        """The type in a word or two, with no fields."""
        if schema.enum:
            return self.choice_of(schema, map(literal, schema.enum), self.detail.choices)
        if nesting > (2 if schema.variants else 3):
            return "…"
        if schema.variants and not schema.properties:
            if nesting and (name := self.name_of(schema)) and has_structure(schema):
                return name
            labels = (self.label(variant, nesting + 1) for variant in schema.variants)
            return self.choice_of(schema, labels, min(self.detail.choices, 6 if nesting else 200))
        if (
            not schema.types
            and isinstance(ref := schema.keywords.get("$ref"), str)
            and not schema.document.target(ref)
        ):
            return "unknown"
        return "|".join(self.type_label(name, schema, nesting) for name in schema.types[:6]) or "any"

    def type_label(self, name: str, schema: Schema, nesting: int) -> str:
        if name == "array":
            return _array_of(self.label(schema.items, nesting + 1) if schema.items else "any")
        if name == "object" and schema.properties:
            return self.name_of(schema) or name
        if name == "object" and schema.values:
            return f"map of {self.label(schema.values, nesting + 1)}"
        if schema.is_file:
            return "file"
        return clip(name if schema.format in _UNHELPFUL_FORMATS else f"{name}({schema.format})", 40)

    def choice_of(self, schema: Schema, labels: Iterator[str], limit: int) -> str:
        shown = list(islice(labels, limit + 1))
        if len(shown) > limit:
            self.leave_out(schema)
            shown[-1] = "…"
        return "|".join(dict.fromkeys(shown))

    def line(
        self, name: str, schema: Schema, required: bool, notes: list[str], description: str, level: int = 0
    ) -> str:
        chars = self.detail.inner_prose if level else self.detail.prose
        facts = [self.label(schema) + ("|null" if schema.nullable else "")]
        facts += ["required"] if required else []
        facts += dict.fromkeys([*self.constraints(schema, wordy=required or chars > 0), *notes])
        words = prose(description, chars) if chars else ""
        return f"{'  ' * level}- {clip(name, 200)}: {', '.join(facts)}{f'. {words}' if words else ''}"

    def constraints(self, schema: Schema, *, wordy: bool) -> Iterator[str]:
        keywords = schema.keywords
        if keywords.get("default") not in (None, "", []):
            yield f"default {literal(keywords['default'])}"
        for keyword, word in _BOUNDS.items():
            bound = keywords.get(keyword)
            is_generous = keyword == "maxLength" and isinstance(bound, int) and bound > 1000
            if text(bound) and not is_generous and (bound or keyword != "minItems"):
                yield f"{word} {clip(text(bound), 30)}"
        if wordy and 0 < len(pattern := text(keywords.get("pattern"))) <= 60:
            yield f"matches {pattern}"
        if wordy and self.detail.prose and schema.types == ["string"] and schema.examples and not schema.enum:
            yield f"e.g. {literal(schema.examples[0], 50)}"
        if flag(keywords.get("deprecated")):
            yield "deprecated"

    def inside(
        self,
        schema: Schema,
        level: int,
        required: bool = True,
        *,
        sending: bool = True,
        notes: Notes | None = None,
        nested: bool = True,
    ) -> Iterator[str]:
        """The fields of an object, or of the objects in an array, and the alternatives of a union."""
        core = innermost(schema)
        if not (has_structure(core) or any(variant.required for variant in core.variants)):
            return
        name = self.name_of(core)
        if name in self._opened:
            return
        needed = required and sending and level < _MAX_REQUIRED_NESTING and bool(core.required)
        if level >= self.detail.depth + (2 if required else 0) and not needed:
            self.leave_out(core)
            return
        if name:
            self._opened.add(name)
        self.unopened.pop(name or "", None)
        yield from self.members(core, level, required, sending, notes, nested)

    def members(
        self, core: Schema, level: int, required: bool, sending: bool, notes: Notes | None, nested: bool
    ) -> Iterator[str]:
        fields = fields_to_send(core, nested=nested) if sending else core.properties
        described, others = self.choose(fields, core.required if sending else (), level)
        for name in described:
            child = fields[name]
            remarks = notes(name, child) if notes else []
            remarks += [_REFERENCE] if sending and flag(child.keywords.get("readOnly")) else []
            yield self.line(name, child, name in core.required, remarks, child.description, level)
            yield from self.inside(child, level + 1, required and name in core.required, sending=sending)
        yield from others
        variants = [each for each in core.variants if has_structure(each) or each.required]
        if len(variants) == 1 and not fields and has_structure(variants[0]):
            yield from self.inside(variants[0], level, required, sending=sending, notes=notes, nested=nested)
            return
        for variant in variants[: self.detail.choices]:
            if has_structure(variant):
                title = prose(text(variant.keywords.get("title")), 60)
                label = self.label(variant, 1)
                yield f"{'  ' * level}- either {title if title and label == 'object' else label}"
                yield from self.inside(
                    variant, level + 1, required, sending=sending, notes=notes, nested=nested
                )
            else:
                yield f"{'  ' * level}- either give {clip(', '.join(sorted(variant.required)), 200)}"
        if len(variants) > self.detail.choices:
            self.leave_out(core)

    def choose(
        self, names: Collection[str], required: Collection[str], level: int
    ) -> tuple[list[str], list[str]]:
        """The names that get a line each, the required ones first; and lines that sum up the others."""
        needed = [name for name in names if name in required]
        optional = [name for name in names if name not in required]
        most = 0 if level >= self.detail.depth + 2 else self.detail.optional
        if most is None or len(optional) <= most:
            return needed + optional, []
        self.was_cut = True
        kept = shortlist(optional, most)
        chars = _NAMES_CHARS // (1 + 3 * level)
        summaries = {"Also": kept.named, "Lookups, as suffixes to some of these": kept.lookups}
        lines = [f"{'  ' * level}{label}: {listed(each, chars)}" for label, each in summaries.items() if each]
        return needed + kept.described, lines

    def inline(self, schema: Schema, chars: int, nesting: int = 0) -> str:
        """A response's shape on one line of about `chars` characters, shared among the objects inside it."""
        if not has_structure(schema):
            return self.brief(schema)
        if chars < 60 or nesting > _MAX_NESTING or self.name_of(schema) in self._opened:
            return self.brief(schema)
        if schema.properties:
            return self.inline_object(schema, chars, nesting)
        if schema.variants:
            shown = schema.variants[:3]
            share = chars // max(1, sum(map(has_structure, shown)))
            shapes = [self.inline(variant, share, nesting + 1) for variant in shown]
            if len(schema.variants) > len(shown):
                self.leave_out(schema)
                shapes.append("…")
            return " | ".join(dict.fromkeys(shapes))
        inner = self.inline(schema.items or schema.values or schema, chars, nesting + 1)
        if not schema.items:
            return f"map of {inner}"
        return f"[{inner}]" if "{" in inner else _array_of(inner)

    def brief(self, schema: Schema) -> str:
        core = innermost(schema)
        if has_structure(core) and self.name_of(core) not in self._opened:
            self.leave_out(core)
        if len(label := self.label(schema, 1)) > 70:
            self.leave_out(schema)
            return self.name_of(schema) or "|".join(schema.types[:3]) or "any"
        return "string" if schema.types == ["string"] and not schema.enum and not schema.is_file else label

    def inline_object(self, schema: Schema, chars: int, nesting: int) -> str:
        if name := self.name_of(schema):
            self._opened.add(name)
        fields = schema.fields(sending=False)
        sizer = Outline(self.names, self.detail)  # measuring must not count as leaving out
        kept: dict[str, str] = {}
        # Links are many and seldom needed, so all but the first few are the first to go.
        links = {*[key for key, field in fields.items() if field.format == "uri" or key.endswith("_url")][2:]}
        for key in sorted(fields, key=lambda key: (key in links, min(rank(key), 2))):
            entry = _entry(key, sizer.brief(fields[key]), fields[key])
            if len(entry) + 2 > chars:
                self.leave_out(schema)
                break
            kept[key] = entry
            chars -= len(entry) + 2
        # Arrays come first: in a page of results, they are the results.
        nested = sorted(
            (key for key in kept if has_structure(fields[key])), key=lambda key: not fields[key].items
        )
        for position, key in enumerate(nested):
            share = (
                chars
                if position == 0 and fields[key].items
                else max(chars // (len(nested) - position), chars // 3)
            )
            entry = _entry(key, self.inline(fields[key], share, nesting + 1), fields[key])
            chars -= len(entry) - len(kept[key])
            kept[key] = entry
        for key in kept.keys() - nested:
            self.brief(fields[key])  # to note an enum that was cut
        more = [f"…{len(fields) - len(kept)} more"] if len(kept) < len(fields) else []
        return "{" + ", ".join([*(kept[key] for key in fields if key in kept), *more]) + "}"


def fields_to_send(schema: Schema, *, nested: bool) -> dict[str, Schema]:
    """The fields of a request, with the required ones that a spec's wording would hide.

    OpenAPI says that a read-only field is never sent. But a reference to another record is often described
    by that record's schema, whose key is read-only.
    """
    fields = schema.fields(sending=True)
    hidden = [name for name in schema.properties if name in schema.required and name not in fields]
    keys = [name for name in hidden if name.lower() == "id" or schema.required.isdisjoint(fields)]
    undeclared = sorted(schema.required - schema.properties.keys()) if schema.properties else []
    return (
        {name: schema.properties[name] for name in keys if nested}
        | fields
        | dict.fromkeys(undeclared, Schema.of(schema.document, {}))
    )


def listed(names: list[str], chars: int) -> str:
    lengths = accumulate(len(name) + 2 for name in names)
    shown = sum(length <= chars for length in lengths)
    return ", ".join(names[:shown] + ([f"…{len(names) - shown} more"] if shown < len(names) else []))


def _entry(name: str, shape: str, schema: Schema) -> str:
    name += "?" if schema.nullable else ""
    return name if shape == "string" else f"{name}: {shape}"


def _array_of(label: str) -> str:
    return f"({label})[]" if "|" in label or " " in label else f"{label}[]"
