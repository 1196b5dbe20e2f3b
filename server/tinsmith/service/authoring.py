"""Adding and removing the files of an eval or a workflow. A new one is small, and works as it is."""

import json
from fnmatch import fnmatch
from importlib.resources import files
from typing import Annotated

from pydantic import BaseModel, StringConstraints

from tinsmith.errors import Conflict, Invalid
from tinsmith.evals import definition
from tinsmith.files.folder import Folder
from tinsmith.home import Home
from tinsmith.people.caller import Caller
from tinsmith.service.files import editable
from tinsmith.tools import history
from tinsmith.workflows.catalog import NAME, workflow_name

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100_000)]
_STARTERS = {
    "evals/*/check.js": "eval_check.js",
    "loops/*/check.js": "check.js",
    "loops/*/trigger.js": "trigger.js",
    "workflows/*.yaml": "workflow.yaml",
}


class Named(BaseModel, extra="forbid"):
    name: Text


class NewEval(Named):
    task: Text
    wanted: Text
    """What a right answer contains."""


def first_text(path: str) -> str:
    """What the editor shows for a new file: an example, if its place says what it is for."""
    return next((_starter(name) for pattern, name in _STARTERS.items() if fnmatch(path, pattern)), "")


def _starter(name: str) -> str:
    return files("tinsmith.service").joinpath("starters", name).read_text()


async def add_eval(home: Home, caller: Caller, ref: str, new: NewEval) -> None:
    place = f"{definition.FOLDER}/{new.name}"
    folder = await editable(home, caller, ref, definition.FOLDER)
    check = _starter("eval_check.js").replace('"WANTED"', json.dumps(new.wanted, ensure_ascii=False))
    _require_free(new.name, "an eval", [entry.name for entry in folder.entries(definition.FOLDER)])
    await _write(home, caller, ref, folder, {f"{place}/task.md": f"{new.task}\n", f"{place}/check.js": check})


async def remove_eval(home: Home, caller: Caller, ref: str, name: str) -> None:
    """Its reports stay."""
    folder = await editable(home, caller, ref, definition.FOLDER)
    definition.load_evals(home, ref, [name])
    await remove_folder(home, caller, ref, folder, f"{definition.FOLDER}/{name}")


async def add_workflow(home: Home, caller: Caller, ref: str, name: str) -> None:
    folder = await editable(home, caller, ref, "workflows")
    taken = [each for entry in folder.entries("workflows") if (each := workflow_name(entry.path))]
    _require_free(name, "a workflow", taken)
    await _write(home, caller, ref, folder, {f"workflows/{name}.yaml": _starter("workflow.yaml")})


async def remove_folder(
    home: Home, caller: Caller, workspace_id: str, folder: Folder, path: str, *, every_kind: bool = False
) -> None:
    """The history keeps the code that was in it, or with `every_kind` all of its files."""
    if folder.stat(path):
        paths = [each.path for each in folder.walk(path)]
        async with history.changing(home, workspace_id, paths, caller.name, every_kind=every_kind):
            folder.remove(path)


def _require_free(name: str, kind: str, taken: list[str]) -> None:
    # An improvement names its workflow after the eval, so both follow one rule.
    if not NAME.fullmatch(name):
        hint = "Use up to 55 letters, digits, dashes and underscores, and begin with a letter or a digit."
        raise Invalid("bad_request", f"{name[:100]!r} cannot be the name of {kind}.", hint)
    if name.casefold() in map(str.casefold, taken):
        raise Conflict("already_exists", f"There is already {kind} named {name!r}.", "Choose another name.")


async def _write(
    home: Home, caller: Caller, workspace_id: str, folder: Folder, texts: dict[str, str]
) -> None:
    async with history.changing(home, workspace_id, texts, caller.name):
        for path, text in texts.items():
            folder.write(path, text.encode())
