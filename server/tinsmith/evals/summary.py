"""Many trials as a few numbers, and one set of them against another."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import get_args

from pydantic import BaseModel, Field

from tinsmith.evals.shapes import APART, Cause, PathQuestion, TrialResult
from tinsmith.evals.stats import (
    Distribution,
    Interval,
    PairedDifference,
    distribution,
    mean_difference,
    rate_difference,
    rate_interval,
)

Pair = tuple[TrialResult, TrialResult]


class TrialSummary(BaseModel):
    """The figures of many trials.

    Any that throttling or the infrastructure spoilt count only in `failures`.
    """

    success_rate: float | None = Field(description="From 0 to 1; null when no trial was scored")
    interval: Interval | None
    passed: int
    scored: int
    unchecked: int
    failures: dict[Cause, int]
    steps: Distribution | None
    tokens: Distribution | None
    cost: Distribution | None = Field(description="US dollars; null when a price is unknown")
    seconds: Distribution | None
    path: dict[PathQuestion, float] = Field(description="The share of trials for which the answer is yes")
    opinion: float | None = Field(description="The critic's mean score, from 1 to 5. It decides nothing")


class Comparison(BaseModel):
    """`arm` less `baseline`, over the evals and seeds on which both were scored."""

    arm: str
    baseline: str
    success_rate: PairedDifference | None
    steps: PairedDifference | None
    tokens: PairedDifference | None
    cost: PairedDifference | None


def summarise(results: Sequence[TrialResult]) -> TrialSummary:
    own = [result for result in results if result.cause not in APART]
    scored, passed = sum(result.success is not None for result in own), sum(bool(r.success) for r in own)
    causes = Counter(result.cause for result in results)
    costs = [result.cost for result in own if result.cost is not None]
    scores = [result.opinion.score for result in own if result.opinion]
    return TrialSummary(
        success_rate=passed / scored if scored else None,
        interval=rate_interval(passed, scored) if scored else None,
        passed=passed,
        scored=scored,
        unchecked=len(own) - scored,
        failures={cause: causes[cause] for cause in get_args(Cause) if causes[cause]},
        steps=distribution([result.steps for result in own]),
        tokens=distribution([result.tokens for result in own]),
        cost=distribution(costs) if len(costs) == len(own) else None,
        seconds=distribution([result.seconds for result in own]),
        path={
            question: statistics.fmean(result.path[question].ok for result in own)
            for question in (get_args(PathQuestion) if own else ())
        },
        opinion=statistics.fmean(scores) if scores else None,
    )


def compare(
    results: Sequence[TrialResult], baseline: Sequence[TrialResult], *, by_seed: bool = False
) -> Comparison:
    """Compare two arms' trials, paired by eval and seed.

    With `by_seed`, the trials of a seed count as one observation, because they depend on each other.
    """
    others = {(other.eval, other.seed): other for other in baseline if other.success is not None}
    pairs = [
        (result, others[result.eval, result.seed])
        for result in results
        if result.success is not None and (result.eval, result.seed) in others
    ]
    grouped: dict[object, list[Pair]] = defaultdict(list)
    for pair in pairs:
        grouped[pair[0].seed if by_seed else pair[0].run].append(pair)
    groups = list(grouped.values())
    outcomes = [(bool(result.success), bool(other.success)) for result, other in pairs]
    success = rate_difference(outcomes)
    if by_seed:
        success = _wider(_difference(groups, "success"), success)
    return Comparison(
        arm=results[0].arm if results else "",
        baseline=baseline[0].arm if baseline else "",
        success_rate=success,
        steps=_difference(groups, "steps"),
        tokens=_difference(groups, "tokens"),
        cost=_difference(groups, "cost"),
    )


def _difference(groups: Sequence[Sequence[Pair]], measure: str) -> PairedDifference | None:
    means = []
    for group in groups:
        firsts, seconds = ([getattr(pair[side], measure) for pair in group] for side in (0, 1))
        if None in firsts + seconds:
            return None
        means.append((statistics.fmean(firsts), statistics.fmean(seconds)))
    return mean_difference(means)


def _wider(by_seed: PairedDifference | None, by_trial: PairedDifference | None) -> PairedDifference | None:
    """The difference by seed, with its interval widened to cover the one by trial.

    A few seeds can agree by chance, and grouping trials must never add certainty.
    """
    if not (by_seed and by_seed.interval and by_trial and by_trial.interval):
        return by_seed
    ends = (*by_seed.interval, *by_trial.interval)
    return by_seed.model_copy(update={"interval": (max(min(ends), -1.0), min(max(ends), 1.0))})
