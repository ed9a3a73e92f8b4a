import pytest
from support.commands import write

from trialrun import retrieval
from trialrun.core.errors import ConfigError


@pytest.fixture
def scorecard(isolated):
    write("qrels.txt", "q 0 a 1\n")
    write("run.txt", "q Q0 b 1 2 x\nq Q0 a 2 1 x\n")
    return retrieval.score_trec("qrels.txt", "run.txt", measures="AP")


def test_one_measure_may_be_given_as_text(scorecard):
    assert scorecard.metrics == {"overall": {"AP": 0.5}}


def test_a_baseline_that_was_not_loaded_is_refused(scorecard):
    with pytest.raises(ConfigError, match="load_baseline"):
        retrieval.check(scorecard, scorecard.metrics)
