"""Shows on standard error that a run is moving: a bar on a terminal, and a few lines elsewhere."""

import math
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from trialrun.core.report import Report, SuiteInfo
from trialrun.core.results import Outcome
from trialrun.core.values.text import count, shorten, visible
from trialrun.engine.run.listener import Listener
from trialrun.reports.screen import Screen
from trialrun.system import collector, streams

LINES_PER_SUITE = 10


@contextmanager
def progress() -> Iterator["Tally"]:
    out = streams.open_text(streams.STDERR)
    if not out.isatty() or os.environ.get("CI") or os.environ.get("TERM") == "dumb":
        yield Lines(out)
        return
    bar = Bar(out)
    try:
        yield bar
    finally:
        bar.stop()


class Tally(Listener):
    resume_command: str | None = None

    def run_started(self, resume_command: str | None) -> None:
        self.resume_command = resume_command
        collector.skip_what_exists()

    def suite_started(self, info: SuiteInfo, trial_count: int) -> None:
        self.total, self.finished = trial_count, 0
        self.statuses: Counter[str] = Counter()

    def trials_added(self, count: int) -> None:
        self.total += count

    def trial_finished(self, trial: Outcome) -> None:
        self.statuses["extra" if trial.extra else trial.status] += 1
        self.finished += 1

    def describe(self) -> str:
        words = {"pass": "passed", "fail": "failed", "error": "errored", "extra": "extra"}
        seen = self.statuses
        tally = ", ".join(f"{seen[key]:,} {word}" for key, word in words.items() if seen[key])
        return f"{seen.total():,}/{self.total:,}  {tally}"


class Lines(Tally):
    def __init__(self, out: TextIO) -> None:
        self._screen = Screen(out)

    def suite_started(self, info: SuiteInfo, trial_count: int) -> None:
        super().suite_started(info, trial_count)
        self._step = max(math.ceil(trial_count / LINES_PER_SUITE), 1)
        self._due, self._shown, self._planned = self._step, 0, trial_count
        trials = count(trial_count, "trial") + (" to start with" if info.in_rounds else "")
        self._screen.line(f"Running {info.name}: {trials}, {info.mode} mode")

    def trial_finished(self, trial: Outcome) -> None:
        super().trial_finished(trial)
        finished = self.finished
        if finished >= self._due or finished == self._planned:
            self._show()
            # Past the plan nobody knows the end, so lines come ever more rarely.
            self._due = finished + (self._step if finished < self._planned else finished // 2 + 1)

    def suite_finished(self, report: Report) -> None:
        if self.statuses.total() > self._shown:
            self._show()

    def _show(self) -> None:
        self._shown = self.statuses.total()
        self._screen.line("  ", self.describe())


class Bar(Tally):
    def __init__(self, out: TextIO) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=24),
            TextColumn("{task.fields[tally]}", markup=False),
            TimeElapsedColumn(),
            console=Console(file=out),
            transient=True,
            # rich would read markup in what the agent prints.
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def suite_started(self, info: SuiteInfo, trial_count: int) -> None:
        super().suite_started(info, trial_count)
        name = shorten(visible(" ".join(info.name.split()), "terminal"), 60)
        title = f"{name} ({info.mode})"
        self._task = self._bar.add_task(title, total=trial_count, tally=self.describe())
        self._bar.start()

    def trial_finished(self, trial: Outcome) -> None:
        super().trial_finished(trial)
        self._bar.update(self._task, advance=1, total=self.total, tally=self.describe())

    def suite_finished(self, report: Report) -> None:
        self._bar.remove_task(self._task)

    def stop(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
