"""95% intervals. A small sample gives a wide one, even where every result is the same.

A case is one observation, however often it ran. Each end of an interval is a quantile of the mean
of the cases under random (Dirichlet) weights, after adding most of a case at that end of the scale
to stand for what a small suite may have missed. A whole case would give Gaffke's bound, which for
single trials is Clopper and Pearson's. The quantile comes from three moments: nothing is random.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import fsum, sqrt
from typing import NamedTuple

Z_95 = 1.959963984540054
# A whole case is needlessly wide. At 0.75, coverage falls under 93% on ten cases.
_ADDED_CASE = 0.85

Interval = tuple[float, float]


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def proportion(hits: int, total: int) -> Estimate | None:
    """The share of hits, with Wilson's score interval. `None` where there is nothing to count."""
    if total == 0:
        return None
    centre = (hits + Z_95**2 / 2) / (total + Z_95**2)
    margin = Z_95 * sqrt(hits * (total - hits) / total + Z_95**2 / 4) / (total + Z_95**2)
    low = 0.0 if hits == 0 else centre - margin
    return Estimate(hits / total, low, 1.0 if hits == total else centre + margin)


def rate_interval(cases: Iterable[tuple[int, int]]) -> tuple[float, float] | None:
    """For the share of all trials that pass, from each case's passes and trials."""
    return share_interval(Counter(cases))


def share_interval(cases: Mapping[tuple[float, int], int]) -> Interval | None:
    """For a mean of figures in 0..1, from how many cases have each (sum, count) of figures."""
    cases = {case: times for case, times in cases.items() if case[1]}
    return (_end(cases, 0.0, -Z_95), _end(cases, 1.0, Z_95)) if cases else None


def change_interval(cases: Sequence[tuple[int, int, int, int]]) -> tuple[float, float]:
    """For the mean change in a case's pass rate, from its passes and trials before, and now."""
    return paired_interval((c / d - a / b for a, b, c, d in cases), 1.0)


def paired_interval(differences: Iterable[float], span: float) -> Interval:
    """For the mean of one difference a case, between scores on a scale that is `span` wide.

    So each difference lies within `span` of zero. With none, the interval is that whole range.
    """
    if not 0 < span < float("inf"):
        raise ValueError(f"span is {span}, and must be a positive number")
    tally = Counter(differences)
    if not all(abs(difference) <= span * (1 + 1e-9) for difference in tally):
        raise ValueError(f"a difference is not within {span} of zero")
    shares: Counter[tuple[float, int]] = Counter()
    for difference, times in tally.items():
        shares[(difference / span + 1) / 2, 1] += times
    low, high = share_interval(shares) or (0.0, 1.0)
    return (2 * low - 1) * span, (2 * high - 1) * span


def _end(cases: Mapping[tuple[float, int], int], edge: float, z: float) -> float:
    rows: list[tuple[float, float, float]] = [(*case, times) for case, times in cases.items()]
    # As large as the case that a typical trial belongs to.
    added = fsum(n * size**2 for _, size, n in rows) / fsum(n * size for _, size, n in rows)
    rows.append((edge * added, added, _ADDED_CASE))
    weight = fsum(n for _, _, n in rows)
    trials = fsum(n * size for _, size, n in rows)
    mean = fsum(n * total for total, _, n in rows) / trials
    residuals = [((total - mean * size) * weight / trials, n) for total, size, n in rows]
    variance = fsum(n * r**2 for r, n in residuals) / (weight * (weight + 1))
    if variance < 1e-30:
        return edge
    third = 2 * fsum(n * r**3 for r, n in residuals) / (weight * (weight + 1) * (weight + 2))
    skew = third / variance**1.5
    # Wilson and Hilferty's quantile of a gamma distribution, in a form that allows no skew.
    shift = z - skew / 6
    step = skew * shift / 6
    return min(max(mean + sqrt(variance) * shift * (1 + step + step**2 / 3), 0.0), 1.0)
