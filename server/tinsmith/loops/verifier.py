"""Judging a working run: by check.js, or by a model that can only read, whose verdict is an opinion."""

import re
from collections.abc import Iterable
from typing import Any

import orjson

from tinsmith.agent.conversation import CHAT, ChatInput, task_in
from tinsmith.agent.prompt import prompt_text
from tinsmith.checks import MAX_REASON_CHARACTERS, failed_requests
from tinsmith.evals import judge
from tinsmith.home import Home
from tinsmith.loops.definition import CHECK, CONTRACT, Loop
from tinsmith.loops.shapes import Verification, Verified
from tinsmith.runs.events import Event, Requested, ToolCalled, ToolReturned
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import Note, RunOptions
from tinsmith.tools.context import open_context

TRIGGER_CALLS = ("trigger", "shadow")
MAX_EVIDENCE_BYTES = 16_000
_TRANSCRIPT_CHARACTERS = 60_000
_VERDICT = re.compile(r"\W*(approved|rejected)\b\W*(.*)", re.IGNORECASE | re.DOTALL)


def work_requests(log: RunLog) -> list[Requested]:
    """The agent's, and not those of the trigger or the check."""
    return [request for request in log.of(Requested) if request.call not in (*TRIGGER_CALLS, judge.CHECK)]


def transcript(events: Iterable[Event]) -> str:
    lines = []
    for event in events:
        if isinstance(event, ToolCalled):
            lines.append(f"call {event.name}: {event.arguments}")
        elif isinstance(event, Requested):
            lines.append(
                f"  request {event.method} {event.url}: {event.decision}, {event.status or event.error}"
            )
        elif isinstance(event, ToolReturned):
            lines.append(f"  result: {event.result.model_dump_json(exclude_defaults=True)}")
    return "\n".join(lines)


async def require_sound_check(home: Home, loop: Loop, log: RunLog) -> None:
    """Raise if the loop's check does not load, since all the work would then go unchecked."""
    if loop.has(CHECK):
        await judge.require_loadable(await open_context(home, log, judge.CHECK, CHECK), loop.path(CHECK))


async def verify(home: Home, loop: Loop, log: RunLog, work: Any, worked: RunLog) -> Verified:
    """Judge the run `worked`, as a part of the run `log`. They differ when an item is judged again."""
    if loop.has(CHECK):
        return Verified(verification=await _by_check(home, loop, log, work, worked))
    # An opinion does not outweigh a failed request, so none is paid for.
    if loop.settings.model_verifier and not failed_requests(work_requests(worked)):
        return await _by_model(home, loop, log, worked)
    return Verified(verification=Verification())


async def _by_check(home: Home, loop: Loop, log: RunLog, work: Any, worked: RunLog) -> Verification:
    requests = judge.requests_of(worked, leaving_out=TRIGGER_CALLS)
    seen = {"output": log.run.output, "requests": requests, "work": work}
    judged = await judge.run_check(await open_context(home, log, judge.CHECK, CHECK), loop.path(CHECK), seen)
    if judged.verdict == "unchecked":
        return _unchecked(log, str(judged.reason))
    if judged.verdict == "rejected":
        return Verification(verdict="rejected", reason=judged.reason)
    text = orjson.dumps(judged.evidence)
    cut = len(text) > MAX_EVIDENCE_BYTES
    evidence = text[:MAX_EVIDENCE_BYTES].decode(errors="ignore") if cut else judged.evidence
    return Verification(verdict="approved", evidence=evidence)


async def _by_model(home: Home, loop: Loop, log: RunLog, worked: RunLog) -> Verified:
    run = log.run
    begun = await home.run_store.page(limit=1, parent=run.id, kind="chat")
    if not begun:
        message = prompt_text("verify", "loops").format(
            contract=loop.text(CONTRACT),
            task=task_in(worked.events),
            transcript=transcript(worked.events)[-_TRANSCRIPT_CHARACTERS:],
            answer=run.output,
        )
        reader = loop.new_run(CHAT, ChatInput(message=message), parent=run.id)
        reader.terms = RunOptions(tools="reading", writes="refuse", limits=run.terms.limits)
        begun = [await home.runner.start(reader)]
    reader = await home.run_store.wait(begun[0].id, through_approvals=True)
    if found := _VERDICT.match(str(reader.output or "")):
        log.note(Note(code="opinion", message="The verdict is a model's opinion, and no check's."))
        verification = Verification(
            verdict="approved" if found[1].lower() == "approved" else "rejected",
            reason=found[2][:MAX_REASON_CHARACTERS],
            evidence=found[2][:MAX_EVIDENCE_BYTES],
        )
    else:
        cause = reader.error.message if reader.error else "its answer had no verdict"
        verification = _unchecked(log, f"The verifying model gave no opinion: {cause}")
    verification.opinion, verification.run = True, reader.id
    return Verified(verification=verification, usage=reader.usage)


def _unchecked(log: RunLog, reason: str) -> Verification:
    log.note(Note(code="not_verified", message=reason))
    return Verification(reason=reason)
