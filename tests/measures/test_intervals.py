import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest

from trialrun.measures.intervals import change_interval, paired_interval, proportion, rate_interval


@pytest.mark.parametrize("total", [1, 2, 7, 30, 1000])
def test_wilson_interval_is_scipys(total):
    for hits in {0, 1, total // 3, total - 1, total}:
        interval = binomtest(hits, total).proportion_ci(method="wilson")
        assert proportion(hits, total) == pytest.approx((hits / total, *interval), abs=1e-12)


def test_nothing_counted_is_no_estimate():
    assert proportion(0, 0) is None
    assert rate_interval([]) is None


def single_trials(hits, total):
    return rate_interval([(1, 1)] * hits + [(0, 1)] * (total - hits))


@pytest.mark.parametrize("total", [10, 30, 200])
def test_single_trials_are_covered_at_every_rate(total):
    intervals = [single_trials(hits, total) for hits in range(total + 1)]
    for rate in (step / 400 for step in range(1, 400)):
        covering = [hits for hits, (low, high) in enumerate(intervals) if low <= rate <= high]
        assert binom.pmf(covering, total, rate).sum() >= 0.93


@pytest.mark.parametrize("total", [10, 30, 200])
def test_single_trials_give_an_interval_about_as_wide_as_scipys_exact_one(total):
    for hits in (0, 1, total // 2, total):
        (low, high), exact = single_trials(hits, total), binomtest(hits, total).proportion_ci()
        assert 0.85 <= (high - low) / (exact.high - exact.low) <= 1.02


@pytest.mark.parametrize("repeats", [[5], [1, 2, 10]])
@pytest.mark.parametrize("size", [10, 30])
def test_clustered_repeats_are_covered(size, repeats):
    rng, runs, rates, changes = random.Random(0), 400, 0, 0
    truth = 0.55 / 1.3

    def draw(chance):
        trials = rng.choice(repeats)
        return sum(rng.random() < chance for _ in range(trials)), trials

    for _ in range(runs):
        chances = [rng.betavariate(0.55, 0.75) for _ in range(size)]
        cases = [(*draw(p), *draw(p * (rng.random() < 0.8))) for p in chances]
        low, high = rate_interval([case[:2] for case in cases])
        rates += low <= truth <= high
        low, high = change_interval(cases)
        changes += low <= -0.2 * truth <= high
    assert min(rates, changes) / runs >= 0.93


def test_repeats_narrow_an_interval_only_where_they_tell_something():
    assert rate_interval([(50, 50)] * 8 + [(0, 50)] * 2) == pytest.approx(single_trials(8, 10))
    assert rate_interval([(40, 50)] * 10)[0] > single_trials(8, 10)[0] + 0.05


def test_pairing_removes_what_the_sides_share():
    low, high = change_interval([(5, 5, 5, 5), (0, 5, 0, 5)] * 100)
    assert -0.02 < low < 0 < high < 0.02


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)).filter(any), min_size=1))
def test_a_rate_lies_in_its_interval_which_has_width(cases):
    low, high = rate_interval([(passes, passes + failures) for passes, failures in cases])
    assert 0 <= low <= sum(passes for passes, _ in cases) / sum(map(sum, cases)) <= high <= 1
    assert low < high


@given(st.lists(st.floats(-1, 1), min_size=1))
def test_a_paired_interval_holds_the_mean_and_follows_scale_and_sign(differences):
    low, high = paired_interval(differences, 1)
    assert low - 1e-9 <= sum(differences) / len(differences) <= high + 1e-9
    assert low < high
    mirrored = paired_interval([-4 * difference for difference in differences], 4)
    assert mirrored == pytest.approx((-4 * high, -4 * low), abs=1e-6)


@pytest.mark.parametrize(("differences", "span"), [([2], 1), ([float("nan")], 1), ([0], 0)])
def test_differences_off_the_scale_are_refused(differences, span):
    with pytest.raises(ValueError, match=r"span|within"):
        paired_interval(differences, span)
