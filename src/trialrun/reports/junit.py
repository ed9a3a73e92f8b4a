"""The JUnit report. A CI system that reads only this sees green exactly when the run passed.

So every gate is a test case, and one that could not be decided is an error, never a skip. A trial
that did not pass is a skip where its gates allow that: it is neither red, nor counted as a pass.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from html import escape
from itertools import chain
from typing import Literal, NamedTuple, TextIO

from trialrun.core.report import Report, Run
from trialrun.core.results import Outcome, combine
from trialrun.core.values.text import shorten, visible, without_ci_commands
from trialrun.reports.explain import Explainer, lay_out
from trialrun.reports.figures import comparison_figures, rate_figures, split_figures
from trialrun.reports.headline import headline

Result = Literal["pass", "failure", "error", "skipped"]

_RESULTS: dict[str, Result] = {
    "pass": "pass",
    "fail": "failure",
    "error": "error",
    "not_run": "error",
}


class Entry(NamedTuple):
    """One `<testcase>`."""

    classname: str
    name: str
    result: Result
    message: str = ""
    text: str = ""
    seconds: float | None = None


def write(run: Run, out: TextIO) -> None:
    tallies = [_tally(report) for report in run.reports]
    unfinished = list(_unfinished(run))
    extra = Counter(entry.result for entry in unfinished)
    totals = _counts(sum(tallies, extra))
    out.write('<?xml version="1.0" encoding="UTF-8"?>\n')
    out.write(f"<testsuites{_attributes(name='trialrun', time=run.duration_s, **totals)}>\n")
    suites = Counter(report.name for report in run.reports)
    taken: set[tuple[str, str]] = set()
    for report, tally in zip(run.reports, tallies, strict=True):
        classname = report.name
        if suites[classname] > 1 and report.suite.path:
            classname += f" ({report.suite.path})"
        entries = chain(_trials(run, report, classname), _skips_and_gates(report, classname))
        properties = _properties(run, report)
        _write_suite(out, report.name, tally, properties, _named_apart(entries, taken))
    if unfinished:
        _write_suite(out, "trialrun", extra, {"headline": headline(run), "run": run.id}, unfinished)
    out.write("</testsuites>\n")


def _named_apart(entries: Iterable[Entry], taken: set[tuple[str, str]]) -> Iterator[Entry]:
    """CI systems keep one test case of each name, so a pass could hide a failure."""
    for entry in entries:
        classname, first = visible(entry.classname, "xml"), visible(entry.name, "xml")
        name, number = first, 1
        while (classname, name) in taken:
            name = f"{first} ({(number := number + 1)})"
        taken.add((classname, name))
        yield entry._replace(name=name)


def _properties(run: Run, report: Report) -> dict[str, str]:
    properties = {
        "headline": headline(run if run.interrupted else report),
        "run": run.id,
        "mode": report.suite.mode,
        "verdict": report.verdict,
        "evidence": ", ".join(report.summary.evidence),
    }
    if report.suite.selection:
        properties["selection"] = report.suite.selection
    figures = {
        name: [*rate_figures(part, names="all"), *split_figures(report, name)]
        for name, part in report.by_variant.items()
    }
    for comparison in report.comparisons:
        changes = comparison_figures(comparison, names="all")
        figures.setdefault(comparison.variant, []).extend(changes)
    for name, found in figures.items():
        variant = f" [{name}]" if len(report.suite.variants) > 1 else ""
        properties |= {figure.label + variant: figure.text for figure in found}
    return properties


def _passing_variants(report: Report) -> set[str]:
    return {
        variant
        for variant in report.suite.variants
        if combine(gate.status for gate in report.gates if gate.variant in ("", variant)) == "pass"
    }


def _result(trial: Outcome, passing_variants: set[str]) -> Result:
    allowed = trial.status != "pass" and trial.variant in passing_variants
    return "skipped" if allowed else _RESULTS[trial.status]


def _tally(report: Report) -> Counter[Result]:
    passing = _passing_variants(report)
    tally = Counter(_result(trial, passing) for trial in report.outcomes)
    return tally + Counter(entry.result for entry in _skips_and_gates(report, report.name))


def _counts(tally: Counter[Result]) -> dict[str, int]:
    return {
        "tests": tally.total(),
        "failures": tally["failure"],
        "errors": tally["error"],
        "skipped": tally["skipped"],
    }


def _trials(run: Run, report: Report, classname: str) -> Iterator[Entry]:
    explainer, passing = Explainer(run, report), _passing_variants(report)
    for index, outcome in enumerate(report.outcomes):
        name = explainer.title(outcome)
        # The number of rounds varies, and CI systems follow a test by its name.
        if report.suite.in_rounds or explainer.repeats[outcome.case, outcome.variant] > 1:
            name += f" (repeat {outcome.repeat}{', extra' if outcome.extra else ''})"
        result = _result(outcome, passing)
        message = text = ""
        if outcome.status != "pass":
            trial = report.trials[index]
            message = "; ".join(f.text.partition("\n")[0] for f in explainer.causes(trial)[:3])
            if result == "skipped":
                message = f"did not pass, which the gates allow: {message}"
            lines = [margin + line for _, margin, line in lay_out(explainer.facts(trial))]
            text = "\n".join([trial.location, *lines] if trial.location else lines)
        seconds = None if outcome.latency_ms is None else outcome.latency_ms / 1000
        yield Entry(classname, name, result, message, text, seconds)


def _skips_and_gates(report: Report, classname: str) -> Iterator[Entry]:
    for case in report.suite.skipped:
        yield Entry(classname, case, "skipped", "the case is marked skip")
    for gate in report.gates:
        variant = f" [{gate.variant}]" if gate.variant and len(report.suite.variants) > 1 else ""
        reason = f"not run: {gate.reason}" if gate.status == "not_run" else gate.reason
        name = f"gate {gate.name}{variant}"
        yield Entry(f"{classname}.gates", name, _RESULTS[gate.status], reason, reason)


def _unfinished(run: Run) -> Iterator[Entry]:
    """What keeps a run from passing without showing in any gate."""
    if run.interrupted:
        yield Entry("trialrun", "run", "error", "the run was interrupted")
    elif not run.reports or not all(report.gates for report in run.reports):
        yield Entry("trialrun", "run", "error", "there was no gate to decide the run")


def _write_suite(
    out: TextIO,
    name: str,
    tally: Counter[Result],
    properties: dict[str, str],
    entries: Iterable[Entry],
) -> None:
    out.write(f"  <testsuite{_attributes(name=name, **_counts(tally))}>\n    <properties>\n")
    for key, value in properties.items():
        out.write(f"      <property{_attributes(name=key, value=value)}/>\n")
    out.write("    </properties>\n")
    out.writelines(map(_testcase, entries))
    out.write("  </testsuite>\n")


def _testcase(entry: Entry) -> str:
    head = _attributes(classname=entry.classname, name=entry.name, time=entry.seconds)
    if entry.result == "pass":
        return f"    <testcase{head}/>\n"
    message = _attributes(message=shorten(entry.message, 500))
    result = f"<{entry.result}{message}>{_escape(entry.text, quote=False)}</{entry.result}>"
    return f"    <testcase{head}>\n      {result}\n    </testcase>\n"


def _attributes(**values: str | float | None) -> str:
    return "".join(f' {key}="{_value(v)}"' for key, v in values.items() if v is not None)


def _value(value: str | float) -> str:
    if isinstance(value, str):
        # A parser would turn these into spaces.
        return _escape(value, quote=True).replace("\n", "&#10;").replace("\t", "&#9;")
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def _escape(text: str, *, quote: bool) -> str:
    escaped = escape(visible(text, "xml"), quote).replace("\r", "&#13;")
    return without_ci_commands(escaped, "&#{};")
