"""Some APIs change their operations without notice, so drift begins by asking each for today's list."""

from dataclasses import replace

from tinsmith.errors import TinsmithError
from tinsmith.files.snapshot import Snapshot
from tinsmith.home import Home
from tinsmith.releases.drift import Drift, spec_drift
from tinsmith.releases.drift_notice import tell_of_drift
from tinsmith.sources.asking import ask_for_listing, listed_at
from tinsmith.tools import history
from tinsmith.tools.remote_specs import through_gate
from tinsmith.workspace.catalog import Catalog
from tinsmith.workspace.workspaces import Workspace


async def drift_today(home: Home, released: Workspace, caller: str, *, saving: bool = False) -> list[Drift]:
    """Ask each MCP server for its tools, and then find the release's drift and send its notice.

    With `saving`, the new lists go in the draft. A server that does not answer is reported as unchecked.
    """
    assert released.release
    draft, unchecked = await home.workspaces.at(released.id, None), []
    saved = await home.workspaces.catalog(draft)
    specs, errors = dict(saved.specs), dict(saved.errors)
    for name, place in saved.sources.items():
        if place.shared or not (url := listed_at(saved.specs[name])):
            continue
        try:
            suffix, content = await ask_for_listing(url, through_gate(home, draft, caller, name))
        except TinsmithError as error:
            change = f"It could not be checked. {error.message}"
            unchecked += [
                Drift(
                    tool=tool.name,
                    operation=use.operation or use.rule,
                    change=change,
                    breaking=False,
                    checked=False,
                    spec=name,
                )
                for tool in released.release.tools
                for use in tool.operations
                if use.spec == name
            ]
            continue
        if content == draft.files.read(place.entry):
            continue
        alone = Snapshot({f"specs/{name}{suffix}": content})
        listed = await home.workspaces.catalog(replace(draft, files=alone))
        del specs[name]
        specs, errors = specs | listed.specs, errors | listed.errors
        if saving:
            async with history.changing(home, draft.id, [place.entry], caller, every_kind=True):
                draft.files.write(place.entry, content)
    drift = await spec_drift(home, released, Catalog(specs, errors, saved.sources))
    await tell_of_drift(home, released, drift, caller)
    return drift + unchecked
