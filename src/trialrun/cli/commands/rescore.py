"""`trialrun rescore`: today's checks on a stored run's transcripts. No agent runs."""

import click

from trialrun.cli import exits, options


@click.command("rescore", cls=exits.Command)
@options.run
@options.suite("Where the suite is now, if it has moved or the run came from Python.")
@options.env_file
@options.reports
def command(
    reference: str, paths: tuple[str, ...], env_file: str | None, **reports: tuple[str, ...]
) -> int:
    """Score a stored run again with the present checks.

    No agent runs, and the result is stored as a new run. RUN is an id, a unique prefix of one, a
    run file, or `latest`, which is the default.
    """
    from trialrun.cli.loading import load_suites, suite_files_of
    from trialrun.cli.output import Output
    from trialrun.cli.progress import progress
    from trialrun.engine.store.runs import open_run
    from trialrun.suite.running import rescore_run

    output = Output(reports)
    stored = open_run(reference)
    output.protect_run(stored)
    suites = load_suites(paths or suite_files_of(stored), env_file, output)
    with progress() as listener:
        run = rescore_run(stored, suites, listener=listener)
    return output.publish(run)
