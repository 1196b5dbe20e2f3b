"""Running the operator's own scripts, such as a check, where nothing that an agent left can steer them."""

from dataclasses import replace
from typing import Any

from tinsmith.checks import Judgement, judge
from tinsmith.digests import digest_of
from tinsmith.errors import Forbidden, Invalid
from tinsmith.evals.definition import FOLDER
from tinsmith.files.base import Entry, Files
from tinsmith.files.paths import clean
from tinsmith.runs.events import Requested
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import Result
from tinsmith.tools.access import Access
from tinsmith.tools.catchable import catchable
from tinsmith.tools.context import PROGRAM_OUTPUT_BYTES, Context
from tinsmith.tools.host import CodeHost, code_files
from tinsmith.tools.sandbox import located, run_job, value_of
from tinsmith.tools.toolbox import settled
from tinsmith_sandbox import Describe, Invoke

GENERATE, CHECK = "generate", "check"
"""The call ids of `generate.js` and `check.js`. The requests made under them are not the worker's."""


class _OperatorsHost(CodeHost):
    """The host for an operator's script. It loads only modules that no agent can read or write."""

    @catchable
    async def module(self, path: str) -> str:
        context, path = self._context, clean(path)
        context.access.require_readable(path)
        if Access(context.workspace.settings).can_read(path):
            message = f"{path!r} cannot be imported here, because an agent could change it."
            raise Forbidden("protected", message, "Keep shared code under evals/, and read data as a file.")
        if path.startswith("loops/"):  # part of the release that it judges
            return code_files(context).text(path)
        return context.home.workspaces.folder(context.workspace.id).text(path)


class _WithDraftEvals(Files):
    """A release's files with the draft's `evals/`, so that a check finds what lies beside it now."""

    def __init__(self, files: Files, draft: Files) -> None:
        self._files = files
        self._draft = draft

    def stat(self, path: str) -> Entry | None:
        return self._holder(path).stat(path)

    def entries(self, path: str) -> list[Entry]:
        return self._holder(path).entries(path)

    def read(self, path: str, offset: int = 0, size: int = -1) -> bytes:
        return self._holder(path).read(path, offset, size)

    def _holder(self, path: str) -> Files:
        return self._draft if path.partition("/")[0] == FOLDER else self._files


async def run_script(context: Context, path: str, argument: Any, *, seed: int | None = None) -> Result:
    """Call a file's default export. With a `seed`, `Math.random` gives the same numbers every time."""
    context = _operators(context, path)
    host = _OperatorsHost(context)
    if seed is not None:
        host.seed = digest_of(f"{path} {seed}".encode())[:32]

    async def invoke() -> Any:
        return value_of(context, await run_job(context, Invoke(path, "default", [argument]), host))

    return await settled(context, invoke)


async def run_check(context: Context, path: str, argument: dict[str, Any]) -> Judgement:
    """Run a check, and judge how it ended. It may read the context's files and APIs, and change nothing."""
    workspace = context.workspace
    if workspace.release:
        draft = context.home.workspaces.folder(workspace.id)
        workspace = replace(workspace, files=_WithDraftEvals(workspace.files, draft))
    access = Access(workspace.settings, only=())
    reading = replace(context, workspace=workspace, access=access, writes="refuse", llm=None)
    result = await run_script(reading, path, argument)
    requests = (each for each in context.call.log.of(Requested) if each.call == context.call.id)
    return judge(path, result.result, result.error, requests)


async def require_loadable(context: Context, path: str) -> None:
    """Raise unless a script loads and exports a default function.

    That is best known before any work is done.
    """
    context = _operators(replace(context, writes="refuse"), path)
    outcome = await run_job(context, Describe(path), _OperatorsHost(context))
    if outcome.error:
        raise Invalid("bad_check", f"{path} cannot be loaded. {located(outcome.error)}", outcome.error.hint)
    if not any(export["name"] == "default" and export["kind"] != "value" for export in outcome.value):
        raise Invalid("bad_check", f"{path} must export a function as its default.")


def requests_of(log: RunLog, leaving_out: tuple[str, ...] = ()) -> list[dict[str, Any]]:
    """A run's requests as a check gets them. Only the bodies of rehearsed writes are kept."""
    bodies = iter(log.run.plan)
    requests = []
    for request in log.of(Requested):
        if request.call not in (GENERATE, CHECK, *leaving_out) and request.decision != "asked":
            planned = next(bodies, None) if request.decision == "rehearsed" else None
            fields = request.model_dump(include={"method", "url", "operation", "decision", "status"})
            requests.append(fields | {"body": planned.body if planned else None})
    return requests


def _operators(context: Context, path: str) -> Context:
    # A session of the script's own: its processes serve every trial, and never run anyone else's code.
    return replace(
        context,
        access=replace(context.access, frozen=False, judge=True),
        session=f"operator:{path}",
        output_bytes=PROGRAM_OUTPUT_BYTES,
    )
