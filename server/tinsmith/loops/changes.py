"""An evolve run's change after it is proposed: its trigger's trial, applying it by itself, and its effect."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from tinsmith.errors import Conflict, TinsmithError
from tinsmith.home import Home
from tinsmith.improve import deciding
from tinsmith.improve.proposals import Proposal, get_proposal, list_proposals, save, sides_of
from tinsmith.loops.definition import TRIGGER, Loop
from tinsmith.loops.history import figures
from tinsmith.loops.shapes import EvolveDetails, LoopChange, Shadow
from tinsmith.loops.trigger import MAX_ITEMS, run_trigger
from tinsmith.notify import outbox
from tinsmith.releases.contents import edits_between, write_edits
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import Note
from tinsmith.store.tables.loops import loops
from tinsmith.tools.context import open_context

_REPORTED = 50


class ShadowResult(BaseModel):
    """What a proposed trigger made of one tick."""

    cursor: Any = None
    keys: list[str] = []
    works: bool = False
    error: str | None = None


async def run_shadow_trigger(
    home: Home, loop: Loop, log: RunLog, proposal_id: str, deliveries: list[Any]
) -> ShadowResult | None:
    """Run the proposed trigger, if there is one, on a cursor of its own. Nothing comes of what it finds."""
    proposal = await get_proposal(home, proposal_id)
    shadow = EvolveDetails(**proposal.details).shadow
    if proposal.status != "open" or shadow is None:
        return None
    context = await open_context(home, log, "shadow", TRIGGER)
    layer = home.workspaces.layer(loop.workspace.id, f"shadow/{proposal.id}", loop.workspace.files)
    write_edits(layer, edits_between(*await sides_of(home, proposal)))
    # With no release, modules come from the layer.
    proposed = replace(loop.workspace, files=layer, release=None, layers=(proposal.id,))
    try:
        found = await run_trigger(
            replace(context, workspace=proposed, session=proposal.id), loop, shadow.cursor, deliveries
        )
    except TinsmithError as error:
        return ShadowResult(cursor=shadow.cursor, error=error.message)
    finally:
        layer.discard()
    return ShadowResult(cursor=found.cursor, keys=list(found.items), works=found.work is not None)


async def review(
    home: Home,
    loop: Loop,
    log: RunLog,
    proposal_id: str,
    result: ShadowResult | None,
    keys: list[str],
    *,
    real_work: bool,
) -> None:
    """Compare what the proposed trigger saw with the work that the tick really had."""
    proposal = await get_proposal(home, proposal_id)
    trial = EvolveDetails(**proposal.details)
    if proposal.status == "open" and trial.shadow and result:
        for missed in _compare(trial.shadow, result, log.run.id, keys, real_work=real_work):
            message = f"The trigger of {proposal.id} would have skipped real work: {missed}."
            log.note(Note(code="trigger_would_miss", message=message))
            page = f"proposals/{proposal.id}"
            await outbox.tell(home, loop.notice("trigger_would_miss", proposal.id, message, page, log.run.id))
        await _save_details(home, proposal, trial)
    await apply_if_ready(home, loop, proposal)


async def apply_if_ready(home: Home, loop: Loop, proposal: Proposal) -> bool:
    """Apply a change that may apply itself, and say whether it is applied. The loop drops a decided one."""
    trial = EvolveDetails(**proposal.details)
    if proposal.status == "open" and loop.settings.auto_apply and _may_apply_itself(loop, trial):
        try:
            proposal = await deciding.apply(home, proposal.id, loop.caller)
        except TinsmithError as error:
            trial.concerns.append(f"It could not be applied: {error.message}")
            await _save_details(home, proposal, trial)
    if proposal.status == "applied":
        trial.applied = proposal.decided
        await _save_details(home, proposal, trial)
    if proposal.status != "open":
        followed = loop.owns(loops), loops.c.proposal == proposal.id
        await home.database.execute(
            loops.update().where(*followed).values(proposal=None, runs_since_evolve=0)
        )
    return proposal.status == "applied"


async def list_changes(home: Home, loop: Loop) -> list[LoopChange]:
    """Newest first. Each is measured from the change before it, and up to the next, or to its revert."""
    mine = await _proposals_of(home, loop)
    trials = {each.id: EvolveDetails(**each.details) for each in mine}
    for each in mine:
        if each.status == "applied":
            trials[each.id].applied = each.decided
    turns = [trial.applied for trial in trials.values() if trial.applied]
    turns += [each.decided for each in mine if each.status == "reverted" and each.decided]
    changes = []
    for each in mine:
        applied = trials[each.id].applied
        pivot = applied or each.created
        start = max((turn for turn in turns if turn < pivot), default=0)
        end = min((turn for turn in turns if turn > pivot), default=math.inf)
        before = await figures(home, loop, start, pivot)
        after = await figures(home, loop, pivot, end) if applied else None
        facts = each.model_dump(include={"run", "reason", "status", "created"}) | dict(trials[each.id])
        files = sorted({*each.before, *each.after}.difference(each.left_out))
        facts["warnings"] = trials[each.id].list_warnings()
        changes.append(LoopChange(proposal=each.id, files=files, before=before, after=after, **facts))
    return changes


async def disown_changes(home: Home, loop: Loop) -> None:
    """Mark its proposals as those of a loop that is gone. They stay among the workspace's."""
    for proposal in await _proposals_of(home, loop):
        await _save_details(home, proposal, EvolveDetails(**proposal.details | {"loop_removed": True}))


async def _proposals_of(home: Home, loop: Loop) -> list[Proposal]:
    every = await list_proposals(home, workspace=loop.workspace.id)
    named = (each for each in every if each.source == "evolve" and each.details.get("loop") == loop.name)
    return [each for each in named if not each.details.get("loop_removed")]


def _compare(
    shadow: Shadow, result: ShadowResult, tick: str, keys: list[str], *, real_work: bool
) -> list[str]:
    """Add a tick to the trial, and give what the proposed trigger missed in it."""
    seen = set(shadow.keys)
    fresh = [key for key in result.keys if key not in seen]
    seen.update(fresh)
    woke = result.works or bool(fresh)
    missed = [] if result.works else [f"item {key}" for key in keys if key not in seen]
    if real_work and not woke:
        missed.append(f"run {tick}")
    shadow.ticks += 1
    shadow.skipped += not (woke or result.error)
    shadow.real_work += real_work or bool(keys)
    shadow.cursor, shadow.keys = result.cursor, (shadow.keys + fresh)[-MAX_ITEMS:]
    shadow.missed = (shadow.missed + missed)[:_REPORTED]
    shadow.errors = (shadow.errors + ([result.error] if result.error else []))[:_REPORTED]
    return missed[:_REPORTED]


def _may_apply_itself(loop: Loop, trial: EvolveDetails) -> bool:
    """Whether a change has no concerns, and its trigger has run long enough with no miss or error.

    A trigger that skips everything does well on a quiet day, so it must have met real work.
    """
    shadow = trial.shadow
    if trial.concerns or shadow is None:
        return not trial.concerns
    return (
        shadow.ticks >= loop.settings.shadow_ticks
        and shadow.real_work > 0
        and not (shadow.missed or shadow.errors)
    )


async def _save_details(home: Home, proposal: Proposal, trial: EvolveDetails) -> None:
    proposal.details = trial.model_dump(mode="json")
    with suppress(Conflict):  # a person has just decided
        await save(home, proposal, was=proposal.status)
