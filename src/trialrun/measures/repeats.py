"""pass^k and pass@k: how reliable an agent is over k tries at one case."""

from collections import Counter
from collections.abc import Callable, Iterable
from math import comb, fsum

# Past this the figures tell nothing more, and the exact arithmetic grows slow.
LARGEST_K = 100


def pass_hat_k(passes: int, trials: int, k: int) -> float:
    """The chance that k of these trials, drawn without replacement, all passed."""
    return comb(passes, k) / comb(trials, k)


def pass_at_k(passes: int, trials: int, k: int) -> float:
    """The chance that at least one of k of these trials passed."""
    return 1 - comb(trials - passes, k) / comb(trials, k)


def for_each_k(
    measure: Callable[[int, int, int], float], cases: Iterable[tuple[int, int]]
) -> dict[int, float]:
    """The mean over cases, each given as (passes, trials), for every k that all of them reach."""
    tally = Counter(cases)
    reach = min((trials for _, trials in tally), default=0)
    return {
        k: fsum(measure(*case, k) * times for case, times in tally.items()) / tally.total()
        for k in range(1, min(reach, LARGEST_K) + 1)
    }
