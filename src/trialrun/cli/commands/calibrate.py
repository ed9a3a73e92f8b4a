"""`trialrun calibrate`: measures a judge against labelled examples."""

import click

from trialrun.cli import exits, options


@click.command("calibrate", cls=exits.Command)
@click.argument("file")
@options.env_file
@options.report("json")
def command(file: str, env_file: str | None, **reports: tuple[str, ...]) -> int:
    """Measure a judge against labelled examples.

    FILE is YAML that starts with `calibration: 1`, and has models, examples, and criteria or
    grounded.

    \b
    Exit codes:
      0    every gate passed; with no gates, every example was judged
      1    a gate failed
      2    bad usage or a bad file; nothing ran
      3    no gate failed, but evidence is missing
      130  interrupted
    """
    from pathlib import Path

    from trialrun.calibration import render as display
    from trialrun.calibration.file import load_calibration
    from trialrun.calibration.running import measure
    from trialrun.cli.output import Output
    from trialrun.cli.progress import progress
    from trialrun.inputs.envfile import load_env_files
    from trialrun.suite.running import run_suites

    output = Output(reports)
    load_env_files(env_file, [Path(), Path(file).parent])
    calibration = load_calibration(file)
    output.protect([env_file, *calibration.suite.origin.sources])
    with progress() as listener:
        # Not stored, or it would become the `latest` run of the user's agent.
        run = run_suites([calibration.suite], store=None, listener=listener)
    findings = measure(run.reports[0], calibration.labels, calibration.bars)
    display.write(findings, output.terminal)
    code = exits.INTERRUPTED if run.interrupted else exits.FOR_VERDICT[findings.verdict]
    return output.publish_object(display.fields(findings), code)
