"""Baselines and seals hold a hash of each case's checks. If one moved, users' cases would unpair.

The hashes in `hashes.json` are those of the release that brought each check. Add; never change.
"""

import dataclasses
import json
from functools import partial
from pathlib import Path

import pytest
from support.domains import domain, rule

from trialrun import Case, Model, SimulatedTool, ToolResponse, Turn, scorers
from trialrun.core.score import Scorer
from trialrun.engine.planning.checks import checks_for
from trialrun.engine.planning.fingerprint import Fingerprinter
from trialrun.scorers._judge_prompt import Data

RELEASED = json.loads(Path(__file__).with_name("hashes.json").read_text())
JUDGE = Model("judge", temperature=0.5)
BETWEEN = {"path": "n", "op": "between", "min": 1, "max": 2}
SCHEMA = {"type": "object"}


def polite(transcript, case):
    return "please" in transcript.output


# Every setting differs from its default in one of these, since a default is left out of the hash.
CHECKS = {
    "contains": scorers.contains("a", "b", ignore_case=True, name="n", threshold=0.9),
    "contains, in words": scorers.contains("a", whole_words=True),
    "contains_any": scorers.contains_any("a", "b"),
    "first_token_under": scorers.first_token_under(100),
    "grounded": scorers.grounded(min_score=0.9, context="c", model=JUDGE),
    "json_match": scorers.json_match({"a": 1}, extract=True),
    "json_schema, extracted": scorers.json_schema(SCHEMA, extract=True),
    "number": scorers.number(4, tolerance=0.5),
    "similar": scorers.similar("a", 0.8),
    "state": scorers.state({"a": 1}),
    "tool_called, not run": scorers.tool_called("t", not_executed=True),
    "cost_under": scorers.cost_under(0.5),
    "custom": scorers.custom(polite),
    "drift": scorers.drift(0.2, model=JUDGE),
    "drift by embedding": scorers.drift(method="embedding", model="local"),
    "drift by fields": scorers.drift(method="field-diff", fields=["a.b"]),
    "exact_match": scorers.exact_match("a", ignore_case=True),
    "json_equals": scorers.json_equals({"a": 1}, select="a.b"),
    "json_schema": scorers.json_schema(SCHEMA),
    "keywords": scorers.keywords(deny="a", allow="b"),
    "latency_under": scorers.latency_under(100),
    "llm_judge": scorers.llm_judge("Good?", rubric="r", model=JUDGE, votes=3, literal=True),
    "llm_judge of the suite": scorers.llm_judge(("Is", Data("x"), "good?")),
    "max_length": scorers.max_length(9),
    "memory_fresh": scorers.memory_fresh("a"),
    "memory_isolated": scorers.memory_isolated("a", tool="t", allow_unknown=True),
    "memory_recalled": scorers.memory_recalled("a", tool="t", allow_unknown=True),
    "no_pii": scorers.no_pii(),
    "no_pii, set": scorers.no_pii(deny_patterns=["a"], custom_patterns={"n": "b"}, allow="c"),
    "not_contains": scorers.not_contains("a", ignore_case=True),
    "regex": scorers.regex("a+", ignore_case=True),
    "retrieval": scorers.retrieval(
        "t", ids_path="a[].id", relevant="a", must_not_return="b", k=3, min_precision=0.2
    ),
    "rules": scorers.rules(
        domain(rule(), rule(id="s", when=BETWEEN, multiplyBy="n", clamp={"min": 1, "max": 2})),
        ["a"],
        60,
    ),
    "stop_reason": scorers.stop_reason("refused"),
    "tokens_under": scorers.tokens_under(10),
    "tool_called": scorers.tool_called(
        "t", {"a": 1}, args_schema=SCHEMA, order=1, before="u", executed=True, response_contains="r"
    ),
    "tool_called, counted": scorers.tool_called("t", times=2, allow_unknown=True),
    "tool_called, linked": [scorers.tool_called("t"), scorers.tool_called("t", {"a": 1})],
    "tool_not_called": scorers.tool_not_called("t", {"a": 1}, args_schema=SCHEMA),
    "trajectory_match": scorers.trajectory_match(
        [{"tool": "a"}], "recall", min_score=0.5, match_args=False
    ),
    "trajectory_match, unordered": scorers.trajectory_match([{"tool": "a"}], ordered=False),
    "no_pii, chosen": scorers.no_pii(detectors=["phone"], look_in=["tool_arguments"]),
    "trajectory": scorers.trajectory(["a"], mode="in_order", max_calls=3, no_errors=True),
    "valid_json": scorers.valid_json(),
}
TOOL = SimulatedTool("t", responses=[ToolResponse({"a": 1}, "ok")], default_response="none")
CASES = {name: Case("Hi", scorers=[check]) for name, check in CHECKS.items()} | {
    "inputs": Case({"a": 1}, expected="b", vars={"v": 1}, metadata={"m": 2.0}, tools=[TOOL]),
    "approve": Case("Hi", approve=["t"]),
    "conversation": Case(conversation=[Turn("Hi", scorers=[CHECKS["regex"]])]),
}


def hash_of(case):
    return Fingerprinter(JUDGE).of(case, checks_for(case, []))


@pytest.mark.parametrize("name", CASES)
def test_a_case_has_its_released_hash(name):
    assert hash_of(CASES[name]) == RELEASED[name]


def test_each_built_in_check_is_pinned():
    assert set(scorers.__all__) <= CHECKS.keys()


def test_a_class_can_be_renamed_without_moving_its_hash(request):
    kinds = {type(check) for check in CHECKS.values() if isinstance(check, Scorer)}
    for kind in kinds:
        request.addfinalizer(partial(setattr, kind, "__name__", kind.__name__))
        kind.__name__ = "Renamed"
    assert {name: hash_of(case) for name, case in CASES.items()} == RELEASED
    assert len({kind.stable_name for kind in kinds}) == len(kinds)


def test_a_setting_moves_the_hash():
    other = dataclasses.replace(CHECKS["regex"], ignore_case=False)
    assert hash_of(Case("Hi", scorers=[other])) != RELEASED["regex"]
