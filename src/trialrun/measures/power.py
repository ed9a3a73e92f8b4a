"""How much evidence it takes: to name one case as broken, and to notice a drop over all."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import count
from math import comb, exp, log
from statistics import NormalDist

MOST_FAILURES = 30
POWER = 0.8


def failures_allowed(baseline_trials: int) -> int:
    """How often a steady case may have failed. Otherwise a deeper baseline would guard fewer."""
    return baseline_trials // 10


@lru_cache(maxsize=256)
def failures_to_name(baseline_trials: int, cases: int, alpha: float) -> int | None:
    """The least K such that a steady baseline and then K failures is chance at most `alpha`.

    For b passes that chance is p^b (1 - p)^K, which is largest at p = b / (b + K). Where failures
    are allowed, the largest is found on a fine grid. `None` if K is out of reach.
    """
    b, allowed = baseline_trials, failures_allowed(baseline_trials)

    def steady(p: float) -> float:
        logs = (log(comb(b, f)) + (b - f) * log(p) + f * log(1 - p) for f in range(allowed + 1))
        return sum(map(exp, logs))

    grid = [(p, steady(p)) for step in range(1, 1000 if allowed else 1) if (p := step / 1000)]
    for k in range(1, MOST_FAILURES + 1):
        points = [*grid, (b / (b + k), steady(b / (b + k)))]
        if cases * max(chance * (1 - p) ** k for p, chance in points) <= alpha:
            return k
    return None


def baseline_repeats_needed(cases: int, alpha: float) -> int:
    return next(b for b in count(1) if failures_to_name(b, cases, alpha))


def detectable_drop(cases: Iterable[tuple[int, int, int]], alpha: float) -> float | None:
    """The drop in pass rate that one test at `alpha` finds four times in five, if any.

    Each case is its baseline's passes and trials, and the candidate's trials. The drop scales every
    case's chance to pass. This is a normal approximation.
    """
    kinds, normal = Counter(cases), NormalDist()
    z_alpha, z_power = normal.inv_cdf(1 - alpha), normal.inv_cdf(POWER)

    def is_found(scale: float) -> bool:
        shortfall = by_chance = in_truth = 0.0
        for (passes, b, n), times in kinds.items():
            before, total = passes / b, b + n
            now = before * scale
            pooled, spread = passes + n * now, n * now * (1 - now)
            weight = times * n * b / total
            shortfall += weight * (before - now)
            by_chance += weight * (pooled * (total - pooled) - spread) / total / (total - 1)
            in_truth += times * (b * b * spread + n * n * b * before * (1 - before)) / total**2
        return bool(shortfall - 0.5 >= z_alpha * max(by_chance, 0) ** 0.5 + z_power * in_truth**0.5)

    if not kinds or not is_found(0.0):
        return None
    found, missed = 0.0, 1.0
    for _ in range(20):
        middle = (found + missed) / 2
        found, missed = (middle, missed) if is_found(middle) else (found, middle)
    rate = sum(times * passes / b for (passes, b, _), times in kinds.items()) / kinds.total()
    return (1 - found) * rate
