"""Both the built-in retriever and `rac mcp` give what `rac eval` printed for its own fixture."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support.commands import trialrun, write
from support.corpora import PLAIN, linked_corpus, related_queries

RAC = """
retriever: 1
mcp:
  command: ["{{env.TRIALRUN_TEST_RAC}}", mcp, --root, "{{root}}"]
  # Its telemetry is off until a file in the first of these folders turns it on.
  env: {XDG_CONFIG_HOME: "{{env.SCRATCH}}", XDG_STATE_HOME: "{{env.SCRATCH}}"}
tools:
  search_artifacts:
    arguments: {query: "{{query}}", type: "{{type}}"}
    idsPath: matches[].id
  get_related:
    arguments: {id: "{{query}}"}
    idsPath: incoming[].id
"""


@pytest.mark.parametrize(
    "options",
    [
        pytest.param([], id="built-in"),
        pytest.param(
            ["--retriever", "rac.yaml"], id="rac", marks=pytest.mark.opt_in("TRIALRUN_TEST_RAC")
        ),
    ],
)
def test_the_rankings_and_figures_are_those_of_the_fixture(third_party_data, options):
    data = third_party_data / "decided"
    write("rac.yaml", RAC)
    inputs = ["--root", data / "corpus", "--queries", data / "queries.json"]
    done = trialrun(
        "retrieval", *inputs, *options, "--json", "out.json", env={"SCRATCH": os.getcwd()}
    )
    assert done.returncode == 0, done.stderr
    ours = json.loads(Path("out.json").read_bytes())
    theirs = json.loads((data / "scorecard.json").read_bytes())
    assert ours["metrics"] == json.loads((data / "baseline.json").read_bytes())
    returned = [[entry["returned"] for entry in card["per_query"]] for card in (ours, theirs)]
    assert returned[0] == returned[1]


@pytest.mark.opt_in("TRIALRUN_TEST_RAC")
def test_links_by_alias_are_those_that_rac_finds():
    write("queries.json", json.dumps(related_queries(linked_corpus(60, PLAIN))))
    inputs = ["--root", "corpus", "--queries", "queries.json", "--json"]
    env = os.environ | dict.fromkeys(("XDG_CONFIG_HOME", "XDG_STATE_HOME"), os.getcwd())
    theirs = subprocess.check_output([os.environ["TRIALRUN_TEST_RAC"], "eval", *inputs], env=env)
    cards = map(json.loads, (trialrun("retrieval", *inputs).stdout, theirs))
    ours, theirs = ([row["returned"] for row in card["per_query"]] for card in cards)
    assert ours == theirs
