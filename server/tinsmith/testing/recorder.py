"""Recording a test: running it against the real APIs, with its writes taken from real calls or rehearsed."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import product

from tinsmith.egress.exchange import Exchange, from_answer
from tinsmith.egress.scrub import Scrubber, quote_bare_placeholders, raw
from tinsmith.egress.sent import is_in, response_text
from tinsmith.errors import Invalid, TinsmithError
from tinsmith.runs.shapes import WriteMode
from tinsmith.runs.tape import Slot, Tape
from tinsmith.testing.execution import TestExecution
from tinsmith.testing.masking import STAND_IN, masked
from tinsmith.testing.private import private_in, without_private
from tinsmith.testing.real_calls import RealCall, real_calls_like
from tinsmith.testing.recordings import (
    RecordedAnswer,
    RecordedCall,
    RecordedRequest,
    Recording,
    parse_recording,
)
from tinsmith.testing.suite import Suite
from tinsmith.testing.tested_calls import AnswerSource, TestedCall, Turn

_MOST_ATTEMPTS = 20
# These differ from one response to the next, or say nothing of the API. They are kept if the code names them.
_NOISE = re.compile(
    r"date|age|expires|etag|last-modified|server(-timing)?|via|vary|nel|report-to|alt-svc|set-cookie|pragma"
    r"|content-length|cache-control|(access-control|cross-origin|cf|x-amzn?|x-cache|x-envoy|x-b3)\b.*"
    r"|.*(rate-?limit|request-?id|trace|correlation|runtime|response-time|-policy|-security|oauth).*"
    r"|x-(frame-options|content-type-options|xss-protection|powered-by|served-by|timer)"
)


async def record(
    suite: Suite, index: int | None, name: str, old: Recording | None, *, send: bool
) -> TestExecution:
    """Record a test. Gives its replay from the new recording or, if it failed, its live run."""
    context = suite.context
    # A run that waits for a person starts again from the top, and must make the same requests.
    clock = context.run.created if send or context.run.kind == "test" else time.time()
    blank = Recording.blank(name, clock, dict(context.home.gate.env(context.scope())))
    planned = len(context.run.plan)
    live = await _run_live(suite, index, blank, "send" if send else "rehearse", {})
    if not send:
        live = await _with_real_writes(suite, index, live)
    if context.writes != "rehearse":
        del context.run.plan[planned:]  # the plan is what the run itself would have written
    # A saved test may expect stand-ins, which only its recording will have.
    kept = await replayable(suite, live, old) if not live.error or STAND_IN.search(suite.code) else live
    return _without_credentials(_explained(live)) if live.error and kept.error else kept


async def replayable(suite: Suite, live: TestExecution, old: Recording | None = None) -> TestExecution:
    """A test as it replays in `suite`, from what can be kept of all that it heard."""
    index, settings = live.index, suite.context.workspace.settings
    unmasked: Recording | None = None
    # The first that passes is kept. The order of concurrent answers would change with every new recording.
    spacings = (False,) if settings.mask else (False, True)
    for ordered, exact in product((False, True), spacings):
        try:
            whole = await _recording_of(live, exact=exact, ordered=ordered)
        except Invalid as error:
            return _failed(live, error)
        # What a replay reads counts, not what the live test did: masking may have changed URLs and keys.
        replayed = await TestExecution(suite, index, whole).run()
        if replayed.error and not live.error:
            continue
        read = await asyncio.to_thread(whole.keeping, replayed.reads)
        new, _ = await asyncio.to_thread(without_private, read, settings.unmask, suite.code)
        unmasked = read if new != read else None
        unchanged = [old] if old and old.model_copy(update={"clock": new.clock}) == new else []
        for recording in (*unchanged, new):
            replayed = await TestExecution(suite, index, recording).run()
            if replayed.error is None:
                return replayed
    private = await asyncio.to_thread(private_in, unmasked) if unmasked else {}
    return _unreplayable(replayed, live, set(private.values()).difference(settings.unmask))


async def mask_again(passed: TestExecution) -> TestExecution:
    """Apply today's `mask` to an existing recording, without sending a request."""
    suite = passed.suite
    try:
        recording = await _masked(suite, passed.recording)
    except Invalid as error:
        return _failed(passed, error)
    if recording == passed.recording:
        return passed
    replayed = await TestExecution(suite, passed.index, recording).run()
    return _unreplayable(replayed, passed) if replayed.error else replayed


async def _masked(suite: Suite, recording: Recording) -> Recording:
    fields = suite.context.workspace.settings.mask
    return await asyncio.to_thread(masked, recording, fields, suite.code) if fields else recording


async def _run_live(
    suite: Suite, index: int | None, blank: Recording, writes: WriteMode, sources: dict[Turn, AnswerSource]
) -> TestExecution:
    with suite.in_new_processes(writes) as fresh:
        return await TestExecution(fresh, index, blank, live=True, sources=sources).run()


async def _with_real_writes(suite: Suite, index: int | None, execution: TestExecution) -> TestExecution:
    """Try each tool call, in order, on the tapes of real calls like it. One fits if its write is used."""
    adopted: dict[Turn, RealCall] = {}
    passing, attempts, position = None if execution.error else execution, 0, 0
    while position < len(execution.calls) and attempts < _MOST_ATTEMPTS:
        call = execution.calls[position]
        position += 1
        made = call.exchanges
        for real in await real_calls_like(suite.context, call.tool, made) if made else ():
            attempts += 1
            sources = _sources(execution, adopted | {call.turn: real})
            attempt = await _run_live(suite, index, execution.recording, "rehearse", sources)
            if any(_wrote_for_real(each) for each in attempt.calls if each.turn == call.turn):
                execution, adopted[call.turn] = attempt, real
                passing = passing if execution.error else execution
                break
    return passing or execution


def _sources(before: TestExecution, adopted: dict[Turn, RealCall]) -> dict[Turn, AnswerSource]:
    """The answers for the next attempt: the adopted real calls, and the reads that were just made."""
    sources = {call.turn: AnswerSource(Tape(filter(_is_reusable, call.tape.heard))) for call in before.calls}
    return sources | {
        turn: AnswerSource(Tape(real.slots), real.origin, real.order) for turn, real in adopted.items()
    }


def _is_reusable(slot: Slot) -> bool:
    exchange = from_answer(slot.answer)
    # An issued token's placeholder means nothing in the next attempt's session.
    return not (exchange.write or exchange.scrubbed) if exchange else slot.is_model_answer


def _wrote_for_real(call: TestedCall) -> bool:
    return any(each.write and not each.rehearsed for each in call.exchanges)


async def _recording_of(live: TestExecution, *, exact: bool, ordered: bool) -> Recording:
    context, code = live.suite.context, live.suite.code
    named = {*re.findall(r"NL_\w+", code), *context.workspace.settings.secrets}
    env = {name: value for name, value in live.recording.env.items() if name in named}
    quoted = set(re.findall(r"[\"'`]([\w-]+)(?=[\"'`])", code.lower()))
    variants = {(each.key, each.variant) for each in live.exchanges}
    ties = {key for key, count in Counter(key for key, _ in variants).items() if count > 1}
    calls = [_recorded_call(call, quoted, ties, exact=exact, ordered=ordered) for call in live.calls]
    own, *others = calls
    recording = live.recording.model_copy(
        update={"env": env, "calls": calls if own.requests or own.llm else others}
    )
    recording = await _masked(live.suite, recording)
    scrubber = context.home.gate.scrubber(context.scope()) | _issued_to(live)
    return await asyncio.to_thread(_scrubbed, recording, scrubber)


def _scrubbed(recording: Recording, scrubber: Scrubber) -> Recording:
    text = scrubber.scrub(raw(recording.text()), set())
    return parse_recording("The recording", quote_bare_placeholders(text))


def _issued_to(live: TestExecution) -> Scrubber:
    """The credentials that the test got from an API. Any other, a replay would send again as it is."""
    context, code = live.suite.context, live.suite.code
    sent = context.home.gate.issued(context.scope()).sent
    responses = [response_text(each) for each in live.exchanges] if sent else []
    return Scrubber.of(
        (name, value) for value, name in sent.items() if value not in code and is_in(value, responses)
    )


def _recorded_call(
    call: TestedCall, quoted: set[str], ties: set[str], *, exact: bool, ordered: bool
) -> RecordedCall:
    """A call as a recording keeps it. `ties` are the keys of requests that only their headers tell apart."""

    def steady(exchange: Exchange) -> Exchange:
        headers = [pair for pair in exchange.headers if pair[0] in quoted or not _NOISE.fullmatch(pair[0])]
        variant = exchange.variant if exchange.key in ties else ""
        return replace(exchange, headers=headers, variant=variant, time=exchange.time if call.origin else 0)

    exchanges = [steady(each) for each in call.exchanges if not each.streamed]
    answers = [RecordedAnswer.of(slot.answer) for slot in call.tape.heard if slot.is_model_answer]
    return RecordedCall(
        tool=call.tool,
        origin=call.origin,
        order=call.tape.order if ordered else [],
        requests=[RecordedRequest.of(each, exact=exact) for each in exchanges],
        llm=answers,
    )


def _explained(failed: TestExecution) -> TestExecution:
    rehearsed = next((each for each in failed.exchanges if each.rehearsed), None)
    if rehearsed and failed.error and not failed.error.hint:
        failed.error.hint = (
            f"{rehearsed.method} {rehearsed.url[:200]} was rehearsed: not sent, and answered from the spec. "
            "Assert on fields that you sent, or use the arguments of a real call that already succeeded."
        )
    return failed


def _without_credentials(failed: TestExecution) -> TestExecution:
    """A failed test with issued credentials scrubbed from its logs and error, which go into the report."""
    assert failed.error
    scrub = _issued_to(failed).scrub_data
    failed.logs = scrub(failed.logs)
    return _failed(failed, TinsmithError(**scrub(failed.error.as_dict())))


def _unreplayable(
    replayed: TestExecution, live: TestExecution, private: Collection[str] = ()
) -> TestExecution:
    assert replayed.error
    if any(each.streamed for each in live.exchanges):
        hint = "A response was too long or too slow to record. Test with a smaller one."
    elif private:
        hint = (
            f"Recordings mask private data ({', '.join(sorted(private))}). Assert on other fields, "
            "or ask the user to name that kind under `unmask` in the settings."
        )
    elif fields := live.suite.context.workspace.settings.mask:
        hint = f"Recordings mask {', '.join(fields)}. Assert on other fields."
    else:
        hint = "A test must do the same each time, and a request that was refused cannot be recorded."
    message = f"It passes, but not on what can be recorded: {replayed.error.message}"
    return _failed(replayed, TinsmithError("not_replayable", message, hint, **replayed.error.details))


def _failed(execution: TestExecution, error: TinsmithError) -> TestExecution:
    execution.error = error
    return execution
