"""`test --live`: the recorded reads are made again, and their answers compared by shape. No write is sent."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import BaseModel, Field

from tinsmith.egress.api_moves import moves_here
from tinsmith.egress.exchange import Exchange, from_answer
from tinsmith.egress.moves import Moves
from tinsmith.egress.notes import has_error_in_body
from tinsmith.egress.target import parse_target
from tinsmith.home import Home
from tinsmith.releases.drift import RELIANCES, Drift
from tinsmith.releases.drift_notice import tell_of_drift
from tinsmith.releases.fields import Holder, Names, objects_at, objects_in
from tinsmith.releases.probe import Probe, json_of, open_probe
from tinsmith.runs.kinds import Kind, RunInput
from tinsmith.runs.log import RunLog
from tinsmith.runs.tape import Slot, Tape
from tinsmith.testing.execution import TestExecution
from tinsmith.testing.masking import STAND_IN
from tinsmith.testing.tested_calls import AnswerSource, TestedCall
from tinsmith.tools.access import TESTS_FILE
from tinsmith.tools.context import Context, open_context

# These say something of the credentials or of the moment, and nothing of the API's shape.
_INCONCLUSIVE = (401, 403, 407, 408, 429)
_MASKED = "its test gives it a masked value, which the API does not know"
_KINDS = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


class LiveReport(BaseModel):
    run: str
    recorded: int = Field(0, description="The reads in the recordings")
    repeated: int = Field(0, description="Those that the API answered again")
    changes: list[Drift] = []
    unchecked: list[str] = Field([], description="What could not be compared, and why")
    unreachable: bool = Field(
        False, description="Whether an API failed to answer, or refused the credentials"
    )


LIVE = Kind("live", RunInput, LiveReport)


async def drive(home: Home, log: RunLog, _: RunInput) -> LiveReport:
    context = await open_context(home, log, "live", "test")
    report = await check_live(context)
    await tell_of_drift(home, context.workspace, report.changes, log.run.caller, log.run.id)
    if any(change.breaking for change in report.changes):
        log.run.verdict = "rejected"
    elif report.repeated and not report.unchecked:
        log.run.verdict = "approved"
    return report


async def check_live(context: Context) -> LiveReport:
    report = LiveReport(run=context.run.id)
    async with open_probe(context) as probe:
        report.unchecked += [
            f"The test {each.recording.test!r} fails on its recording." for each in probe.failed
        ]
        for recorded in probe.passed:
            moves = moves_here(
                context.workspace.settings, await context.catalog(), recorded.recording.requests
            )
            sources = {
                call.turn: AnswerSource(Tape(_writes_of(call, moves)), call.origin, call.tape.borrowed_order)
                for call in recorded.calls
            }
            with probe.suite.in_new_processes("rehearse") as suite:
                live = await TestExecution(
                    suite, recorded.index, recorded.recording, live=True, sources=sources
                ).run()
            again = {call.turn: call for call in live.calls}
            for call in recorded.calls:
                await _compare_call(probe, report, call, again.get(call.turn), moves)
                report.changes += _new_failure(call, again.get(call.turn), report.changes, moves)
    context.run.plan.clear()
    unique = {
        (each.tool, each.operation, each.change): each
        for each in sorted(report.changes, key=lambda c: c.breaking)
    }
    report.changes = sorted(unique.values(), key=lambda change: not change.breaking)
    report.unchecked = list(dict.fromkeys(report.unchecked))
    return report


def _writes_of(call: TestedCall, moves: Moves) -> Iterator[Slot]:
    """The recorded answers to a call's writes and `llm()` calls, which a live test must not make again.

    Each write is also given under its real address, which `api` or a link may spell out here.
    """
    for slot in call.tape.heard:
        exchange = from_answer(slot.answer)
        if exchange and exchange.write:
            yield from (
                replace(slot, key=key) for key in dict.fromkeys([slot.key, _real_key(exchange, moves)])
            )
        elif slot.is_model_answer:
            yield slot


def _real_key(exchange: Exchange, moves: Moves) -> str:
    return exchange.key.replace(exchange.url, moves.target(parse_target(exchange.url)).url, 1)


async def _compare_call(
    probe: Probe, report: LiveReport, recorded: TestedCall, live: TestedCall | None, moves: Moves
) -> None:
    answers = live.exchanges if live else []
    for old in (exchange for exchange in recorded.exchanges if not exchange.write and not exchange.failure):
        report.recorded += 1
        # Today's data may lead the tool to another item of the same kind.
        keys, rules = (old.key, _real_key(old, moves)), (*moves.rules([old.rule]), old.rule)
        old = replace(old, url=moves.url(old.url), operation=old.operation or rules[0])  # as people see it
        alike = [each for each in answers if each.key in keys] or [e for e in answers if e.rule in rules]
        subject = f"{recorded.tool}: {old.method} {old.url[:200]}"
        if not alike:
            refusal = live and live.error and live.error.code not in ("exception", "assertion") and live.error
            report.unchecked.append(
                f"{subject}: {refusal.message if refusal else 'the test no longer gets that far'}"
            )
            report.unreachable |= bool(refusal)
        elif obstacle := _obstacle(old, alike[0]):
            report.unchecked.append(f"{subject}: {obstacle}")
            report.unreachable |= not alike[0].streamed and obstacle != _MASKED
        else:
            report.repeated += 1
            report.changes += await _changes(probe, recorded.tool, old, alike[0])


def _new_failure(
    recorded: TestedCall, live: TestedCall | None, known: list[Drift], moves: Moves
) -> list[Drift]:
    """Drift for a tool that now throws on the API's real answers, though their shape may be the same."""
    if not (live and live.error and live.exchanges) or recorded.error or recorded.tool == TESTS_FILE:
        return []
    explained = any(each.breaking and each.tool == live.tool for each in known)
    # A write that the recording lacks gets a made-up answer.
    taped = {key for each in recorded.exchanges for key in (each.key, _real_key(each, moves))}
    unreal = any(
        (each.rehearsed and each.key not in taped)
        or each.failure
        or _is_inconclusive(each)
        or _asks_for_stand_in(each)
        for each in live.exchanges
    )
    if explained or unreal or live.error.code not in ("exception", "assertion"):
        return []
    return [_drift(live.tool, live.exchanges[-1], f"The tool now fails: {live.error.message[:300]}", True)]


def _is_inconclusive(exchange: Exchange) -> bool:
    return exchange.status in _INCONCLUSIVE or exchange.status >= 500


def _asks_for_stand_in(exchange: Exchange) -> bool:
    return not exchange.write and any(
        found[1] for found in STAND_IN.finditer(f"{exchange.url} {exchange.request_body!r}")
    )


def _obstacle(old: Exchange, new: Exchange) -> str | None:
    if new.failure:
        return str(new.failure["message"])
    if _asks_for_stand_in(new):
        return _MASKED
    if new.status != old.status and _is_inconclusive(new):
        return f"it answered {new.status}"
    return "the response is too long to compare" if new.streamed else None


def _drift(
    tool: str, at: Exchange, change: str, breaking: bool, why: str = "", field: str | None = None
) -> Drift:
    operation = at.operation or at.rule
    return Drift(
        tool=tool, operation=operation, change=change, breaking=breaking, why=why, field=field, spec=at.spec
    )


async def _changes(probe: Probe, tool: str, old: Exchange, new: Exchange) -> list[Drift]:
    drift = partial(_drift, tool, old)
    before, after = json_of(old.body), json_of(new.body)
    if old.status // 100 != new.status // 100:
        return [drift(f"{old.url[:200]} now answers {new.status}, not {old.status}.", new.status >= 400)]
    if has_error_in_body(new) and not has_error_in_body(old):
        said = new.body[:200].decode(errors="replace")
        return [drift(f"{old.url[:200]} now answers {new.status} with an error: {said}", True)]
    if (kinds := [_KINDS.get(type(each), "text") for each in (before, after)])[0] != kinds[1]:
        return [drift(f"The response changed type from {kinds[0]} to {kinds[1]}.", True)]
    found = []
    for (*parents, name), what in shape_changes(before, after):

        def find(exchange: Exchange, data: Any, parents: list[str] = parents) -> list[Holder]:
            return objects_at(data, parents) if exchange.rule == old.rule else []

        field = ".".join([*parents, name])
        verdict = (False, "") if what == "was added" else RELIANCES[await probe.reliance(tool, name, find)]
        found.append(drift(f"The response field `{field}` {what}.", *verdict, field))
    return found


def shape_changes(old: Any, new: Any) -> Iterator[tuple[Names, str]]:
    """The fields that were added or removed, or changed type, between two responses.

    A null, an empty list, or a field that only some items of a list have is data, and no change of shape.
    """
    before, after = _by_path(old), _by_path(new)
    for path in (path for path in before if path in after):
        earlier, later = _values(before[path]), _values(after[path])
        for name in earlier | later:
            had, has = earlier.get(name, []), later.get(name, [])
            was, now = _kinds(had), _kinds(has)
            if len(had) == len(before[path]) and not has:
                yield (*path, name), "was removed"
            elif len(has) == len(after[path]) and not had:
                yield (*path, name), "was added"
            elif was and now and set(was).isdisjoint(now):
                yield (*path, name), f"changed type from {' or '.join(was)} to {' or '.join(now)}"


def _values(holders: list[Holder]) -> dict[str, list[Any]]:
    values = defaultdict(list)
    for name, value in (field for holder in holders for field in holder.items()):
        values[name].append(value)
    return values


def _kinds(values: list[Any]) -> list[str]:
    return sorted({_KINDS[type(value)] for value in values if value is not None})


def _by_path(value: Any) -> dict[Names, list[Holder]]:
    found: dict[Names, list[Holder]] = defaultdict(list)
    for path, holder in objects_in(value):
        found[path].append(holder)
    return found
