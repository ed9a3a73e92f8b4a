import random
from itertools import combinations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from trialrun.measures import exact, power

samples = st.lists(st.sampled_from([0, 1]), min_size=1, max_size=3)


def by_enumeration(cases):
    sums = [list(map(sum, combinations([*old, *new], len(new)))) for old, new in cases]
    totals = list(map(sum, product(*sums)))
    return sum(total <= sum(sum(new) for _, new in cases) + 1e-9 for total in totals) / len(totals)


@given(st.lists(st.tuples(samples, samples), min_size=1, max_size=3))
def test_the_exact_test_agrees_with_trying_every_arrangement(cases):
    counts = [(sum(old), len(old), sum(new), len(new)) for old, new in cases]
    assert exact.too_few_passes(counts) == pytest.approx(by_enumeration(cases))


@pytest.mark.parametrize(("broke", "mended"), [(0, 0), (5, 0), (9, 4), (3, 8), (20_300, 19_900)])
def test_with_one_trial_a_side_it_is_mcnemars(broke, mended):
    counts = [(1, 1, 0, 1)] * broke + [(0, 1, 1, 1)] * mended + [(1, 1, 1, 1)] * 7
    expected = stats.binom.cdf(mended, broke + mended, 0.5)
    assert exact.too_few_passes(counts) == pytest.approx(expected, rel=1e-6)


def test_with_one_case_it_is_fishers():
    expected = stats.fisher_exact([[11, 19], [33, 7]], alternative="less").pvalue
    assert exact.too_few_passes([(33, 40, 11, 30)]) == pytest.approx(expected)


def scores(seed, cases, shift):
    chance = random.Random(seed)
    return [
        ([chance.random() ** 3 for _ in range(3)], [chance.random() ** 3 * shift for _ in range(2)])
        for _ in range(cases)
    ]


@pytest.mark.parametrize("seed", range(5))
def test_the_permutation_test_is_near_enumeration_and_ignores_order(seed):
    cases = scores(seed, 4, 0.4)
    found = exact.too_low_scores(cases)
    assert found == pytest.approx(by_enumeration(cases), rel=0.3, abs=0.003)
    assert found == exact.too_low_scores([(old[::-1], new) for old, new in cases[::-1]])


def test_the_curve_for_many_cases_agrees_with_shuffling(monkeypatch):
    cases = scores(1, 300, 0.85)
    monkeypatch.setattr(exact, "_ENOUGH_AS_LOW", 10**6)
    shuffled = exact.too_low_scores(cases, shuffles=6000)
    monkeypatch.setattr(exact, "_MOST_CASES_SHUFFLED", 0)
    assert 0.001 < shuffled < 0.5
    assert exact.too_low_scores(cases) == pytest.approx(shuffled, rel=0.25)


def test_how_many_failures_name_a_case():
    assert power.failures_to_name(5, 100, 0.015) == 9
    assert power.failures_to_name(1, 300, 0.015) is None
    needed = power.baseline_repeats_needed(300, 0.015)
    assert power.failures_to_name(needed, 300, 0.015)
    assert not power.failures_to_name(needed - 1, 300, 0.015)
