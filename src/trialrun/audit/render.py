"""An audit for people and for programs. The terminal says what it leaves out; JSON has it all."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any, TextIO

from trialrun.audit.findings import CaseFindings, Findings, Survivor
from trialrun.audit.mutations import Kind
from trialrun.core.values.text import count
from trialrun.reports.screen import Screen

MAX_CASES = 10
_MAX_NAMES = 6
_LABELS: dict[Kind, str] = {
    "swap_answer": "another case's answer",
    "blank_answer": "blank answer",
    "break_json": "broken JSON",
    "insert_pii": "PII in the answer",
    "change_argument": "changed argument",
    "drop_call": "dropped call",
    "forbidden_call": "forbidden call",
    "reorder_calls": "reordered calls",
    "repeat_call": "repeated call",
    "fail_tool": "failed tool",
}
_REMEDIES = {
    "judged": "judged; --live audits it",
    "custom": "your own code, which may call a model; --live audits it",
    "drift": "drift, which measures change from a baseline",
    "sealed": "sealed",
}
_MERGING = (
    "Merge each block, key by key, into that case's own `expect`, and leave the suite's as it is.\n"
    "Items of `contains` and `customPatterns` join those that are there, and any other value\n"
    "takes the old one's place."
)
_TOOL_CALLS = {
    "replace": "replaces the case's whole list, whose entries it includes",
    "add": "add these to the case's list; they use up no call",
}


def write(findings: Findings, out: TextIO) -> None:
    screen = Screen(out)
    verdict, headline = findings.conclusion()
    screen.line((headline, verdict), bold=True)
    if findings.made:
        trials = count(sum(case.trials for case in findings.cases), "passing trial")
        screen.line()
        screen.line(f"Caught {findings.caught:,} of {findings.made:,}, in {trials}", bold=True)
        screen.table(
            [
                (_LABELS[kind], (f"{caught:,} of {made:,}", "pass" if caught == made else "fail"))
                for kind, (caught, made) in findings.by_mutation().items()
            ]
        )
    weak = [case for case in findings.cases if case.vacuous or case.survivors]
    weak.sort(key=lambda case: (not case.vacuous, -len(case.survivors)))
    for case in weak[:MAX_CASES]:
        _write_case(case, screen)
    if rest := weak[MAX_CASES:]:
        screen.line()
        screen.line(f"Not shown: {count(len(rest), 'more case')}. --json has every one.")
        if vacuous := [case.case for case in rest if case.vacuous]:
            screen.line(("  vacuous: ", "fail"), _some(vacuous))
    if any(case.suggestion for case in weak):
        screen.line()
        screen.paragraph("", _MERGING)
    _write_unaudited(findings, screen)
    if weak:
        screen.line()
        screen.line((headline, verdict), bold=True)


def _write_case(case: CaseFindings, screen: Screen) -> None:
    screen.line()
    label = ("vacuous", "fail") if case.vacuous else ("weak", "error")
    screen.line(label, f" {case.case}  ", (case.location or case.suite, "quiet"), bold=True)
    if case.vacuous:
        screen.line("  It passes with no answer and no tool calls.")
    if case.unaudited_checks:
        screen.line(f"  Not audited, and may catch more: {_some(case.unaudited_checks)}")
    by_reason: dict[str | None, list[Survivor]] = {None: []}
    for survivor in case.survivors:
        by_reason.setdefault(survivor.no_suggestion, []).append(survivor)
    for reason, survivors in by_reason.items():
        if not survivors:
            continue
        why = f"with no suggestion, since {reason}" if reason else "and the block below catches"
        screen.line(f"  Survived, {why}:")
        screen.table(_rows(survivors), indent="    ")
        if reason is None and case.suggestion:
            screen.line(("  expect:", "command"))
            for line in case.suggestion.splitlines():
                note = f"  # {_TOOL_CALLS[case.tool_calls]}" if line == "toolCalls:" else ""
                screen.line((f"    {line}", "command"), (note, "quiet"))


def _rows(survivors: Sequence[Survivor]) -> list[tuple[str, str, str]]:
    rows = []
    for kind, label in _LABELS.items():
        if same := [one for one in survivors if one.mutation == kind]:
            places = _some(".".join(filter(None, (one.tool, one.argument))) for one in same)
            errors = sum(one.errored for one in same)
            note = f" ({errors:,} gave an error, which is no catch)" if errors else ""
            rows.append((label, f"x{len(same):,}", f"{places}{note}".strip()))
    return rows


def _write_unaudited(findings: Findings, screen: Screen) -> None:
    checks: dict[str, list[str]] = {}
    trials: Counter[str] = Counter()
    undecided: dict[str, list[str]] = {}
    for case in findings.cases:
        trials.update(case.unaudited_trials)
        if case.undecided:
            undecided.setdefault(case.undecided, []).append(case.case)
        for name, reason in case.unaudited_checks.items():
            checks.setdefault(reason, []).append(f"{name} in {case.case}")
    if checks or trials or undecided or findings.selection:
        screen.line()
        screen.line("Not audited", bold=True)
    for reason, names in undecided.items():
        screen.line(("  undecided ", "not_run"), f"{_some(names)}: {reason}")
    if findings.selection:
        screen.line(f"  whatever the run's selection left out: {findings.selection}")
    for reason, names in checks.items():
        screen.line(f"  {_some(names)}: {_REMEDIES[reason]}")
    for reason, number in trials.items():
        screen.line(f"  {count(number, 'trial')}: {reason}")


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _MAX_NAMES:,} more" if len(distinct) > _MAX_NAMES else ""
    return ", ".join(distinct[:_MAX_NAMES]) + more


def fields(findings: Findings) -> dict[str, Any]:
    verdict, headline = findings.conclusion()
    return {
        "headline": headline,
        "verdict": verdict,
        "run": findings.run,
        "selection": findings.selection,
        "mutations": findings.made,
        "caught": findings.caught,
        "share": findings.share,
        "min": findings.minimum,
        "by_mutation": {
            kind: {"mutations": made, "caught": caught}
            for kind, (caught, made) in findings.by_mutation().items()
        },
        "vacuous": [{"suite": case.suite, "case": case.case} for case in findings.vacuous],
        "cases": list(map(_case_fields, findings.cases)),
    }


def _case_fields(case: CaseFindings) -> dict[str, Any]:
    return {
        "suite": case.suite,
        "case": case.case,
        "location": case.location,
        "vacuous": case.vacuous,
        "undecided": case.undecided,
        "trials": case.trials,
        "mutations": case.made.total(),
        "caught": case.made.total() - len(case.survivors),
        "suggestion": case.suggestion,
        "tool_calls": case.tool_calls,
        "survivors": list(map(asdict, case.survivors)),
        "checks_not_audited": case.unaudited_checks,
        "trials_not_audited": dict(case.unaudited_trials),
    }
