import hashlib
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import trialrun, write

from trialrun.core.report import Compliance
from trialrun.core.results import TrialError
from trialrun.reports import compliance

AGENT = "def run(text): return 'Écrivez à jane@example.com \\ud800 ' + text"
SUITE = """
    trialrun: 1
    suite: shop
    agent: {python: "agent.py:run"}
    compliance: {enabled: true, outputDir: drafts, metadata: {systemName: "<b>A|B</b> @all"}}
    tests:
      - input: private question
        tags: [billing]
        split: held
        expect: {guardrails: {pii: {enabled: true}}}
    """


def findings(draft, label):
    rows = [line for line in draft.splitlines() if line.startswith(f"| {label}")]
    return [row.removesuffix(" |").rpartition("| ")[2] for row in rows]


@pytest.mark.parametrize(
    ("trials", "finding"),
    [
        ([("pass", "live"), ("pass", "logged")], "Passed"),
        ([("pass", "live"), ("fail", "scripted")], "**Failed**"),
        ([("pass", "live"), ("error", "live")], "**Incomplete**: 1 errored or never ran"),
        ([("pass", "live"), ("pass", "scripted")], "**Incomplete**: 1 only scripted"),
        ([("pass", "live"), (None, "live")], "**Incomplete**: 1 of the trials gave no score"),
        ([("pass", "scripted")], "**No evidence**: 1 only scripted"),
        ([("error", "live")], "**No evidence**: 1 errored or never ran"),
    ],
)
def test_only_real_passes_read_as_passed(build, trials, finding):
    made = [
        build.trial(f"c{n}", *([build.score(status, kind="pii")] if status else []), evidence=kind)
        for n, (status, kind) in enumerate(trials)
    ]
    draft = build.text(compliance, build.run(made))
    assert findings(draft, "Personal data") == [finding]
    assert findings(draft, "Critical checks")[0].startswith("**No evidence**")


def test_a_scripted_run_shows_nothing_as_passed(build):
    trial = build.trial("a", build.score(critical=True), evidence="scripted")
    draft = build.text(compliance, build.run([trial], gates=["pass", "not_run"]))
    assert findings(draft, "g0") == ["**No evidence**: only scripted"]
    assert findings(draft, "g1") == ["**No evidence**: could not be decided"]
    assert not [finding for finding in findings(draft, "") if finding.startswith("Passed")]


def test_a_good_variant_does_not_carry_a_bad_one(build):
    trials = [
        build.trial("c", build.score("pass", kind="judge"), variant="a"),
        build.trial("c", build.score("fail", kind="judge"), variant="b"),
    ]
    draft = build.text(compliance, build.run(trials, variants=["a", "b"]))
    assert findings(draft, "Scored by a model") == ["Passed", "**Failed**"]


def test_a_custom_framework_has_the_same_evidence_and_no_law(build):
    trials = [build.trial("a", build.score("error"), error=TrialError("agent", "my secret"))]
    legal = build.text(compliance, build.run(trials))
    plain = build.text(compliance, build.run(trials, compliance=Compliance(framework="custom")))
    assert re.findall(r"### Article (\d+)", legal) == ["9", "10", "12", "13", "15"]
    assert not re.search("Article|AI Act|my secret", plain)
    assert re.findall(r"^\|.*", plain, re.M) == re.findall(r"^\|.*", legal, re.M)
    assert findings(plain, "Trials with an error") == ["agent (1)"]
    assert "not legal advice" in plain


def test_the_command_writes_a_draft_whose_hashes_can_be_checked():
    files = [write("evals/trialrun.yaml", SUITE), write("evals/agent.py", AGENT)]
    done = trialrun("test", "evals")
    (file,) = Path("evals/drafts").iterdir()
    assert done.returncode == 1
    assert f"Compliance draft: {file}" in done.stdout
    draft = file.read_text(encoding="utf-8")
    assert not re.search(r"jane|example|private|<b>|@all|A\|B", draft)
    assert findings(draft, "Personal data") == ["**Failed**"]
    assert findings(draft, "Run |") == [file.stem.removeprefix("compliance-")]
    assert findings(draft, "Cases by") == ["held (1)", "billing (1)"]

    lines = "".join(f"{hashlib.sha256(path.read_bytes()).hexdigest()}\n" for path in files)
    config = hashlib.sha256(lines.encode()).hexdigest()
    assert findings(draft, "Config hash") == [f"`sha256:{config}`"]

    file.unlink()
    assert trialrun("show", "--json", "report.json", "--compliance", "-").stdout == draft
    recipe = re.search(r"```python\n(.*?)```", draft, re.S)[1]
    printed = subprocess.check_output([sys.executable, "-c", recipe], text=True)
    assert findings(draft, "Results hash") == [f"`{printed.split()[1]}`"]

    assert "Transcripts taken from" in trialrun("rescore", "--compliance", "-").stdout
    assert not list(Path("evals/drafts").iterdir())


def test_a_passing_run_whose_draft_cannot_be_written_is_undecided():
    write("trialrun.yaml", SUITE)
    write("agent.py", "def run(text): return 'fine'")
    write("drafts", "a file")
    done = trialrun("test")
    assert done.returncode == 3
    assert "compliance.outputDir" in done.stderr
    assert "Compliance draft:" not in done.stdout


@pytest.mark.parametrize(("whole", "says"), [(3, True), (1, False)])
def test_a_selection_that_left_cases_out_is_named(build, whole, says):
    run = build.run([build.trial("c", build.score("pass"))], selection="c", cases_in_suite=whole)
    assert (f"ran 1 of the suite's {whole} case" in build.text(compliance, run)) == says


@pytest.mark.parametrize("kind", ["replayed", "live"])
def test_replayed_trials_are_named(build, kind):
    run = build.run([build.trial("c", build.score("pass"), evidence=kind)])
    assert ("**Replayed**: 1 of 1 trial" in build.text(compliance, run)) == (kind == "replayed")
