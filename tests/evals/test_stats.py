import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tinsmith.evals.stats import distribution, mean_difference, rate_difference, rate_interval, student


def test_intervals_match_the_published_tables():
    assert [round(student(n), 3) for n in (1, 2, 5, 30, 999)] == [12.706, 4.303, 2.571, 2.042, 1.962]
    assert rate_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert rate_interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert mean_difference([(3, 2), (5, 3), (7, 4)]).interval == pytest.approx((-0.484, 4.484), abs=1e-3)


def test_a_few_pairs_that_agree_are_not_yet_a_difference():
    assert not rate_difference([(True, False)] * 3).clear
    assert rate_difference([(True, False)] * 6).clear
    assert not mean_difference([(9, 1)] * 2).clear


@pytest.mark.parametrize("trials", [3, 10, 40])
def test_equal_workers_seldom_seem_to_differ(trials):
    chance = random.Random(trials)

    def seems_to_differ():
        return rate_difference([(chance.random() < 0.6, chance.random() < 0.6) for _ in range(trials)]).clear

    assert sum(seems_to_differ() for _ in range(1000)) < 70


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 10**6)), min_size=1))
def test_figures_lie_inside_their_bounds(trials):
    successes = sum(passed for passed, _ in trials)
    low, high = rate_interval(successes, len(trials))
    spread = distribution([tokens for _, tokens in trials])

    assert 0 <= low <= successes / len(trials) <= high <= 1
    assert spread.min <= spread.p25 <= spread.median <= spread.p75 <= spread.p90 <= spread.max
