"""The terminal report: what ran, why each failure failed, the figures, the gates, the verdict."""

from collections.abc import Iterator, Sequence
from typing import TextIO

from trialrun.core.commands import command_line
from trialrun.core.report import Report, Run, Summary
from trialrun.core.results import GateResult, Outcome
from trialrun.core.text import count, shorten
from trialrun.reports.explain import Explainer, Fact
from trialrun.reports.failures import group_failures
from trialrun.reports.screen import Screen, Span, status_span

FAILURES_SHOWN = 10
CASES_LISTED = 30
K_SHOWN = (1, 2, 3, 4, 5, 10)


def write(run: Run, out: TextIO, *, every_failure: bool = False) -> None:
    screen = Screen(out)
    for report in run.reports:
        explainer = Explainer(run, report)
        write_heading(screen, report)
        _write_cases(screen, report, explainer)
        _write_failures(screen, run, report, explainer, None if every_failure else FAILURES_SHOWN)
        _write_figures(screen, report)
        _write_gates(screen, report)
    write_verdict(screen, run)


def write_heading(screen: Screen, report: Report) -> None:
    suite, evidence = report.suite, report.summary.evidence
    screen.line()
    screen.line(suite.name, (f"  {suite.path}" if suite.path else "", "quiet"), bold=True)
    kinds = ", ".join(f"{number:,} {kind}" for kind, number in evidence.items() if number)
    mode = "no agent ran" if evidence.keys() == {"logged"} else suite.mode
    screen.line(f"Mode: {mode}. Evidence: {kinds or 'none'}.")
    if suite.mode == "replay" and evidence.get("replayed"):
        screen.line(("Nothing was spent: cost and latency are as recorded.", "quiet"))
    if suite.mode in ("record", "rerecord"):
        spent = report.summary.spent_usd
        amount = "an unknown amount" if spent is None else _dollars(spent)
        screen.line((f"Recordings are in {suite.cassettes}. This run spent {amount}.", "quiet"))
    if suite.pruned is not None:
        screen.line((f"Pruned {count(suite.pruned, 'unused recording')}.", "quiet"))
    if evidence.get("scripted"):
        screen.line(("A script tests the harness around a model, not the model.", "quiet"))
    for warning in suite.warnings:
        screen.paragraph(("Warning: ", "error"), warning)


def write_verdict(screen: Screen, run: Run) -> None:
    took = "" if run.duration_s is None else f" took {_duration(run.duration_s * 1000)}"
    source = f", rescoring {run.rescored_from}" if run.rescored_from else ""
    screen.line()
    screen.line((f"Run {run.id}{took}{source}", "quiet"))
    screen.line(_verdict(run), bold=True)


def _verdict(run: Run) -> Span:
    if run.interrupted:
        return (
            "INTERRUPTED: the run was stopped early, and its finished trials are stored.",
            "error",
        )
    gates = [gate for report in run.reports for gate in report.gates]
    if run.verdict == "pass":
        return "PASS: every gate passed.", "pass"
    deciding = [gate.name for gate in gates if gate.status == run.verdict]
    names = f" ({shorten(', '.join(dict.fromkeys(deciding)), 120)})" if deciding else ""
    tally = f"{len(deciding):,} of {count(len(gates), 'gate')}"
    if run.verdict == "fail":
        return f"FAIL: {tally} failed{names}.", "fail"
    return f"NOT RUN: evidence is missing, so {tally} could not be decided{names}.", "not_run"


def _write_cases(screen: Screen, report: Report, explainer: Explainer) -> None:
    if len(explainer.repeats) + len(report.suite.skipped) > CASES_LISTED:
        return
    statuses: dict[str, list[str]] = {}
    for trial in report.outcomes:
        statuses.setdefault(explainer.title(trial), []).append(trial.status)
    rows: list[list[Span]] = []
    for title, seen in statuses.items():
        worst = next(status for status in ("fail", "error", "pass") if status in seen)
        tally = f"{seen.count('pass')} of {len(seen)} passed" if len(seen) > 1 else ""
        rows.append([status_span(worst), title, (tally, "quiet")])
    rows += [[("SKIP", "quiet"), (name, "quiet"), ""] for name in report.suite.skipped]
    screen.line()
    screen.table(rows)


def _write_failures(
    screen: Screen, run: Run, report: Report, explainer: Explainer, limit: int | None
) -> None:
    groups = group_failures(report.outcomes)
    shown = sorted(groups[:limit])
    for group in shown:
        trial = report.trials[group[0]]
        alike = [report.outcomes[index] for index in group]
        repeats = explainer.repeats[trial.case, trial.variant]
        own = sum(other.case == trial.case for other in alike)
        notes = [trial.location, f"{own} of {repeats} repeats" if repeats > 1 else None]
        screen.line()
        screen.line(
            status_span(trial.status),
            f" {explainer.title(trial)}  ",
            (", ".join(filter(None, notes)), "quiet"),
            bold=True,
        )
        screen.facts([*explainer.facts(trial), *_other_cases(alike)])
    if hidden := sum(map(len, groups[len(shown) :])):
        screen.line()
        command = command_line("show", run.id, "--all")
        screen.line(f"{count(hidden, 'more trial')} did not pass. See them: ", (command, "command"))


def _other_cases(alike: Sequence[Outcome]) -> Iterator[Fact]:
    if others := list(dict.fromkeys(trial.case for trial in alike))[1:]:
        names = ", ".join(others[:5]) + (", ..." if len(others) > 5 else "")
        yield Fact("also", f"the same error in {count(len(others), 'other case')}: {names}")


def _write_figures(screen: Screen, report: Report) -> None:
    summary = report.summary
    unfinished = sum(not trial.ran for trial in report.outcomes)
    tally: list[Span] = [(f"{summary.passed:,} passed", "pass" if summary.passed else "plain")]
    if summary.failed:
        tally += [", ", (f"{summary.failed:,} failed", "fail")]
    if summary.errored:
        never_ran = f" ({unfinished:,} never finished)" if unfinished else ""
        tally += [", ", (f"{summary.errored:,} errored{never_ran}", "error")]
    if summary.skipped:
        tally.append(f"; {count(summary.skipped, 'case')} skipped")
    screen.line()
    screen.line(f"{count(summary.cases, 'case')}, {count(summary.trials, 'trial')}: ", *tally)
    if spend := _spend(summary):
        screen.line("  ", spend)
    if len(report.by_variant) < 2:
        screen.table(_reliability(summary))
        return
    screen.table(
        [
            [name, f"{part.passed:,} of {part.trials:,} passed", _spend(part)]
            for name, part in report.by_variant.items()
        ]
    )
    parts = report.by_variant.items()
    rows = [[name, *row] for name, part in parts for row in _reliability(part)]
    width = max(map(len, rows), default=0)
    screen.table([row + [""] * (width - len(row)) for row in rows])


def _reliability(summary: Summary) -> list[list[str]]:
    most = max(summary.pass_hat_k, default=0)
    if most < 2:
        return []
    shown = [k for k in summary.pass_hat_k if k in K_SHOWN or k == most]
    return [
        [f"pass{sign}{k} {figures[k]:.3f}" for k in shown]
        for sign, figures in (("^", summary.pass_hat_k), ("@", summary.pass_at_k))
    ]


def _spend(summary: Summary) -> str:
    parts = []
    judges = f" (judges {_dollars(judged)})" if (judged := summary.judge_cost_usd) else ""
    if summary.cost_usd is not None:
        parts.append(f"cost {_dollars(summary.cost_usd)}{judges}")
    elif summary.known_cost_usd:
        parts.append(f"cost unknown, but at least {_dollars(summary.known_cost_usd)}{judges}")
    if summary.latency_ms is not None:
        parts.append(f"mean latency {_duration(summary.latency_ms)}")
    return ", ".join(parts)


def _dollars(cost: float) -> str:
    return f"${cost:.6f}" if 0 < cost < 0.001 else f"${cost:,.4f}"


def _duration(milliseconds: float) -> str:
    if milliseconds >= 1000:
        return f"{milliseconds / 1000:,.1f} s"
    return f"{milliseconds:.{1 if milliseconds < 10 else 0}f} ms"


def _write_gates(screen: Screen, report: Report) -> None:
    several = len(report.suite.variants) > 1
    screen.line()
    screen.line("Gates", bold=True)
    screen.table(
        [
            [
                status_span(gate.status),
                f"{gate.name} [{gate.variant}]" if several and gate.variant else gate.name,
                gate.reason or (_gate_figures(gate), "quiet"),
            ]
            for gate in report.gates
        ]
    )


def _gate_figures(gate: GateResult) -> str:
    figures = {"actual": gate.actual, "threshold": gate.threshold}
    return ", ".join(f"{name} {value:g}" for name, value in figures.items() if value is not None)
