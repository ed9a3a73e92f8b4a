"""`trialrun show`: renders a stored run again, and exits as that run did."""

from functools import partial

import click

from trialrun.cli import exits, options


@click.command("show", cls=exits.Command)
@options.run
@click.option("-k", "keyword", metavar="TEXT", help="Print the matching cases' conversations.")
@click.option("--all", "every_failure", is_flag=True, help="Explain every failure.")
@options.reports
def command(
    reference: str, keyword: str | None, every_failure: bool, **reports: tuple[str, ...]
) -> int:
    """Show a stored run, in any format.

    RUN is an id, a unique prefix of one, a run file, or `latest`, which is the default.
    """
    from trialrun.cli.output import Output
    from trialrun.engine.store.runs import open_run
    from trialrun.reports import conversations, terminal

    output = Output(reports)
    run = open_run(reference)
    output.protect_run(run)
    if keyword is None:
        return output.publish(run, partial(terminal.write, every_failure=every_failure))
    cases = conversations.matching_cases(run, keyword)
    return output.publish(run, partial(conversations.write, cases=cases))
