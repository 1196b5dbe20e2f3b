"""Repair: the agent mends, in a layer, the tools that drift broke. The result is a proposal."""

from typing import Literal

from pydantic import BaseModel, Field

from tinsmith.agent.conversation import CHAT, ChatInput
from tinsmith.agent.model_caller import ModelCaller
from tinsmith.agent.prompt import prompt_text
from tinsmith.errors import TinsmithError
from tinsmith.files.layer import Layer
from tinsmith.home import Home
from tinsmith.improve.proposal_layers import open_proposal_layer
from tinsmith.improve.proposals import propose
from tinsmith.releases.drift import Drift
from tinsmith.releases.evidence import describe_failure
from tinsmith.releases.live import check_live
from tinsmith.releases.servers import drift_today
from tinsmith.runs.events import Event
from tinsmith.runs.kinds import Kind, RunInput
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import RunOptions, new_id
from tinsmith.testing import TestReport, run_tests
from tinsmith.testing.recordings import recording_path
from tinsmith.tools.access import TESTS_FILE, TOOLS_FILE
from tinsmith.tools.context import Context, open_context

_PROBLEMS_LISTED = 60


class Diagnosed(Event):
    type: Literal["repair_diagnosed"] = "repair_diagnosed"
    drift: list[Drift]
    failures: list[str]
    tests: list[str] = Field(description="Those of the broken tools, which are recorded afresh")
    tested: list[str] = Field(description="The tools that were tested before, and must be afterwards")
    unchecked: list[str]
    agent: str = Field(default_factory=lambda: new_id("run"), description="The run that does the mending")


class Repair(BaseModel):
    """A repair run's output."""

    summary: str
    drift: list[Drift] = []
    proposal: str | None = None


REPAIR = Kind("repair", RunInput, Repair)


def repair_terms() -> RunOptions:
    name = new_id("repair")
    return RunOptions(layers=(f"{name}/base", name), writes="rehearse", writable=("*.js", "data/**"))


async def drive(home: Home, log: RunLog, _: RunInput) -> Repair:
    layer = await open_proposal_layer(home, log.run)
    context = await open_context(home, log, "repair", "test", ModelCaller(home, log).llm)
    return await _repair(context, layer)


async def _repair(context: Context, layer: Layer) -> Repair:
    log = context.call.log
    [diagnosis] = log.of(Diagnosed) or [log.record(await _diagnose(context))]
    if not (diagnosis.drift or diagnosis.failures):
        return Repair(
            summary="\n".join(["Nothing needs repair.", *(f"Not checked: {e}" for e in diagnosis.unchecked)])
        )
    await log.commit()
    summary = await _have_mended(context, layer, diagnosis)
    if not _changed_code(layer):
        log.run.verdict = "rejected"
        return Repair(summary=f"The tools were not changed. {summary}", drift=diagnosis.drift)
    # The agent's word is not taken for it: the tests are recorded against the API once more.
    _forget_recordings(layer, diagnosis.tests)
    log.run.verdict = "approved" if _is_mended(diagnosis, await run_tests(context)) else "rejected"
    log.run.plan.clear()
    details = {"drift": [drift.model_dump() for drift in diagnosis.drift], "failures": diagnosis.failures}
    proposal = await propose(
        context.home, log.run, layer, source="repair", reason=summary, details=details, takes_specs=True
    )
    return Repair(summary=summary, drift=diagnosis.drift, proposal=proposal and proposal.id)


async def _diagnose(context: Context) -> Diagnosed:
    home, workspace_id = context.home, context.workspace.id
    number = (await home.workspaces.state(workspace_id)).release
    released = await home.workspaces.at(workspace_id, number) if number else None
    drift = await drift_today(home, released, context.run.caller, saving=True) if released else []
    replayed = await run_tests(context)
    loads = not any(test.name in (TOOLS_FILE, TESTS_FILE) and not test.ok for test in replayed.tests)
    live = await check_live(context) if loads else None
    known = {tool.name for tool in replayed.tools}
    unique = {
        (each.tool, each.operation, each.change): each for each in [*drift, *(live.changes if live else ())]
    }
    breaking = [each for each in unique.values() if each.breaking and each.tool in known]
    tools = sorted({each.tool for each in breaking})
    return Diagnosed(
        drift=breaking,
        failures=[describe_failure(test) for test in replayed.tests if not test.ok],
        tests=[
            test.name for test in replayed.tests if loads and (not test.ok or set(test.tools) & set(tools))
        ],
        tested=[tool.name for tool in replayed.tools if tool.tested],
        unchecked=live.unchecked if live else [],
    )


async def _have_mended(context: Context, layer: Layer, diagnosis: Diagnosed) -> str:
    home, run = context.home, context.run
    if not await home.run_store.page(limit=1, id=diagnosis.agent):
        _forget_recordings(layer, diagnosis.tests)
        problems = [
            f"- {each.tool}, using {each.operation}: {each.change} {each.why}" for each in diagnosis.drift
        ]
        problems += [f"- A test fails: {failure}" for failure in diagnosis.failures]
        message = "\n".join(["Mend the saved tools. The problems:", *problems[:_PROBLEMS_LISTED]])
        terms = run.terms.model_copy(update={"instructions": prompt_text("repair", "improve")})
        await home.runner.start(
            CHAT.new(
                ChatInput(message=message),
                id=diagnosis.agent,
                workspace=run.workspace,
                caller=run.caller,
                parent=run.id,
                terms=terms,
            )
        )
    agent = await home.run_store.wait(diagnosis.agent, through_approvals=True)
    if agent.status != "succeeded" and not _changed_code(layer):
        cancelled = {"code": "cancelled", "message": "The agent's run was cancelled."}
        raise TinsmithError(**agent.error.model_dump() if agent.error else cancelled)
    return str(
        agent.output or f"The agent's run ended early: {agent.error.message if agent.error else agent.status}"
    )


def _is_mended(diagnosis: Diagnosed, report: TestReport) -> bool:
    # A write is only rehearsed, so its test passes even if the operation is gone.
    stranded = {each.tool for each in diagnosis.drift if each.spec and not each.field}
    return (
        not report.failed
        and {test.name for test in report.tests}.issuperset(diagnosis.tests)
        and {tool.name for tool in report.tools if tool.tested}.issuperset(diagnosis.tested)
        and all(
            use.operation
            for tool in report.tools
            if tool.name in stranded
            for use in tool.requests
            if use.write
        )
    )


def _changed_code(layer: Layer) -> bool:
    return any(path.endswith(".js") for path in layer.changes())


def _forget_recordings(layer: Layer, tests: list[str]) -> None:
    """Remove these tests' recordings. They hold the API as it was, so passing on them proves nothing."""
    for path in filter(layer.stat, map(recording_path, tests)):
        layer.remove(path)
