"""`trialrun audit`: what a suite's checks would miss. No agent runs, and no run is stored."""

import click

from trialrun.cli import exits, options
from trialrun.system import streams


@click.command("audit", cls=exits.Command)
@options.run
@click.option(
    "--min",
    "minimum",
    type=float,
    metavar="SHARE",
    help="Fail if less than this share of the mutations is caught, from 0 to 1.",
)
@click.option("--live", is_flag=True, help="Also audit judged checks and your own. Calls models.")
@click.option("--max-cost", type=float, metavar="USD", help="Call no model once this is spent.")
@options.suite("The suite's file, if it has moved.")
@options.env_file
@options.report("json")
def command(
    reference: str,
    minimum: float | None,
    live: bool,
    max_cost: float | None,
    paths: tuple[str, ...],
    env_file: str | None,
    **reports: tuple[str, ...],
) -> int:
    """Damage a run's passing transcripts, and see what the checks catch.

    RUN is an id, a unique prefix of one, a run file, or `latest`, which is the default.

    \b
    Exit codes:
      0    no case is vacuous, and the share caught reaches --min
      1    a case passes with no answer and no tool calls, or the share is too low
      2    bad usage or a bad file
      3    there was nothing to audit, a case lacked evidence, or --max-cost ran out
    """
    from trialrun.audit import render
    from trialrun.audit.running import audit_run
    from trialrun.cli.loading import load_suites, suite_files_of
    from trialrun.cli.output import Output
    from trialrun.core.score import require_amount, require_share
    from trialrun.engine.store.runs import open_run

    if minimum is not None:
        require_share(minimum, "--min")
    if max_cost is not None:
        require_amount(max_cost, "--max-cost")
    output = Output(reports)
    output.protect_run(run := open_run(reference))
    suites = load_suites(paths or suite_files_of(run), env_file, output)
    findings = audit_run(
        run,
        suites,
        live=live,
        minimum=minimum,
        max_cost_usd=max_cost,
        progress_to=streams.open_text(streams.STDERR),
    )
    render.write(findings, output.terminal)
    verdict, _ = findings.conclusion()
    return output.publish_object(render.fields(findings), exits.FOR_VERDICT[verdict])
