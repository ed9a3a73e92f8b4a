"""A failure in pytest reads as it does in the terminal report, and has no traceback of ours."""

import io
from collections.abc import Sequence
from typing import NoReturn

import pytest

from trialrun.core.report import Run
from trialrun.core.values.text import count, shorten, visible
from trialrun.reports import terminal
from trialrun.reports.explain import Explainer
from trialrun.reports.failures import group_failures
from trialrun.reports.screen import Screen, status_span


def fail(message: str) -> NoReturn:
    __tracebackhide__ = True
    raise pytest.fail.Exception(visible(message, "terminal"), pytrace=False) from None


def one_line(text: str) -> str:
    return visible(text, "terminal").replace("\n", "\\n")


def headline(run: Run, explainer: Explainer, places: Sequence[int]) -> str:
    """Why the first of these trials that did not pass did not. pytest's summary shows one line."""
    outcomes = [run.reports[0].outcomes[place] for place in places]
    bad = [trial for trial in outcomes if trial.status != "pass"]
    cause = next((fact.text for fact in explainer.causes(bad[0])), "no check gave a score")
    tally = f" ({len(bad)} of {count(len(outcomes), 'trial')})" if len(outcomes) > 1 else ""
    return one_line(shorten(cause.partition("\n")[0], 160)) + tally


def explain_trials(run: Run, explainer: Explainer, places: Sequence[int]) -> str:
    report, out = run.reports[0], io.StringIO()
    screen = Screen(out)
    groups = group_failures([report.outcomes[place] for place in places])
    for group in groups[: terminal.FAILURES_SHOWN]:
        trial = report.trials[places[group[0]]]
        repeats = explainer.repeats[trial.case, trial.variant]
        notes = [trial.location, f"{len(group)} of {repeats} repeats" if repeats > 1 else None]
        screen.line()
        title = f" {explainer.title(trial)}  {', '.join(filter(None, notes))}"
        screen.line(status_span(trial.status), title)
        # A run that has no file cannot be shown again.
        screen.facts(f for f in explainer.facts(trial) if run.file or f.tone != "command")
    return f"{headline(run, explainer, places)}\n{out.getvalue()}"


def explain_gates(run: Run) -> str:
    out = io.StringIO()
    terminal.write(run, out)
    text = out.getvalue()
    verdict = text.splitlines()[-1]
    return f"{verdict}\n{text}"
