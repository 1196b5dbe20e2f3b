"""An eval as it lies in `evals/NAME/`. It is read from the draft, so every release meets the same one."""

from collections.abc import Callable, Sequence
from functools import partial

from pydantic import BaseModel

from tinsmith.errors import Invalid, NotFound, TinsmithError, did_you_mean
from tinsmith.files.base import Files
from tinsmith.home import Home
from tinsmith.tools.context import scope_of
from tinsmith.workspace.workspaces import Workspace

FOLDER = "evals"
MAX_TEXT_BYTES = 1 << 20
_SCRIPTS = ("check.js", "solution.js", "generate.js")
_LAYOUT = "An eval is a folder evals/NAME/ with task.md and check.js. See docs/evals.md."


class Eval(BaseModel, frozen=True):
    name: str
    task: str
    rubric: str | None = None
    scripts: frozenset[str] = frozenset()
    """Which of check.js, solution.js and generate.js it has."""
    flaw: str | None = None
    """Why it cannot be read, as when it is half written. It is then broken, and the others still run."""

    def require_readable(self) -> None:
        if self.flaw:
            raise Invalid("bad_eval", self.flaw)

    def path(self, name: str) -> str:
        return f"{FOLDER}/{self.name}/{name}"


def eval_names(files: Files) -> list[str]:
    """The evals in a workspace. A folder with neither a task nor a check is none: it may hold shared code."""
    return [
        entry.name
        for entry in files.entries(FOLDER)
        if entry.is_dir and any(files.stat(f"{entry.path}/{name}") for name in ("task.md", "check.js"))
    ]


def load_evals(home: Home, workspace_id: str, names: Sequence[str] = ()) -> list[Eval]:
    """Load the evals that are named, or else all of them."""
    files = home.workspaces.folder(workspace_id)
    known = eval_names(files)
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known) or _LAYOUT
            raise NotFound("not_found", f"{workspace_id} has no eval {name[:100]!r}.", hint)
    if not known:
        raise NotFound("not_found", f"{workspace_id} has no evals.", _LAYOUT)
    # A task goes to the model and the database, and people paste tokens.
    scope = scope_of(Workspace(workspace_id, files, home.workspaces.settings(workspace_id)))
    return [_load(files, name, partial(home.gate.scrub, scope)) for name in dict.fromkeys(names or known)]


def load_eval(home: Home, workspace_id: str, name: str) -> Eval:
    [eval_] = load_evals(home, workspace_id, [name])
    eval_.require_readable()
    return eval_


def _load(files: Files, name: str, scrub: Callable[[str], str]) -> Eval:
    folder = f"{FOLDER}/{name}"
    scripts = frozenset(script for script in _SCRIPTS if files.stat(f"{folder}/{script}"))
    try:
        task, rubric = (scrub(_text(files, f"{folder}/{file}")) for file in ("task.md", "rubric.md"))
    except TinsmithError as error:
        return Eval(name=name, task="", scripts=scripts, flaw=error.with_hint)
    flaw = None if task else f"{folder}/task.md is missing or empty. Write the agent's task in it."
    return Eval(name=name, task=task, rubric=rubric or None, scripts=scripts, flaw=flaw)


def _text(files: Files, path: str) -> str:
    entry = files.stat(path)
    if entry and entry.size > MAX_TEXT_BYTES:
        raise Invalid("bad_eval", f"{path} is over 1 MB.", "Put the data under input/, and name it here.")
    return files.text(path).replace("\r\n", "\n").strip() if entry else ""
