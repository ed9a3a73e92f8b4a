"""Real GPT-4o conversations from tau-bench (Sierra, MIT), against its published figures."""

import json

import pytest
from support.commands import trialrun, write


def test_published_pass_hat_k_and_every_tool_call(third_party_data):
    log = third_party_data / "tau-airline" / "transcripts.jsonl"
    write("reward.py", "def reward(transcript, case): return transcript.metadata['reward']")
    write(
        "trialrun.yaml",
        f"""
        trialrun: 1
        suite: airline
        agent: {{transcripts: {json.dumps(str(log))}}}
        expect: {{python: ["reward.py:reward"]}}
    """,
    )
    done = trialrun("test", "--json", "-")
    (suite,) = json.loads(done.stdout)["suites"]
    summary = suite["summary"]
    assert (done.returncode, summary["cases"], summary["trials"]) == (1, 50, 200)
    published = {"1": 0.420, "2": 0.273, "3": 0.220, "4": 0.200}
    assert summary["pass_hat_k"] == pytest.approx(published, abs=0.0005)

    # In these logs each result directly follows its call, so position tells the truth.
    rows = sorted(
        map(json.loads, log.read_bytes().splitlines()), key=lambda r: (r["case"], r["repeat"])
    )
    logged = [(m["name"], m["content"]) for r in rows for m in r["messages"] if m["role"] == "tool"]
    seen = [(c["name"], c["result"]) for trial in suite["trials"] for c in trial["tool_calls"]]
    assert len(seen) == 1164
    assert seen == logged
