"""The scorecard and the baseline that `rac eval` 0.22.0 gives for its own fixture."""

import json
from pathlib import Path

import pytest
from support.commands import trialrun


@pytest.fixture
def data(third_party_data):
    return third_party_data / "decided"


def score(data, *args):
    done = trialrun(
        "retrieval", "--root", data / "corpus", "--queries", data / "queries.json", *args
    )
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    return done.stdout


def test_the_text_is_the_same(data):
    assert score(data) == (data / "scorecard.txt").read_text()


def test_the_json_is_the_same_and_two_runs_differ_only_in_time(data):
    theirs = json.loads((data / "scorecard.json").read_text())
    one, two = (json.loads(score(data, "--json", "--concurrency", n)) for n in (1, 8))
    assert one["metrics"] == json.loads((data / "baseline.json").read_text())
    assert json.dumps(one["per_query"]) == json.dumps(theirs["per_query"])
    for key in ("corpus_hash", "query_set_hash", "n_queries"):
        assert one["metadata"][key] == theirs["metadata"][key]
    assert one["metadata"].pop("generated_at") != two["metadata"].pop("generated_at")
    assert json.dumps(one) == json.dumps(two)


def test_the_gate_passes_and_the_baseline_has_the_same_bytes(data):
    config = ("--config", data / "eval-config.json")
    assert "gate PASS" in score(data, *config, "--check", "--baseline", data / "baseline.json")
    score(data, *config, "--update-baseline", "--baseline", "new/baseline.json")
    assert Path("new/baseline.json").read_bytes() == (data / "baseline.json").read_bytes()
