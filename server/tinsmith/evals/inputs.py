"""The inputs of a trial. Each seed's are made once, in a layer that its trials share and cannot change."""

import asyncio
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from tinsmith.errors import Invalid, first_fault
from tinsmith.evals.definition import Eval
from tinsmith.evals.judge import GENERATE, run_script
from tinsmith.evals.local_api import Answers, Route
from tinsmith.files.base import Files
from tinsmith.files.layer import Layer
from tinsmith.home import Home
from tinsmith.runs.log import RunLog
from tinsmith.tools.access import Access
from tinsmith.tools.context import open_context

_GENERATED = "generated.json"
_BESIDE = " generated"


class Generated(BaseModel):
    """What `generate.js` returns. It is kept in a layer of its own, where the worker cannot read it."""

    version: Literal[1] = 1
    expected: Any = None
    api: dict[Route, Answers] = {}


def inputs_name(parent: str, eval_: Eval, seed: int) -> str:
    return f"inputs {parent} {eval_.name} {seed if 'generate.js' in eval_.scripts else 'any'}"


def layer_of(home: Home, workspace_id: str, name: str) -> Layer:
    return home.workspaces.layer(workspace_id, name, home.workspaces.folder(workspace_id))


def discard_inputs(home: Home, workspace_id: str, name: str) -> None:
    for each in (name, name + _BESIDE):
        layer_of(home, workspace_id, each).discard()


async def prepare(home: Home, log: RunLog, eval_: Eval, seed: int, name: str) -> Generated:
    """Fill the layer `name` with a seed's inputs, unless any replica did so for an earlier trial."""
    workspace_id, names = log.run.workspace, [name, name + _BESIDE]
    layer, beside = (layer_of(home, workspace_id, each) for each in names)
    async with home.lock("inputs", name):
        await home.workspaces.layers.pull(workspace_id, names)
        if beside.own.stat(_GENERATED):
            return Generated.model_validate_json(beside.read(_GENERATED))
        layer.discard()
        folder = eval_.path("input")
        for entry in layer.base.walk(folder):
            await asyncio.to_thread(
                copy_file, layer.base, entry.path, layer, entry.path.removeprefix(f"{folder}/")
            )
        generated = Generated()
        if "generate.js" in eval_.scripts:
            generated = await _generate(home, log, eval_.path("generate.js"), seed, name)
        beside.write(_GENERATED, generated.model_dump_json().encode())
        await home.workspaces.layers.push(workspace_id, names)
        return generated


def copy_file(source: Files, path: str, target: Files, destination: str) -> None:
    writer = target.open_writer(destination)
    for chunk in source.chunks(path):
        writer.write(chunk)
    writer.close()


async def _generate(home: Home, log: RunLog, path: str, seed: int, name: str) -> Generated:
    # Over the bare draft, so that the inputs do not depend on who is tried.
    draft = home.workspaces.under(await home.workspaces.at(log.run.workspace, None), [name])
    context = replace(
        await open_context(home, log, GENERATE, "generate.js"),
        workspace=draft,
        access=Access(draft.settings.model_copy(update={"writable": ("**",)})),
        writes="refuse",
    )
    result = await run_script(context, path, {"seed": seed}, seed=seed)
    if result.error:
        raise Invalid("bad_eval", f"{path} failed on seed {seed}: {result.error.message}", result.error.hint)
    try:
        return Generated.model_validate(result.result if isinstance(result.result, dict) else {})
    except ValidationError as error:
        problem = f"{path} returned a bad {first_fault(error)}."
        raise Invalid("bad_eval", problem, "See docs/evals.md.") from None
