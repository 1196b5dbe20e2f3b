"""Writes an operation as a call, much as TypeScript would: enough to make it and read its result.

// List a repository's issues
api.gitea.issueListIssues[.all]({owner, repo, state?: "closed"|"open", labels? /* names, with commas */})
-> Issue{id: int, number: int, title, user: {id, login, …}, …}[]
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from tinsmith.sources.names import is_identifier
from tinsmith.sources.openapi import usage
from tinsmith.sources.openapi.model import Operation, Parameter, is_json
from tinsmith.sources.openapi.nodes import clip, flag, literal, prose
from tinsmith.sources.openapi.outline import fields_to_send, has_structure
from tinsmith.sources.openapi.priority import rank
from tinsmith.sources.openapi.schema import Schema
from tinsmith.sources.openapi.spec import Spec
from tinsmith.sources.openapi.words import STOP, terms
from tinsmith.sources.paging.styles import STYLES, word

# In characters, about four to a token. What is required is written however long it is.
_ARGUMENTS_CHARS, _BODY_CHARS, _RESULT_CHARS, _INNER_CHARS = 330, 380, 460, 170
_ALL_COMMENTS_CHARS, _COMMENT_CHARS, _CHOICES_CHARS = 260, 80, 130
_MAX_DEPTH = 4
_TYPES = {"integer": "int", "boolean": "bool", "array": "any[]"}
_TELLING_FORMATS = ("date", "date-time", "byte")
# Words with which a description tells how a value is written.
_OF_FORM = re.compile(
    r"comma|separated|base ?64|encoded|\bids\b|\bnames\b|format|e\.g\.|example|unix|seconds|cents|prefix|"
    r"required|must|one of|either|syntax",
    re.IGNORECASE,
)
_QUOTED = re.compile(r"""(?<!\w)["'`]([\w.:/-]{1,40})["'`](?![\w:])""")
_OF_CHOICES = re.compile(r"\b(values|options?|either|one of|can be|comma|supported|allowed)\b", re.IGNORECASE)
_FILLER = frozenset(terms("name id optional filter only show result return get list set new given specify"))
_NAMING = re.compile(r"id|name|login|number|title|key|slug|ref|sha", re.IGNORECASE)
_USUAL = re.compile(
    r"(created|updated)(_?(at|on))?|full_?name|user|author|owner|html_url|body|text|message", re.I
)
_LINK = re.compile(r"(^|_)(url|uri|href|links?)$|[a-z](Url|Link)$|^node_id$")


@dataclass(frozen=True, slots=True)
class _Field:
    schema: Schema
    required: bool = False
    description: str = ""
    in_path: bool = False


class SignatureWriter:
    """Writes the signatures of one answer. A result's type is spelled out once, and after that only named.

    Where not every field fits, those that share a word with the `question` come first.
    """

    def __init__(self, question: str = "") -> None:
        self._asked = set(terms(question[:4000])) - STOP
        self._spelled_out: set[tuple[str, str]] = set()
        self._evident: set[str] = set()
        self._comment_chars_left = 0
        self._open: list[frozenset[int]] = []

    def call(self, spec: Spec, operation: Operation) -> str:
        self._evident = {*terms(f"{operation.path} {operation.summary}"), *STOP, *_FILLER}
        self._comment_chars_left = _ALL_COMMENTS_CHARS
        contract = operation.contract
        fields = {
            name: _Field(each.schema, each.required, each.description, each.place == "path")
            for name, each in to_give(spec, operation).items()
        }
        body = self._body(operation)  # first, since its comments matter most
        arguments = ", ".join(filter(None, [self._entries(fields, _ARGUMENTS_CHARS, 1), body]))
        name = spec.call_name(operation) + ("[.all]" if usage.paging(contract) else "")
        return f"{name}({arguments and f'{{{arguments}}}'}) -> {self._result(spec, operation)}"

    def _body(self, operation: Operation) -> str:
        body = operation.contract.body
        if not body or (operation.method in ("GET", "HEAD") and not has_structure(body.contents[0].schema)):
            return ""
        content = body.contents[0]
        is_raw = not is_json(content.media_type) and not has_structure(content.schema)
        shape = f"string|bytes /* {clip(content.media_type, 60)} */" if is_raw else None
        return f"body: {shape or self._shape(content.schema, _BODY_CHARS, 0, sending=True)}"

    def _result(self, spec: Spec, operation: Operation) -> str:
        successes = operation.contract.successes
        content = next((each.contents[0] for each in successes if each.contents), None)
        if content is None:
            return "null" if any(each.status in ("204", "205") for each in successes) else "unknown"
        schema = content.schema
        if not has_structure(schema):
            if content.examples and is_json(content.media_type) and schema.types != ["string"]:
                return f"such as {literal(content.examples[0], _RESULT_CHARS)}"
            return self._shape(schema, 0, 0, sending=False)
        item = schema.items or schema
        name = spec.api.schema_names.get(item.ref or "", "")
        name = re.sub(r"(?:^|\W+)(\w)", lambda found: found[1].upper(), name)
        shape = (
            ""
            if (spec.name, name) in self._spelled_out
            else self._shape(item, _RESULT_CHARS, 0, sending=False)
        )
        if name:
            self._spelled_out.add((spec.name, name))
        shape = name + shape if shape[:1] in ("", "{") else f"{name}({shape})"
        return f"{shape}[]" if schema.items else shape

    def _shape(self, schema: Schema, chars: int, depth: int, *, sending: bool) -> str:
        if schema.enum:
            return _choices(map(literal, schema.enum))
        if schema.is_file:
            return "bytes"
        if depth <= _MAX_DEPTH and schema.items:
            inner = self._shape(schema.items, chars, depth + (not has_structure(schema)), sending=sending)
            is_choice = "|" in inner and not schema.items.properties
            return f"({inner})[]" if is_choice else f"{inner}[]"
        if depth < _MAX_DEPTH and schema.properties:
            is_inside_itself = schema.identity in self._open
            self._open.append(schema.identity)
            shape = "{…}" if is_inside_itself else self._object(schema, chars, depth, sending=sending)
            self._open.pop()
            return shape
        if depth < _MAX_DEPTH and schema.variants:
            shown = schema.variants[:3]
            share = chars // max(1, sum(map(has_structure, shown)))
            shapes = [self._shape(each, share, depth + 1, sending=sending) for each in shown]
            return "|".join(dict.fromkeys([*shapes, *["…"] * (len(schema.variants) > len(shown))]))
        if depth < _MAX_DEPTH and schema.values:
            return f"{{[key]: {self._shape(schema.values, chars, depth + 1, sending=sending)}}}"
        if sending and schema.format in _TELLING_FORMATS:
            return "base64" if schema.format == "byte" else schema.format
        return "|".join(_TYPES.get(name, name) for name in schema.types[:3]) or "any"

    def _object(self, schema: Schema, chars: int, depth: int, *, sending: bool) -> str:
        if sending:
            fields = {
                name: _Field(each, name in schema.required, each.description)
                for name, each in fields_to_send(schema, nested=depth > 0).items()
            }
            return f"{{{self._entries(fields, chars, depth + 1)}}}"
        return f"{{{self._received(schema.fields(sending=False), chars, depth + 1)}}}"

    def _entries(self, fields: Mapping[str, _Field], chars: int, depth: int) -> str:
        """The fields of a request. All are named while there is room, and the likeliest are explained."""
        written: dict[str, str] = {}
        for name in sorted(fields, key=lambda name: (not fields[name].required, self._order(name))):
            field = fields[name]
            if not field.required and (chars <= 0 or flag(field.schema.keywords.get("deprecated"))):
                continue
            inner_chars = _INNER_CHARS // depth if field.required or self.is_asked(name) or depth == 1 else 0
            shape = self._shape(field.schema, inner_chars, depth, sending=True)
            default = field.schema.keywords.get("default")
            shows_default = default is True or (field.schema.enum and default is not None)
            entry = _entry(name + "?" * (not field.required), shape)
            entry += f" = {literal(default, 30)}" if shows_default else ""
            chars -= 0 if field.required else len(entry) + 2
            written[name] = entry
        for name in sorted(written, key=lambda name: not _OF_FORM.search(fields[name].description[:200])):
            written[name] += self._comment(name, fields[name])
        return _listed(sorted(fields, key=lambda name: not fields[name].required), written)

    def _comment(self, name: str, field: _Field) -> str:
        """A comment on a field, if its description says something that its name does not."""
        values = _values_in(name, field)
        words = (values or _gist(field.description)).replace("*/", "")
        new = set(terms(words)) - self._evident - set(terms(name))
        is_paging = word(name) in STYLES.turning or word(name) in map(word, STYLES.sizes)
        matters = field.required or self.is_asked(name) or field.schema.types == ["string"]
        matters = matters and not field.in_path
        tells = _OF_FORM.search(words) or (matters and len(new) >= 2 and field.schema.types != ["boolean"])
        if (
            not (new and (tells or values))
            or is_paging
            or field.schema.enum
            or len(words) > self._comment_chars_left
        ):
            return ""
        if field.schema.format in _TELLING_FORMATS and not self.is_asked(name):
            return ""
        self._comment_chars_left -= len(words)
        return f" /* {words} */"

    def _received(self, fields: Mapping[str, Schema], chars: int, depth: int) -> str:
        """The fields of a result. A list of objects among few fields is what the response is for."""
        lists = [name for name, each in fields.items() if each.items and has_structure(each)]
        objects = [name for name, each in fields.items() if has_structure(each)]
        main = next(iter(lists or objects), None) if len(fields) <= 6 and chars >= _INNER_CHARS else None
        written = {main: _entry(main, self._shape(fields[main], chars, depth, sending=False))} if main else {}
        for name in sorted((name for name in fields if name != main), key=self._order):
            if chars <= 0:
                break
            inner_chars = 0 if depth > 2 else 32 if self.is_asked(name) else 12
            if has_structure(fields[name]) and ((depth > 1 and chars < 40) or not inner_chars):
                shape = "{…}[]" if fields[name].items else "{…}"
            else:
                shape = self._shape(fields[name], inner_chars, depth, sending=False)
            written[name] = _entry(name, shape)
            chars -= len(written[name]) + 2
        return _listed(fields, written)

    def is_asked(self, name: str) -> bool:
        return not self._asked.isdisjoint(terms(name))

    def _order(self, name: str) -> int:
        words = set(terms(name)) - STOP
        if words and words <= self._asked:
            return 1
        if _NAMING.fullmatch(name):
            return 0
        if _USUAL.fullmatch(name):
            return 2
        return 9 if _LINK.search(name) else 1 + min(rank(name), 2 if self.is_asked(name) else 4)


def to_give(spec: Spec, operation: Operation) -> dict[str, Parameter]:
    """The arguments, less those that the host fills in: constants and credentials."""
    keys = {(each.place, (each.name or "").lower()) for each in spec.security_schemes.values()}
    keys.add(("header", "authorization"))
    return {
        name: each
        for name, each in operation.contract.arguments.items()
        if each.constant is None and (each.place, each.name.lower()) not in keys and not _is_token(spec, each)
    }


def _is_token(spec: Spec, parameter: Parameter) -> bool:
    """Whether a parameter is the credential, which some specs declare besides their security scheme."""
    is_named_so = parameter.name in ("token", "access_token") and parameter.place != "path"
    return is_named_so and bool(spec.security_schemes) and "authenticat" in parameter.description.lower()


def _gist(description: str) -> str:
    """The start of a description. One that tells how the value is written may finish its sentence."""
    short, longer = prose(description, _COMMENT_CHARS), prose(description, 2 * _COMMENT_CHARS)
    finishes = short.endswith("…") and not longer.endswith("…") and _OF_FORM.search(longer)
    return (longer if finishes else short).rstrip(".")


def _values_in(name: str, field: _Field) -> str:
    """The values that a description quotes, where shortening it would lose one."""
    whole, short = prose(field.description, 1000), prose(field.description, _COMMENT_CHARS)
    values = [value for value in dict.fromkeys(_QUOTED.findall(whole)) if value != name]
    if field.in_path or not _OF_CHOICES.search(whole):
        return ""
    if len(values) < 2 or all(value in short for value in values) or "boolean" in field.schema.types:
        return ""
    is_list = re.search("comma[- ](sep|delim)", whole, re.IGNORECASE)
    return f"{'comma-separated' if is_list else 'such as'} {_choices(map(literal, values))}"


def _entry(name: str, shape: str) -> str:
    bare = name.removesuffix("?")
    name = name if is_identifier(bare) else literal(bare) + name[len(bare) :]
    return name if shape == "string" else f"{name}: {shape}"


def _listed(names: Collection[str], written: Mapping[str, str]) -> str:
    shown = [written[name] for name in names if name in written]
    return ", ".join(shown + ["…"] * (len(shown) < len(names)))


def _choices(labels: Iterable[str]) -> str:
    text = ""
    for label in labels:
        if len(text) + len(label) > _CHOICES_CHARS:
            return f"{text}…"
        text += f"{label}|"
    return text[:-1]
