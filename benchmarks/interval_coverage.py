"""How often the 95% intervals hold the true figure, and how wide they are.

Each run draws its cases afresh, so the truth is the mean over all cases of that kind. Width is
against the range that holds 95% of the estimates, which only someone who knew the truth could give.
Exits 1 if any coverage is under 93%.
"""

import argparse
import itertools
import sys
from statistics import median

import numpy as np
from scipy.stats import binom

from trialrun.measures.intervals import change_interval, paired_interval, rate_interval

SIZES = (10, 30, 200)
REPEATS = {"1": [1], "5": [5], "unequal": [1, 1, 2, 5, 10]}
TARGET = 0.93


def alike(rate):
    return rate, lambda rng, shape: np.full(shape, rate)


def all_or_nothing(rate):
    return rate, lambda rng, shape: (rng.random(shape) < rate) * 1.0


def steady(rng, shape):
    return np.where(rng.random(shape) < 0.7, 1.0, rng.uniform(0.5, 0.98, shape))


# Each kind of suite: its true rate, and a way to draw its cases' chances of passing.
SUITES = {
    "steady": (0.922, steady),
    "noisy": (0.55 / 1.3, lambda rng, shape: rng.beta(0.55, 0.75, shape)),
    "steady, 10% broken": (
        0.922 * 0.9,
        lambda rng, shape: steady(rng, shape) * (rng.random(shape) < 0.9),
    ),
    **{f"all at {rate}": alike(rate) for rate in (0.01, 0.5, 0.9, 0.99)},
    **{f"{rate} always pass": all_or_nothing(rate) for rate in (0.02, 0.7, 0.98)},
}
# Each change: the share of the rate that it keeps, and what it does to the cases.
CHANGES = {
    "unchanged": (1.0, lambda rng, chances: chances),
    "all drop 15%": (0.85, lambda rng, chances: chances * 0.85),
    "10% break": (0.9, lambda rng, chances: chances * (rng.random(chances.shape) < 0.9)),
}


def measure(truth, estimates, intervals):
    low, high = np.array(intervals).T
    ideal = np.subtract(*np.quantile(estimates, [0.975, 0.025]))
    covered = np.mean((low <= truth) & (truth <= high))
    return covered, np.mean(high - low) / ideal if ideal else float("inf")


def rows_of(*columns):
    return [list(map(tuple, run)) for run in np.stack(columns, axis=-1).tolist()]


def rates(rng, shape):
    for (suite, (truth, draw)), repeats in itertools.product(SUITES.items(), REPEATS):
        trials = rng.choice(REPEATS[repeats], shape)
        passes = rng.binomial(trials, draw(rng, shape))
        intervals = [rate_interval(run) for run in rows_of(passes, trials)]
        found = measure(truth, passes.sum(1) / trials.sum(1), intervals)
        yield *found, f"{suite}, repeats {repeats}"


def changes(rng, shape):
    for suite, change, repeats in itertools.product(SUITES, CHANGES, REPEATS):
        (rate, draw), (kept, apply) = SUITES[suite], CHANGES[change]
        chances = draw(rng, shape)
        before, now = (rng.choice(REPEATS[repeats], shape) for _ in range(2))
        old, new = rng.binomial(before, chances), rng.binomial(now, apply(rng, chances))
        intervals = [change_interval(run) for run in rows_of(old, before, new, now)]
        found = measure(rate * (kept - 1), (new / now - old / before).mean(1), intervals)
        yield *found, f"{suite}, {change}, repeats {repeats}"


def scores(rng, shape):
    for name, truth, differences in (
        ("small noise", 0.0, rng.uniform(-0.1, 0.1, shape)),
        ("wide noise", 0.0, rng.random(shape) - rng.random(shape)),
        ("skewed", -0.1, -rng.beta(0.2, 1.8, shape)),
        ("rare collapses", 0.02 * 0.95 - 0.05, np.where(rng.random(shape) < 0.05, -1.0, 0.02)),
    ):
        intervals = [paired_interval(run, 1.0) for run in differences.tolist()]
        yield *measure(truth, differences.mean(1), intervals), name


def lowest_exact_coverage(size):
    """With one trial of each case, coverage can be summed exactly at every rate."""
    runs = ([(1, 1)] * hits + [(0, 1)] * (size - hits) for hits in range(size + 1))
    low, high = np.array([rate_interval(run) for run in runs]).T
    truths = np.linspace(0.0005, 0.9995, 1999)[:, None]
    chances = binom.pmf(np.arange(size + 1), size, truths)
    return (chances * ((low <= truths) & (truths <= high))).sum(1).min()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000, help="for each setting")
    runs, rng, lowest = parser.parse_args().runs, np.random.default_rng(0), 1.0
    print("| Interval | Cases | Lowest coverage | Where | Median coverage | Median width |")
    print("|---|---|---|---|---|---|")
    for simulate, size in itertools.product((rates, changes, scores), SIZES):
        found = list(simulate(rng, (runs, size)))
        covered, _, where = min(found)
        lowest = min(lowest, covered)
        typical, width = (median(row[column] for row in found) for column in (0, 1))
        cells = [simulate.__name__, size, f"{covered:.1%}", where, f"{typical:.1%}", f"{width:.2f}"]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    exact = min(map(lowest_exact_coverage, SIZES))
    print(f"\nLowest in simulation: {lowest:.1%}. Lowest exact, one trial a case: {exact:.1%}.")
    return int(min(lowest, exact) < TARGET)


if __name__ == "__main__":
    sys.exit(main())
