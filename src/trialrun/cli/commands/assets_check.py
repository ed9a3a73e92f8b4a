"""`trialrun assets check`: the six consumption gates on a plan. No agent runs."""

import click

from trialrun.cli import exits, options


@click.command("check", cls=exits.Command)
@click.argument("path", metavar="PLAN")
@click.option("--run", metavar="RUN", help="Read this stored run, in place of the plan's own.")
@options.report("json")
def command(path: str, run: str | None, **reports: tuple[str, ...]) -> int:
    """Check a plan's route, budget and right to be promoted."""
    from trialrun.assets.plans.multi_gate import run_gates
    from trialrun.assets.plans.plan_file import load_plan
    from trialrun.cli.output import Output
    from trialrun.core.values import jsondata
    from trialrun.reports.screen import Screen, status_span

    output = Output(reports)
    output.protect([path])
    plan = load_plan(path, run=run)
    output.protect(plan.sources)
    if plan.run is not None:
        output.protect_run(plan.run)
    report = run_gates(plan)
    screen = Screen(output.terminal)
    screen.line(f"{path}: {plan.task}" + (f", run {plan.run.id}" if plan.run else ""), bold=True)
    for result in report.results:
        score = "" if result.actual is None else f" (score {result.actual:g})"
        gap = " " * (9 - len(result.status))
        screen.line("  ", status_span(result.status), gap, f"{result.name}{score}")
        left_out = result.details.get("skipped", {}) | result.details.get("rejected", {})
        notes = [f"{name} is left out: {why}" for name, why in left_out.items()]
        for line in [*result.reason.splitlines(), *notes]:
            screen.line(" " * 13, line)
    tally = f": {len(report.passed_gates)} of {len(report.results)} gates passed"
    screen.line(status_span(report.overall), tally, bold=True)
    fields = {"plan": path, "task": plan.task, **jsondata.plain(report)}
    return output.publish_object(fields, exits.FOR_VERDICT[report.overall])
