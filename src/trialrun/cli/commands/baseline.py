"""`trialrun baseline`. Only its `set` writes a baseline."""

import os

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


@command.command("list", cls=exits.Command)
@options.paths
@options.report("json")
def list_command(paths: tuple[str, ...], **reports: tuple[str, ...]) -> int:
    """List baselines, each with its suite, its size and the date of its file.

    PATH is a folder, a suite or a baseline. The default is the current folder.
    """
    from datetime import date

    from trialrun.cli.output import Output
    from trialrun.core.values.text import count
    from trialrun.engine.planning import baseline_file
    from trialrun.reports.screen import Screen
    from trialrun.suite.baselines import baseline_files

    output, files = Output(reports), baseline_files(paths or ["."])
    output.protect(files)
    screen, found = Screen(output.terminal), []
    for path in files:
        day = date.fromtimestamp(os.path.getmtime(path)).isoformat()
        for suite in baseline_file.read(path).suites:
            cases = len({record.case for record in suite.cases})
            screen.line(f"{suite.name}  {count(cases, 'case')}  {day}  {path}")
            found.append({"suite": suite.name, "path": path, "cases": cases, "date": day})
    if not found:
        screen.line("There is no baseline. After a run, `trialrun baseline set` writes one.")
    return output.publish_object({"baselines": found})


@command.command("compare", cls=exits.Command)
@options.paths
@click.option("--repeat", type=int, metavar="N", help="Run each case N times.")
@options.env_file
@options.report("json")
def compare_command(
    paths: tuple[str, ...], repeat: int | None, env_file: str | None, **reports: tuple[str, ...]
) -> int:
    """Run suites, and tell whether they are worse than their baselines.

    It is `trialrun test`, and then `trialrun compare BASELINE latest`.
    """
    from trialrun.cli.commands.compare import publish
    from trialrun.cli.loading import load_suites
    from trialrun.cli.output import Output
    from trialrun.cli.progress import progress
    from trialrun.engine.planning.definition import Options
    from trialrun.suite.baselines import baseline_side, compare_sides, sides_of
    from trialrun.suite.running import run_suites

    output = Output(reports)
    suites = load_suites(paths, env_file, output)
    before = list(map(baseline_side, suites))
    with progress() as listener:
        run = run_suites(suites, Options(repeat=repeat, env_file=env_file), listener=listener)
    if exits.code_of(run) == exits.INTERRUPTED:
        raise KeyboardInterrupt
    pairs = zip(before, sides_of(run.reports), strict=True)
    return publish([one for old, new in pairs for one in compare_sides([old], [new])], output)
