"""`trialrun assets score`: what the rules of domains give each candidate. It has no gate."""

from typing import TYPE_CHECKING

import click

from trialrun.cli import exits, options

if TYPE_CHECKING:
    from trialrun.measures.rules import RuleResult

_MOST_SHOWN = 50


@click.command("score", cls=exits.Command)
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
def command(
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
