"""The evolve run: an agent reads a loop's history and, in a layer, makes it cheaper and tighter."""

import re
from collections.abc import Iterator

import orjson

from tinsmith.agent import loop as agent
from tinsmith.agent.conversation import ChatInput, task_in
from tinsmith.agent.prompt import prompt_text
from tinsmith.files.base import Files
from tinsmith.files.layer import Layer
from tinsmith.home import Home
from tinsmith.improve import deciding
from tinsmith.improve.proposal_layers import open_proposal_layer
from tinsmith.improve.proposals import (
    Contents,
    Proposal,
    changed_files,
    get_proposal,
    notice_of,
    propose,
    save,
    sides_of,
)
from tinsmith.loops import changes, evolve_files, memory
from tinsmith.loops.definition import CONTRACT, LOG, STATE, TRIGGER, Loop, open_loop
from tinsmith.loops.history import allowance, latest_log
from tinsmith.loops.shapes import EVOLVE, Evolved, EvolveDetails, FiringInput, Shadow
from tinsmith.notify import outbox
from tinsmith.releases.contents import edits_between
from tinsmith.releases.evidence import examine
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import Run, RunOptions
from tinsmith.store.tables.loops import loops
from tinsmith.testing import run_tests
from tinsmith.tools.access import TESTS_FILE, TOOLS_FILE
from tinsmith.tools.context import open_context

_BOUNDARIES = re.compile(r"^#+ *boundaries\b.*?(?=^#+ |\Z)", re.IGNORECASE | re.MULTILINE | re.DOTALL)


def new_evolve_run(loop: Loop, given: FiringInput, run_id: str) -> Run:
    run = loop.new_run(EVOLVE, given, id=run_id)
    writable = (*map(loop.path, (CONTRACT, STATE, TRIGGER)), TOOLS_FILE, TESTS_FILE, "data/**")
    run.release = None
    run.terms = RunOptions(layers=(f"{run.id}/base", run.id), writes="rehearse", writable=writable)
    return run


async def drive(home: Home, log: RunLog, given: FiringInput) -> Evolved:
    layer, loop = (
        await open_proposal_layer(home, log.run),
        await open_loop(home, log.run.workspace, given.loop),
    )
    message = task_in(log.events) or await _brief(home, loop, log, layer.base)
    reason = await agent.drive(home, log, ChatInput(message=message))
    return await _conclude(home, loop, log, given, layer, reason)


async def _brief(home: Home, loop: Loop, log: RunLog, layer: Files) -> str:
    run, limits, state = log.run, await allowance(home, loop), await memory.read_state(home, loop)
    layer.write(loop.path(STATE), state.encode())
    layer.write(loop.path(LOG), (await latest_log(home, loop)).encode())
    counts = await evolve_files.write_files(home, loop, layer, state)
    settings = loop.settings.model_dump(exclude={"notify", "webhook_secret_env", "run", "arguments"})
    settings |= loop.workspace.settings.model_dump(include={"allow", "reads", "limits"})
    message = prompt_text("evolve_task", "loops").format(
        folder=f"loops/{loop.name}",
        transcripts=evolve_files.FOLDER,
        contract=loop.text(CONTRACT),
        trigger=loop.text(TRIGGER) or "There is none: every tick wakes the agent.",
        state=state,
        settings=orjson.dumps(settings).decode(),
        counts=orjson.dumps(counts).decode(),
    )
    run.terms = run.terms.model_copy(
        update={"instructions": prompt_text("evolve", "loops"), "limits": limits}
    )
    log.make_durable()
    await log.commit()
    return message


async def _conclude(
    home: Home, loop: Loop, log: RunLog, given: FiringInput, layer: Layer, reason: str
) -> Evolved:
    run = log.run
    if {TOOLS_FILE, TESTS_FILE} & set(layer.changes()):
        await run_tests(await open_context(home, log, "tests", "test"))  # records what the agent did not
    run.plan.clear()
    details = EvolveDetails(loop=loop.name, concerns=["It has not been examined."]).model_dump()
    proposal = await propose(home, run, layer, source="evolve", reason=reason, details=details, tell=False)
    if proposal is None:
        return Evolved(outcome="no_change", reason=reason)
    before, after = await sides_of(home, proposal)
    widened = await _new_writes(home, loop, proposal, before, after)
    concerns = [f"It would let the release make a new write: {rule}" for rule in widened]
    trial = EvolveDetails(loop=loop.name, concerns=[*concerns, *_concerns(loop, proposal, before, after)])
    if layer.stat(loop.path(TRIGGER)) and any(path.endswith(".js") for path in after):
        trial.shadow = Shadow(cursor=given.cursor)
    proposal.details = trial.model_dump(mode="json")
    await save(home, proposal, was="open")
    evolved = Evolved(outcome="proposed", reason=reason, proposal=proposal.id, concerns=trial.concerns)
    if widened:
        await deciding.discard(home, proposal.id, loop.caller)
        evolved.outcome = "refused"
        return evolved
    await _follow(home, loop, proposal, given.proposal)
    if await changes.apply_if_ready(home, loop, proposal):
        evolved.outcome = "applied"
    await outbox.tell(home, notice_of(proposal, loop.caller, applied=evolved.outcome == "applied"))
    return evolved


async def _follow(home: Home, loop: Loop, proposal: Proposal, earlier: str | None) -> None:
    """Make this the loop's one open change, and discard the earlier one."""
    if earlier and (await get_proposal(home, earlier)).status == "open":
        await deciding.discard(home, earlier, loop.caller)
    await home.database.execute(loops.update().where(loop.owns(loops)).values(proposal=proposal.id))


async def _new_writes(
    home: Home, loop: Loop, proposal: Proposal, before: Contents, after: Contents
) -> list[str]:
    """The writes that a change would add to the release. Each would be a new permission."""
    workspace = loop.workspace
    if not (workspace.release and any(finding.weight == "write" for finding in proposal.findings)):
        return []
    files = await changed_files(home, workspace.id, edits_between(before, after), takes_specs=False)
    tools = (await examine(home, workspace.id, files, workspace.settings)).evidence.tools
    known = {rule for tool in workspace.release.tools for rule in tool.writes}
    return sorted({rule for tool in tools for rule in tool.writes} - known)


def _concerns(loop: Loop, proposal: Proposal, before: Contents, after: Contents) -> Iterator[str]:
    def sides(path: str) -> list[str]:
        return [side.get(path, b"").decode("utf-8-sig", "replace") for side in (before, after)]

    yield from (f"A test fails: {failure}" for failure in proposal.tests.failures)
    yield from (finding.text for finding in proposal.findings if finding.weight in ("write", "evidence"))
    yield from (
        f"The contract no longer says: {line}" for line in _lost_boundaries(*sides(loop.path(CONTRACT)))
    )
    old, new = sides(TOOLS_FILE)
    if new.count("tinsmith.confirm") < old.count("tinsmith.confirm"):
        yield f"{TOOLS_FILE} asks a person in fewer places."
    if loop.path(TRIGGER) in before.keys() - after.keys():
        yield "It removes the trigger."


def _lost_boundaries(old: str, new: str) -> list[str]:
    """The lines under Boundaries that the new contract lacks. With no such heading, every line counts."""
    if _BOUNDARIES.search(old):
        old, new = ("\n".join(_BOUNDARIES.findall(contract)) for contract in (old, new))
    kept = " ".join(new.split())
    return [line.strip() for line in old.splitlines() if " ".join(line.split()) not in kept]
