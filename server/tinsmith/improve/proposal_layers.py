"""The layers in which an agent makes a change that will be proposed."""

import asyncio

from tinsmith.files.layer import Layer
from tinsmith.home import Home
from tinsmith.releases.contents import Edits, own_files, spec_paths, write_edits
from tinsmith.runs.shapes import Run
from tinsmith.tools.sandbox import discard_layer


def discard_proposal_layers(home: Home, run: Run) -> None:
    """Discard the layers and processes of a repair or an evolve run that has ended."""
    for name in run.terms.layers:
        discard_layer(home, run.workspace, name)


async def open_proposal_layer(home: Home, run: Run) -> Layer:
    """The upper of the run's two layers, which it writes. The lower is laid by `lay_base_layer`."""
    lower, upper = run.terms.layers
    return home.workspaces.layer(run.workspace, upper, await lay_base_layer(home, run.workspace, lower))


async def lay_base_layer(home: Home, workspace_id: str, name: str) -> Layer:
    """A layer over the draft that holds still the files which a proposal would change.

    On a frozen workspace those are the active release's, so a run with no release and this as its lowest
    layer can edit what is being served. The specs are always today's. Calling this again changes nothing.
    """
    workspaces = home.workspaces
    draft, served = await workspaces.at(workspace_id, None), await workspaces.open(workspace_id)
    layer = workspaces.layer(workspace_id, name, draft.files)
    specs = await spec_paths(home, draft) | await spec_paths(home, served)
    laid = layer.place / "laid"

    def lay() -> None:
        absent: Edits = dict.fromkeys(own_files(draft.files))
        edits = {**absent, **own_files(served.files)}
        write_edits(layer, {path: content for path, content in edits.items() if path not in specs})
        layer.place.mkdir(parents=True, exist_ok=True)
        laid.touch()

    await workspaces.layers.pull(workspace_id, [name])  # another replica may have laid it
    if not laid.exists():
        await asyncio.to_thread(lay)
    return layer
