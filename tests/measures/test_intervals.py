import pytest
from scipy.stats import binomtest

from trialrun.measures.intervals import proportion


@pytest.mark.parametrize("total", [1, 2, 7, 30, 1000])
def test_wilson_interval_is_scipys(total):
    for hits in {0, 1, total // 3, total - 1, total}:
        interval = binomtest(hits, total).proportion_ci(method="wilson")
        assert proportion(hits, total) == pytest.approx((hits / total, *interval), abs=1e-12)


def test_nothing_counted_is_no_estimate():
    assert proportion(0, 0) is None
