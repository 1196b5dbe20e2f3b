"""One working run: the agent or a tool does the job, and then a verifier judges it."""

from contextlib import suppress
from typing import Any

import orjson

from tinsmith.agent import loop as agent
from tinsmith.agent.conversation import ChatInput
from tinsmith.agent.prompt import prompt_text
from tinsmith.checks import failed_requests
from tinsmith.errors import NotFound, TinsmithError
from tinsmith.home import Home
from tinsmith.loops import calling, memory
from tinsmith.loops.definition import CONTRACT, LOG, STATE, Loop, loop_of
from tinsmith.loops.history import allowance
from tinsmith.loops.queue import WRITE_DECISIONS
from tinsmith.loops.shapes import ITEM, Item, ItemInput, Verified
from tinsmith.loops.verifier import verify, work_requests
from tinsmith.runs.events import ApprovalDecided
from tinsmith.runs.log import RunLog
from tinsmith.runs.runner import Stopped
from tinsmith.runs.shapes import Run, RunOptions

NOTHING_TO_DO = "nothing to do"
NOT_JUDGED = "not_judged"


async def options_for_work(home: Home, loop: Loop, terms: RunOptions) -> RunOptions:
    """A run's options, with the contract and today's budget. Raises Stopped if that is spent."""
    limits = await allowance(home, loop)
    if loop.settings.run:
        return terms.model_copy(update={"limits": limits})
    paths = {"state": loop.path(STATE), "log": loop.path(LOG), "cap": loop.settings.state_bytes}
    instructions = prompt_text("work", "loops").format(contract=loop.text(CONTRACT), **paths)
    return terms.model_copy(update={"instructions": instructions, "limits": limits})


async def message_for(home: Home, loop: Loop, work: Any, *more: str) -> str | None:
    """The agent's message for one run: its state and its work. None in a loop that runs a tool."""
    if loop.settings.run:
        return None
    parts = [f"<state>\n{(await memory.read_state(home, loop))[: loop.settings.state_bytes]}\n</state>"]
    if work is not None:
        parts.append(f"<work>\n{work if isinstance(work, str) else orjson.dumps(work).decode()}\n</work>")
    return "\n\n".join([*parts, *more, "Do one run of your contract now."])


async def new_item_run(home: Home, loop: Loop, item: Item, tick: str) -> Run:
    sent = "; ".join(f"{request} ({answer})" for request, answer in item.sent.items()) or "none"
    more = [prompt_text("again", "loops").format(error=item.error, sent=sent).strip()] if item.run else []
    judges = await _unjudged_run(home, item.run) if item.run else None
    message = None if judges else await message_for(home, loop, item.work, *more)
    given = ItemInput(loop=loop.name, key=item.key, work=item.work, message=message, judges=judges)
    run = loop.new_run(ITEM, given, parent=tick)
    run.terms = await options_for_work(
        home, loop, run.terms.model_copy(update={"sent_before": tuple(item.sent)})
    )
    return run


async def _unjudged_run(home: Home, last_attempt: str) -> str | None:
    """The run that did an item's work, if that still waits for the check's verdict."""
    with suppress(NotFound):  # it never began, or has been erased
        last = await home.run_store.get(last_attempt)
        if (judged := ITEM.input_of(last).judges) and last.verdict == "unchecked":
            return (await home.run_store.get(judged)).id
        if last.error and last.error.code == NOT_JUDGED:
            return last.id
    return None


async def drive(home: Home, log: RunLog, given: ItemInput) -> object:
    loop = await loop_of(home, log.run)
    if given.judges is None:
        return await do_and_verify(home, loop, log, given.message, given.work)
    if not log.of(Verified):
        worked = await home.run_store.load(given.judges)
        log.run.output = worked.run.output
        log.record(await verify(home, loop, log, given.work, worked))
    return _conclude(log)


async def do_and_verify(home: Home, loop: Loop, log: RunLog, message: str | None, work: Any) -> object:
    run = log.run
    if not log.of(Verified):
        async with memory.files_in_place(home, loop):
            run.output = await _do(home, loop, log, message, work)
        decisions = {event.approval.decision for event in log.of(ApprovalDecided)}
        if "expired" in decisions:
            raise Stopped(
                "approval_expired", "Nobody answered its approval in time, so the work is not done."
            )
        verified = await verify(home, loop, log, work, log)
        verified.denied = "deny" in decisions
        says_idle = message is not None and str(run.output).strip().lower().startswith(NOTHING_TO_DO)
        verified.empty = says_idle and not any(
            each.decision in WRITE_DECISIONS for each in work_requests(log)
        )
        log.record(verified)
    return _conclude(log)


def _conclude(log: RunLog) -> object:
    """Give the run its verdict, and its output unless the work cannot count as done."""
    run, verified = log.run, log.of(Verified)[-1]
    found = verified.verification
    run.verdict = found.verdict
    if run.verdict != "approved":
        _require_requests_made_good(log)
    if run.verdict == "unchecked" and found.reason and not (found.opinion or verified.denied):
        hint = (
            "If the check is at fault, mend it. An item is then judged again, and its work is not repeated."
        )
        raise TinsmithError(NOT_JUDGED, found.reason, hint)
    return run.output


def _require_requests_made_good(log: RunLog) -> None:
    """Raise if a request failed and was not made good. An agent often ends well with its work not done."""
    if failed := failed_requests(work_requests(log)):
        more = f", and {len(failed) - 1} more failed" if failed[1:] else ""
        hint = "If such a run has done its work, give the loop a check.js that approves it."
        raise TinsmithError("request_failed", f"{failed[0]}{more}.", hint)


async def _do(home: Home, loop: Loop, log: RunLog, message: str | None, work: Any) -> object:
    try:
        if message is None:
            return await calling.call(home, loop, log, work)
        return await agent.drive(home, log, ChatInput(message=message))
    except Stopped as ceiling:
        if ceiling.code == "cost_limit" and "cost" in log.run.terms.limits:
            hint = f"It starts again at midnight. Or raise loops.{loop.name}.daily_cost."
            raise Stopped("daily_budget", "The loop's daily_cost ran out during this run.", hint) from None
        raise
