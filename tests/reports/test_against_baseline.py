import json
from pathlib import Path

import pytest
from junitparser import JUnitXml
from support.commands import trialrun, write

from trialrun.core.baseline import Comparison
from trialrun.core.results import Reference
from trialrun.reports import junit, terminal


def test_every_report_of_a_real_run_names_the_broken_case():
    write(
        "agent.py",
        """
        import os

        def run(question, trial):
            broken = question == os.environ.get("BROKEN")
            trial.record_tool_call("search" if broken else "lookup", {}, None)
            slips = trial.repeat == 4 and question > "q4"
            return "no idea" if broken or slips else "shipped"
        """,
    )
    suite = {
        "trialrun": 1,
        "suite": "orders",
        "agent": {"python": "agent.py:run"},
        "gates": {"regression": True},
        "expect": {"output": {"contains": ["shipped"]}},
        "tests": [{"name": f"c{n}", "input": f"q{n}"} for n in range(12)],
    }
    write("trialrun.yaml", json.dumps(suite))
    trialrun("test", "--repeat", "5")
    trialrun("baseline", "set")
    files = ["--json", "r.json", "--junit", "r.xml", "--compliance", "r.md"]
    done = trialrun("test", *files, env={"BROKEN": "q3"})

    lead = "Worse: 'c3' passed before and now fails every time. Fix it before merging."
    lines = done.stdout.splitlines()
    assert lines[0] == lines[-1] == lead
    for part in (
        "answer: shipped",
        "c3: was lookup; now search",
        "-k c3 --live\n",
        "0 of 1 passed",
    ):
        assert part in done.stdout
    assert done.stderr.rstrip().endswith(" extra")

    report = json.loads(Path("r.json").read_text())
    (found,) = report["suites"]
    assert report["headline"] == found["headline"] == lead
    summary = found["summary"]
    assert summary["extra_trials"] == sum(trial["extra"] for trial in found["trials"]) > 0
    (scorer,) = found["by_scorer"].values()
    assert scorer["pass_rate"] == summary["pass_rate"] == pytest.approx(11 / 12)
    assert scorer["pass_rate_interval"] == summary["pass_rate_interval"]
    assert summary["pass_hat_k_interval"]["1"] == pytest.approx(summary["pass_rate_interval"])
    assert found["comparisons"][0]["broken_cases"] == ["c3"]

    (cases,) = JUnitXml.fromfile("r.xml")
    assert next(cases.properties()).value == lead
    assert sum("extra" in case.name for case in cases) == summary["extra_trials"]
    draft = Path("r.md").read_text()
    assert "1 case passed before and now fails" in draft.splitlines()[2]
    assert "| broken | 1 case passed before and failed now |" in draft

    compared = trialrun("compare", "trialrun.baseline.json", "latest", "--json", "-")
    assert compared.stderr.startswith("Worse: 'c3'")
    assert json.loads(compared.stdout)["comparisons"][0]["comparison"]["broken_cases"] == ["c3"]


def test_broken_cases_lead_and_long_lists_are_cut(build):
    names = [f"c{n}" for n in range(40)]
    run = build.run([build.trial(name, build.score("fail")) for name in names])
    run.reports[0].comparisons = [
        Comparison(variant="agent", paired=40, broken_cases=["c39"], removed_cases=names)
    ]
    text = build.text(terminal, run)
    assert [line.split()[1] for line in text.splitlines() if line.startswith("FAIL ")] == [
        "c39",
        *names[:3],
    ]
    assert "c7, and 32 more (--json lists them all)" in text


def test_flaky_failures_neither_drown_a_pass_nor_turn_junit_red(build):
    trials = [build.trial("a", build.score("fail", reason="rude")), build.trial("a", build.score())]
    run = build.run(trials, ["pass"])
    run.reports[0].summary.flaky_cases = ["a"]
    text = build.text(terminal, run)
    assert "rude" not in text
    assert "1 trial did not pass, which the gates allow" in text
    assert "rude" in build.text(terminal, run, every_failure=True)
    (suite,) = JUnitXml.fromstring(build.text(junit, run).encode())
    assert (suite.failures, suite.errors, suite.skipped) == (0, 0, 1)
    assert "rude" in next(iter(suite)).result[0].message


@pytest.mark.parametrize("kind", ["pii", "check"])
def test_the_baselines_answer_is_withheld_after_a_pii_failure(build, kind):
    before = Reference("old answer", [], 5, 5)
    run = build.run([build.trial("a", build.score("fail", kind=kind), baseline=before)])
    assert ("old answer" in build.text(terminal, run)) == (kind != "pii")


def test_a_replay_in_rounds_asks_only_for_what_was_recorded(build):
    trial = build.trial("a", build.score("fail"), evidence="replayed")
    run = build.run([trial], mode="replay", in_rounds=True)
    assert "-k a --replay --repeat 1" in build.text(terminal, run)
