"""Numbers, JSON in prose, state, likeness and grounding."""

import json

import pytest
from support.results import run_case
from support.servers import chat_reply

from trialrun import Case, ConfigError, Model, Provider, ToolCall, Transcript, scorers


def passes(check, text):
    return check(Transcript(text), Case()).value == 1


@pytest.mark.parametrize(
    ("number", "right", "wrong"),
    [
        (
            1400,
            ["From 3 it is $1,400.", "1400.00", "1 400 €", "1.400,00", "**1,400**"],
            ["1400 or 2", "1.400", "none"],
        ),
        (-2.5, ["-2.5", "−2,5", "-$2.50"], ["2.5", "1-2.5"]),
        (-5, ["–5", "-**5**", "-US$5", "-$ 5", "**-5**", "_-5_"], ["- 5"]),
        (5, ["3–5", "- 5", "– $5", "3%–5%", "**3**–**5**", "$3-$5"], ["–5", "-**5**", "-US$5"]),
        (1400, [r"\boxed{1{,}400}", r"1\,400"], []),
        (0.75, ["3/4", "¾", r"\frac{3}{4}"], ["1 3/4", "1¾", r"1\frac{3}{4}", "3/4/2026", "3/0"]),
        (4, ["$4/month"], ["3/4", "10^4", "10⁴", "4²", "(4)^2"]),
        (102, [], ["10²"]),
        (25, ["The area is 25 m².", "25 m^2", "25 t of CO₂", "25 s⁻¹"], []),
        (0.5, [".5", "5e-1", "0,500"], ["5", "0.5.1"]),
    ],
)
def test_the_last_number(number, right, wrong):
    assert [text for text in right if not passes(scorers.number(number), text)] == []
    assert [text for text in wrong if passes(scorers.number(number), text)] == []


def test_a_tolerance_is_exact():
    assert passes(scorers.number(0.3, tolerance=0.1), "0.4")
    assert not passes(scorers.number(0.3, tolerance=0.1), "0.41")


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('```json\n{"a": 1, "b": 2}\n```', True),
        ('As in [1], it is {"a": 1}. See [x](y).', True),
        ('<think>{"a": 2}</think>{"a": 1}', True),
        ('{"a": 1} or {"a": 1}', False),
        ('```\n{"a": 1}\n``` but really {"a": 2}', False),
        ('```\n{"a": 1}\n```\n```json\n{"a": 2,}\n```', False),
        ('```\n{"a": 1}\n```\n```\nanswer = {"a": 2}\n```', False),
        ("```\n{\"a\": 1}\n```\n```\n{'a': 2}\n```", False),
        ('```\n{"a": 1}\n```\n```py\nprint(data["a"])\n```', True),
        ('Cut off: {"list": [{"a": 1}, ', False),
    ],
)
def test_the_one_json_value_is_extracted(text, wanted):
    assert passes(scorers.json_match({"a": 1}, extract=True), text) is wanted
    assert not passes(scorers.json_match({"a": 1}), text)


def test_without_extract_the_reason_names_it():
    assert "extract: json" in scorers.valid_json()(Transcript("```\n[]\n```"), Case()).reason


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "array", "items": {"minlength": 1}}, "items.minlength.*'minLength'"),
        ({"anyOf": [{"propertes": {}}]}, "Did you mean 'properties'"),
        ({"type": "object", "total": {"type": "number"}}, "under 'properties'"),
        ({"$defs": {"a": {"type": "string"}}}, "constrains nothing"),
    ],
)
def test_a_schema_that_checks_less_than_it_says_is_refused(schema, cause):
    with pytest.raises(ConfigError, match=cause):
        scorers.json_schema(schema)


@pytest.mark.parametrize(
    ("left", "wanted"), [({"n": 2}, "pass"), ({"n": 0}, "fail"), ({}, "error")]
)
def test_state(left, wanted):
    def fixture(trial):
        yield
        trial.metadata.update(left)

    assert run_case(str, "hi", [scorers.state({"n": {"$gt": 1}})], fixture=fixture).status == wanted


@pytest.mark.parametrize(("ran", "wanted"), [(False, "pass"), (True, "fail"), (None, "error")])
def test_a_call_that_must_not_have_run(ran, wanted):
    said = Transcript("Asked.", tool_calls=[ToolCall("pay", executed=ran)])
    assert (
        run_case(lambda _: said, "hi", [scorers.tool_called("pay", not_executed=True)]).status
        == wanted
    )


@pytest.mark.parametrize(("least", "wanted"), [(0.5, "pass"), (0.7, "fail")])
def test_similar(serve, least, wanted):
    rows = [{"index": at, "embedding": one} for at, one in enumerate(([1, 0], [3, 4]))]
    model = Model("e", provider=Provider(base_url=serve(lambda _: {"data": rows}).url))
    (score,) = run_case(str, "hi", [scorers.similar("hello", least, model=model)]).scores
    assert (score.status, score.value) == (wanted, pytest.approx(0.6))


@pytest.fixture
def grounding(serve):
    def run(supported, returned, **options):
        claims = [{"claim": f"claim {at}", "supported": one} for at, one in enumerate(supported)]
        run.server = serve(lambda _: chat_reply(json.dumps({"claims": claims})))
        judge = Model("j", provider=Provider(base_url=run.server.url))
        return run_case(
            lambda _: returned, "hi", [scorers.grounded(**options)], judge=judge
        ).scores[0]

    return run


def test_grounded_is_the_share_of_claims_and_quotes_the_others(grounding):
    said = Transcript("It ships today.", tool_calls=[ToolCall("find", result="in the warehouse")])
    score = grounding([True, False, True, True], said, context="We ship daily.")
    assert (score.status, score.value, '"claim 1"' in score.reason) == ("fail", 0.75, True)
    asked = grounding.server.requests[0].body.decode()
    assert all(text in asked for text in ("in the warehouse", "We ship daily.", "It ships today."))
    assert grounding([True, False], said, min_score=0.5).status == "pass"


@pytest.mark.parametrize(
    ("supported", "answer", "context"),
    [([True], "Yes.", ()), ([], "Yes.", "c"), (["yes"], "Yes.", "c"), ([True], "", "c")],
)
def test_grounded_never_passes_on_nothing(grounding, supported, answer, context):
    assert grounding(supported, answer, context=context).status == "error"
