"""What the spec has to say about a request that failed. Values are never quoted: they may be secret."""

import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import chain, islice
from typing import Any
from urllib.parse import parse_qs

import orjson

from tinsmith.errors import did_you_mean
from tinsmith.sources.endpoint import ApiRequest
from tinsmith.sources.openapi.matching import Matcher, Url
from tinsmith.sources.openapi.model import FORM, Body, Operation, Parameter, essence, is_json
from tinsmith.sources.openapi.nodes import JSON_TYPES, clip, literal
from tinsmith.sources.openapi.routes import path_values, segments_of
from tinsmith.sources.openapi.schema import Schema

_MAX_NOTES = 5
_MAX_BODY_BYTES = 2 << 20
_MAX_CHECKS = 5000
_AS_TEXT = {
    "integer": r"[+-]?\d+",
    "number": r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?",
    "boolean": "true|false|0|1",
}


def advise(
    matcher: Matcher, method: str, address: str, headers: list[tuple[str, str]], body: bytes
) -> list[str]:
    url, method = Url.parse(address), method.upper()
    match = matcher.match(method, address) or (matcher.match("GET", address) if method == "HEAD" else None)
    if match is None:
        return _no_such_operation(matcher, method, url)
    sent = {name.lower(): value for name, value in headers}
    found = _faults(match.operation, match.path_values, url.query, sent, body)
    misspelt = _misspelt_queries(match.operation, list(parse_qs(url.query, keep_blank_values=True)))
    faults = list(islice(chain(found, misspelt), _MAX_NOTES))
    if faults:
        faults[-1] += f" See {match.spec.card_path(match.operation)}."
    return faults


def advise_on(operation: Operation, request: ApiRequest) -> list[str]:
    """What the spec finds wrong with a request that was built for this operation."""
    in_path = path_values(operation, segments_of(request.path))
    return list(islice(_faults(operation, in_path, request.query, request.headers, request.body), _MAX_NOTES))


def _no_such_operation(matcher: Matcher, method: str, url: Url) -> list[str]:
    if others := list(islice(matcher.candidates(url), 10)):
        first = others[0]
        methods = dict.fromkeys(
            each.operation.method for each in others if each.url_template == first.url_template
        )
        return [
            f"The {first.spec.name} spec has no {method} for {first.url_template}, only {', '.join(methods)}."
        ]
    asked = segments_of(url.path[:500])[:20]
    likeness = _Likeness(asked)
    scored = [
        (
            likeness.of(segments_of(mount.path + operation.path)) + 0.05 * (operation.method == method),
            mount,
            operation,
        )
        for mount in matcher.mounts(url)
        for operation in mount.spec.operations.values()
        if mount.server in mount.spec.servers(operation)
    ]
    if not scored:
        return []
    best = sorted(scored, key=lambda entry: -entry[0])[:3]
    nearest = "; ".join(
        f"{operation.method} {mount.path}{operation.path} ({mount.spec.card_path(operation)})"
        for score, mount, operation in best
        if score >= best[0][0] - 0.15
    )
    return [f"The {best[0][1].spec.name} spec has no such path. Nearest: {nearest}."]


class _Likeness:
    """How like the asked path a template is, by the best alignment of their segments."""

    def __init__(self, asked: list[str]) -> None:
        self.asked = asked
        self.gains: dict[str, list[float]] = {}
        self.rows: dict[tuple[str, ...], list[float]] = {(): [0.0] * (len(asked) + 1)}

    def of(self, template: list[str]) -> float:
        return self.row(tuple(template[:30]))[-1] / max(len(template), len(self.asked))

    def row(self, template: tuple[str, ...]) -> list[float]:
        if template not in self.rows:  # paths share their beginnings, and so their rows
            above, row = self.row(template[:-1]), [0.0]
            for position, gain in enumerate(self.gain(template[-1])):
                row.append(max(above[position] + gain, above[position + 1], row[-1]))
            self.rows[template] = row
        return self.rows[template]

    def gain(self, segment: str) -> list[float]:
        if segment not in self.gains:
            self.gains[segment] = [
                0.55 if "{" in segment else _similarity(segment, each) for each in self.asked
            ]
        return self.gains[segment]


def _similarity(a: str, b: str) -> float:
    if len(set(a.lower()) & set(b.lower())) < 0.7 * min(len(set(a)), len(set(b))):
        return 0
    ratio = SequenceMatcher(None, a.lower(), b.lower()).ratio()
    return ratio if ratio >= 0.55 else 0


def _faults(
    operation: Operation, in_path: dict[str, str], query: str, headers: Mapping[str, str], body: bytes
) -> Iterator[str]:
    contract = operation.contract
    given = {
        "path": {name: [value] for name, value in in_path.items()},
        "query": parse_qs(query, keep_blank_values=True),
        "header": {name: [value] for name, value in headers.items()},
        "cookie": parse_qs(
            headers.get("cookie", "").replace("; ", ";"), separator=";", keep_blank_values=True
        ),
    }
    for parameter in contract.parameters:
        if parameter.place in given:
            yield from _parameter_faults(parameter, given[parameter.place])
    if contract.body and len(body) <= _MAX_BODY_BYTES:
        yield from _body_faults(contract.body, essence(headers.get("content-type", "")), body)


def _parameter_faults(parameter: Parameter, given: dict[str, list[str]]) -> Iterator[str]:
    what = f"{parameter.place} parameter {parameter.name!r}"
    spread = parameter.style.name == "form" and parameter.style.explode and "object" in parameter.schema.types
    if parameter.required and not spread and not _is_given(parameter.key[1], given):
        yield f"The required {what} is missing."
    elif not parameter.style.media_type and parameter.style.name not in ("label", "matrix"):
        yield from _text_faults(what, parameter.schema, given.get(parameter.key[1], []))


def _misspelt_queries(operation: Operation, names: list[str]) -> Iterator[str]:
    known = [parameter.name for parameter in operation.contract.parameters if parameter.place == "query"]
    for name in names[:50]:
        if name not in known and name.partition("[")[0] not in known and (hint := did_you_mean(name, known)):
            yield f"There is no query parameter {clip(name, 60)!r}. {hint}"


def _is_given(name: str, given: dict[str, list[str]]) -> bool:
    return name in given or any(key.startswith(f"{name}[") for key in given)


def _text_faults(what: str, schema: Schema, values: list[str]) -> Iterator[str]:
    if schema.items:
        schema, values = schema.items, [item for value in values for item in re.split(r"[,| \t]", value)]
    allowed = {value if isinstance(value, str) else literal(value) for value in schema.enum}
    patterns = [_AS_TEXT.get(name, "(?s).*") for name in schema.types]
    if allowed and not allowed.issuperset(values):
        yield f"The {what} must be one of {_listed(schema.enum)}."
    elif patterns and not all(any(re.fullmatch(each, value, re.I) for each in patterns) for value in values):
        yield f"The {what} must be of type {' or '.join(schema.types)}."


def _body_faults(expected: Body, media_type: str, body: bytes) -> Iterator[str]:
    if not body:
        if expected.required:
            yield f"The request needs a body ({expected.contents[0].media_type})."
        return
    content = next((each for each in expected.contents if essence(each.media_type) == media_type), None)
    if content is None:
        content = next((each for each in expected.contents if "*" in each.media_type), None)
    if content is None:
        content = expected.contents[0]
        yield f"The Content-Type must be {' or '.join(each.media_type for each in expected.contents[:4])}."
    if is_json(content.media_type) or (is_json(media_type) and "*" in content.media_type):
        try:
            yield from _ValueCheck().faults(orjson.loads(body), content.schema, "body")
        except orjson.JSONDecodeError:
            yield "The body is not valid JSON."
    elif media_type == FORM:
        form = parse_qs(body.decode(errors="replace"), keep_blank_values=True)
        for name, field in content.schema.fields(sending=True).items():
            if name in content.schema.required and not _is_given(name, form):
                yield f"The required form field {name!r} is missing."
            yield from _text_faults(f"form field {name!r}", field, form.get(name, []))
    elif media_type.startswith("multipart/"):
        for name in sorted(content.schema.required):
            if f'name="{name}'.encode() not in body and f"name={name}".encode() not in body:
                yield f"The required part {name!r} is missing."


class _ValueCheck:
    """Finds only plain faults, with bounded effort. Specs are often stricter than their APIs."""

    def __init__(self) -> None:
        self.checks = 0

    def faults(self, value: Any, schema: Schema, where: str, depth: int = 0) -> Iterator[str]:
        self.checks += 1
        if value is None or depth > 20 or self.checks > _MAX_CHECKS:
            return
        if not _has_type(value, schema):
            yield f"{where} must be of type {' or '.join(schema.types)}, not {JSON_TYPES[type(value)]}."
        elif schema.enum and value not in schema.enum:
            yield f"{where} must be one of {_listed(schema.enum)}."
        else:
            yield from self.inner_faults(value, schema, where, depth + 1)
            yield from self.variant_faults(value, schema, where, depth + 1)

    def inner_faults(self, value: Any, schema: Schema, where: str, depth: int) -> Iterator[str]:
        if isinstance(value, list) and schema.items:
            for position, item in enumerate(value[:100]):
                yield from self.faults(item, schema.items, f"{where}[{position}]", depth)
        elif isinstance(value, dict):
            fields = schema.fields(sending=True)
            for name in sorted(schema.required - value.keys()):
                if name in fields or name not in schema.properties:
                    yield f"The required field {where}.{name} is missing."
            for name, field in fields.items():
                yield from self.faults(value[name], field, f"{where}.{name}", depth) if name in value else ()

    def variant_faults(self, value: Any, schema: Schema, where: str, depth: int) -> list[str]:
        """The faults against the alternative that comes closest."""
        fitting = [variant for variant in schema.variants if _has_type(value, variant)]
        if schema.variants and not fitting:
            types = dict.fromkeys(name for variant in schema.variants for name in variant.types)
            return [f"{where} must be of type {' or '.join(types)}, not {JSON_TYPES[type(value)]}."]
        return min(
            (list(self.faults(value, variant, where, depth)) for variant in fitting), key=len, default=[]
        )


def _has_type(value: Any, schema: Schema) -> bool:
    kind = "integer" if isinstance(value, float) and value.is_integer() else JSON_TYPES[type(value)]
    return not schema.types or kind in schema.types or (kind == "integer" and "number" in schema.types)


def _listed(values: list[Any]) -> str:
    return clip(", ".join(map(literal, values[:40])), 300)
