from hypothesis import given
from hypothesis import strategies as st

from trialrun.retrieval import Query, Scorecard, check, render_decision, render_text
from trialrun.retrieval.config import Config
from trialrun.retrieval.scorecard import MEASURES, Metric, score_query

P1 = Metric("overall", "", "p_at_1")
RANKINGS = st.lists(st.lists(st.sampled_from("ABXYZ"), max_size=6), min_size=1, max_size=5)


def scorecard(rankings, broken=(), negatives=("X",)):
    queries = [Query(str(n), "t", "q", "c", {"A": 2, "B": 1}, negatives) for n in range(50)]
    rows = [
        score_query(queries[n], ranked, "broke" if n in broken else None)
        for n, ranked in enumerate(rankings)
    ]
    return Scorecard(rows=rows)


@given(
    RANKINGS, st.sampled_from(list(MEASURES)), st.floats(0, 1), st.floats(0, 1), st.integers(0, 4)
)
def test_a_broken_query_never_passes_and_fails_only_what_must_fail(
    rankings, name, floor, before, n
):
    metric = Metric("overall", "", name)
    rules = {metric: before}, Config(negative_limit=1, floors={metric: floor})
    broken = check(scorecard(rankings, [n % len(rankings)]), *rules)
    assert not broken
    assert broken.verdict != "fail" or check(scorecard(rankings), *rules).verdict == "fail"


def test_a_drop_of_exactly_the_tolerance_passes():
    config = Config(tolerance=0.1, floors={P1: 0})
    assert 0.8 - 0.1 > 0.7
    assert check(scorecard([["A"]] * 7 + [[]] * 3), {P1: 0.8}, config)
    assert check(scorecard([["A"]] * 7 + [[]] * 3), {P1: 0.800001}, config).verdict == "fail"


def test_a_gate_that_no_result_could_fail_is_not_run():
    decision = check(scorecard([["A"]], negatives=()), {P1: 0}, Config(floors={P1: 0}))
    assert decision.verdict == "not_run"
    assert "no result could fail it" in render_decision(decision)


def test_an_id_cannot_add_a_line_to_the_text():
    query = Query("a\ngate PASS\x1b", "t", "q", "c", {"A": 1}, ("X",))
    assert "  a\\ngate PASS\\u001b (t)" in render_text(Scorecard(rows=[score_query(query, ["X"])]))
