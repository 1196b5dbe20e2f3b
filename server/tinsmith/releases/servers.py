"""APIs change without notice, so drift begins by fetching each spec from its source."""

from tinsmith.errors import Conflict, TinsmithError
from tinsmith.home import Home
from tinsmith.releases.drift import Drift, spec_drift
from tinsmith.releases.drift_notice import tell_of_drift
from tinsmith.sources.asking import ask_for_listing, describes_itself, listed_at
from tinsmith.sources.finding import Found
from tinsmith.sources.openapi.spec import Spec
from tinsmith.tools.remote_specs import find_through_gate, through_gate
from tinsmith.tools.spec_versions import (
    as_saved,
    is_edited,
    keep_source,
    read_version,
    save_version,
    update_source,
)
from tinsmith.workspace.catalog import Catalog
from tinsmith.workspace.release import Release
from tinsmith.workspace.settings import RECORDINGS
from tinsmith.workspace.workspaces import Workspace


async def drift_today(home: Home, released: Workspace, caller: str, *, saving: bool = False) -> list[Drift]:
    """Fetch each spec that came from a URL, and then find the release's drift and send its notice.

    With `saving`, the new versions go in the draft. Where one cannot be fetched, the draft's copy is
    compared, and the tools that rest on it are reported as unchecked.
    """
    assert released.release
    draft, unchecked = await home.workspaces.at(released.id, None), []
    saved = await home.workspaces.catalog(draft)
    specs = dict(saved.specs)
    for name, old in saved.specs.items():
        source = update_source(saved, name, draft.settings)
        if not source or source == RECORDINGS or saved.sources[name].shared:
            continue
        try:
            _, suffix, content = await as_saved(await _fetch(home, draft, caller, old, source))
            new = await read_version(home, draft, name, suffix, content, None)
        except TinsmithError as error:
            unreachable = error.code != "spec_edited" and describes_itself(old, source)
            unchecked += _unchecked(released.release, name, error, unreachable=unreachable)
            continue
        if new.digest == old.digest:
            continue
        specs[name] = Spec(name, new.api, old.given_url)
        if saving:
            async with home.lock("specs", draft.id):
                await save_version(home, caller, draft, saved, name, suffix, content)
                if draft.settings.source_of(name):
                    keep_source(draft, name, source, new.digest)
    drift = await spec_drift(home, released, Catalog(specs, saved.errors, saved.sources))
    await tell_of_drift(home, released, drift, caller)
    return drift + unchecked


async def _fetch(home: Home, draft: Workspace, caller: str, spec: Spec, source: str) -> Found:
    if is_edited(spec, draft.settings):
        raise Conflict("spec_edited", "It has been edited since it was fetched.")
    if not listed_at(spec):
        return await find_through_gate(home, draft, caller, spec.name, source)
    # A search would begin with a GET, which some of these servers never answer.
    suffix, content = await ask_for_listing(source, through_gate(home, draft, caller, spec.name))
    return Found(spec.name + suffix, content)


def _unchecked(release: Release, spec: str, error: TinsmithError, *, unreachable: bool) -> list[Drift]:
    """A row for each use of the spec, and for each untested tool, whose uses are not known."""
    uses = [(tool.name, "") for tool in release.tools if not tool.tested]
    uses += [
        (tool.name, use.operation or use.rule)
        for tool in release.tools
        for use in tool.operations
        if use.spec == spec
    ]
    return [
        Drift(
            tool=tool,
            operation=operation,
            change=f"{spec} was not fetched again, so its saved copy was used.",
            why=error.message,
            breaking=False,
            checked=False,
            unreachable=unreachable,
            spec=spec,
        )
        for tool, operation in uses
    ]
