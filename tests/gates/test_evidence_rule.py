import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs
from support.results import judged, outcome, score

from trialrun import ConfigError, gate

shares = st.sampled_from([0.0, 0.25, 0.5, 0.7, 1.0])
simple_gates = st.one_of(
    *(
        shares.map(make)
        for make in (
            gate.pass_rate,
            gate.mean,
            gate.every_case,
            gate.judge_avg_min,
            gate.drift_score_max,
            gate.deterministic_pass_rate,
            gate.probabilistic_pass_rate,
        )
    ),
    st.builds(gate.pass_hat_k_min, st.integers(1, 3), shares),
    st.integers(0, 2).map(gate.pii_failures_max),
    st.integers(0, 2).map(gate.schema_failures_max),
    st.integers(0, 2).map(gate.keyword_failures_max),
    st.just(gate.per_scorer()),
    st.just(gate.informational()),
    st.just(gate.custom(lambda report: report.summary.failed == 0)),
)
gates = st.recursive(
    simple_gates,
    lambda inner: st.builds(gate.any_of, inner, inner) | st.builds(gate.all_of, inner, inner),
    max_leaves=3,
)
scores = st.builds(
    score,
    shares | st.none(),
    name=st.sampled_from("xy"),
    kind=st.sampled_from(["check", "schema", "pii", "keywords", "judge", "drift", "finish"]),
    critical=st.sampled_from([False, False, False, True]),
)
tables = st.lists(st.lists(scores, min_size=1, max_size=3), min_size=1, max_size=6)


def verdict(rule, table):
    trials = [outcome(*row, case=str(at % 2), repeat=at // 2) for at, row in enumerate(table)]
    return judged(rule, trials).verdict


@settings(max_examples=600)
@given(gates, tables, st.data())
def test_losing_a_score_only_ever_makes_a_verdict_undecided(rule, table, data):
    before = verdict(rule, table)
    row = data.draw(st.sampled_from(table))
    at = data.draw(st.integers(0, len(row) - 1))
    row[at] = structs.replace(row[at], status="error", value=None)
    assert verdict(rule, table) in (before, "not_run")


def hundred(errors=0, failures=0, **fields):
    values = [None] * errors + [0] * failures + [1] * (100 - errors - failures)
    return [outcome(score(value, **fields), case=str(at)) for at, value in enumerate(values)]


@pytest.mark.parametrize(
    ("rule", "trials", "expected"),
    [
        (gate.pass_rate(0.95), hundred(errors=1), "pass"),
        (gate.pass_rate(0.95), hundred(errors=5), "pass"),
        (gate.pass_rate(0.95), hundred(errors=6), "not_run"),
        (gate.pass_rate(0.95), hundred(errors=50, failures=6), "fail"),
        (gate.pass_rate(1.0), hundred(errors=1), "not_run"),
        (gate.pass_rate(0.0), hundred(errors=100), "not_run"),
        (gate.pass_rate(0.95), hundred(errors=1, kind="pii"), "not_run"),
        (gate.pass_rate(0.9), hundred(failures=1, kind="schema"), "fail"),
        (gate.pass_rate(0.9), hundred(failures=1, kind="keywords"), "fail"),
        (gate.pii_failures_max(1), hundred(failures=1, kind="pii"), "pass"),
        (gate.pii_failures_max(1), hundred(failures=2, kind="pii"), "fail"),
        (gate.pass_rate(0.9), hundred(failures=1, critical=True), "fail"),
        (gate.informational(), hundred(failures=1, critical=True), "fail"),
        (gate.informational(), hundred(failures=100), "pass"),
        (gate.informational(), hundred(errors=1), "not_run"),
        (gate.custom(lambda report: True), hundred(errors=1), "not_run"),
        (gate.any_of(gate.pass_rate(1), gate.mean(0.9)), hundred(failures=5), "pass"),
        (gate.any_of(gate.pass_rate(1), gate.judge_avg_min(0)), hundred(failures=5), "not_run"),
        (gate.all_of(gate.pass_rate(1), gate.judge_avg_min(0)), hundred(failures=5), "fail"),
        (gate.evidence("live"), hundred(), "pass"),
        (gate.evidence("live"), [outcome(1), outcome(1, evidence="scripted")], "not_run"),
        (gate.mean(0.8), [outcome(0.1 + 0.7)], "pass"),
        (gate.mean(0.8), [outcome(0.7999)], "fail"),
        (gate.mean(0.5), [outcome(1, 1, score(0, kind="finish"))], "fail"),
        (gate.every_case(0.5), [outcome(1), outcome(0, repeat=1), outcome(1, case="b")], "pass"),
        (gate.every_case(0.5), [outcome(1), outcome(0.4, case="b")], "fail"),
        (gate.per_scorer(), [outcome(score(0.9, "a", 0.9), score(0.3, "b", 0.2))], "pass"),
        (gate.per_scorer(), [outcome(score(1, "a", 0.1), score(0.8, "b", 0.9))], "fail"),
        (gate.drift_score_max(0.2), [outcome(score(0.8, kind="drift"))], "pass"),
        (gate.drift_score_max(0.2), hundred(failures=1, kind="drift"), "fail"),
        (gate.judge_avg_min(0.7), [outcome(0, score(0.7, kind="judge"))], "pass"),
        (gate.deterministic_pass_rate(1), [outcome(1, score(0, kind="judge"))], "pass"),
        (gate.probabilistic_pass_rate(1), [outcome(1, score(0, kind="judge"))], "fail"),
        (
            gate.pass_hat_k_min(2, 0.5),
            [outcome(v, repeat=r) for r, v in enumerate([1, 1, 1, 0])],
            "pass",
        ),
        (
            gate.pass_hat_k_min(2, 0.5),
            [outcome(v, repeat=r) for r, v in enumerate([1, 1, 0])],
            "fail",
        ),
        (gate.pass_hat_k_min(2, 0.5), [outcome(1)], "not_run"),
        (gate.cost_max_usd(1), [outcome(1, cost_usd=0.5)] * 2, "pass"),
        (gate.cost_max_usd(1), [outcome(1, cost_usd=0.5), outcome(1)], "not_run"),
        (gate.cost_max_usd(1), [outcome(1, cost_usd=0.5), outcome(1, known_cost_usd=0.6)], "fail"),
        (gate.latency_max_ms(10), [outcome(1, latency_ms=5), outcome(1, latency_ms=15)], "pass"),
        (gate.latency_max_ms(10), [outcome(1, latency_ms=5), outcome(1)], "not_run"),
        (gate.latency_max_ms(10), [outcome(1, latency_ms=21), outcome(1)], "fail"),
    ],
)
def test_verdicts(rule, trials, expected):
    report = judged(rule, trials)
    assert report.verdict == expected
    assert all(result.reason for result in report.gates if result.status != "pass")


@given(simple_gates)
def test_no_gate_passes_on_no_trials(rule):
    assert judged(rule, []).verdict == "not_run"


@pytest.mark.parametrize("make", [gate.judge_avg_min, gate.pii_failures_max, gate.drift_score_max])
def test_a_gate_with_nothing_to_measure_is_not_run(make):
    assert "nothing to measure" in judged(make(0), hundred()).gates[0].reason


@pytest.mark.parametrize(
    "function", [lambda r: None, lambda r: 0.9, lambda r: "no", lambda r: 1 / 0]
)
def test_a_custom_gate_that_gives_no_answer_is_not_run(function):
    assert judged(gate.custom(function), hundred()).verdict == "not_run"


def test_a_good_variant_does_not_carry_a_bad_one():
    trials = [outcome(1, variant="good", case=str(at)) for at in range(99)]
    report = judged(gate.pass_rate(0.9), [*trials, outcome(0, variant="bad")])
    assert [(g.variant, g.status) for g in report.gates] == [("good", "pass"), ("bad", "fail")]


def test_a_failed_score_fails_the_trial_whatever_else_errored():
    assert outcome(None, 0, 1).status == "fail"


@pytest.mark.parametrize(
    "make",
    [
        lambda: gate.pass_rate(95),
        lambda: gate.mean(float("nan")),
        lambda: gate.all_of(),
        lambda: gate.any_of(lambda report: True),
        lambda: gate.evidence("real"),
        lambda: gate.pass_hat_k_min(0, 1),
        lambda: gate.cost_max_usd(float("inf")),
    ],
)
def test_a_senseless_gate_is_refused(make):
    with pytest.raises(ConfigError):
        make()
