"""What programs and files that were written for kdna-eval hold."""

import pytest

from trialrun import ConfigError, assets

CARD = {"route_card": "0.1.0", "domain_id": "a", "role": "advisor"}


def test_a_sidecar_may_hold_other_tools_keys_at_any_depth():
    card = CARD | {"owner": 1, "neighbors": [{"domain_id": "b", "note": {"x": 1}}]}
    assert assets.RouteCard.load(card).neighbors == [{"domain_id": "b"}]


@pytest.mark.parametrize("slip", ["Never_For", "neverfor", "never_fro", "nevr_for", "never_far"])
def test_a_slip_in_a_sidecar_is_refused(slip):
    entry = {"domain_id": "a", "status": "trusted_runtime", "route_preference": {slip: ["x"]}}
    with pytest.raises(ConfigError, match="never_for"):
        assets.ConsumerIndex.load({"consumer_index": "0.1.0", "entries": [entry]})


def test_a_gate_may_return_a_dict():
    given = {"gate": "size", "pass": False, "score": 2, "details": {"n": 1}, "errors": ["a", "b"]}
    assert assets.run_gates({}, [lambda _: given]).results == [
        assets.GateResult(name="size", status="fail", actual=2, reason="a; b", details={"n": 1})
    ]
    odd = [{"pass": "yes"}, {"pass": True, "score": "high"}, {"passed": True}, {"pass": None}]
    for answer in odd:
        assert assets.run_gates({}, [lambda _, answer=answer: answer]).overall == "not_run"


def test_the_outer_id_of_a_domain_takes_its_weight():
    condition = {"path": "n", "op": "eq", "value": 1}
    rule = {"id": "r", "dimensions": ["d"], "condition": condition, "effect": {"value": 10}}
    wrapped = {"id": "outer", "data": {"id": "inner", "schemaVersion": 1, "axioms": [rule]}}
    score = assets.Evaluator(["d"]).score
    assert [score([{"n": 1}], [wrapped], {id: 0})[0].score for id in ("inner", "outer")] == [60, 50]


def test_a_fixture_takes_what_it_lacks_from_expected():
    fixtures = [{"id": "a", "score": 1, "expected": {"pass": False, "score": 9}}]
    (result,) = assets.replay("fresh", {}, fixtures).results
    assert (result.status, result.score) == ("fail", 1)
    judged = assets.replay("fresh", {}, fixtures, evaluate=lambda fixture, _: fixture)
    assert judged.verdict == "not_run"
