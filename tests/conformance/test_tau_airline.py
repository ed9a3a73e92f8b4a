"""Real GPT-4o conversations from tau-bench (Sierra, MIT), against its published figures."""

import json
import random
from itertools import permutations
from pathlib import Path

import pytest
from support.commands import trialrun, write

from trialrun import Suite
from trialrun.agents import LoggedAgent
from trialrun.suite.baselines import compare_sides, read_sides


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


def logged_run(rows):
    Path("log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    suite = Suite("airline", agent=LoggedAgent("log.jsonl"), scorers=[reward])
    return read_sides(suite.run().run_id)


def reward(transcript, case):
    return transcript.metadata["reward"]


def test_repeats_of_one_agent_are_no_regression_and_a_real_drop_is(third_party_data):
    lines = (third_party_data / "tau-airline" / "transcripts.jsonl").read_bytes().splitlines()
    rows = list(map(json.loads, lines))
    repeats = [logged_run([row for row in rows if row["repeat"] == number]) for number in range(4)]
    for before, after in permutations(repeats, 2):
        (result,) = compare_sides(before, after)
        assert [gate.status for gate in result.gates] == ["pass"]
        assert 5 <= len(result.comparison.suspect_cases) <= 10

    whole = logged_run(rows)
    passing = [row for row in rows if row["metadata"]["reward"]]
    for row in random.Random(0).sample(passing, len(passing) // 3):
        row["metadata"]["reward"] = 0.0
    (result,) = compare_sides(whole, logged_run(rows))
    assert [gate.status for gate in result.gates] == ["fail"]
