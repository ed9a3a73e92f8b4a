"""A judge's calibration, for people and as JSON. Errors are shown apart, and never left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TextIO

from trialrun.core.report import Report
from trialrun.core.results import GateResult, TrialResult, Verdict, combine
from trialrun.core.values import jsondata
from trialrun.core.values.text import count, shorten
from trialrun.measures.agreement import Confusion
from trialrun.measures.intervals import Estimate
from trialrun.reports.screen import Screen, Span, status_span

KAPPA_UNDEFINED = "undefined: it needs judged examples of both labels"
MOST_SHOWN = 20


class Judged(NamedTuple):
    label: str
    trial: TrialResult


@dataclass(frozen=True, slots=True)
class Findings:
    """`table` counts the examples that were judged; `gates` weigh the others too."""

    report: Report
    examples: Sequence[Judged]
    table: Confusion
    gates: Sequence[GateResult]
    has_bars: bool

    @property
    def verdict(self) -> Verdict:
        return combine(gate.status for gate in self.gates)

    @property
    def errors(self) -> list[Judged]:
        return [one for one in self.examples if one.trial.status == "error"]

    @property
    def disagreements(self) -> list[Judged]:
        """False passes first, since they are the ones that let a bad change through."""
        wrong = (one for one in self.examples if one.trial.status not in (one.label, "error"))
        return sorted(wrong, key=lambda one: one.label)


def fields(findings: Findings) -> dict[str, Any]:
    table, report = findings.table, findings.report
    return {
        "verdict": findings.verdict,
        "file": report.suite.path,
        "judge": report.suite.judges[0],
        "summary": {
            "examples": len(findings.examples),
            "judged": sum(table),
            "errored": len(findings.errors),
            **table._asdict(),
            "cost_usd": report.summary.judge_cost_usd,
        },
        "agreement": _estimate(table.agreement()),
        "kappa": _estimate(table.kappa()),
        "false_pass_rate": _estimate(table.false_pass_rate()),
        "false_fail_rate": _estimate(table.false_fail_rate()),
        "gates": jsondata.plain(findings.gates),
        "disagreements": [one.trial.case for one in findings.disagreements],
        "errors": [one.trial.case for one in findings.errors],
        "examples": [_example(one) for one in findings.examples],
    }


def _estimate(estimate: Estimate | None) -> dict[str, float] | None:
    return None if estimate is None else estimate._asdict()


def _example(example: Judged) -> dict[str, Any]:
    trial = example.trial
    score = trial.scores[0]
    return {
        "name": trial.case,
        "location": trial.location,
        "label": example.label,
        "status": trial.status,
        "score": score.value,
        "reason": score.reason,
        "votes": (score.details or {}).get("votes", []),
        "output": trial.output,
        "error": jsondata.plain(trial.error),
    }


def write(findings: Findings, out: TextIO) -> None:
    screen, report, errors = Screen(out), findings.report, findings.errors
    for warning in report.suite.warnings:
        screen.paragraph(("Warning: ", "error"), warning)
    _write_disagreements(screen, findings.disagreements)
    _write_errors(screen, errors)
    cost = report.summary.judge_cost_usd
    screen.line(
        f"{report.suite.judges[0]} on {count(len(findings.examples), 'example')}: "
        f"{sum(findings.table):,} judged, {count(len(errors), 'error')}, "
        f"cost {'unknown' if cost is None else f'${cost:.4f}'}",
        bold=True,
    )
    _write_figures(screen, findings.table)
    if errors:
        screen.line("  These figures cover only the judged examples. Gates weigh the errors too.")
    screen.line()
    if not findings.has_bars and findings.verdict == "pass":
        screen.line("No gates are set, so these figures decide nothing.")
        return
    screen.table([(status_span(gate.status), gate.name, gate.reason) for gate in findings.gates])
    screen.line("Verdict: ", status_span(findings.verdict), bold=True)


def _write_figures(screen: Screen, table: Confusion) -> None:
    true_pass, false_fail, false_pass, true_fail = table
    rates = (
        ("agreement", table.agreement(), true_pass + true_fail, sum(table), "judged"),
        ("false passes", table.false_pass_rate(), false_pass, false_pass + true_fail, "fail"),
        ("false fails", table.false_fail_rate(), false_fail, false_fail + true_pass, "pass"),
    )
    rows: list[Sequence[Span]] = []
    for name, rate, hits, total, among in rates:
        basis = f"{hits:,} of {total:,} {among if among == 'judged' else f'labelled {among}'}"
        rows.append((name, *_cells(rate, ".1%"), basis))
    kappa = table.kappa()
    rows.insert(1, ("kappa", *_cells(kappa, ".2f"), "" if kappa else KAPPA_UNDEFINED))
    screen.table(rows)


def _cells(estimate: Estimate | None, form: str) -> tuple[str, str]:
    if estimate is None:
        return "-", ""
    value, low, high = (format(figure, form) for figure in estimate)
    return value, f"95% interval {low} to {high}"


def _write_disagreements(screen: Screen, examples: Sequence[Judged]) -> None:
    for label, trial in examples[:MOST_SHOWN]:
        score = trial.scores[0]
        kind = (f"FALSE {trial.status.upper()}", "fail")
        screen.line(kind, f"  {trial.case}  ", (trial.location or "", "quiet"))
        screen.line(f"  labelled {label}, scored {score.value:g} against {score.threshold:g}")
        screen.paragraph(("  answer: ", "quiet"), shorten(trial.output, 300))
        screen.paragraph(("  judge:  ", "quiet"), shorten(score.reason, 600))
        screen.line()
    _write_rest(screen, len(examples), "disagreement")


def _write_errors(screen: Screen, examples: Sequence[Judged]) -> None:
    by_cause: dict[str, list[str]] = {}
    for _, trial in examples:
        cause = trial.error.message if trial.error else trial.scores[0].reason
        by_cause.setdefault(cause, []).append(trial.case)
    for cause, names in list(by_cause.items())[:MOST_SHOWN]:
        more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
        screen.line(status_span("error"), f"  {', '.join(names[:3])}{more}")
        screen.paragraph("  ", cause)
        screen.line()
    _write_rest(screen, len(by_cause), "error")


def _write_rest(screen: Screen, total: int, noun: str) -> None:
    if total > MOST_SHOWN:
        screen.line(f"... and {count(total - MOST_SHOWN, f'more {noun}')}. --json lists them all.")
        screen.line()
