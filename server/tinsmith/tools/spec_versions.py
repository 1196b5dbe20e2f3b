"""A new version of a spec: where it comes from, reading it, and saving it in the draft."""

import asyncio
from dataclasses import replace

from tinsmith.errors import Conflict, Invalid
from tinsmith.files.snapshot import Snapshot
from tinsmith.home import Home
from tinsmith.sources.asking import listed_at
from tinsmith.sources.converted.formats import as_description
from tinsmith.sources.finding import Found
from tinsmith.sources.kinds import saved_suffix, url_from_origin
from tinsmith.sources.openapi.document import Document
from tinsmith.sources.openapi.parsing import unreadable
from tinsmith.sources.openapi.spec import Spec
from tinsmith.tools import history
from tinsmith.workspace.catalog import Catalog
from tinsmith.workspace.editing import editing, table
from tinsmith.workspace.settings import Settings
from tinsmith.workspace.workspaces import Workspace


def update_source(catalog: Catalog, name: str, settings: Settings) -> str | None:
    """What an update makes a spec from, as the settings spell it."""
    spec = catalog.specs.get(name)
    return (listed_at(spec) if spec else None) or settings.source_of(name)


def is_edited(spec: Spec, settings: Settings) -> bool:
    """Whether it differs from the version that came from its source."""
    known = settings.apis.get(spec.name)
    return known is not None and not spec.digest.startswith(known.source_digest or "")


async def as_saved(found: Found) -> tuple[str, str, bytes]:
    """The name of its file, the suffix to save it with, and its content, converted if it needs that."""
    file, content = await asyncio.to_thread(as_description, found.file_name.rpartition("/")[2], found.content)
    return file, await asyncio.to_thread(saved_suffix, file, content), content


async def read_version(
    home: Home, draft: Workspace, name: str, suffix: str, content: bytes, url: str | None
) -> Spec:
    """Read a file as a spec, and save nothing. One with no operations, or cut short, is refused."""
    alone = await home.workspaces.catalog(replace(draft, files=Snapshot({f"specs/{name}{suffix}": content})))
    spec = Spec(name, alone.spec(name).api)
    if not spec.operations:
        causes = "".join(f" {warning.rstrip('.')}." for warning in spec.api.warnings[:5])
        hint = "If it is split over files, add its main file with `tinsmith spec add`, or all of it as a zip."
        raise Invalid(
            "no_operations", f"{name}{suffix} has no operations, so it was not added.{causes}", hint
        )
    if suffix.startswith((".yaml", ".yml")):
        _require_whole(f"{name}{suffix}", spec.api.document)
    return Spec(name, spec.api, url and url_from_origin(spec, url))


def _require_whole(file: str, document: Document) -> None:
    """YAML that is cut between two entries still parses. What it loses first is usually its schemas."""
    for section in {"components", "definitions"} - document.root.keys():
        if any(ref.startswith(f"#/{section}/") for ref in document.refs):
            raise unreadable(file, f"it refers to `{section}` and has none, so it seems to be cut short")


async def save_version(
    home: Home, caller: str, draft: Workspace, catalog: Catalog, name: str, suffix: str, content: bytes
) -> None:
    """The files that only the old version used are removed. The history keeps them."""
    old = place if (place := catalog.locations.get(name)) and not place.shared else None
    path = old.entry if old and old.entry.endswith(suffix) else f"specs/{name}{suffix}"
    if draft.files.stat(path) and not (old and path in old.paths):
        raise Conflict("already_exists", f"{path} is in use by another spec.", "Choose another --name.")
    stale = sorted(files_of_only(catalog, name) - {path})
    async with history.changing(home, draft.id, [path, *stale], caller, every_kind=True):
        draft.files.write(path, content)
        for each in stale:
            draft.files.remove(each)


def keep_source(draft: Workspace, name: str, source: str | None, digest: str) -> None:
    """A version that came from a file has none, so that no update puts an older one back."""
    known = draft.settings.source_of(name)
    if source or known:
        with editing(draft.files) as document:
            api = table(document, "apis", name)
            if not source:
                api.pop("source", None)
                api.pop("source_digest", None)
            elif source != known or "source" in api:  # an MCP server's URL is its source
                api.update(source=source, source_digest=digest[:16])


def files_of_only(catalog: Catalog, name: str) -> set[str]:
    """A spec's files in the workspace, less those that another spec refers to."""
    own = {each: place for each, place in catalog.locations.items() if not place.shared}
    if (mine := own.pop(name, None)) is None:
        return set()
    return {*mine.paths} - {path for place in own.values() for path in place.paths} | {mine.entry}
