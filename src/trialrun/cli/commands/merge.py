"""`trialrun merge`: one verdict for all the shards of a run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from trialrun.cli import exits, options

if TYPE_CHECKING:
    from pathlib import Path

    from trialrun.cli.output import Output
    from trialrun.core.gate import Gate
    from trialrun.engine.run.merging import Merge


@click.command("merge", cls=exits.Command)
@click.argument("references", nargs=-1, required=True, metavar="FILE...")
@options.suite("Where the suite is now. Only a custom gate or an assay needs it.")
@options.env_file
@options.reports
def command(
    references: tuple[str, ...],
    paths: tuple[str, ...],
    env_file: str | None,
    **reports: tuple[str, ...],
) -> int:
    """Join shards, and apply the gates to the whole.

    FILE is the run file of `trialrun test --shard I/N`, its id, or a folder that holds such files.
    The whole is stored as a new run. The exit codes are those of `trialrun test`.
    """
    from functools import partial

    from trialrun.cli.output import Output
    from trialrun.engine.run.merging import Merge
    from trialrun.reports.page_data import digest_of

    output = Output(reports)
    files = [file for reference in references for file in _files(reference)]
    output.protect(map(str, files))
    merge = Merge(files)
    output.protect(source for terms in merge.terms for source in terms.info.sources)
    return output.publish(merge.run(partial(_own_gate, merge, paths, env_file, output), digest_of))


def _files(reference: str) -> "list[Path]":
    from pathlib import Path

    from trialrun.core.errors import ConfigError, Problem
    from trialrun.engine.store.reader import RunFile
    from trialrun.engine.store.run_format import SUFFIX
    from trialrun.engine.store.runs import find_run

    if Path(reference).is_dir():
        # Other runs may lie among them, such as the result of an earlier merge.
        files = sorted(Path(reference).rglob(f"*{SUFFIX}"))
        if found := [file for file in files if RunFile(file).header().selection.shard]:
            return found
        raise ConfigError(
            Problem(f"this folder has no shard's {SUFFIX} file. Name them.", reference)
        )
    if reference.endswith(SUFFIX) and not Path(reference).exists():
        raise ConfigError(Problem("there is no such file. Check the path.", reference))
    return [find_run(reference)]


def _own_gate(
    merge: "Merge", paths: Sequence[str], env_file: str | None, output: "Output", number: int
) -> "Gate":
    import os

    from trialrun.cli.loading import load_suites
    from trialrun.core.errors import ConfigError
    from trialrun.engine.planning.provenance import changed_files
    from trialrun.suite.running import suite_named

    info, first = merge.terms[number].info, merge.terms[0].info
    if not paths and not os.path.exists(info.path or ""):
        raise ConfigError(
            f"the gate of '{info.name}' is code, and its suite is not at {info.path}. "
            "Merge in a checkout of the same commit, or name the file with --suite PATH."
        )
    named = paths or list(filter(None, dict.fromkeys([first.path, info.path])))
    suites = load_suites(named, env_file, output, assays="also" if info.assay else "never")
    base = suite_named(first.name, first.path, suites).origin.folder
    if change := changed_files(merge.provenance, base):
        raise ConfigError(
            f"the gate of '{info.name}' is code, and the code here is not what the shards ran: "
            f"{change}. Merge in a checkout of the same commit."
        )
    return suite_named(info.name, info.path, suites).gate
