"""A version's trials as three signals: the journal, the check and the critic."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

from tinsmith.evals.shapes import APART, TrialResult
from tinsmith.evals.summary import TrialSummary, summarise
from tinsmith.evals.tables import CAUSES
from tinsmith.home import Home
from tinsmith.improve.shapes import Measurement, Score
from tinsmith.workflows.journal import WorkflowJournal, read_journal

_REASONS_SHOWN = 5
_COMMENTS_SHOWN = 3
_QUOTED_CHARS = 500
_BEST_OPINION = 5
Figure = tuple[str, float, str]


async def score_of(home: Home, results: Sequence[TrialResult], workflow: str | None) -> Score:
    summary, scored = summarise(results), [result for result in results if result.success is not None]
    journals = [await read_journal(home, await home.run_store.get(each.run)) for each in scored if workflow]
    signals = {
        "journal": [*_effort(summary, scored), *_states(journals)],
        "check": _rejections(summary, scored),
        "critic": _opinions(summary, scored),
    }
    measurements = [
        Measurement(signal=signal, name=name, value=round(value, 2), meaning=meaning)
        for signal, figures in signals.items()
        for name, value, meaning in figures
    ]
    return Score(
        workflow=workflow, summary=summary, measurements=measurements, trials=[each.run for each in results]
    )


def _effort(summary: TrialSummary, results: Sequence[TrialResult]) -> Iterator[Figure]:
    if summary.tokens and summary.steps and summary.seconds:
        yield "tokens", round(summary.tokens.mean), "model tokens in a trial, on average"
        yield "steps", summary.steps.mean, "model calls in a trial, on average"
        yield "seconds", summary.seconds.mean, "in a trial, on average"
    for question in summary.path:
        if faults := [each.path[question].evidence for each in results if not each.path[question].ok]:
            yield f"path.{question}", len(faults), f"trials that fell short. In one: {_quoted(faults[0])}"


def _states(journals: Sequence[WorkflowJournal]) -> Iterator[Figure]:
    journals = [journal for journal in journals if journal.workflow]
    if not journals:
        return
    ungated = sum(
        any(state.tokens for state in each.states.values())
        and all(visit.outcome != "approved" for visit in each.transitions)
        for each in journals
    )
    meaning = "trials in which no gate approved what a model said. A clean journal proves nothing about these"
    yield "ungated", ungated, meaning
    for state in journals[0].states:
        for figure in ("tokens", "seconds", "reentries", "stalls", "rejections"):
            if mean := round(fmean(getattr(journal.states[state], figure) for journal in journals), 2):
                yield f"state.{'_'.join(state.split())}.{figure}", mean, "in a trial, on average"


def _rejections(summary: TrialSummary, results: Sequence[TrialResult]) -> Iterator[Figure]:
    yield "failed", summary.scored - summary.passed, f"of {summary.scored} trials"
    reasons = Counter(
        _quoted(each.error.message if each.error else " ".join(each.reasons))
        for each in results
        if not each.success
    )
    for number, (reason, count) in enumerate(reasons.most_common(_REASONS_SHOWN), 1):
        yield f"reason.{number}", count, f"failed with: {reason}"
    for cause, count in summary.failures.items():
        if cause not in APART:
            yield f"cause.{cause}", count, f"only a guess, from the trace: {CAUSES[cause].lower()}"


def _opinions(summary: TrialSummary, results: Sequence[TrialResult]) -> Iterator[Figure]:
    if summary.opinion is not None:
        harshest = sorted((each.opinion for each in results if each.opinion), key=lambda each: each.score)
        comments = " | ".join(dict.fromkeys(_quoted(each.comment) for each in harshest[:_COMMENTS_SHOWN]))
        yield "critic", _BEST_OPINION - summary.opinion, f"points lost of {_BEST_OPINION}: {comments}"


def _quoted(text: str) -> str:
    return " ".join(text.split())[:_QUOTED_CHARS]
