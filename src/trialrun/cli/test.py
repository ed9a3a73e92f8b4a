"""`trialrun test`: exits 0 only if every gate passed."""

import os

import click

from trialrun.cli import exits, options


@click.command("test", cls=exits.Command)
@options.paths
@click.option("--live", is_flag=True, help="Call real models; ignore scripts and recordings.")
@click.option("--replay", is_flag=True, help="Use recordings and scripts; call no model.")
@click.option("--record", is_flag=True, help="Replay what fits, and record the trials that miss.")
@click.option("--rerecord", is_flag=True, help="Record the selected cases anew.")
@click.option("--prune", is_flag=True, help="Drop the recordings that are no longer used.")
@click.option("--unseal", is_flag=True, help="Show sealed cases. Such a run cannot promote.")
@click.option("--repeat", type=int, metavar="N", help="Run each case N times.")
@click.option("--concurrency", type=int, metavar="N", help="Run at most N trials at once.")
@click.option("--timeout", type=float, metavar="SECONDS", help="End a trial that takes longer.")
@click.option("-k", "keyword", metavar="TEXT", help="Only cases with TEXT in their name.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only cases with this tag.")
@click.option("--split", "splits", metavar="NAME", multiple=True, help="Only this split.")
@click.option("--variant", "variants", metavar="NAME", multiple=True, help="Only this variant.")
@click.option("--max-cost", type=float, metavar="USD", help="Start no trial once this is spent.")
@click.option("--dry-run", is_flag=True, help="List the plan and its calls, and run nothing.")
@click.option("--artifacts", is_flag=True, help="Keep the providers' raw replies in the run.")
@options.env_file
@options.reports
def command(
    paths: tuple[str, ...],
    live: bool,
    replay: bool,
    record: bool,
    rerecord: bool,
    prune: bool,
    unseal: bool,
    repeat: int | None,
    concurrency: int | None,
    timeout: float | None,
    keyword: str | None,
    tags: tuple[str, ...],
    splits: tuple[str, ...],
    variants: tuple[str, ...],
    max_cost: float | None,
    dry_run: bool,
    artifacts: bool,
    env_file: str | None,
    is_assay: bool = False,
    **reports: tuple[str, ...],
) -> int:
    """Run suites and give a verdict.

    PATH is a suite file, a Python file that defines a Suite, or a folder of them. The default is
    the current folder. --tag, --split and --variant can be given more than once.

    \b
    Exit codes:
      0    every gate passed
      1    a gate failed
      2    bad usage or a bad file; nothing ran
      3    no gate failed, but evidence is missing
      130  interrupted
    """
    from trialrun.cli.loading import load_suites
    from trialrun.cli.output import Output
    from trialrun.cli.progress import progress
    from trialrun.core.errors import ConfigError
    from trialrun.core.report import Mode
    from trialrun.replay.vendors import withheld_keys
    from trialrun.replay.wrapped import REPLAYING
    from trialrun.suite.running import Options, run_suites

    flags: dict[Mode, bool] = {
        "live": live,
        "replay": replay,
        "record": record,
        "rerecord": rerecord,
    }
    if len(modes := [mode for mode in flags if flags[mode]]) > 1:
        raise ConfigError(f"--{modes[0]} and --{modes[1]} exclude each other. Give one of them.")
    chosen = Options(
        mode=modes[0] if modes else None,
        prune=prune,
        unseal=unseal,
        repeat=repeat,
        concurrency=concurrency,
        timeout=timeout,
        keyword=keyword,
        tags=tags,
        splits=splits,
        variants=variants,
        max_cost_usd=max_cost,
        artifacts=artifacts,
    )
    if replay:
        # For the rest of the process, so that code which goes around us can spend nothing.
        os.environ.update(withheld_keys(os.environ))
    output = Output(reports)
    suites = load_suites(
        paths, env_file, output, chosen.mode, assays="only" if is_assay else "never"
    )
    if dry_run:
        from trialrun.cli.dry_run import show_plan

        return show_plan(suites, chosen, output, reports)
    with progress() as listener:
        run = run_suites(suites, chosen, listener=listener)
    if any(report.suite.mode == "replay" for report in run.reports):
        # A thread that an agent left behind may yet call a wrapped tool.
        os.environ[REPLAYING] = "1"
    return output.publish(run)
