"""`trialrun validate`: reports every problem at once, and runs no agent."""

import click

from trialrun.cli import exits, options


@click.command("validate", cls=exits.Command)
@options.paths
@options.env_file
@options.report("json")
def command(paths: tuple[str, ...], env_file: str | None, **reports: tuple[str, ...]) -> int:
    """Report every problem in the suites, and run nothing.

    PATH is as for `trialrun test`. Exits 0 if all is well, and 2 if not.
    """
    from trialrun.cli.loading import load_suites
    from trialrun.cli.output import Output
    from trialrun.core.errors import ConfigError, Problem
    from trialrun.core.values.text import count
    from trialrun.reports.screen import Screen

    output = Output(reports)
    screen = Screen(output.terminal)
    problems: list[Problem] = []
    valid = []
    try:
        suites = load_suites(paths, env_file, output, assays="also")
    except ConfigError as error:
        suites, problems = [], error.problems
    for suite in suites:
        try:
            if found := suite.problems():
                raise ConfigError(found)
            plan = suite.plan()
        except ConfigError as error:
            problems += error.problems
            continue
        path, warnings = suite.origin.path, suite.origin.warnings
        size = f"{count(len(plan.cases), 'case')}, {count(plan.trial_count, 'trial')}"
        screen.line(("OK", "pass"), f"  {suite.name}: {size}  ", (path or "", "quiet"))
        for warning in warnings:
            screen.paragraph(("Warning: ", "error"), warning)
        valid.append(
            {
                "name": suite.name,
                "path": path,
                "cases": len(plan.cases),
                "variants": list(plan.variants),
                "trials": plan.trial_count,
                "warnings": warnings,
            }
        )
    exits.complain(*map(str, problems))
    if not suites:
        output.protect_all()
    fields = {
        "valid": not problems,
        "suites": valid,
        "problems": [{"file": p.file, "line": p.line, "message": p.message} for p in problems],
    }
    return output.publish_object(fields, exits.BAD_USAGE if problems else exits.PASSED)
