import pytest

from trialrun.measures.ranking import parse_measure, violations


@pytest.mark.parametrize(
    ("name", "value"), [("P@5", 2 / 5), ("R@2", 1 / 2), ("AP", (1 + 2 / 3) / 2), ("Rprec", 1 / 2)]
)
def test_a_repeated_id_earns_credit_once_and_keeps_its_place(name, value):
    assert parse_measure(name)(["a", "a", "b"], {"a": 1, "b": 1}) == pytest.approx(value)


def test_violations_are_in_the_top_k_once_each():
    assert violations(["y", "x", "y", "a", "b", "z"], ["x", "y", "z"]) == ["y", "x"]


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        *(("ndcg_cut_10", "'nDCG@10'"), ("MAP", "'AP'"), ("mrr@3", "'RR@3'"), ("P", "P@10")),
        *(("P@0", "1 or more"), ("RR@", "1 or more"), ("Rprec@5", "Write Rprec"), ("", "are P@k")),
    ],
)
def test_a_wrong_name_gets_the_right_one(name, remedy):
    with pytest.raises(ValueError, match=remedy):
        parse_measure(name)
