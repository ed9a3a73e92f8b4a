"""`trialrun assets seal`: records what the sealed cases are now."""

import click

from trialrun.cli import exits, options


@click.command("seal", cls=exits.Command)
@click.argument("path", metavar="SUITE")
@click.option("--force", is_flag=True, help="Seal again although sealed cases have changed.")
@options.env_file
@options.report("json")
def command(path: str, force: bool, env_file: str | None, **reports: tuple[str, ...]) -> int:
    """Record a digest of each sealed case, so that a later edit is noticed."""
    from trialrun.cli.loading import load_suites
    from trialrun.cli.output import Output
    from trialrun.core.values.text import count
    from trialrun.engine.planning.seal_file import write_seal
    from trialrun.engine.planning.selection import entered
    from trialrun.reports.screen import Screen

    output = Output(reports)
    written = []
    for suite in load_suites([path], env_file, output, assays="also"):
        plan = suite.plan()
        with entered(plan):
            file, cases = write_seal(plan, force=force)
        Screen(output.terminal).line(f"Sealed {count(cases, 'case')} in {file}. Commit it.")
        written.append({"suite": suite.name, "path": file, "cases": cases})
    return output.publish_object({"seals": written})
