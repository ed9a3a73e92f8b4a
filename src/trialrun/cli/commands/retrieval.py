"""`trialrun retrieval`: scores a retriever or a TREC run. Only --check gives a verdict."""

from typing import Any

import click

from trialrun.cli import exits, options


@click.command("retrieval", cls=exits.Command)
@click.option("--root", metavar="DIR", help="The Markdown corpus. Default: eval/corpus.")
@click.option("--queries", metavar="FILE", help="The query set. Default: eval/queries.json.")
@click.option("--retriever", metavar="SPEC", help="file.py:fn or a YAML file. Default: built in.")
@click.option("--concurrency", type=int, metavar="N", help="Ask N queries at once. Default: 8.")
@click.option("--timeout", type=float, metavar="SECONDS", help="For each query. Default: 60.")
@click.option("--qrels", metavar="FILE", help="TREC judgements, in place of a query set.")
@click.option("--run", metavar="FILE", help="The TREC run to score against them.")
@click.option("-m", "--measure", "measures", metavar="NAME", multiple=True, help="Such as nDCG@10.")
@click.option("--per-query", is_flag=True, help="Also print each query's figures.")
@click.option("--baseline", metavar="FILE", help="Default: eval/baseline.json.")
@click.option("--config", metavar="FILE", help="Floors. Default: eval/eval-config.json.")
@click.option("--check", is_flag=True, help="Hold the metrics against the floors and baseline.")
@click.option("--update-baseline", is_flag=True, help="Write the metrics as the baseline.")
@options.env_file
@click.option(
    "--json",
    metavar="[FILE]",
    is_flag=False,
    flag_value="-",
    multiple=True,
    help="Write the scorecard as JSON to FILE, or to standard output.",
)
@options.report("junit")
@options.report("markdown")
@options.report("html")
def command(**given: Any) -> int:
    """Score a retriever, and gate it.

    Give a query set and a corpus or a retriever, or else --qrels and --run.

    \b
    Exit codes:
      0    the gate passed; without --check, every query was scored
      1    the gate failed
      2    bad usage or a bad file
      3    no rule failed, but the retriever broke or a rule could not be decided
      130  interrupted
    """
    from trialrun.cli.retrieval_request import Request, carry_out

    reports = {name: given.pop(name) for name in ("json", "junit", "markdown", "html")}
    return carry_out(Request(**given), reports)
