import json

import pytest

from trialrun import ConfigError, ToolCall, Transcript, parse_suite
from trialrun.core.values.paths import lookup
from trialrun.scorers import retrieval


def matches(*ids):
    return {"matches": [{"id": id, "text": "prose"} for id in ids]}


def searches(*results, **options):
    calls = [ToolCall("search", {}, result, **options) for result in results]
    return Transcript("Done.", tool_calls=calls)


def check(**options):
    return retrieval("search", ids_path="matches[].id", **options)


@pytest.mark.parametrize(
    ("options", "results", "expected"),
    [
        ({"relevant": ["a", "7"]}, [matches(7, "x", "a")], "pass"),
        ({"relevant": {"a": 2, "b": 0}}, [json.dumps(matches("a"))], "pass"),
        ({"relevant": ["a", "b"]}, [matches("a", "a")], "fail"),
        ({"relevant": ["a", "b"], "min_recall": 0.5}, [matches("a")], "pass"),
        ({"relevant": "a", "k": 2}, [matches("x", "x", "a")], "fail"),
        ({"relevant": ["a", "b"], "k": 1}, [matches("a"), matches("b")], "pass"),
        ({"relevant": ["a", "b"], "k": 2, "min_precision": 0.6}, [matches("a")], "fail"),
        ({"relevant": "a", "k": 1, "min_precision": 0.5}, [matches("x"), matches("a")], "pass"),
        ({"relevant": "a", "k": 1, "min_precision": 0.6}, [matches("x"), matches("a")], "fail"),
        ({"relevant": "a"}, [matches()], "fail"),
        ({"must_not_return": "old"}, [matches(), [], "", "[]"], "pass"),
        ({"must_not_return": "old", "k": 1}, [matches("a", "old")], "pass"),
        ({"must_not_return": "old"}, [matches("a"), None, matches("b", "old")], "fail"),
        ({"relevant": "a"}, [matches("a"), None], "error"),
    ],
)
def test_verdicts(status, options, results, expected):
    assert status(check(**options), searches(*results)) == expected


@pytest.mark.parametrize(
    "result",
    [None, "found old", {"hits": []}, {"matches": [{"doc": "old"}]}, matches(None), 0, "null"],
)
def test_an_unreadable_result_is_an_error(status, result):
    assert status(check(must_not_return="old"), searches(result)) == "error"


def test_ids_must_be_a_list(status):
    assert status(retrieval("search", relevant="a"), searches(["a"])) == "pass"
    joined = searches({"ids": "a, old"})
    assert status(retrieval("search", ids_path="ids", must_not_return="old"), joined) == "error"


def test_no_search_never_passes(judged):
    ban = check(must_not_return="old")
    assert "error: the agent's tool calls could not be seen" in judged(ban, "Done.")
    assert "never called" in judged(ban, Transcript("Done.", tool_calls=[ToolCall("other")]))
    assert "every call of it failed" in judged(ban, searches(matches("a"), is_error=True))
    assert "must not return" in judged(ban, searches(matches("old"), is_error=True))


def test_a_failure_shows_what_is_missing(judged):
    assert judged(check(relevant=["a", "b"]), searches(matches("x", "a"))).splitlines() == [
        "fail: expected recall of at least 1 in the top 5, got 0.5",
        'missing: "b"',
        'search returned: "x", "a"',
    ]


def test_only_the_ids_matter_to_redaction():
    assert check(must_not_return="old").searched(searches(matches("a"))) == [[["a"]]]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"relevant": "a", "min_recall": 0},
        {"relevant": "a", "min_recall": 2},
        {"relevant": "a", "k": 0},
        {"relevant": {"a": 0}, "must_not_return": "b"},
        {"relevant": "a", "must_not_return": "a"},
        {"relevant": "a", "min_precision": 0.5},
        {"must_not_return": "a", "min_recall": 1},
    ],
)
def test_settings_that_cannot_work_are_refused(options):
    with pytest.raises(ConfigError):
        check(**options)


@pytest.mark.parametrize("relevant", ["[a, 7]", "{a: 2, 7: 1, b: 0}"])
def test_a_suite_file_builds_the_same_scorer(relevant):
    suite = parse_suite(f"""
trialrun: 1
models: [{{model: gpt-4o-mini}}]
tools: [{{name: search, defaultResponse: []}}]
tests:
  - name: one
    input: hi
    expect:
      retrieval: {{tool: search, idsPath: "matches[].id", relevant: {relevant}, k: 2,
        mustNotReturn: old, minRecall: 0.5, minPrecision: 0.25, critical: true}}
""")
    floors = {"min_recall": 0.5, "min_precision": 0.25}
    built = check(relevant=["a", "7"], must_not_return="old", k=2, critical=True, **floors)
    assert list(suite.cases[0].scorers) == [built]


def test_paths_run_through_nested_lists():
    value = {"groups": [{"ids": [1, 2]}, {"ids": []}, {"ids": [3]}]}
    assert lookup(value, "groups[].ids[]") == [1, 2, 3]
    assert lookup(value, "groups[0].ids") == [1, 2]
    with pytest.raises(KeyError):
        lookup(value, "groups[].id")
