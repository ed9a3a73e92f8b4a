"""What a run shows, for the compliance draft. What is missing or scripted never reads as passed."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from trialrun.core.report import Report
from trialrun.core.results import Outcome, ScoreResult, Status, Verdict
from trialrun.core.values import jsondata
from trialrun.core.values.text import count

NO_EVIDENCE = "**No evidence**"

# The reader's side of `read_trials`. It is printed in every draft, so it never changes.
HASH_RECIPE = """\
import hashlib, json

with open("report.json", encoding="utf-8") as file:
    suites = json.load(file)["suites"]
for suite in suites:
    rows = [
        [t["case"], t["variant"], t["repeat"], t["status"], t["evidence"], t["output"]]
        + [[[c["name"], c["arguments"]] for c in t["tool_calls"]]]
        + [[[s["scorer"], s["status"], s["value"]] for s in t["scores"]]]
        for t in suite["trials"]
    ]
    rows += [[g["name"], g["variant"], g["status"]] for g in suite["gates"]]
    lines = "".join(json.dumps(row, sort_keys=True) + "\\n" for row in rows)
    print(suite["name"], "sha256:" + hashlib.sha256(lines.encode()).hexdigest())"""


_GAPS = {
    "errored": "errored or never ran",
    "scripted": "only scripted",
    "unseen": "of the trials gave no score",
}


class Tally(Counter[str]):
    """`passed` leaves out `scripted` passes. `unseen` counts trials that ended with no score."""

    def add(self, status: Status, trial: Outcome) -> None:
        if status == "fail":
            self["failed"] += 1
        elif status == "error" or not trial.ran:
            self["errored"] += 1
        else:
            self["scripted" if trial.evidence == "scripted" else "passed"] += 1

    @property
    def finding(self) -> str:
        gaps = [f"{self[key]:,} {what}" for key, what in _GAPS.items() if self[key]]
        if self["failed"]:
            return "**Failed**"
        if not self["passed"]:
            return f"{NO_EVIDENCE}: {', '.join(gaps) or 'no such check ran'}"
        return f"**Incomplete**: {', '.join(gaps)}" if gaps else "Passed"


class VariantEvidence:
    """One variant's trials, since a good variant must not carry a bad one."""

    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        self.outcomes = outcomes
        self.cases = len({trial.case for trial in outcomes})
        self.trials = Tally()
        # Extra trials were picked for failing, so they would skew this tally.
        counted = [trial for trial in outcomes if not trial.extra]
        self.counted = len(counted)
        for trial in counted:
            self.trials.add(trial.status, trial)
        self._unseen = sum(not trial.scores for trial in outcomes)

    def checks(self, counts: Callable[[ScoreResult], bool]) -> tuple[Tally, int]:
        """The tally of the scores that `counts` picks, and how many cases have one."""
        tally, cases = Tally(unseen=self._unseen), set()
        for trial in self.outcomes:
            for score in filter(counts, trial.scores):
                tally.add(score.status, trial)
                cases.add(trial.case)
        return tally, len(cases)


def verdict_finding(verdict: Verdict, outcomes: Sequence[Outcome]) -> str:
    if verdict == "fail":
        return "**Failed**"
    if verdict != "pass":
        return f"{NO_EVIDENCE}: could not be decided"
    scripted = sum(trial.evidence == "scripted" for trial in outcomes)
    if scripted == len(outcomes):
        return f"{NO_EVIDENCE}: only scripted"
    if scripted:
        return f"**Incomplete**: rests on {count(scripted, 'scripted trial')}"
    if unrun := sum(not trial.ran for trial in outcomes):
        return f"**Incomplete**: {count(unrun, 'trial')} never ran"
    errored = sum(trial.status == "error" for trial in outcomes)
    return f"Passed, despite {count(errored, 'errored trial')}" if errored else "Passed"


def read_trials(report: Report) -> tuple[str, Counter[str]]:
    """The results hash, and how many cases have each tag. Each trial is read once."""
    digest = hashlib.sha256()
    tags: dict[str, Iterable[str]] = {}

    def add(row: list[Any]) -> None:
        # By way of the JSON report's encoder, so that its reader gets the same values.
        as_read = json.loads(jsondata.encode(row))
        digest.update(json.dumps(as_read, sort_keys=True).encode() + b"\n")

    for trial in report.trials:
        tags[trial.case] = trial.tags
        calls = [[call.name, call.arguments] for call in trial.tool_calls]
        scores = [[score.scorer, score.status, score.value] for score in trial.scores]
        which = [trial.case, trial.variant, trial.repeat]
        add([*which, trial.status, trial.evidence, trial.output, calls, scores])
    for gate in report.gates:
        add([gate.name, gate.variant, gate.status])
    by_tag = Counter(tag for each in tags.values() for tag in dict.fromkeys(each))
    return f"sha256:{digest.hexdigest()}", by_tag
