"""95% intervals. A small sample gives a wide one, even where every result is the same."""

from math import sqrt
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
