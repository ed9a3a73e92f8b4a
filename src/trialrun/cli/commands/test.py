"""`trialrun test`: exits 0 only if every gate passed."""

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
@click.option(
    "--resume",
    is_flag=False,
    flag_value="latest",
    metavar="[RUN]",
    help="Finish a stored run, by default the latest.",
)
@click.option("--shard", metavar="I/N", help="Run part I of N, for `trialrun merge` to join.")
@click.option(
    "--cluster",
    metavar="ADDRESS",
    help="Run trials on a Dask scheduler's workers, or with `local` in processes here.",
)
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
    resume: str | None,
    shard: str | None,
    cluster: str | None,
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
    from trialrun.cli.testing import Request
    from trialrun.core.errors import ConfigError
    from trialrun.core.report import Mode
    from trialrun.engine.planning.definition import Options, parse_shard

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
        shard=None if shard is None else parse_shard(shard),
        cluster=cluster,
        env_file=env_file,
    )
    request = Request(paths, chosen, reports, is_assay=is_assay)
    if resume is None:
        return request.show_plan() if dry_run else request.run()
    if dry_run:
        raise ConfigError("--dry-run and --resume exclude each other. Give one of them.")
    return request.resume(resume)
