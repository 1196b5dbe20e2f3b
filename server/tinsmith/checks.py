"""What the end of a check means. Tests, evals, gates and loops all ask here, so they cannot disagree.

A check is JavaScript that approves by returning, and rejects by throwing on purpose or returning `false`.
Whatever else stops it is no judgement, and so never a reason to do the work again.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tinsmith.runs.events import Requested
from tinsmith.runs.shapes import Problem, Verdict
from tinsmith.sources.messages import READ_METHODS

MAX_REASON_CHARACTERS = 4000
# An assertion, a throw, or a person's no to `tinsmith.confirm`.
_ON_PURPOSE = ("assertion", "exception", "denied")
_OUTAGES = (
    *("connection_failed", "no_answer", "response_broken", "model_unavailable", "model_throttled"),
    *("sandbox_died", "busy", "database_unavailable", "disk_error"),
)


@dataclass(frozen=True)
class Judgement:
    """Whether a check approved, rejected or could not judge, and why."""

    verdict: Verdict
    """`unchecked` if it could not judge."""
    reason: str | None = None
    evidence: Any = None
    """What it returned, if it approved."""
    crash: str | None = None
    """What its own code failed with, such as `TypeError` or `timeout`. An outage is no crash."""


def judge(name: str, value: Any, error: Problem | None, requests: Iterable[Requested] = ()) -> Judgement:
    """Judge the end of the check `name`, which made these requests and then gave a value or an error."""
    if error is None and value is not False:
        return Judgement("approved", evidence=value)
    said = (error.message if error else f"{name} returned false.")[:MAX_REASON_CHARACTERS]
    # An error page that was read as data makes sound work look wrong.
    if failed := failed_requests(each for each in requests if each.decision == "read"):
        return Judgement("unchecked", f"{name} could not judge, since {failed[0]}. It said: {said}")
    if error is None:
        return Judgement("rejected", said)
    if error.code in _OUTAGES:
        return Judgement("unchecked", f"{name} could not finish: {said}")
    details = error.model_extra or {}
    if error.code in _ON_PURPOSE and "crash" not in details:
        return Judgement("rejected", said)
    place = f" at {details['file']}:{details.get('line')}" if "file" in details else ""
    return Judgement("unchecked", f"{name} crashed{place}: {said}", crash=details.get("crash", error.code))


def is_own_fault(crash: str | None) -> bool:
    """Whether a crash is the check's doing, whatever it was given: no data can leave a name undeclared."""
    return crash == "ReferenceError"


def failed_requests(requests: Iterable[Requested]) -> list[str]:
    """Describe each request that failed, unless a later one to the same method and URL succeeded."""
    latest = {
        (request.method, request.url): request
        for request in requests
        if request.decision not in ("asked", "denied") and request.error != "cancelled"
    }
    return [
        f"{request.method} {request.url[:200]} got {_answer_to(request)}"
        for request in latest.values()
        if _has_failed(request)
    ]


def _has_failed(request: Requested) -> bool:
    """Whether a request failed. A read that finds nothing, as with a 404, has had its answer."""
    status = request.status or 0
    if request.decision == "refused":
        return request.method not in READ_METHODS
    if request.decision == "read":
        return not status or status in (401, 403, 429) or status >= 500 or request.error in _OUTAGES
    return not status or status >= 400 or request.error_in_body


def _answer_to(request: Requested) -> str:
    if request.error_in_body:
        return f"{request.status} with an error in its body"
    return str(request.error or request.status)
