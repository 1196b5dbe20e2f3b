"""Listing, checking and running a workspace's workflows, and reading their journals."""

from typing import Any

from pydantic import BaseModel, Field

from tinsmith.errors import TinsmithError
from tinsmith.home import Home
from tinsmith.people.caller import Caller
from tinsmith.people.limits import admit
from tinsmith.runs.shapes import Problem, Run
from tinsmith.service import calls
from tinsmith.service.idempotency import Claim, unclaimed
from tinsmith.service.runs import get_run
from tinsmith.tools.context import Context, inspection
from tinsmith.tools.host import code_files
from tinsmith.workflows.catalog import first_context, load_workflow, runnable_workflow, workflow_paths
from tinsmith.workflows.journal import WorkflowJournal, read_journal
from tinsmith.workflows.shapes import Workflow


class Listed(BaseModel):
    name: str
    path: str
    workflow: Workflow | None = None
    error: Problem | None = Field(None, description="Why it cannot run; `faults` lists each, with its line")


async def list_workflows(home: Home, caller: Caller, ref: str) -> list[Listed]:
    """Each is checked, and a broken one is listed with its faults."""
    context = await _inspect(home, caller, ref)
    listed = [Listed(name=name, path=path) for name, path in workflow_paths(code_files(context)).items()]
    for entry in listed:
        try:
            entry.workflow = await load_workflow(context, entry.name)
        except TinsmithError as error:
            entry.error = Problem.of(error)
    return listed


async def get_workflow(home: Home, caller: Caller, ref: str, name: str) -> Workflow:
    return await load_workflow(await _inspect(home, caller, ref), name)


async def start_workflow(
    home: Home,
    caller: Caller,
    ref: str,
    name: str,
    given: Any,
    *,
    rehearse: bool = False,
    claim: Claim = unclaimed,
) -> Run:
    """It runs in the background. A broken workflow, or a context that does not fit, starts no run."""
    context = await _inspect(home, caller, ref)
    first_context(name, await runnable_workflow(context, name), given)
    await admit(home, caller)
    given = await calls.without_secrets(home, caller, context.workspace, given)
    return await calls.start_workflow(
        home, caller, context.workspace, name, given, rehearse=rehearse, claim=claim
    )


async def get_journal(home: Home, caller: Caller, run_id: str) -> WorkflowJournal:
    return await read_journal(home, await get_run(home, caller, run_id))


async def _inspect(home: Home, caller: Caller, ref: str) -> Context:
    return inspection(home, await home.workspaces.open(caller.reach(ref)), caller.name)
