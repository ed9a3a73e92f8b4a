"""`trialrun assets`: `score` has no gate, and no subcommand runs an agent."""

from typing import TYPE_CHECKING

import click

from trialrun.cli import exits, options

if TYPE_CHECKING:
    from trialrun.measures.rules import RuleResult

_MOST_SHOWN = 50


class _UnsortedGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group("assets", cls=_UnsortedGroup)
def command() -> None:
    """Score by rules, check a plan of context assets, or seal a suite."""


@command.command("score", cls=exits.Command)
@click.argument("path", metavar="CANDIDATES")
@click.argument("more_domains", metavar="", nargs=-1)
@click.option(
    "--domain",
    "domain_files",
    metavar="FILE...",
    multiple=True,
    required=True,
    help="The files of the domains whose rules score.",
)
@click.option("--dimensions", metavar="A,B", required=True, help="The dimensions to score.")
@options.report("json")
def score(
    path: str,
    more_domains: tuple[str, ...],
    domain_files: tuple[str, ...],
    dimensions: str,
    **reports: tuple[str, ...],
) -> int:
    """Score each candidate of a .json or .jsonl file from 0 to 100, by rules."""
    from trialrun.assets.candidates import read_candidates
    from trialrun.assets.containers import read_domain
    from trialrun.assets.evaluator import Evaluator
    from trialrun.cli.output import Output
    from trialrun.core.errors import ConfigError
    from trialrun.core.values.text import count
    from trialrun.measures.rules import unscored
    from trialrun.reports.screen import Screen

    files = list(dict.fromkeys(domain_files + more_domains))
    output = Output(reports)
    output.protect([path, *files])
    evaluator = Evaluator([name.strip() for name in dimensions.split(",") if name.strip()])
    domains = [read_domain(file) for file in files]
    idle = unscored(evaluator.dimensions, domains)
    if len(idle) == len(evaluator.dimensions):
        raise ConfigError(
            f"no rule scores {', '.join(idle)}, so everything would be 50. "
            "Name a dimension that the rules have, or another domain."
        )
    results = evaluator.score(read_candidates(path), domains)

    warnings = [f"no rule scores {name}, so it stays at 50." for name in idle]
    warnings += [f"{d.path} has no rules, so it is left out." for d in domains if not d.rules]
    screen = Screen(output.terminal)
    header = ["index", "score", *evaluator.dimensions, "rules"]
    screen.table([header, *map(_cells, results[:_MOST_SHOWN])], indent="")
    if len(results) > _MOST_SHOWN:
        screen.line(f"... and {len(results) - _MOST_SHOWN:,} more, which --json FILE lists.")
    mean = sum(result.score for result in results) / len(results)
    screen.line(f"{count(len(results), 'candidate')}, mean score {mean:.1f} out of 100")
    for warning in warnings:
        screen.line(f"Warning: {warning}")
    return output.publish_object({"results": results, "warnings": warnings})


def _cells(result: "RuleResult") -> list[str]:
    numbers = (result.index, result.score, *result.dimensions.values())
    matched = (f"{entry.domain}/{entry.id} {entry.delta:+g}" for entry in result.triggered)
    return [*map(str, numbers), ", ".join(matched)]


@command.command("check", cls=exits.Command)
@click.argument("path", metavar="PLAN")
@click.option("--run", metavar="RUN", help="Read this stored run, in place of the plan's own.")
@options.report("json")
def check(path: str, run: str | None, **reports: tuple[str, ...]) -> int:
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


@command.command("seal", cls=exits.Command)
@click.argument("path", metavar="SUITE")
@click.option("--force", is_flag=True, help="Seal again although sealed cases have changed.")
@options.env_file
@options.report("json")
def seal(path: str, force: bool, env_file: str | None, **reports: tuple[str, ...]) -> int:
    """Record a digest of each sealed case, so that a later edit is noticed."""
    from trialrun.cli.loading import load_suites
    from trialrun.cli.output import Output
    from trialrun.core.values.text import count
    from trialrun.engine.planning.seal_file import write_seal
    from trialrun.engine.planning.traffic_setup import entered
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
