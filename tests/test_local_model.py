"""Live runs against a real model. Set TRIALRUN_TEST_MODEL_URL to a llama.cpp server on loopback."""

import json
import os
from pathlib import Path

import pytest
from support.commands import trialrun, write

pytestmark = pytest.mark.opt_in("TRIALRUN_TEST_MODEL_URL")


def test_a_conversation_over_chat_completions():
    write(
        "trialrun.yaml",
        """
        trialrun: 1
        suite: local-model
        providers: {openai: {baseUrl: "URL/v1"}}
        models: [{provider: openai, model: local, params: {temperature: 0, maxTokens: 200}}]
        tests:
          - name: capital
            input: What is the capital of France? Answer in one sentence.
            conversation:
              - turn: again
                user: And what is the capital of Italy? Answer in one sentence.
                expect: {output: {contains: [Rome]}}
            expect: {tokens: {max: 1000}}
    """.replace("URL", os.environ["TRIALRUN_TEST_MODEL_URL"]),
    )
    done = trialrun("test", "--live", "--json", "report.json")
    (trial,) = json.loads(Path("report.json").read_bytes())["suites"][0]["trials"]
    print(done.stdout, trial["output"])
    assert (done.returncode, trial["evidence"]) == (0, "live")
