"""Live runs against a real model. Set TRIALRUN_TEST_MODEL_URL to a llama.cpp server on loopback."""

import json
import os
from pathlib import Path

import pytest
from support.commands import trialrun, write

pytestmark = pytest.mark.opt_in("TRIALRUN_TEST_MODEL_URL")

PROVIDERS = {
    "chat": {"type": "openai"},
    "responses": {"type": "openai", "api": "responses"},
    "messages": {"type": "anthropic"},
}


def run(api, max_tokens, case, **more):
    """The exit code, and the one trial."""
    provider = PROVIDERS[api] | {"baseUrl": f"{os.environ['TRIALRUN_TEST_MODEL_URL']}/v1"}
    params = {"temperature": 0, "maxTokens": max_tokens}
    suite = {
        "trialrun": 1,
        "suite": f"local-{api}",
        "providers": {"local": provider},
        "models": [{"provider": "local", "model": "local", "params": params}],
        "tests": [{"name": "capital", "expect": {"tokens": {"max": 1000}}} | case],
    }
    write("trialrun.yaml", json.dumps(suite | more))
    done = trialrun("test", "--live", "--json", "report.json")
    print(done.stdout, done.stderr)
    (trial,) = json.loads(Path("report.json").read_bytes())["suites"][0]["trials"]
    print("Output:", trial["output"])
    assert trial["evidence"] == "live"
    return done.returncode, trial


@pytest.mark.parametrize("api", PROVIDERS)
def test_a_conversation(api):
    again = {
        "turn": "again",
        "user": "And what is the capital of Italy? Answer in one sentence.",
        "expect": {"output": {"contains": ["Rome"]}},
    }
    question = "What is the capital of France? Answer in one sentence."
    code, _ = run(api, 200, {"input": question, "conversation": [again]})
    assert code == 0


@pytest.mark.parametrize("api", PROVIDERS)
def test_an_answer_that_is_cut_off_does_not_pass(api):
    code, trial = run(api, 4, {"input": "Tell a long story about Paris."})
    assert code == 1
    assert "truncated" in json.dumps(trial)


def test_a_prefill_is_in_the_answer_once():
    prompt = {"system": "Be brief.", "user": "Capital of France?", "assistant": "The capital is"}
    _, trial = run("messages", 50, {"prompt": "ask"}, prompts={"ask": prompt})
    assert trial["output"].startswith("The capital is Paris")
