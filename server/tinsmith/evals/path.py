"""What a trial's trace shows: four questions about its path, and the likeliest cause if it failed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from tinsmith.evals.shapes import Cause, PathFinding, PathQuestion
from tinsmith.runs.events import Requested, ToolCalled, ToolReturned
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import Result, Run
from tinsmith.tools.primitives import changes_files

_WRITES = ("granted", "approved", "denied", "rehearsed")
_WRONG_TOOL = ("unknown_tool", "frozen", "tool_disabled", "protected", "no_network", "unavailable")
_BUDGET = ("context_overflow", "request_limit")
_OUTAGES = (
    *("model_unavailable", "model_refused", "no_model", "database_unavailable", "disk_error", "busy"),
    *("internal_error", "interrupted", "check_failed", "bad_eval", "bad_settings", "unknown_price"),
)
_GIVING_UP = re.compile(
    r"\b(I|we)('m| am| was| were| are|'re)? "
    r"(can ?not|can['’]t|could ?not|couldn['’]t|unable|not able|don['’]t know)"
    r"|\b(give|giving|gave) up\b|^(unable to|cannot)\b|\b(is not|isn['’]t) possible\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class TracedCall:
    """A tool call, with what came of it."""

    number: int
    name: str
    arguments: Any
    result: Result
    requests: Sequence[Requested]

    def __str__(self) -> str:
        return f"Call {self.number} ({self.name[:60]})"

    @property
    def fault(self) -> tuple[Cause, str] | None:
        """What went wrong in the call, with the evidence.

        Its last request counts too, as code often ignores a failure.
        """
        error, last = self.result.error, self.requests[-1] if self.requests else None
        if last and (cause := _fault_of(last)):
            return cause, f"{self}: {last.method} {last.url[:200]} got {last.error or last.status}."
        if error is None:
            return None
        cause = "wrong_tool" if error.code in _WRONG_TOOL else "wrong_arguments"
        return "infrastructure" if error.code in _OUTAGES else cause, f"{self} failed: {error.message[:300]}"

    @property
    def looked(self) -> bool:
        return self.result.ok and not changes_files(self.name)


def traced_calls(log: RunLog) -> list[TracedCall]:
    arguments = {event.call: event.arguments for event in log.of(ToolCalled)}
    requests: dict[str, list[Requested]] = {}
    for request in log.of(Requested):
        requests.setdefault(request.call, []).append(request)
    return [
        TracedCall(number, event.name, arguments.get(event.call), event.result, requests.get(event.call, ()))
        for number, event in enumerate(log.of(ToolReturned), 1)
    ]


def judge_path(run: Run, calls: Sequence[TracedCall]) -> dict[PathQuestion, PathFinding]:
    wrong = (fault[1] for call in calls if (fault := call.fault) and fault[0] == "wrong_tool")
    return {
        "right_tools": _finding(wrong, "It used no unknown or forbidden tool, host or method."),
        "sensible_order": _finding(_blind_changes(calls), "It changed no API and edited no file unseen."),
        "no_repeats": _finding(_repeats(calls), "No call was made again for the same result."),
        "stopped_in_time": _finding(
            _bad_stops(run, calls), "It stopped by itself, with no page left unread."
        ),
    }


def cause_of(run: Run, calls: Sequence[TracedCall]) -> tuple[Cause, str]:
    """Why a trial did not pass, with the evidence. The first rule that fits decides."""
    if error := run.error:
        held_up = error.code == "time_limit" and run.usage.throttled_seconds > duration_of(run) / 2
        if error.code == "model_throttled" or held_up:
            return "throttled", error.message
        if error.code in _OUTAGES:
            return "infrastructure", error.message
        if error.code == "loop_detected":
            return "looped", error.message
        if run.status == "stopped" or error.code in _BUDGET:
            return "hit_budget", error.message
    fault = calls[-1].fault if calls else None
    if fault and fault[0] in ("throttled", "infrastructure"):
        return fault
    if isinstance(run.output, str) and (words := _GIVING_UP.search(run.output.strip())):
        return "gave_up", f'Its answer says "{words[0]}".'
    if fault:
        return fault
    if not run.output:
        return "gave_up", error.message if error else "It gave no answer."
    if not any(call.looked for call in calls):
        return "unverified_answer", "It answered without reading or running anything."
    if not calls[-1].looked:
        return "unverified_answer", f"{calls[-1]} changed a file, and it answered without trying the change."
    return "misread_result", next(_unread(calls), f"{calls[-1]} succeeded, and the answer from it is wrong.")


def duration_of(run: Run) -> float:
    return (run.ended or run.created) - run.created


def _fault_of(request: Requested) -> Cause | None:
    if request.status == 429:
        return "throttled"
    if request.status in (502, 503, 504) or request.error in ("connection_failed", "no_answer"):
        return "infrastructure"
    if request.decision == "refused" or request.status == 405:
        return "wrong_tool"
    return "wrong_arguments" if request.status and 400 <= request.status < 500 else None


def _finding(faults: Iterator[str], otherwise: str) -> PathFinding:
    fault = next(faults, None)
    return PathFinding(ok=fault is None, evidence=fault or otherwise)


def _blind_changes(calls: Sequence[TracedCall]) -> Iterator[str]:
    for call in calls:
        if call.name == "search_and_replace":
            yield f"{call} edited a file before anything was read."
        if call.requests and (first := call.requests[0]).decision in _WRITES:
            yield f"{call} made {first.method} {first.url[:200]} before anything was read."
        if call.looked or call.name == "write":
            return


def _repeats(calls: Sequence[TracedCall]) -> Iterator[str]:
    seen: dict[bytes, TracedCall] = {}
    for call in calls:
        key = orjson.dumps([call.name, call.arguments, call.result.model_dump(mode="json")])
        if key in seen:
            yield f"{call} repeated call {seen[key].number}, with the same result."
        if changes_files(call.name) and call.result.ok:
            seen.clear()  # trying again after an edit is no repeat
        seen[key] = call


def _bad_stops(run: Run, calls: Sequence[TracedCall]) -> Iterator[str]:
    if run.status == "stopped" and run.error:
        yield f"It had to be stopped. {run.error.message}"
    yield from _unread(calls)


def _unread(calls: Sequence[TracedCall]) -> Iterator[str]:
    for call in calls[-1:]:
        for note in call.result.notes:
            if note.code == "more_pages":
                yield f"{call} was its last, and left pages unread: {note.message}"
