import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.domains import domain, rule

from trialrun import ConfigError
from trialrun.assets import (
    Evaluator,
    compute_composite,
    evaluate_condition,
    extract_rules,
    get_path,
    parse_domain,
)
from trialrun.measures.rules import Candidates, Scale, counted


def score(*domains, candidate=None, weights=None, **options):
    return Evaluator(["a"], **options).score([candidate or {}], domains, weights)[0]


@pytest.mark.parametrize(
    ("candidate", "path", "value"),
    [
        ({"m": {"n": 3}}, "m.n", 3),
        ({"m": 1}, "m.n", None),
        ({"m": [4, 5]}, "m.1", 5),
        ({"m": [4, 5]}, "m.2", None),
        ({"m": "abc"}, "m.length", 3),
        ({"m": [1]}, "m.length", 1),
        ({"m": {"length": 9}}, "m.length", 9),
        ({"m": 12}, "m.length", None),
        ({}, "m.n.length", 0),
        ({"index": 1}, "index", 7),
        ({"inSec": 2, "outSec": 5}, "duration", 3),
        ({"inSec": 5, "outSec": 2}, "duration", 0),
        ({"outSec": 2}, "duration", None),
    ],
)
def test_paths(candidate, path, value):
    assert get_path(candidate, path, index=7) == value


@pytest.mark.parametrize(
    ("test", "matching", "others"),
    [
        ({"op": "eq", "value": 1}, [1, 1.0], [True, "1", None, 2]),
        ({"op": "eq", "value": True}, [True], [1, "true"]),
        ({"op": "eq", "value": None}, [None], [0, False]),
        ({"op": "eq", "value": "a"}, ["a"], ["A", ["a"]]),
        ({"op": "eq", "value": [1]}, [[1]], [[True], 1]),
        ({"op": "gt", "value": 0}, [1, 10**400], [0, True, "5", [5], math.nan]),
        ({"op": "gte", "value": 0}, [0], [-1, None]),
        ({"op": "lt", "value": 2}, [1], [2, None, False]),
        ({"op": "lte", "value": 2}, [2], [2.1]),
        ({"op": "lt", "value": "2025-02"}, ["2025-01"], ["2025-03", 5]),
        ({"op": "between", "min": 1, "max": 2}, [1, 2], [0.9, 2.1, "1"]),
    ],
)
def test_operators(test, matching, others):
    condition = {"path": "x", **test}
    assert [x for x in matching + others if evaluate_condition({"x": x}, condition)] == matching
    assert not evaluate_condition({}, condition)


@pytest.mark.parametrize(
    ("candidate", "delta"),
    [
        ({"n": 2}, 6),
        ({}, 0),
        ({"n": "2"}, 0),
        ({"n": True}, 3),
        ({"n": -9}, -5),
        ({"n": 9**999}, 8),
    ],
)
def test_an_effect_is_multiplied_and_then_clamped(candidate, delta):
    rules = domain(rule(3, on=["a", "other"], multiplyBy="n", clamp={"min": -5, "max": 8}))
    result = score(rules, candidate=candidate)
    assert result.dimensions == {"a": 50 + delta}
    [entry] = result.triggered
    assert (entry.domain, entry.id, entry.delta) == ("d", "r", delta)
    assert entry.dimensions == ("a", "other")


def test_halves_round_up():
    assert score(domain(rule(0.5))).score == 51
    assert score(domain(rule(-52.5)), clamp=(-10, 10)).score == -2
    assert score(domain(rule(0)), domain(rule(1), id="e")).score == 51
    assert compute_composite({"a": 50, "b": 51}) == 51
    assert score(domain(rule(0.125))).triggered[0].delta == 0.13


def test_each_domain_is_clamped_before_the_weighted_mean():
    assert score(domain(rule(500)), domain(rule(-30), id="e"), weights={"e": 3}).score == 40


def test_domains_that_do_not_count_are_left_out():
    assert score(domain(rule(10)), domain(id="e"), defaults={"a": 20}).score == 30
    result = score(domain(rule(10)), weights={"d": 0}, defaults={"a": 20})
    assert (result.score, result.dimensions, result.triggered) == (50, {"a": 50}, [])


def test_the_composite_is_weighted():
    assert compute_composite({"a": 100, "b": 0}, {"a": 3}) == 75
    assert compute_composite({"a": 100}, {"a": 0}) == 50


@pytest.mark.parametrize("weight", [-1, math.inf, math.nan, True, "1"])
def test_a_bad_weight_is_refused(weight):
    with pytest.raises(ConfigError, match=r"domain_weights\.d"):
        score(domain(rule()), weights={"d": weight})


def test_one_rule_set_keeps_the_defaults():
    evaluator = Evaluator(["a"], {"a": 20})
    assert evaluator.score_rules({}, []).score == 20
    assert evaluator.score_rules({}, [rule(2, multiplyBy="index")], index=4).score == 28


def test_axioms_serve_without_rules_and_prose_is_not_a_rule():
    axioms = {"axioms": ["Be kind.", {"id": "p", "one_sentence": "Be brief."}, rule(id="old")]}
    assert [found.id for found in extract_rules(domain() | axioms)] == ["old"]
    assert [found.id for found in extract_rules(domain(rule()) | axioms)] == ["r"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Evaluator([]), "no dimensions"),
        (lambda: Evaluator(["a"], clamp=(5, 1)), "clamp is"),
        (lambda: Evaluator(["a"]).score(["hi"], []), "candidate 0"),
        (lambda: Evaluator(["a"]).score([], ["d.json"]), "load_domain"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ConfigError, match=message):
        call()


@given(
    st.lists(st.tuples(st.integers(-40, 40), st.sampled_from([None, "n", "t.length"])), min_size=1),
    st.integers(-5, 5),
)
def test_no_candidate_scores_below_the_lowest(effects, n):
    rules = [rule(points, **({"multiplyBy": by} if by else {})) for points, by in effects]
    domains, scale = counted([parse_domain(domain(*rules))], {}), Scale(("a",), (50,), (1,))
    [result] = scale.score(Candidates([{"n": n, "t": "x" * n}]), domains)
    assert result.score >= scale.lowest(domains)
