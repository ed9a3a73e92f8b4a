"""`trialrun baseline set`: the only thing that writes a baseline."""

import click

from trialrun.cli import exits, options


@click.group("baseline")
def command() -> None:
    """Keep a run as the one that later runs are compared with."""


@command.command("set", cls=exits.Command)
@options.run
@click.option("--force", is_flag=True, help="Take a run with errors, or with too few repeats.")
@click.option("--file", metavar="FILE", help="Write it here, for a suite that has no file.")
@options.report("json")
def set_command(reference: str, force: bool, file: str | None, **reports: tuple[str, ...]) -> int:
    """Write each suite's baseline beside it, to be committed.

    RUN is an id, a unique prefix of one, a run file, or `latest`, which is the default. A run that
    was filtered updates its own cases, and keeps the rest.
    """
    from trialrun.cli.output import Output
    from trialrun.core.values.text import count
    from trialrun.engine.store.runs import open_run
    from trialrun.reports.screen import Screen
    from trialrun.suite.baselines import set_baseline

    output = Output(reports)
    run = open_run(reference)
    output.protect_run(run)
    screen, written = Screen(output.terminal), []
    for path, report in set_baseline(run, force=force, file=file):
        summary = report.summary
        size = f"{count(summary.cases, 'case')}, {count(summary.trials, 'trial')}"
        screen.line(f"Wrote {path} from run {run.id}: {size}. Commit it.")
        written.append({"suite": report.name, "path": path, "cases": summary.cases})
    return output.publish_object({"run": run.id, "baselines": written})
