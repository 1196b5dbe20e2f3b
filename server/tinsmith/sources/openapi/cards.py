"""The pages that a model reads: a card for each operation, what a card leaves out, and an overview."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from tinsmith.sources.openapi import usage
from tinsmith.sources.openapi.model import (
    FORM,
    MULTIPART,
    Body,
    Content,
    Operation,
    Parameter,
    Style,
    essence,
)
from tinsmith.sources.openapi.nodes import clip, literal, prose, text
from tinsmith.sources.openapi.operations import has_host
from tinsmith.sources.openapi.outline import Detail, Outline, has_structure, innermost
from tinsmith.sources.openapi.priority import rank
from tinsmith.sources.openapi.schema import Schema
from tinsmith.sources.openapi.signatures import to_give
from tinsmith.sources.openapi.spec import Spec
from tinsmith.sources.openapi.words import STOP, terms

# A card takes the first level of detail that fits its size. Sizes are in bytes, about four to a token.
_LEVELS = [
    (Detail(depth=4, prose=240, inner_prose=120, choices=30), 1500),
    (Detail(depth=3, prose=120, inner_prose=70, choices=30), 2400),
    (Detail(depth=3, prose=80, inner_prose=0, choices=20), 3000),
    (Detail(depth=2, prose=80, inner_prose=0, choices=20), 3400),
    (Detail(depth=1, prose=60, inner_prose=0, choices=12), 3400),
    (Detail(depth=1, prose=0, inner_prose=0, choices=8), 3400),
    (Detail(depth=1, prose=0, inner_prose=0, choices=8, optional=24), 3400),
    (Detail(depth=-1, prose=0, inner_prose=0, choices=4, optional=12), 3400),
    # What a request must carry is worth a long card.
    (Detail(depth=-1, prose=0, inner_prose=0, choices=4, optional=2), 20_000),
]
_RESPONSE = Detail(depth=0, prose=0, inner_prose=0, choices=6)
_RESPONSE_CHARS = 750
_MEANINGS_CHARS = 240
_FULL_LEVELS = [
    (Detail(depth=6, prose=1000, inner_prose=300, choices=1000), 40_000),
    (Detail(depth=3, prose=1000, inner_prose=200, choices=1000), 40_000),
    (Detail(depth=1, prose=600, inner_prose=100, choices=10_000), 2_000_000),
]
_PLACES = {
    "path": "Path",
    "query": "Query",
    "querystring": "Query string",
    "header": "Headers",
    "cookie": "Cookies",
}


def card(spec: Spec, operation: Operation) -> str:
    request, sent = _fit(spec, _LEVELS, lambda outline: _request(operation, outline))
    received = Outline(spec.api.schema_names, _RESPONSE)
    lines = [*_heading(spec, operation, 280), *request, *_returns(operation, received)]
    lines += _meanings(operation)
    if paging := usage.paging(operation.contract):
        lines.append(f"Paging: {paging}. Or .all({{…}}) returns the items of every page.")
    lines += [f"Warning: {clip(warning, 200)}" for warning in operation.contract.warnings[:2]]
    if sent.was_cut or received.was_cut:
        lines.append(f"The rest: cat @api/{spec.name}/full/{spec.api.card_names[operation.id]}.md")
    return "\n".join(lines) + "\n"


def full_card(spec: Spec, operation: Operation) -> str:
    request, sent = _fit(spec, _FULL_LEVELS, lambda outline: _request(operation, outline))
    responses, received = _fit(spec, _FULL_LEVELS[1:], lambda outline: _responses(operation, outline))
    warnings = [f"Warning: {warning}" for warning in operation.contract.warnings]
    examples = operation.contract.body.contents[0].examples if operation.contract.body else []
    request += [f"Example body: {literal(example, 2000)}" for example in examples[:2]]
    lines = [*_heading(spec, operation, 10_000), *request, *responses, *warnings]
    return "\n".join([*lines, *_see_also(spec, sent.unopened | received.unopened)]) + "\n"


def schema_page(spec: Spec, ref: str) -> str:
    schema = Schema.of(spec.api.document, spec.api.document.target(ref))
    lines, outline = _fit(spec, _FULL_LEVELS, lambda outline: _shape("Type", schema, outline))
    heading = [f"# {spec.api.schema_names[ref]}", prose(schema.description, 2000)]
    return "\n".join([*filter(None, heading), *lines, *_see_also(spec, outline.unopened)]) + "\n"


def overview(spec: Spec) -> str:
    tags = Counter(tag for operation in spec.operations.values() for tag in operation.tags[:1])
    topics = ", ".join(f"{tag} ({count})" for tag, count in tags.most_common(60))
    lines = [
        f"# {spec.title} {clip(text(spec.api.info.get('version')), 40)}".rstrip(),
        prose(text(spec.api.info.get("description")), 400),
        spec.base_url_advice if spec.needs_base_url else f"Server: {spec.base_url or spec.api.server}",
        f"Hosts: {clip(', '.join(spec.hosts), 300)}" if len(spec.hosts) > 1 else "",
        f"Auth: {clip(usage.describe_schemes(spec.security_schemes), 500) or 'not stated in the spec'}",
        f"Topics: {clip(topics, 1200)}" if topics else "",
        f"{len(spec.operations)} operations, with cards in @api/{spec.name}/. Search them with find.",
        "In a card's response, a field with no type is a string, `?` marks one that may be null.",
        "`api` takes every parameter by name, and does the encoding and the Auth. Those are for `fetch`.",
    ]
    return "\n".join(filter(None, lines)) + "\n"


def _fit(
    spec: Spec, levels: list[tuple[Detail, int]], write: Callable[[Outline], Iterator[str]]
) -> tuple[list[str], Outline]:
    """Lines at the richest level that fits. Writing stops at the first line too many."""
    for position, (detail, bytes_left) in enumerate(levels):
        outline, lines = Outline(spec.api.schema_names, detail), []
        outline.was_cut = position > 1
        for line in write(outline):
            bytes_left -= len(line.encode()) + 1
            if bytes_left < 0:
                break
            lines.append(line)
        else:
            return lines, outline
    return [*lines, "- …"], outline


def _heading(spec: Spec, operation: Operation, chars: int) -> Iterator[str]:
    yield f"# {prose(operation.id, 200)}" + (f": {operation.summary}" if operation.summary else "")
    yield clip(_call(spec, operation), 500)
    yield clip(f"{operation.method} {spec.url(operation)}", 500)
    if not has_host(spec.servers(operation)[0]):
        yield spec.base_url_advice
    if operation.deprecated:
        yield "Deprecated."
    description = prose(operation.description, chars)
    if description.rstrip(".") != operation.summary.rstrip("."):
        yield from filter(None, [description])
    yield f"Auth: {usage.authentication(operation.contract, spec.security_schemes)}"


def _call(spec: Spec, operation: Operation) -> str:
    arguments = to_give(spec, operation)
    names = [name for name, each in arguments.items() if each.required]
    optional = ["…"] * (len(names) < len(arguments))
    listed = ", ".join([*names, *["body"] * (operation.contract.body is not None), *optional])
    return f"await {spec.call_name(operation)}({listed and f'{{ {listed} }}'})"


def _meanings(operation: Operation) -> Iterator[str]:
    """The descriptions of the result's fields, where one says more than the name."""
    contents = (content for each in operation.contract.successes[:1] for content in each.contents[:1])
    fields = next((innermost(content.schema).fields(sending=False) for content in contents), {})
    chars = _MEANINGS_CHARS
    for name in sorted(fields, key=rank):
        words = prose(fields[name].description, 90)
        if len(set(terms(words)) - STOP - set(terms(f"{name} {operation.path} unique identifier"))) > 1:
            if (chars := chars - len(name) - len(words)) < 0:
                return
            yield f"  {clip(name, 60)}: {words}"


def _request(operation: Operation, outline: Outline) -> Iterator[str]:
    contract = operation.contract
    for place, heading in _PLACES.items():
        if here := {name: each for name, each in contract.arguments.items() if each.place == place}:
            yield f"{heading}:"
            yield from _parameters(here, outline)
    if contract.body:
        yield from _body(contract.body, operation.method, outline)


def _parameters(parameters: dict[str, Parameter], outline: Outline) -> Iterator[str]:
    required = {name for name, parameter in parameters.items() if parameter.required}
    described, others = outline.choose(parameters, required, 0)
    for name in described:
        parameter = parameters[name]
        style = usage.serialisation(parameter.name, parameter.schema, parameter.style, parameter.place)
        notes = [note for note in (style, "deprecated" if parameter.deprecated else None) if note]
        notes += ["api sends it"] * (parameter.constant is not None)
        yield outline.line(name, parameter.schema, parameter.required, notes, parameter.description)
        yield from outline.inside(parameter.schema, 1, parameter.required)
    yield from others


def _body(body: Body, method: str, outline: Outline) -> Iterator[str]:
    content, *others = body.contents
    schema = content.schema
    if method in ("GET", "HEAD") and not has_structure(schema):
        return
    media_type = (
        "application/json" if content.media_type == "*/*" and has_structure(schema) else content.media_type
    )
    # Many specs forget to mark the body itself, and "optional" would mislead.
    facts = [clip(media_type, 100), "required" if body.required or schema.required else "optional"]
    facts += [f"or as {clip(', '.join(other.media_type for other in others), 160)}"] if others else []
    label = "raw bytes" if schema.is_file else outline.label(schema)
    about = (
        ""
        if has_structure(schema)
        else prose(body.description or schema.description, outline.detail.prose or 60)
    )
    yield f"Body ({', '.join(facts)}): {label}{f'. {about}' if about else ''}"
    yield from outline.inside(
        schema, 0, notes=lambda name, field: _form_notes(content, name, field), nested=False
    )
    if content.examples and not has_structure(schema):
        yield f"Example: {literal(content.examples[0], 200)}"


def _form_notes(content: Content, name: str, field: Schema) -> list[str]:
    style = content.styles.get(name, Style())
    note = None
    if essence(content.media_type) == FORM:
        note = usage.serialisation(name, field, style, "query")
    elif essence(content.media_type) == MULTIPART:
        if style.media_type or not style.explode or style.name != "form":
            note = usage.serialisation(name, field, style, "query")
        elif "array" in field.types:
            note = "one part each"
        elif "object" in field.types:
            note = "as JSON text"
    return [note] if note else []


def _returns(operation: Operation, outline: Outline) -> Iterator[str]:
    successes = operation.contract.successes[:3]
    for position, response in enumerate(successes):
        status = clip(response.status, 10)
        if not response.contents:
            yield f"Returns {status}: {prose(response.description, 80) or 'no body'}"
            continue
        content = response.contents[0]
        kind = "" if content.media_type == "application/json" else f" ({clip(content.media_type, 80)})"
        shape = outline.inline(content.schema, 100 if position else _RESPONSE_CHARS)
        if not has_structure(content.schema) and (examples := content.examples or content.schema.examples):
            shape += f", e.g. {literal(examples[0], 100 if position else _RESPONSE_CHARS // 2)}"
        shape = f"a stream of {shape}" if content.streamed else shape
        yield f"Returns {status}{kind}: {clip(shape, 2 * _RESPONSE_CHARS)}"


def _responses(operation: Operation, outline: Outline) -> Iterator[str]:
    contract = operation.contract
    for response in contract.successes:
        yield f"Returns {response.status}: {prose(response.description, 600)}"
        if response.headers:
            yield f"Response headers: {', '.join(response.headers)}"
        for content in response.contents[:1]:
            yield from _shape(
                ", ".join(each.media_type for each in response.contents), content.schema, outline
            )
            yield from (f"Example: {literal(example, 2000)}" for example in content.examples[:1])
    for response in contract.responses:
        if response not in contract.successes:
            yield f"Status {response.status}: {prose(response.description, 200)}"


def _shape(title: str, schema: Schema, outline: Outline) -> Iterator[str]:
    yield f"{title}: {outline.label(schema)}"
    yield from outline.inside(schema, 0, sending=False)


def _see_also(spec: Spec, names: Iterable[str]) -> list[str]:
    return [f"{name}: cat @api/{spec.name}/schemas/{name}.md" for name in names]
