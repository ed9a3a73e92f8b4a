"""`trialrun runs`: lists stored runs. One that cannot be read is listed too, with the reason."""

from typing import TYPE_CHECKING, Any

import click

from trialrun.cli import exits, options

if TYPE_CHECKING:
    from trialrun.engine.store.runs import RunListing
    from trialrun.reports.screen import Span


@click.command("runs", cls=exits.Command)
@options.report("json")
def command(**reports: tuple[str, ...]) -> int:
    """List stored runs, newest first."""
    from trialrun.cli.output import Output
    from trialrun.engine.store.runs import list_runs
    from trialrun.reports.screen import Screen

    output = Output(reports)
    runs = list_runs()
    screen = Screen(output.terminal)
    if runs:
        titles = ("RUN", "STARTED (UTC)", "VERDICT", "PASSED", "SUITES")
        screen.table([[(title, "quiet") for title in titles], *map(_row, runs)], indent="")
    else:
        screen.line("No runs are stored here yet. Start one with ", ("trialrun test", "command"))
    return output.publish_object({"runs": [_fields(run) for run in runs]})


def _row(run: "RunListing") -> list["Span"]:
    from trialrun.reports.screen import status_span

    if run.problem:
        return [run.id, "", ("UNREADABLE", "error"), "", run.problem]
    started = run.started_at[:19].replace("T", " ")
    tally = f"{run.passed:,}/{run.trials:,}"
    return [run.id, started, status_span(run.verdict), tally, ", ".join(run.suites)]


def _fields(run: "RunListing") -> dict[str, Any]:
    return {
        "run": run.id,
        "started_at": run.started_at or None,
        "verdict": run.verdict,
        "suites": run.suites,
        "passed": run.passed,
        "trials": run.trials,
        "file": str(run.file),
        "problem": run.problem,
    }
