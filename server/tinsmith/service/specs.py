"""A workspace's specs, and the operations in them."""

import asyncio

from pydantic import BaseModel, Field

from tinsmith.egress.moves import sent_elsewhere
from tinsmith.home import Home
from tinsmith.people.caller import Caller
from tinsmith.runs.shapes import Problem
from tinsmith.sources.kinds import source_of
from tinsmith.tools.remote_specs import catalog_with_servers
from tinsmith.tools.spec_versions import update_source
from tinsmith.workspace.catalog import Catalog
from tinsmith.workspace.settings import Settings


class SpecSummary(BaseModel):
    name: str
    title: str = ""
    operations: int = 0
    warnings: list[str]
    hosts: list[str] = []
    needs_base_url: bool = False
    source: str | None = Field(None, description="What an update makes it from: a URL, or `recordings`")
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
    close: bool = Field(description="Whether it matches the query well")


async def list_specs(home: Home, caller: Caller, ref: str) -> list[SpecSummary]:
    catalog = await _catalog(home, caller, ref)
    settings = (await home.workspaces.open(ref)).settings
    return [await summary_of(catalog, name, settings) for name in sorted({*catalog.specs, *catalog.errors})]


async def find_operations(
    home: Home, caller: Caller, ref: str, name: str | None, query: str = "", *, limit: int, offset: int = 0
) -> list[OperationCard]:
    """The best matches for plain words or, with none, every operation in order. No name means every spec."""
    catalog = await _catalog(home, caller, ref)
    specs = [catalog.spec(name)] if name else list(catalog.specs.values())
    if query.strip():
        named = [(spec, spec.operations[query], True) for spec in specs if query in spec.operations]
        hits = [hit for hit in catalog.search(query, offset + limit, name) if hit.operation.id != query]
        found = named + [(hit.spec, hit.operation, hit.is_close) for hit in hits]
    else:
        found = [(spec, operation, True) for spec in specs for operation in spec.operations.values()]
    return [
        OperationCard(
            spec=spec.name,
            id=operation.id,
            method=operation.method,
            path=operation.path,
            url=spec.url(operation),
            summary=operation.summary,
            card=source_of(spec).card(operation),
            card_path=spec.card_path(operation),
            close=close,
        )
        for spec, operation, close in found[offset : offset + limit]
    ]


async def _catalog(home: Home, caller: Caller, ref: str) -> Catalog:
    caller.require("admin")
    return await catalog_with_servers(home, await home.workspaces.open(ref), caller.name)


async def summary_of(catalog: Catalog, name: str, settings: Settings) -> SpecSummary:
    # The command line fetches from it by itself, perhaps with a credential for the real host.
    source = update_source(catalog, name, settings)
    real_source = source and sent_elsewhere(settings).url(source)
    if error := catalog.errors.get(name):
        return SpecSummary(name=name, warnings=[error.message], source=real_source, error=Problem.of(error))
    spec = catalog.specs[name]
    return SpecSummary(
        name=name,
        title=spec.title,
        operations=len(spec.operations),
        warnings=await asyncio.to_thread(lambda: spec.warnings),  # it looks at every operation
        hosts=spec.hosts,
        source=real_source,
        needs_base_url=spec.needs_base_url,
    )
