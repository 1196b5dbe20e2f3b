"""Finding a field in JSON by its path of names. Arrays add no name, as in a spec's differences."""

from collections.abc import Iterator, Sequence
from typing import Any

from tinsmith.sources.openapi.model import Operation
from tinsmith.sources.openapi.schema import Schema

Names = tuple[str, ...]
Holder = dict[str, Any]


def objects_in(value: Any, path: Names = ()) -> Iterator[tuple[Names, Holder]]:
    if isinstance(value, list):
        for item in value:
            yield from objects_in(item, path)
    elif isinstance(value, dict):
        yield path, value
        for name, inner in value.items():
            yield from objects_in(inner, (*path, name))


def objects_at(value: Any, path: Sequence[str]) -> list[Holder]:
    return [holder for at, holder in objects_in(value) if at == tuple(path)]


def holders_by_schema(operation: Operation, response: Any, path: Names) -> Iterator[Holder]:
    """The objects at `path`, and deeper ones of the same schema, which a diff reports only once."""
    roots = [each.contents[0].schema for each in operation.contract.successes if each.contents]
    wanted = {schema.identity for schema in _schemas_at(roots, path)}
    for at, holder in objects_in(response):
        # A diff has a line of its own for each field at the top, so those are not covered by this one.
        reported_apart = len(at) == 1 == len(path) and any(
            at[0] in each.properties for each in _objects(roots)
        )
        if at == path or (
            not reported_apart and any(each.identity in wanted for each in _schemas_at(roots, at))
        ):
            yield holder


def _schemas_at(roots: list[Schema], path: Names) -> list[Schema]:
    schemas = _objects(roots)
    for name in path:
        schemas = _objects([inner for each in schemas if (inner := each.properties.get(name) or each.values)])
    return schemas


def _objects(schemas: list[Schema]) -> list[Schema]:
    """These schemas, with those that their arrays, maps and alternatives hold."""
    found: dict[frozenset[int], Schema] = {}
    pending = list(schemas)
    while pending:
        schema = pending.pop()
        if schema.identity not in found:
            found[schema.identity] = schema
            pending += [*schema.variants, *filter(None, (schema.items, schema.values))]
    return list(found.values())
