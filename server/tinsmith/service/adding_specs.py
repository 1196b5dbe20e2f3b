"""Adding and removing a workspace's specs. One never takes another's place unless the caller says so."""

import re
from contextlib import suppress
from itertools import chain, count

from pydantic import Field

from tinsmith.errors import Conflict, Invalid, NotFound, did_you_mean
from tinsmith.files.base import Files
from tinsmith.home import Home
from tinsmith.people.caller import Caller
from tinsmith.releases.drift import spec_drift
from tinsmith.releases.drift_notice import tell_of_drift
from tinsmith.service.configuring import forget_api
from tinsmith.service.specs import SpecSummary, summary_of
from tinsmith.sources.asking import require_fit_to_release
from tinsmith.sources.finding import Found
from tinsmith.sources.openapi.identity import SAME_API, likeness
from tinsmith.sources.openapi.recognise import spec_name
from tinsmith.sources.openapi.spec import Spec
from tinsmith.sources.urls import storable
from tinsmith.tools import history
from tinsmith.tools.remote_specs import find_through_gate
from tinsmith.tools.spec_versions import as_saved, files_of_only, keep_source, read_version, save_version
from tinsmith.workspace.catalog import Catalog
from tinsmith.workspace.editing import editing, table
from tinsmith.workspace.settings import RECORDINGS
from tinsmith.workspace.workspaces import ID, Workspace, as_id, frozen

_LONGEST_STEM = 56
_NAMES_NO_API = re.compile(r"swagger|openapi|oas|apis?|rest|http|docs?|spec(ification)?|schema|index|v?\d+")


class AddedSpec(SpecSummary):
    replaced: bool = Field(description="Whether it took the place of another version")


async def add_spec(
    home: Home,
    caller: Caller,
    workspace_id: str,
    found: Found,
    name: str | None = None,
    *,
    replacing: bool = False,
) -> AddedSpec:
    """Save a spec under specs/, if it has operations. Where it was found serves one that names no host.

    A frozen workspace takes only new versions of its specs. They go into the draft, where drift sees them.
    """
    draft = await open_draft(home, caller, workspace_id)
    if name and not ID.fullmatch(name):
        raise Invalid("bad_id", f"{name[:100]!r} cannot be a spec's name.", "Choose another with --name.")
    file, suffix, content = await as_saved(found)
    new = await read_version(home, draft, name or _as_name(spec_name(file)), suffix, content, found.url)
    require_fit_to_release(new.given_url or "", new)
    source = found.source if found.source in (None, RECORDINGS, new.given_url) else storable(found.source)
    async with home.lock("specs", workspace_id):  # each is judged against those before it
        catalog = await home.workspaces.catalog(draft)
        name = name or _earlier_version(catalog, new) or _free_name(catalog, draft.files, new, suffix)
        old = catalog.specs.get(name)
        unchanged = old is not None and old.digest == new.digest
        exists = name in catalog.specs | catalog.errors
        if exists and not (replacing or unchanged):
            raise _exists(name, old)
        if not exists:
            await home.workspaces.require_draft(workspace_id)
        if not unchanged:
            await save_version(home, caller.name, draft, catalog, name, suffix, content)
        if new.base_url and name not in draft.settings.base_urls:
            with editing(draft.files) as document:
                table(document, "apis", name).setdefault(new.api.url_setting, new.given_url)
        if source or not unchanged:
            keep_source(draft, name, source, new.digest)
    saved = await home.workspaces.at(workspace_id, None)
    summary = await summary_of(await home.workspaces.catalog(saved), name, saved.settings)
    if exists and not unchanged:
        await _tell_if_it_breaks(home, caller, workspace_id)
    return AddedSpec(**dict(summary), replaced=exists and not unchanged)


async def _tell_if_it_breaks(home: Home, caller: Caller, workspace_id: str) -> None:
    if home.workspaces.settings(workspace_id).notify:
        with suppress(NotFound, Invalid):  # there is no release, or another spec cannot be read
            released = await home.workspaces.open(f"{workspace_id}@live")
            await tell_of_drift(home, released, await spec_drift(home, released), caller.name)


async def add_api(
    home: Home,
    caller: Caller,
    workspace_id: str,
    url: str,
    name: str | None = None,
    *,
    replacing: bool = False,
    header: str | None = None,
) -> AddedSpec:
    """Add the description that a URL leads to. It is fetched through the gate, with the caller's secrets."""
    draft = await open_draft(home, caller, workspace_id)
    name = name or next((each for each, known in draft.settings.base_urls.items() if known == url), None)
    found = await find_through_gate(home, draft, caller.name, name or "", url, header)
    return await add_spec(home, caller, workspace_id, found, name, replacing=replacing)


async def remove_spec(home: Home, caller: Caller, workspace_id: str, name: str) -> None:
    """Its files and its `[apis]` settings go. The history keeps the files, and releases keep their own."""
    draft = await open_draft(home, caller, workspace_id)
    async with home.lock("specs", workspace_id):
        await home.workspaces.require_draft(workspace_id)
        catalog = await home.workspaces.catalog(draft)
        place = catalog.locations.get(name)
        if place is None and name not in draft.settings.apis:
            raise NotFound(
                "not_found", f"There is no spec {name[:100]!r}.", did_you_mean(name, catalog.specs)
            )
        if place and place.shared:
            raise Conflict("shared_spec", f"{name} is in the home's specs/ folder, for every workspace.")
        paths = sorted(files_of_only(catalog, name))
        async with history.changing(home, draft.id, paths, caller.name, every_kind=True):
            for path in paths:
                draft.files.remove(path)
        forget_api(home, caller, workspace_id, name)


async def open_draft(home: Home, caller: Caller, workspace_id: str) -> Workspace:
    """Open a workspace's draft, if the caller may change its specs."""
    caller.require("admin")
    if "@" in workspace_id:
        raise frozen(workspace_id)
    home.workspaces.require_own(workspace_id)
    return await home.workspaces.at(workspace_id, None)


def _earlier_version(catalog: Catalog, new: Spec) -> str | None:
    """A broken spec of the same name may be one too."""
    scores = {name: likeness(spec, new) for name, spec in catalog.specs.items()}
    alike = [name for name, score in scores.items() if score >= SAME_API]
    if new.name in alike or new.name in catalog.errors:
        return new.name
    if _first_choice(new) in catalog.errors:
        return _first_choice(new)
    return max(alike, key=scores.__getitem__, default=None)


def _free_name(catalog: Catalog, files: Files, new: Spec, suffix: str) -> str:
    """The first choice or else the API's title, with a number if both are taken."""
    taken = {name.casefold() for name in catalog.specs | catalog.errors}
    titled = _telling_words(new.title) or "api"
    names = chain([_first_choice(new), titled], (f"{titled}-{number}" for number in count(2)))
    return next(
        name for name in names if name.casefold() not in taken and not files.stat(f"specs/{name}{suffix}")
    )


def _first_choice(new: Spec) -> str:
    """The file's name, unless any API's file could have it, as with `swagger.v1.json`."""
    return new.name if _telling_words(new.name) else _telling_words(new.title) or new.name


def _telling_words(text: str) -> str:
    """A name from the words that say which API it is: `gitea` for "Gitea API", and none for "openapi.v2"."""
    words = [word for word in re.findall(r"[a-z0-9]+", text.lower()) if not _NAMES_NO_API.fullmatch(word)]
    return "-".join(words[:3])[:_LONGEST_STEM]


def _as_name(text: str) -> str:
    return as_id(text[:_LONGEST_STEM]) or "api"


def _exists(name: str, old: Spec | None) -> Conflict:
    return Conflict(
        "spec_exists",
        f"The workspace already has the spec {name}" + (f" ({old.title})." if old else "."),
        "Use --replace to put this one in its place, or --name NAME to keep both.",
        spec=name,
    )
