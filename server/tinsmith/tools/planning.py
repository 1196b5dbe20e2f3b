"""Runs a call under its plans. When a write needs a person, the call looks ahead, and asks once for all."""

import secrets
import tempfile
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tinsmith.egress.exchange import from_answer
from tinsmith.egress.plans.consent import Plans
from tinsmith.egress.plans.look_ahead import LookAhead, Precedents, precedents_on
from tinsmith.egress.plans.steps import STEPS, Step, plan_key
from tinsmith.errors import TinsmithError
from tinsmith.files.layer import Layer
from tinsmith.runs.call import Halted, Suspended
from tinsmith.runs.consent import LOOK_AHEAD_STOPPED, Effect
from tinsmith.runs.runner import Stopped
from tinsmith.runs.shapes import PlannedWrite, summary_of
from tinsmith.runs.tape import Answer, Slot, Tape
from tinsmith.tools.before import read_before
from tinsmith.tools.context import Context
from tinsmith.tools.rechecking import RecordChecker
from tinsmith.tools.sandbox import end_processes_under

Work = Callable[[Context], Awaitable[Any]]
# Each costs one more run of the code.
MAX_SKIPS_TRIED = 4


async def with_plans(context: Context) -> Context:
    """The context in which a call's writes are held to the plans on its tape."""
    if context.writes != "send":
        return context
    plans = await Plans.on(context.call.tape, context.home.run_store.approvals)
    if plans.applying:
        checker = RecordChecker(context, plans.applying)
        await checker.check_all()
        plans.recheck = checker.before_write
    return replace(context, plans=plans)


async def ask_for_plan(context: Context, work: Work, first: Effect) -> Suspended:
    """Look ahead from the first write that needs a person, and ask about all the writes that are found."""
    call = context.call.nested(first.tool)
    call.log.run.usage.requests += first.asked is None
    ahead = _on_a_copy(call.tape, first)
    ending = await _look_ahead(context, work, ahead)
    if ending and ending.code != LOOK_AHEAD_STOPPED and (precedents := precedents_on(call.tape)):
        # Code that checks its answers rejects made-up ones, but accepts those that it has had before.
        ahead = _on_a_copy(call.tape, first, _reusable(ahead.tape.slots[len(call.tape.slots) :]))
        ahead.precedents = precedents
        ending = await _look_ahead(context, work, ahead)
    seen = ahead.tape.slots[len(call.tape.slots) :]
    if not (found := ahead.found):
        return call.ask(first, call.approval_for(first.question))
    steps, writes = [step for step, _ in found], [write for _, write in found]
    await _try_skipping(context, work, first, writes, seen, ahead.precedents)
    await _read_records(context, steps)
    for slot in seen:
        if slot.key.startswith(("llm ", "start ", "generated ")):  # so that applying makes the same requests
            call.tape.keep(slot.key, slot.answer, place=None if slot.is_model_answer else slot.place)
    approval = call.approval_for(first.question).model_copy(
        update={"plan": writes, "summary": summary_of(writes), "plan_stopped": _why(ending), "call": call.id}
    )
    call.tape.add(plan_key(approval.id), Answer(body=STEPS.dump_json(steps)))
    return call.ask(first, approval)


def _on_a_copy(tape: Tape, first: Effect, known: Iterable[Slot] = (), skip: int | None = None) -> LookAhead:
    copy = Tape(replace(slot, seq=seq) for seq, slot in enumerate([*tape.slots, *known]))
    return LookAhead(copy, (first.key, first.variant), skip=skip)


async def _look_ahead(context: Context, work: Work, ahead: LookAhead) -> TinsmithError | None:
    """Runs the code over files that are thrown away, and gives the error that it ended in."""
    tape, name = ahead.tape, f"look-ahead-{secrets.token_hex(8)}"
    plans = await Plans.on(tape, context.home.run_store.approvals, looking_ahead=True)
    with tempfile.TemporaryDirectory(prefix="tinsmith-") as place:
        workspace = context.workspace
        files = Layer(workspace.files, Path(place) / name)
        workspace = replace(workspace, files=files, layers=(*workspace.layers, name))
        call = context.call.aside(tape)
        try:
            await work(replace(context, workspace=workspace, call=call, plans=plans, look_ahead=ahead))
            ending = None
        except (Halted, TinsmithError) as failure:
            ending = failure.error if isinstance(failure, Halted) else failure
        finally:
            end_processes_under(context.home, name)  # their modules may remember made-up values
    if isinstance(ending, Stopped):
        raise ending
    return ending


async def _try_skipping(
    context: Context,
    work: Work,
    first: Effect,
    writes: list[PlannedWrite],
    seen: list[Slot],
    precedents: Precedents,
) -> None:
    """Finds out whether the code survives a denial of each operation's first write."""
    reads = _reusable(seen)
    firsts = {write.title: index for index, write in reversed(list(enumerate(writes[:-1])))}
    for index in sorted(firsts.values())[:MAX_SKIPS_TRIED]:
        ahead = _on_a_copy(context.call.tape, first, reads, skip=index)
        ahead.precedents = precedents
        ending = await _look_ahead(context, work, ahead)
        if ending is None or ending.code in (LOOK_AHEAD_STOPPED, "timeout"):
            continue
        if ending.code == "denied" or len(ahead.found) < len(writes):
            for write in writes[:-1]:
                write.skip_ends_script |= write.title == writes[index].title


def _reusable(seen: list[Slot]) -> list[Slot]:
    """What a look-ahead has read, so that another does not send it again."""
    return [replace(slot, place=None) for slot in seen if _is_reusable(slot)]


def _is_reusable(slot: Slot) -> bool:
    exchange = from_answer(slot.answer)
    return not (exchange.write or exchange.streamed) if exchange else slot.is_model_answer


async def _read_records(context: Context, steps: list[Step]) -> None:
    readable = {index: step for index, step in enumerate(steps) if step.readable}
    for index, before in (await read_before(context, readable)).items():
        steps[index].before = before


def _why(ending: TinsmithError | None) -> str | None:
    if ending is None:
        return None
    if ending.code == LOOK_AHEAD_STOPPED:
        return ending.message
    if ending.code in ("timeout", "request_limit"):
        return f"Looking ahead used up its {'time' if ending.code == 'timeout' else 'requests'}."
    # Not its message, which may quote what the code read.
    return f"On made-up answers, the code then failed ({ending.code})."
