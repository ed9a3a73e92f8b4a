from itertools import combinations

import pytest

from trialrun.measures.repeats import for_each_k, pass_at_k, pass_hat_k


@pytest.mark.parametrize("trials", range(1, 7))
def test_both_agree_with_counting_every_draw(trials):
    for passes in range(trials + 1):
        for k in range(1, trials + 1):
            draws = list(combinations([True] * passes + [False] * (trials - passes), k))
            assert pass_hat_k(passes, trials, k) == pytest.approx(sum(map(all, draws)) / len(draws))
            assert pass_at_k(passes, trials, k) == pytest.approx(sum(map(any, draws)) / len(draws))


def test_k_stops_where_some_case_has_too_few_trials():
    assert for_each_k(pass_hat_k, [(2, 2), (2, 4)]) == pytest.approx({1: 0.75, 2: 7 / 12})
    assert for_each_k(pass_hat_k, []) == {}
