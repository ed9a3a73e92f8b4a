"""One run of `test --watch`. It waits for its job on standard input, and notes what it read."""

import os
import pickle
import sys
from importlib import import_module
from pathlib import Path

import click

from trialrun.cli import exits, run_and_exit
from trialrun.cli.testing import Request
from trialrun.cli.watch import Result
from trialrun.core.report import Run
from trialrun.engine.planning import provenance
from trialrun.engine.store.reader import RunFile
from trialrun.inputs.usercode.imports import imported_files


@click.command(cls=exits.Command)
def command() -> int:
    job, notes = pickle.loads(message)
    request = Request(job.paths, job.options, job.reports, is_assay=job.is_assay)
    try:
        return request.run()
    finally:
        notes.write_bytes(pickle.dumps(_result(request.finished)))


def _result(run: Run | None) -> Result:
    files = set(imported_files())
    if run is None or run.file is None:
        return Result(frozenset(map(os.path.abspath, files)))
    files |= {source for report in run.reports for source in report.suite.sources}
    base = os.path.realpath(os.path.dirname(run.reports[0].suite.path or ""))
    if read := RunFile(Path(run.file)).record(provenance.RECORD, provenance.Provenance):
        files |= {os.path.join(base, name) for name in read.files}
    costs = [report.summary.spent_usd for report in run.reports]
    return Result(
        frozenset(path(file) for file in files for path in (os.path.abspath, os.path.realpath)),
        is_whole=not any(report.summary.errored for report in run.reports),
        spent_usd=None if None in costs else sum(filter(None, costs)),
    )


if __name__ == "__main__":
    for name in ("aiohttp", "trialrun.agents.python", "trialrun.replay.intercept.patching"):
        import_module(name)
    # Python would take an edit of the same size, in the same second, for the file that it compiled.
    sys.dont_write_bytecode = True
    if message := sys.stdin.buffer.read():
        run_and_exit(command)
