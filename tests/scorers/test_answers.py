import pytest

from trialrun import Case, ConfigError, Message, Transcript, Usage
from trialrun import scorers as s
from trialrun.core.values import patterns

AMOUNT = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 5}}}


@pytest.mark.parametrize(
    ("scorer", "passes", "fails"),
    [
        (s.exact_match("Yes"), "Yes", "Yes\n"),
        (s.exact_match("straße", ignore_case=True), "STRASSE", "street"),
        (s.exact_match(42), "42", "42.5"),
        (s.exact_match({"a": 1}), '{"a":1}', '{"a":2}'),
        (s.contains("a", "b"), "ba", "a"),
        (s.contains(["ab", 12]), "ab12", "AB12"),
        (s.not_contains("x", "y", ignore_case=True), "z", "Y"),
        (s.regex(r"\d{3}$"), "no 123", "123 no"),
        (s.regex("ok", ignore_case=True), "OK", "no"),
        (s.max_length(2), "é🙂", "abc"),
        (s.keywords(allow=["sorry", "regret"]), "We REGRET it", "No"),
        (s.keywords(deny="café"), "tea", '{"a": "CAF\\u00c9"}'),
        (s.memory_fresh("Berlin"), "in berlin", "in Paris"),
        (s.valid_json(), "null", "NaN"),
        (s.valid_json(), ' {"a": 1}\n', "```json\n{}\n```"),
        (s.json_equals({"a": 1, "b": 2}), '{"b": 2.0, "a": 1}', '{"a": true, "b": 2}'),
        (s.json_equals({"a": 1}), '{"a": 1}', '{"a": 1, "b": 2}'),
        (s.json_equals(None, select="a.0"), '{"a": [null]}', '{"a": []}'),
        (s.json_equals("1"), '"1"', "1"),
        (s.json_equals("[1]"), "[1]", "[2]"),
        (s.json_equals(2, select=lambda t: len(t.output)), "ab", "abc"),
        (s.json_schema(AMOUNT), '{"n": 5}', f'{{"n": {"9" * 400}}}'),
        (s.json_schema({"format": "date"}), '"2024-02-29"', '"2023-02-29"'),
        (s.json_schema({"maxLength": 1}), '"\\ud800"', '"\\ud800a"'),
    ],
)
def test_passes_and_fails(scorer, passes, fails, status):
    assert (status(scorer, passes), status(scorer, fails)) == ("pass", "fail")


def test_reasons_show_expected_beside_actual(judged):
    assert judged(s.contains("a", "z"), "abc") == (
        'fail: expected the answer to contain "z", got "abc"'
    )
    assert "only in white space" in judged(s.exact_match("a"), "a ")
    assert 'character 301: expected "b", got "c"' in judged(
        s.exact_match("a" * 300 + "b"), "a" * 300 + "c"
    )
    assert "...xx" in judged(s.not_contains("bad"), "x" * 900 + "bad")
    assert judged(s.json_equals({"a": [1]}), '{"a": ["1"]}') == 'fail: a[0]: expected 1, got "1"'
    assert "n: 6 is greater than the maximum of 5" in judged(s.json_schema(AMOUNT), '{"n": 6}')


@pytest.mark.parametrize("scorer", [s.exact_match(), s.json_equals()])
def test_the_cases_expected_is_required(scorer, status):
    assert scorer.reads_expected
    for absent in (None, " "):
        assert scorer.problems(Case(expected=absent), None)
        assert status(scorer, " ", absent) == "error"
    assert not scorer.problems(Case(expected=0), None)
    assert [status(scorer, "0", value) for value in (0, "0", "1")] == ["pass", "pass", "fail"]


def test_a_structured_answer_wins_over_the_text(status):
    transcript = Transcript("not JSON", structured={"n": 3})
    assert status(s.json_equals(), transcript, '{"n": 3}') == "pass"
    assert status(s.json_schema(AMOUNT), transcript) == "pass"


def test_an_overflowed_number_is_not_taken_for_null(status):
    assert status(s.json_schema({"type": "null"}), "1e999") == "error"


def test_a_ref_is_never_fetched(serve, tmp_path):
    server = serve(lambda request: {"type": "string"})
    (file := tmp_path / "schema.json").write_text('{"type": "string"}')
    for target in (f"{server.url}/schema.json", file.as_uri()):
        with pytest.raises(ConfigError, match="never fetched"):
            s.json_schema({"$ref": target})
    assert not server.requests


def test_a_runaway_pattern_is_an_error(status, monkeypatch):
    monkeypatch.setattr(patterns, "TIMEOUT_SECONDS", 0.02)
    pattern, text = "(a|aa)+$", "a" * 80 + "!"
    assert status(s.regex(pattern), text) == "error"
    assert status(s.no_pii(custom_patterns={"x": pattern}), text) == "error"
    assert status(s.no_pii(custom_patterns={"x": pattern}), f"123-45-6789 {text}") == "fail"


def test_keywords_deny_covers_every_assistant_message(status):
    def said(role):
        return Transcript("Bye", [Message(role, "A secret"), Message("assistant", "Bye")])

    assert status(s.keywords(deny="secret"), said("assistant")) == "fail"
    assert status(s.keywords(deny="secret"), said("user")) == "pass"
    assert status(s.keywords(allow="secret"), said("assistant")) == "fail"


def test_stop_reason(status):
    scorer = s.stop_reason("refused")
    assert (scorer.accepts("refused"), scorer.accepts("truncated")) == (True, False)
    stops = ("refused", "truncated", None)
    assert [status(scorer, Transcript(stop_reason=x)) for x in stops] == ["pass", "fail", "fail"]


@pytest.mark.parametrize(
    ("scorer", "field", "at", "over"),
    [
        (s.latency_under(100), "latency_ms", 100, 100.001),
        (s.cost_under(0.3), "cost_usd", 0.1 + 0.2, 0.300001),
        (s.tokens_under(10), "usage", Usage(6, 4), Usage(6, 5)),
    ],
)
def test_budgets(scorer, field, at, over, status):
    results = [status(scorer, Transcript(**{field: value})) for value in (at, over, None)]
    assert results == ["pass", "fail", "error"]
