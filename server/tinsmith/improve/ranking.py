"""Ranking versions: by correctness, then by cost, and never by what noise could explain."""

import math

from tinsmith.evals.summary import Comparison, TrialSummary
from tinsmith.evals.tables import number
from tinsmith.improve.shapes import Outcome
from tinsmith.wording import dollars

_LEAST_SAVING = 0.05
"""The share of its cost that a version must save. Without it, one token less could be a gain."""


def rank(new: TrialSummary, old: TrialSummary, comparison: Comparison) -> tuple[Outcome, str]:
    success = comparison.success_rate
    if success is None:
        return "no_gain", "No seed was scored for both versions."
    passes = f"It passes {passed(new)}, against {passed(old)}"
    if success.clear:
        return "gain" if success.mean > 0 else "regression", f"{passes}."
    if success.mean:
        passes += ", which is within the noise"
    if success.mean < 0 or new.passed < old.passed or not new.passed:
        return "no_gain", f"{passes}."
    priced = old.cost and old.cost.total and new.cost
    cost = comparison.cost if priced else comparison.tokens
    before, after = (old.cost, new.cost) if priced else (old.tokens, new.tokens)
    assert before and after
    show = dollars if priced else lambda tokens: f"{number(tokens)} tokens"
    costs = f"{passes}. A trial costs {show(after.mean)}, against {show(before.mean)}"
    if not (cost and cost.clear and abs(cost.mean) >= _LEAST_SAVING * before.mean):
        return "no_gain", f"{costs}: no clear difference."
    return "gain" if cost.mean < 0 else "no_gain" if success.mean else "regression", f"{costs}."


def is_memorised(seen: TrialSummary, unseen: TrialSummary) -> bool:
    """Whether a version does clearly worse on unseen inputs, by Newcombe's interval for independent rates."""
    if seen.success_rate is None or unseen.success_rate is None or not (seen.interval and unseen.interval):
        return False
    noise = math.hypot(seen.success_rate - seen.interval[0], unseen.interval[1] - unseen.success_rate)
    return seen.success_rate - unseen.success_rate > noise


def passed(summary: TrialSummary) -> str:
    return f"{summary.passed} of {summary.scored}"
