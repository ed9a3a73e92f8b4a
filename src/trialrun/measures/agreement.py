"""How well a judge agrees with labels. A figure that is undefined is `None`, never zero."""

from math import sqrt
from typing import NamedTuple

from trialrun.measures.intervals import Z_95, Estimate, proportion


class Confusion(NamedTuple):
    """Examples by the judge's result, and whether the label bears it out."""

    true_pass: int
    false_fail: int
    false_pass: int
    true_fail: int

    def agreement(self) -> Estimate | None:
        return proportion(self.true_pass + self.true_fail, sum(self))

    def false_pass_rate(self) -> Estimate | None:
        return proportion(self.false_pass, self.false_pass + self.true_fail)

    def false_fail_rate(self) -> Estimate | None:
        return proportion(self.false_fail, self.false_fail + self.true_pass)

    def kappa(self) -> Estimate | None:
        """Cohen's kappa, which says nothing unless both labels occur.

        The usual large-sample interval shrinks to a point at full agreement, so it is taken with
        half an example added to each cell, and widened where needed to hold the estimate.
        """
        if not (self.true_pass + self.false_fail and self.false_pass + self.true_fail):
            return None
        value, _ = kappa_and_error(*self)
        centre, error = kappa_and_error(*(cell + 0.5 for cell in self))
        low, high = max(centre - Z_95 * error, -1.0), min(centre + Z_95 * error, 1.0)
        return Estimate(value, min(low, value), max(high, value))

    def kappa_range(self, unjudged_pass: int, unjudged_fail: int) -> tuple[float, float] | None:
        """Kappa at its worst and best, however the examples with these labels had been judged."""
        a, b, c, d = self
        # With the labels fixed, kappa is a ratio of linear terms: its extremes are at the corners.
        corners = [
            Confusion(a + passes, b + unjudged_pass - passes, c + unjudged_fail - fails, d + fails)
            for passes in (0, unjudged_pass)
            for fails in (0, unjudged_fail)
        ]
        values = [kappa.value for corner in corners if (kappa := corner.kappa())]
        return (min(values), max(values)) if values else None


def kappa_and_error(a: float, b: float, c: float, d: float) -> tuple[float, float]:
    """Kappa of the table [[a, b], [c, d]], and its standard error by the delta method."""
    scale = (a + b) * (b + d) + (a + c) * (c + d)
    kappa = 2 * (a * d - b * c) / scale
    slopes = (
        2 * d - kappa * (b + c + 2 * d),
        -2 * c - kappa * (a + 2 * b + d),
        -2 * b - kappa * (a + 2 * c + d),
        2 * a - kappa * (2 * a + b + c),
    )
    variance = sum(cell * slope**2 for cell, slope in zip((a, b, c, d), slopes, strict=True))
    return kappa, sqrt(variance) / scale
