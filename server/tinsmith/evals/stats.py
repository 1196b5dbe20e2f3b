"""Rates, distributions and paired differences. Every interval is at 95%."""

import math
import statistics
from collections.abc import Sequence

from pydantic import BaseModel, computed_field

_CONFIDENCE = 0.95
_Z = statistics.NormalDist().inv_cdf((1 + _CONFIDENCE) / 2)

Interval = tuple[float, float]


class Distribution(BaseModel):
    count: int
    total: float
    mean: float
    min: float
    p25: float
    median: float
    p75: float
    p90: float
    max: float


class PairedDifference(BaseModel):
    """The mean of the first of each pair less the second, with its interval."""

    pairs: int
    mean: float
    interval: Interval | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def clear(self) -> bool:
        """Whether it stands out from the noise."""
        return self.interval is not None and not self.interval[0] <= 0 <= self.interval[1]


def distribution(values: Sequence[float]) -> Distribution | None:
    if not values:
        return None
    cuts = statistics.quantiles(values, n=20, method="inclusive") if len(values) > 1 else [values[0]] * 19
    return Distribution(
        count=len(values),
        total=math.fsum(values),
        mean=statistics.fmean(values),
        min=min(values),
        p25=cuts[4],
        median=cuts[9],
        p75=cuts[14],
        p90=cuts[17],
        max=max(values),
    )


def rate_interval(successes: int, trials: int) -> Interval:
    """Wilson's interval for a rate. It stays honest with few trials, and at 0% or 100%."""
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return (centre - reach if successes else 0.0), (centre + reach if successes < trials else 1.0)


def rate_difference(pairs: Sequence[tuple[bool, bool]]) -> PairedDifference | None:
    """Bonett and Price's interval for paired rates. Unlike Student's, it is wide when a few pairs agree."""
    if not pairs:
        return None
    won, lost = pairs.count((True, False)), pairs.count((False, True))
    padded = len(pairs) + 2
    centre = (won - lost) / padded
    reach = _Z * math.sqrt(((won + lost + 2) / padded - centre**2) / padded)
    interval = max(centre - reach, -1.0), min(centre + reach, 1.0)
    return PairedDifference(pairs=len(pairs), mean=(won - lost) / len(pairs), interval=interval)


def mean_difference(pairs: Sequence[tuple[float, float]]) -> PairedDifference | None:
    """The mean difference, with Student's interval.

    That takes three pairs, since two often agree by chance.
    """
    gaps = [first - second for first, second in pairs]
    if not gaps:
        return None
    mean = statistics.fmean(gaps)
    if len(gaps) < 3:
        return PairedDifference(pairs=len(gaps), mean=mean, interval=None)
    reach = student(len(gaps) - 1) * statistics.stdev(gaps) / math.sqrt(len(gaps))
    return PairedDifference(pairs=len(gaps), mean=mean, interval=(mean - reach, mean + reach))


def student(freedom: int) -> float:
    """The two-sided critical value of t, by bisection on the angle atan(t / √freedom)."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _mass_within(angle, freedom) < _CONFIDENCE else (low, angle)
    return math.sqrt(freedom) * math.tan(low)


def _mass_within(angle: float, freedom: int) -> float:
    """The closed form of t's distribution for whole degrees of freedom."""
    odd = freedom % 2
    series, term = 0.0, math.cos(angle) ** odd
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * series) * 2 / math.pi if odd else math.sin(angle) * series
