"""One-sided tests of "the candidate does worse", with each case compared only with itself.

If nothing changed, it is chance which of a case's pooled trials are the candidate's. Both tests
ask how often that chance gives the candidate a total as low as the one that it got.
"""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import combinations
from math import comb, fsum
from operator import add, mul
from statistics import NormalDist

# The baseline's passes and trials, then the candidate's.
Counts = tuple[int, int, int, int]
Scores = tuple[Sequence[float], Sequence[float]]

# A distribution over whole numbers: its lowest value, and the chance of each from there on.
_Distribution = tuple[int, list[float]]

_NEGLIGIBLE = 1e-18
_SHUFFLES_AT_ONCE = 250
# A p-value is known well enough once this many shuffles have been as low.
_ENOUGH_AS_LOW = 100
# With more cases than this, the sum is so close to normal that shuffling adds only noise.
_MOST_CASES_SHUFFLED = 1000
_MOST_SUBSETS_LISTED = 1000


def too_few_passes(cases: Iterable[Counts]) -> float:
    """The exact p-value, from a sum of hypergeometrics. With one trial a side it is McNemar's."""
    kinds: Counter[tuple[int, int, int]] = Counter()
    observed = 0
    for (before, before_of, now, now_of), times in Counter(cases).items():
        if before_of and now_of and 0 < before + now < before_of + now_of:
            kinds[before_of + now_of, before + now, now_of] += times
            observed += now * times
    lowest, chances = _sum_of(tuple(sorted(kinds.items())))
    return min(fsum(chances[: max(observed - lowest + 1, 0)]), 1.0)


@lru_cache(maxsize=64)
def _sum_of(kinds: tuple[tuple[tuple[int, int, int], int], ...]) -> _Distribution:
    parts = [_repeated(kind, times) for kind, times in kinds]
    total: _Distribution = (0, [1.0])
    for part in sorted(parts, key=lambda part: len(part[1])):
        total = _convolve(total, part)
    return total


@lru_cache(maxsize=4096)
def _repeated(kind: tuple[int, int, int], times: int) -> _Distribution:
    if times > 1:
        half = _repeated(kind, times // 2)
        both = _convolve(half, half)
        return _convolve(both, _repeated(kind, 1)) if times % 2 else both
    trials, passes, drawn = kind
    values = range(max(0, drawn - trials + passes), min(drawn, passes) + 1)
    ways = comb(trials, drawn)
    return values[0], [comb(passes, x) * comb(trials - passes, drawn - x) / ways for x in values]


def _convolve(one: _Distribution, other: _Distribution) -> _Distribution:
    short, long = sorted((one[1], other[1]), key=len)
    width, backwards = len(short), short[::-1]
    padded = [0.0] * (width - 1) + long
    chances = [sum(map(mul, backwards, padded[at : at + width])) for at in range(len(padded))]
    # Dropping the far tails keeps 100,000 cases to a few thousand terms.
    kept = [at for at, chance in enumerate(chances) if chance > _NEGLIGIBLE or len(chances) < 200]
    return one[0] + other[0] + kept[0], chances[kept[0] : kept[-1] + 1]


def too_low_scores(cases: Iterable[Scores], shuffles: int = 4000) -> float:
    """The p-value of a seeded permutation test. It does not depend on the order of anything."""
    pools = []
    observed: list[float] = []
    for before, now in cases:
        pool = sorted([*before, *now])
        if before and now and pool[0] != pool[-1]:
            pools.append((tuple(pool), len(now)))
            observed += now
    if not pools:
        return 1.0
    pools.sort()
    # Sums in another order round differently, and a tie must count as a tie.
    total = fsum(observed) + 1e-9
    if len(pools) > _MOST_CASES_SHUFFLED:
        return _by_normal_curve(pools, total)
    return _by_shuffling(tuple(pools), total, shuffles)


@lru_cache(maxsize=16)
def _by_shuffling(
    pools: tuple[tuple[tuple[float, ...], int], ...], total: float, shuffles: int
) -> float:
    chance = random.Random(0)
    listed = [
        list(map(sum, combinations(pool, drawn)))
        if comb(len(pool), drawn) <= _MOST_SUBSETS_LISTED
        else None
        for pool, drawn in pools
    ]
    as_low = done = 0
    while done < shuffles and as_low < _ENOUGH_AS_LOW:
        totals = [0.0] * _SHUFFLES_AT_ONCE
        for (pool, drawn), sums in zip(pools, listed, strict=True):
            picks = (
                chance.choices(sums, k=_SHUFFLES_AT_ONCE)
                if sums
                else [sum(chance.sample(pool, drawn)) for _ in totals]
            )
            totals = list(map(add, totals, picks))
        as_low += sum(shuffled <= total for shuffled in totals)
        done += _SHUFFLES_AT_ONCE
    return (as_low + 1) / (done + 1)


def _by_normal_curve(pools: Sequence[tuple[tuple[float, ...], int]], total: float) -> float:
    """With the exact mean, variance and skew of the shuffled sum."""
    mean = variance = third = 0.0
    for (pool, drawn), times in Counter(pools).items():
        size, centre = len(pool), fsum(pool) / len(pool)
        share = times * drawn * (size - drawn) / (size - 1) / size
        mean += times * drawn * centre
        variance += share * fsum((value - centre) ** 2 for value in pool)
        if size > 2:
            cubes = fsum((value - centre) ** 3 for value in pool)
            third += share * (size - 2 * drawn) / (size - 2) * cubes
    z, normal = (total - mean) / variance**0.5, NormalDist()
    skewed = normal.cdf(z) - normal.pdf(z) * third / variance**1.5 * (z * z - 1) / 6
    return min(max(skewed, normal.cdf(z) / 2), 1.0)
