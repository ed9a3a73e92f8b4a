"""Whole conversations, with nothing cut or left out, for someone who asked for them by name."""

import sys
from collections.abc import Collection, Iterator
from typing import TextIO

from trialrun.core.errors import ConfigError
from trialrun.core.report import Run
from trialrun.core.results import TrialResult
from trialrun.core.transcript import ToolCall
from trialrun.core.values import jsondata
from trialrun.core.values.text import suggest
from trialrun.reports.explain import (
    Explainer,
    Fact,
    call_text,
    causes,
    check_name,
    conversation,
    score_reason,
)
from trialrun.reports.screen import Screen, status_span
from trialrun.reports.terminal import write_heading, write_headline, write_verdict


def matching_cases(run: Run, keyword: str) -> set[str]:
    """The case with exactly this name, or else those whose names contain it."""
    names = dict.fromkeys(trial.case for report in run.reports for trial in report.outcomes)
    if keyword in names:
        return {keyword}
    if found := {name for name in names if keyword.casefold() in name.casefold()}:
        return found
    raise ConfigError(f"No case of run {run.id} matches -k '{keyword}'. {suggest(keyword, names)}")


def write(run: Run, out: TextIO, *, cases: Collection[str]) -> None:
    screen = Screen(out)
    write_headline(screen, run)
    for report in run.reports:
        indexes = [index for index, trial in enumerate(report.outcomes) if trial.case in cases]
        if not indexes:
            continue
        explainer = Explainer(run, report)
        write_heading(screen, report)
        for index in indexes:
            trial = report.trials[index]
            extra = "extra" if trial.extra else None
            waited = trial.transcript.first_token_ms
            first = None if waited is None else f"first text after {waited:,.0f} ms"
            notes = filter(
                None, [trial.location, f"repeat {trial.repeat}", trial.evidence, extra, first]
            )
            title = f" {explainer.title(trial)}  "
            screen.line()
            screen.line(status_span(trial.status), title, (", ".join(notes), "quiet"), bold=True)
            screen.facts(_conversation(trial))
            screen.facts(_checks(trial))
    write_verdict(screen, run)


def _conversation(trial: TrialResult) -> Iterator[Fact]:
    for part in conversation(trial):
        if isinstance(part, list):
            yield from _calls(part)
        else:
            yield Fact(part[0], jsondata.as_text(part[1]))


def _calls(calls: list[ToolCall]) -> Iterator[Fact]:
    for call in calls:
        yield Fact("call", call_text(call, sys.maxsize))
        if call.is_error:
            yield Fact("result", f"error: {jsondata.as_text(call.result)}", "error")
        elif call.result is not None:
            yield Fact("result", jsondata.as_text(call.result))


def _checks(trial: TrialResult) -> Iterator[Fact]:
    if trial.expected is not None:
        yield Fact("expected", jsondata.as_text(trial.expected))
    for score in trial.scores:
        if score.status == "pass":
            reason = f": {score_reason(score)}" if score.reason or score.value != 1 else ""
            yield Fact("passed", check_name(score) + reason, "pass")
    yield from causes(trial)
