"""95% intervals. A small sample gives a wide one, even where every result is the same."""

from collections.abc import Sequence
from math import fsum, sqrt
from typing import NamedTuple

Z_95 = 1.959963984540054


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


def _clustered(cases: Sequence[tuple[int, int]]) -> Estimate:
    """Wilson's interval for the mean over cases, each of which counts as one observation."""
    mean = fsum(passes / trials for passes, trials in cases) / len(cases)
    found = proportion(mean * len(cases), len(cases))  # type: ignore[arg-type]
    assert found is not None
    return found


def rate_interval(cases: Sequence[tuple[int, int]]) -> tuple[float, float] | None:
    """For a pass rate, from each case's passes and trials."""
    return _clustered(cases)[1:] if cases else None


def change_interval(cases: Sequence[tuple[int, int, int, int]]) -> tuple[float, float]:
    """For the change in pass rate, from each case's passes and trials before, and now."""
    before, now = _clustered([c[:2] for c in cases]), _clustered([c[2:] for c in cases])
    return now.low - before.high, now.high - before.low
