"""Where a scorecard goes. No report replaces an input, and a retriever's prints stay out of it."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import TextIO

from trialrun.cli import exits
from trialrun.cli.output import Output, Writer
from trialrun.cli.progress import progress
from trialrun.cli.targets import same_file
from trialrun.core.errors import ConfigError
from trialrun.core.report import Run
from trialrun.core.values.text import visible
from trialrun.engine.run.listener import Listener
from trialrun.reports.formats import FORMATS
from trialrun.retrieval.render import render_json
from trialrun.retrieval.scorecard import Scorecard
from trialrun.system import streams

WARNINGS_SHOWN = 20


class ScorecardOutput(Output):
    def __init__(self, reports: Mapping[str, Sequence[str]]) -> None:
        super().__init__(reports)
        self.reserve_terminal()

    def keep_apart(
        self, inputs: Iterable[str | None], root: str | None, baseline: str, *, updating: bool
    ) -> None:
        """Raise `ConfigError` if a report or the new baseline would take an input's place."""
        files = [file for file in inputs if file]
        for target in self.targets:
            if not target.is_stdout and not target.is_discarded:
                _refuse_clash(str(target), target.path, [*files, baseline], root)
        if updating:
            _refuse_clash(f"--baseline {baseline}", Path(baseline), files, root)
        self.protect([*files, baseline])

    def progress(self) -> AbstractContextManager[Listener | None]:
        return progress() if os.isatty(streams.STDERR) else nullcontext()

    def warn(self, warnings: Sequence[str]) -> None:
        out = streams.open_text(streams.STDERR)
        hidden = len(warnings) - WARNINGS_SHOWN
        for warning in [*warnings[:WARNINGS_SHOWN], *[f"and {hidden:,} more"] * (hidden > 0)]:
            print(visible(f"Warning: {warning}", "terminal"), file=out, flush=True)

    def publish_scorecard(
        self,
        scorecard: Scorecard,
        make_run: Callable[[], Run],
        text: str,
        code: int,
        *,
        checked: bool,
    ) -> int:
        summarised = checked and bool(os.environ.get("GITHUB_STEP_SUMMARY"))
        # Making a run of a large TREC file takes longer than scoring it.
        needed = summarised or any(target.format_name != "json" for target in self.targets)
        run = make_run() if needed else None

        def write_json(out: TextIO) -> None:
            out.write(render_json(scorecard))

        def writer_for(name: str) -> Writer:
            if run is None or name == "json":
                return write_json
            return partial(FORMATS[name].write, run)

        code = exits.INTERRUPTED if run and run.interrupted else code
        complaints = self._write(self.targets, writer_for)
        if run is not None and summarised:
            self._add_to_step_summary(run)
        print(text, end="", file=self.terminal, flush=True)
        return self._conclude(code, complaints)


def _refuse_clash(option: str, path: Path, inputs: Iterable[str], root: str | None) -> None:
    real = Path(os.path.realpath(path))
    for file in inputs:
        if real == Path(os.path.realpath(file)) or same_file(path, file):
            raise ConfigError(f"{option} would overwrite {file}. Choose another file.")
    if root and real.suffix.lower() == ".md" and real.is_relative_to(os.path.realpath(root)):
        raise ConfigError(f"{option} would be a document of the corpus. Choose another folder.")
