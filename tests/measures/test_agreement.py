from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import approx_fprime

from trialrun.measures.agreement import Confusion, kappa_and_error


def by_definition(cells):
    table = np.reshape(cells, (2, 2)) / np.sum(cells)
    chance = stats.contingency.expected_freq(table).trace()
    return (table.trace() - chance) / (1 - chance)


@given(st.tuples(*[st.integers(1, 60)] * 4))
def test_kappa_and_its_error_follow_from_the_definition(cells):
    shares = np.array(cells) / sum(cells)
    slope = approx_fprime(shares, by_definition)
    variance = slope @ stats.multinomial(1, shares).cov() @ slope / sum(cells)
    assert kappa_and_error(*cells) == pytest.approx((by_definition(cells), variance**0.5), abs=1e-5)


@pytest.mark.parametrize(
    "shares", [(0.45, 0.05, 0.05, 0.45), (0.7, 0.1, 0.05, 0.15), (0.3, 0.2, 0.2, 0.3)]
)
def test_the_interval_holds_the_true_kappa_about_95_times_in_100(shares):
    tables = [(*t, 30 - sum(t)) for t in product(range(31), repeat=3) if sum(t) <= 30]
    truth = by_definition(shares)
    holds = [bool((k := Confusion(*t).kappa()) and k.low <= truth <= k.high) for t in tables]
    assert 0.93 < stats.multinomial(30, shares).pmf(tables) @ holds < 0.99


def test_full_agreement_on_few_examples_is_not_certainty():
    value, low, high = Confusion(3, 0, 0, 3).kappa()
    assert value == high == 1
    assert low < 0.5


def test_one_label_has_no_kappa_and_one_rate():
    table = Confusion(5, 1, 0, 0)
    assert table.kappa() is table.false_pass_rate() is table.kappa_range(2, 0) is None
    assert table.false_fail_rate().value == 1 / 6


@given(st.tuples(*[st.integers(0, 9)] * 4), st.integers(1, 4), st.integers(1, 4))
def test_the_range_spans_every_way_to_judge_the_rest(cells, passes, fails):
    a, b, c, d = cells
    every = [
        by_definition((a + p, b + passes - p, c + fails - f, d + f))
        for p, f in product(range(passes + 1), range(fails + 1))
    ]
    assert Confusion(*cells).kappa_range(passes, fails) == pytest.approx((min(every), max(every)))
