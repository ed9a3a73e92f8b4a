import json

import pytest
from support.commands import write

from trialrun import ConfigError
from trialrun.retrieval import load_baseline, load_config, load_queries

CASE = {"id": 1, "tool": "t", "query": "q", "category": "c", "relevant": [7]}


def problems(load, text, **options):
    with pytest.raises(ConfigError) as refusal:
        load(write("f.json", text), **options)
    return [str(problem) for problem in refusal.value.problems]


def test_ids_are_text_and_notes_are_allowed():
    graded = CASE | {"id": "é😀", "relevant": {"a": 2, "b": 0}, "note": [1], "type": None}
    one, two = load_queries(write("f.json", json.dumps({"cases": [CASE, graded]}, indent="\t")))
    assert (one.id, one.relevant, two.id, two.wanted) == ("1", {"7": 1}, "é😀", ["a"])


def test_every_problem_of_a_query_set_is_given_with_its_line():
    cases = [
        CASE,
        CASE,
        CASE | {"relevant": []},
        CASE | {"mustNotReturn": ["x"]},
        CASE | {"id": 2, "must_not_return": ["7"]},
        CASE | {"id": 3, "relevant": {"a": 0}},
        CASE | {"must_not_return": "x"},
        "text",
    ]
    found = problems(load_queries, "[" + ",\n".join(map(json.dumps, cases)) + "]")
    assert [problem.split(":")[1] for problem in found] == list("2345678")
    assert "Did you mean 'must_not_return'" in found[2]


@pytest.mark.parametrize(
    ("load", "text", "words"),
    [
        (load_queries, "[]", "no cases"),
        (load_queries, "", "not valid JSON"),
        (load_config, '{"floors": {"overall": {"p_at1": 1}}}', "Did you mean 'p_at_1'"),
        (load_config, '{"floors": {"by_category": {"c": {"x": 1}}}}', "unknown key 'x'"),
        (load_config, '{"floors": {"overall": {"p_at_1": NaN}}}', "NaN"),
        (load_config, '{"floors": {"overall": {"p_at_1": null}}}', "Give a number"),
        (load_config, '{"floors": {"negative_violations": 1e999}}', "whole number"),
        (load_config, '{"floor": {"overall": {"p_at_1": 1}}}', "Did you mean 'floors'"),
        (load_config, '{"floors": {}, "floors": {}}', "repeated"),
        (load_config, '{"tolerance": 2}', "from 0 to 1"),
        (load_baseline, '{"overall": {}}', "no metric"),
        (load_baseline, '{"overall": {"p_at_1": -1}}', "from 0 to 1"),
        (load_baseline, '{"overall": {"p_at_1": "1"}}', "from 0 to 1"),
        (load_baseline, "[]", "a mapping"),
    ],
)
def test_a_file_that_could_not_be_enforced_is_refused(load, text, words):
    assert words in problems(load, text)[0]


def test_a_trec_floor_names_a_measure():
    assert (
        "nDCG@10" in problems(load_config, '{"floors": {"overall": {"ndcg@10": 1}}}', trec=True)[0]
    )
