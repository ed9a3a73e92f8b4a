"""Every built-in check passes on one input and fails on another, in a whole run."""

import json
import time

import pytest
from support.domains import domain, rule
from support.servers import chat_reply

from trialrun import Case, Suite, ToolCall, Transcript, scorers
from trialrun.agents import Endpoint, HttpAgent
from trialrun.core.model import Model, Provider
from trialrun.core.transcript import Usage
from trialrun.suite.baselines import set_baseline
from trialrun.suite.running import run_suites


def calling(name, result="ok"):
    return Transcript("Done", tool_calls=[ToolCall(name, {}, result)])


def spending(amount):
    return Transcript("Done", usage=Usage(amount, 0), cost_usd=amount, latency_ms=amount)


CITIES, NUMBERS = ("Paris", "Rome"), ('{"a": 1}', '{"a": 2}')
CALLS, SPENDS = (calling("find"), calling("pay")), (spending(5), spending(6))
RECALLS = (calling("recall", ["m1"]), calling("recall", ["m2"]))
A_IS_ONE = domain(rule(when={"path": "a", "op": "eq", "value": 1}))
# By name: the check's arguments, an answer that passes, and one that fails.
CHECKS = {
    "contains": (["Par"], *CITIES),
    "contains_any": (["Oslo", "Paris"], *CITIES),
    "cost_under": ([5], *SPENDS),
    "custom": ([lambda transcript, case: transcript.output == "Paris"], *CITIES),
    "drift": ([], *CITIES),
    "exact_match": (["Paris"], *CITIES),
    "first_token_under": ([300], 0, 0.4),
    "grounded": ({"context": "A map"}, *CITIES),
    "json_equals": ([{"a": 1}], *NUMBERS),
    "json_match": ([{"a": 1}], *NUMBERS),
    "json_schema": ([{"properties": {"a": {"maximum": 1}}}], *NUMBERS),
    "keywords": ({"deny": "rome"}, *CITIES),
    "latency_under": ([5], *SPENDS),
    "llm_judge": (["It is right"], *CITIES),
    "max_length": ([4], "Rome", "Paris"),
    "memory_fresh": (["Paris"], *CITIES),
    "memory_isolated": (["m2"], *RECALLS),
    "memory_recalled": (["m1"], *RECALLS),
    "no_pii": ([], "Write to us", "Write to ann@shop.com"),
    "not_contains": (["Rome"], *CITIES),
    "number": ([1], "It is 1", "It is 2"),
    "regex": (["^P"], *CITIES),
    "retrieval": ({"tool": "recall", "relevant": "m1"}, *RECALLS),
    "rules": ([A_IS_ONE, ["a"], 60], *NUMBERS),
    "similar": ({"to": "Paris", "min": 0.9, "model": None}, *CITIES),
    "state": ([{"a": 1}], *(Transcript("Done", metadata={"a": a}) for a in (1, 2))),
    "stop_reason": (["refused"], Transcript("No", stop_reason="refused"), "Yes"),
    "tokens_under": ([5], *SPENDS),
    "tool_called": (["find"], *CALLS),
    "tool_not_called": (["pay"], *CALLS),
    "trajectory": (["find"], *CALLS),
    "trajectory_match": ([[{"tool": "find"}]], *CALLS),
    "valid_json": ([], "{}", "{"),
}


def against_rome(request):
    if request.path.endswith("/embeddings"):
        vectors = [[0, 1] if text == "Rome" else [1, 0] for text in request.json["input"]]
        return {"data": [{"index": at, "embedding": one} for at, one in enumerate(vectors)]}
    good = b"Rome" not in request.body
    verdict = {"score": int(good), "claims": [{"claim": "it", "supported": good}]}
    return chat_reply(json.dumps(verdict))


def test_every_check_has_an_entry_and_every_entry_a_check():
    assert sorted(CHECKS) == scorers.__all__


@pytest.mark.parametrize("name", CHECKS)
def test_a_check_decides_the_verdict(name, serve):
    given, good, bad = CHECKS[name]
    judge = Model("judge", provider=Provider(base_url=serve(against_rome).url))
    if isinstance(given, dict):
        check = getattr(scorers, name)(**given | ({"model": judge} if "model" in given else {}))
    else:
        check = getattr(scorers, name)(*given)

    def agent_giving(answer):
        if name != "first_token_under":
            return lambda _: answer
        url = serve(lambda _: time.sleep(answer) or b"data: Hi\n\n").url
        return HttpAgent(Endpoint(url=url, response_path=""))

    def run(answer):
        settings = {"cases": [Case("Hi")], "scorers": [check], "judge": judge, "baseline": "b.json"}
        return run_suites([Suite("s", agent=agent_giving(answer), **settings)], store=None)

    if name == "drift":
        set_baseline(run(good), force=True)
    for answer, status in ((good, "pass"), (bad, "fail")):
        (report,) = run(answer).reports
        assert [score.status for score in report.outcomes[0].scores] == [status]
        assert report.verdict == status
