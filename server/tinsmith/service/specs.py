"""A workspace's specs, and the operations in them."""

from pydantic import BaseModel

from tinsmith.errors import NotFound, did_you_mean
from tinsmith.home import Home
from tinsmith.people.caller import Caller
from tinsmith.runs.shapes import Problem
from tinsmith.workspace.catalog import Catalog


class SpecSummary(BaseModel):
    name: str
    title: str = ""
    operations: int = 0
    warnings: list[str]
    hosts: list[str] = []
    needs_base_url: bool = False
    error: Problem | None = None


class OperationCard(BaseModel):
    spec: str
    id: str
    method: str
    path: str
    url: str
    summary: str
    card: str
    card_path: str


async def list_specs(home: Home, caller: Caller, ref: str) -> list[SpecSummary]:
    catalog = await _catalog(home, caller, ref)
    read = [
        SpecSummary(
            name=name,
            title=spec.title,
            operations=len(spec.operations),
            warnings=list(spec.warnings),
            hosts=list(spec.hosts),
            needs_base_url=spec.needs_base_url,
        )
        for name, spec in catalog.specs.items()
    ]
    broken = [
        SpecSummary(name=name, warnings=[e.message], error=Problem.of(e))
        for name, e in catalog.errors.items()
    ]
    return sorted(read + broken, key=lambda summary: summary.name)


async def find_operations(
    home: Home, caller: Caller, ref: str, name: str | None, query: str = "", *, limit: int, offset: int = 0
) -> list[OperationCard]:
    """The best matches for plain words or, with none, every operation in order. No name means every spec."""
    catalog = await _catalog(home, caller, ref)
    if name in catalog.errors:
        raise catalog.errors[name]
    if name and name not in catalog.specs:
        hint = did_you_mean(name, catalog.specs) or f"The specs are: {', '.join(catalog.specs) or 'none'}."
        raise NotFound("not_found", f"There is no spec {name[:100]!r}.", hint)
    specs = [catalog.specs[name]] if name else list(catalog.specs.values())
    if query.strip():
        named = [(spec, spec.operations[query]) for spec in specs if query in spec.operations]
        hits = [hit for hit in catalog.search(query, offset + limit, name) if hit.operation.id != query]
        found = named + [(hit.spec, hit.operation) for hit in hits]
    else:
        found = [(spec, operation) for spec in specs for operation in spec.operations.values()]
    return [
        OperationCard(
            spec=spec.name,
            id=operation.id,
            method=operation.method,
            path=operation.path,
            url=spec.url(operation),
            summary=operation.summary,
            card=spec.card(operation),
            card_path=spec.card_path(operation),
        )
        for spec, operation in found[offset : offset + limit]
    ]


async def _catalog(home: Home, caller: Caller, ref: str) -> Catalog:
    caller.require("admin")
    return await home.workspaces.catalog(await home.workspaces.open(ref))
