"""The compliance draft: a run's evidence, and the gaps in it.

It holds counts and names only. Answers, inputs, reasons and error messages stay out, since any of
them can hold personal data.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import TextIO

from trialrun.core.report import Compliance, Report, Run
from trialrun.core.results import ScoreResult
from trialrun.core.score import ScoreKind
from trialrun.core.values.text import count
from trialrun.reports.compliance_evidence import (
    HASH_RECIPE,
    NO_EVIDENCE,
    Tally,
    VariantEvidence,
    read_trials,
    verdict_finding,
)
from trialrun.reports.figures import comparison_figures, rate_figures
from trialrun.reports.headline import headline
from trialrun.reports.markdown_text import table, text

Blocks = Iterator[str]
Counts = Callable[[ScoreResult], bool]

_OPENING = f"""\
**This is a draft, and not legal advice.** It lists what one test run showed, for the cases that
were selected. It does not show that a system meets any law or standard.

"Passed" means that the checks ran and passed. {NO_EVIDENCE} and **Incomplete** mark what never
ran, ended in an error, or was only scripted: a script plays the model's side, and so shows nothing
of the model. A replayed trial ran against recorded replies: it shows the model as it answered when
it was recorded, and not as it answers today."""
_CLOSING = f"""\
## Checking the hashes

The config hash is the SHA-256 of one line for each of the suite's files, in the order listed. A
line is that file's SHA-256 in hex, and a newline.

For the results hash, run `trialrun show RUN --json report.json` with this run's id, and then:

```python
{HASH_RECIPE}
```

The hashes tie this draft to its files and results. They are not a signature."""
_SYSTEM = {
    "systemName": "System",
    "systemVersion": "Version",
    "operator": "Operator",
    "intendedPurpose": "Intended purpose",
}
_KINDS: dict[ScoreKind, str] = {
    "check": "Answers, tool calls, limits and custom checks",
    "schema": "JSON and JSON Schema",
    "judge": "Scored by a model",
    "drift": "Drift from a baseline",
}
_TALLY = ("Passed", "Failed", "Errored", "Scripted", "Finding")
_MAX_LABELS = 30


def write(run: Run, out: TextIO) -> None:
    out.write(f"# Compliance draft\n\n{_headline(run)}\n\n{_OPENING}\n\n")
    for report in run.reports:
        out.writelines(f"{block}\n\n" for block in _Draft(run, report).blocks())
    out.write(f"{_CLOSING}\n")


class _Draft:
    """One suite's part of the draft."""

    def __init__(self, run: Run, report: Report) -> None:
        self.run, self.report, self.suite = run, report, report.suite
        self.settings = report.suite.compliance or Compliance()
        self.results_hash, self.tags = read_trials(report)
        self.variants = {
            name: VariantEvidence([trial for trial in report.outcomes if trial.variant == name])
            for name in report.suite.variants
        }

    def blocks(self) -> Blocks:
        legal = self.settings.framework == "eu-ai-act"
        yield f"## Suite: {text(self.suite.name)}"
        if len(self.run.reports) > 1:
            yield _headline(self.report)
        yield f"All gates together: {verdict_finding(self.report.verdict, self.report.outcomes)}."
        ran, whole = self.report.summary.cases, self.suite.cases_in_suite
        if self.suite.selection and whole != ran + len(self.suite.skipped):
            among = "the suite's cases" if whole is None else f"the suite's {count(whole, 'case')}"
            selection = f"the selection ({text(self.suite.selection)}) ran {ran:,} of {among}"
            yield f"**Incomplete**: {selection}. {NO_EVIDENCE} from any that it left out."
        if replayed := sum(trial.evidence == "replayed" for trial in self.report.outcomes):
            yield (
                f"**Replayed**: {replayed:,} of {count(len(self.report.outcomes), 'trial')} used "
                "recorded replies of the model, which may be older than this run."
            )
        if legal:
            yield "The articles are those of the EU AI Act, Regulation (EU) 2024/1689."
        for article, plain, section in (
            ("9: Risk management system", "Gates and safeguards", self._risks),
            ("10: Data and data governance", "Test data", self._data),
            ("12: Record-keeping", "Records", self._records),
            ("13: Transparency and provision of information to deployers", "System", self._system),
            ("15: Accuracy, robustness and cybersecurity", "Results", self._accuracy),
        ):
            yield f"### Article {article}" if legal else f"### {plain}"
            yield from section()

    def _risks(self) -> Blocks:
        yield _facts({"Risk level, as the suite states it": self._stated("riskLevel")})
        rows = []
        for gate in self.report.gates:
            variant = self.variants.get(gate.variant)
            finding = verdict_finding(gate.status, (variant or self.report).outcomes)
            figures = _figure(gate.actual), _figure(gate.threshold)
            rows.append((text(gate.name), text(gate.variant or "all"), *figures, finding))
        yield table(("Gate", "Variant", "Actual", "Limit", "Finding"), rows)
        yield self._checks(
            {"Critical checks": lambda score: score.critical, "Keywords": _of_kind("keywords")}
        )
        yield _beyond("how risks were identified and weighed, and their review over time")

    def _data(self) -> Blocks:
        splits = {trial.case: trial.split for trial in self.report.outcomes if trial.split}
        skipped = len(self.suite.skipped)
        yield _facts(
            {
                "Notes, as the suite states them": self._stated("dataGovernanceNotes"),
                "Cases": f"{self.report.summary.cases:,}",
                "Skipped cases": f"{skipped:,}. {NO_EVIDENCE} from them" if skipped else "0",
                "Cases by split": _labels(Counter(splits.values())) or "No case has a split",
                "Cases by tag": _labels(self.tags) or "No case has a tag",
            }
        )
        yield self._checks({"Personal data (PII) in the assistant's text": _of_kind("pii")})
        yield _beyond("training data, bias, and whether the cases are representative of real use")

    def _records(self) -> Blocks:
        run, suite = self.run, self.suite
        finished = run.finished_at and not run.interrupted
        facts = {
            "Run": text(run.id),
            "Started": _time(run.started_at),
            "Finished": _time(run.finished_at) if finished else "**Incomplete**: it was cut short",
            "trialrun version": text(run.version),
            "Mode": suite.mode,
            "Trials by evidence": _labels(self.report.summary.evidence) or NO_EVIDENCE,
            "Stored transcripts": "In the run's file" if run.file else f"{NO_EVIDENCE}: not stored",
            "Suite's files": ", ".join(map(text, suite.sources)) or "None",
            "Config hash": _hash(suite.config_hash),
            "Results hash": _hash(self.results_hash),
        }
        if run.rescored_from:
            facts["Transcripts taken from the run"] = text(run.rescored_from)
        yield _facts(facts)
        yield _beyond("what the system logs in operation, and how long logs are kept")

    def _system(self) -> Blocks:
        facts = {label: self._stated(key) for key, label in _SYSTEM.items()}
        facts["Suite's description"] = text(self.suite.description or "") or "None"
        for name in self.variants:
            model = self.suite.models.get(name)
            unknown = f"{NO_EVIDENCE}: trialrun did not call it"
            facts[f"Model of the variant {text(name)}"] = text(model) if model else unknown
        facts["Judges"] = ", ".join(map(text, self.suite.judges)) or "None recorded"
        yield _facts(facts)
        yield _beyond("instructions for use, and measures for human oversight")

    def _accuracy(self) -> Blocks:
        rows = [
            (text(name), f"{variant.counted:,}", *_cells(variant.trials))
            for name, variant in self.variants.items()
        ]
        yield table(("Variant", "Trials", *_TALLY), rows)
        yield self._checks({label: _of_kind(kind) for kind, label in _KINDS.items()})
        outcomes = self.report.outcomes
        errors: Counter[str] = Counter(trial.error.kind for trial in outcomes if trial.error)
        unfinished = sum(
            any(score.kind == "finish" and score.status == "fail" for score in trial.scores)
            for trial in outcomes
        )
        facts = {
            "Trials with an error, by kind": _labels(errors) or "None",
            "Answers cut off, refused or blocked": f"{unfinished:,}",
        }
        for name in self.variants:
            facts[f"Consistency of {text(name)}"] = self._consistency(name)
        yield _facts(facts)
        yield from self._figures()
        yield _beyond("cybersecurity, and accuracy on anything but these cases")

    def _figures(self) -> Blocks:
        rows = []
        for name, summary in self.report.by_variant.items():
            if "scripted" in summary.evidence:
                rows.append((text(name), "rates", f"{NO_EVIDENCE}: they rest on scripted trials"))
                continue
            # Consistency has its own row, which says when repeats show nothing.
            figures = (
                f for f in rate_figures(summary, names="none") if not f.label.startswith("pass^")
            )
            rows += [(text(name), figure.label, text(figure.text)) for figure in figures]
        yield table(("Variant", "Figure", "Value"), rows)
        if rows := [
            (text(comparison.variant), figure.label, text(figure.text))
            for comparison in self.report.comparisons
            for figure in comparison_figures(comparison, names="none")
        ]:
            yield table(("Variant", "Against the baseline", "Value"), rows)

    def _consistency(self, name: str) -> str:
        summary = self.report.by_variant.get(name)
        if summary is None or (k := max(summary.pass_hat_k, default=1)) < 2:
            return f"{NO_EVIDENCE}: not every case was repeated"
        if summary.evidence.keys() & {"scripted", "replayed"}:
            return f"{NO_EVIDENCE}: scripted or replayed trials do not vary"
        chance = f"{summary.pass_hat_k[k]:.4g}"
        if ends := summary.pass_hat_k_interval.get(k):
            chance += f" (95% interval {ends[0]:.3g} to {ends[1]:.3g})"
        return f"All of {count(k, 'trial')} of a case pass with chance {chance}"

    def _checks(self, groups: Mapping[str, Counts]) -> str:
        rows = []
        for label, counts in groups.items():
            for name, variant in self.variants.items():
                tally, cases = variant.checks(counts)
                rows.append((label, text(name), f"{cases:,} of {variant.cases:,}", *_cells(tally)))
        return table(("Checks", "Variant", "Cases", *_TALLY), rows)

    def _stated(self, key: str) -> str:
        stated = text(self.settings.metadata.get(key, ""))
        return stated or f"{NO_EVIDENCE}: `compliance.metadata.{key}` is not set"


def _headline(subject: Run | Report) -> str:
    # An unnamed case is named after its input.
    return text(headline(subject, name_cases=False))


def _of_kind(kind: ScoreKind) -> Counts:
    return lambda score: score.kind == kind


def _cells(tally: Tally) -> list[str]:
    numbers = (tally[key] for key in ("passed", "failed", "errored", "scripted"))
    return [*(f"{number:,}" for number in numbers), tally.finding]


def _facts(facts: Mapping[str, str]) -> str:
    return table(("Item", "Value"), facts.items())


def _labels(counts: Mapping[str, int]) -> str:
    shown = [f"{text(name)} ({n:,})" for name, n in Counter(counts).most_common(_MAX_LABELS)]
    more = [f"and {len(counts) - len(shown):,} more"] if len(counts) > len(shown) else []
    return ", ".join(shown + more)


def _figure(value: float | None) -> str:
    return "none" if value is None else f"{value:.6g}"


def _time(value: str | None) -> str:
    return ":".join(map(text, str(value).split(":")))


def _hash(value: str | None) -> str:
    if value is None:
        return f"{NO_EVIDENCE}: the suite has no file, or one could not be read"
    return f"`sha256:{text(value.removeprefix('sha256:'))}`"


def _beyond(subjects: str) -> str:
    return f"{NO_EVIDENCE} from a test run: {subjects}."
