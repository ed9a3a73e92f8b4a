"""All that one command prints and writes. It is made before any of the user's code is imported."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, TextIO

from trialrun.cli import exits
from trialrun.cli.targets import Target
from trialrun.core.errors import ConfigError
from trialrun.core.plugins import require_plugin
from trialrun.core.report import Report, Run
from trialrun.core.values.text import visible
from trialrun.inputs.atomic import write_atomically
from trialrun.reports import json, plugin, terminal
from trialrun.reports.formats import FORMATS
from trialrun.system import streams

Writer = Callable[[TextIO], None]


class Output:
    """`terminal` is where people read: standard output, unless a report has taken that."""

    def __init__(self, reports: Mapping[str, Sequence[str]]) -> None:
        self._folder = Path.cwd()
        self._sources: list[Path] = []
        self._starts_from_run = False
        self.targets = [_target(name, typed) for name, files in reports.items() for typed in files]
        for one, other in combinations(self.targets, 2):
            if one.clashes_with(other):
                raise ConfigError(f"{one} and {other} go to the same place. Give each its own.")
        self.protect(())
        taken = any(target.is_stdout for target in self.targets)
        self._stdout = streams.reserve_stdout() if taken else None
        self.terminal = streams.open_text(streams.STDOUT)

    def reserve_terminal(self) -> None:
        """Send what the user's code prints to standard error, even if no report needs that."""
        if self._stdout is None:
            self.terminal = streams.reserve_stdout()

    def protect(self, sources: Iterable[str | None]) -> None:
        """Raise `ConfigError` if a report cannot be written, or would replace a source."""
        self._sources += [self._folder / source for source in sources if source]
        for target in self.targets:
            target.check(self._sources)

    def protect_all(self) -> None:
        """Protect any file but an old report, where a suite did not load to list its own."""
        for target in self.targets:
            target.check(None)

    def protect_run(self, run: Run) -> None:
        """Protect a stored run's files. A command that starts from one writes nothing unasked."""
        self._starts_from_run = True
        self.protect(_files_of(run))

    def publish(self, run: Run, display: Callable[[Run, TextIO], None] = terminal.write) -> int:
        """Write every report of the run, and return its exit code."""
        # A suite written in Python may have named more of its files while it ran.
        self._sources += [self._folder / file for file in _files_of(run)]
        complaints = self._write(self.targets, partial(_writer, run))
        drafts = []
        for target, part in () if self._starts_from_run else self._compliance_drafts(run):
            failures = self._write([target], partial(_writer, part))
            complaints += failures
            drafts += [] if failures else [target.path]
        self._add_to_step_summary(run)
        display(run, self.terminal)
        for path in drafts:
            shown = path.relative_to(self._folder) if path.is_relative_to(self._folder) else path
            print(visible(f"Compliance draft: {shown}", "terminal"), file=self.terminal, flush=True)
        return self._conclude(exits.code_of(run), complaints)

    def publish_object(self, fields: dict[str, Any], code: int = exits.PASSED) -> int:
        """As `publish`, for a command that has no run to show."""
        complaints = self._write(self.targets, lambda _: partial(json.write_object, fields))
        return self._conclude(code, complaints)

    def _add_to_step_summary(self, run: Run) -> None:
        """GitHub shows the summary on the job's page. An old run goes there only if asked for."""
        asked = any(target.format_name == "markdown" for target in self.targets)
        if (path := os.environ.get("GITHUB_STEP_SUMMARY")) and (asked or not self._starts_from_run):
            try:
                with open(self._folder / path, "a", encoding="utf-8", newline="\n") as file:
                    file.write("\n" if file.tell() else "")
                    FORMATS["markdown"].write(run, file)
            except OSError as error:
                print(f"GITHUB_STEP_SUMMARY was not written: {error.strerror}.", file=self.terminal)

    def _compliance_drafts(self, run: Run) -> Iterator[tuple[Target, Run]]:
        """One draft for each `outputDir`, of the suites that ask for one there."""
        by_folder: dict[Path, list[Report]] = {}
        for report in run.reports:
            if (settings := report.suite.compliance) and settings.enabled:
                folder = Path(os.path.realpath(self._folder / settings.output_dir))
                by_folder.setdefault(folder, []).append(report)
        for folder, reports in by_folder.items():
            file = str(folder / f"compliance-{run.id}.md")
            yield Target("compliance", file, "compliance.outputDir"), replace(run, reports=reports)

    def _write(self, targets: Iterable[Target], writer_for: Callable[[str], Writer]) -> list[str]:
        complaints = []
        for target in targets:
            write = writer_for(target.format_name)
            try:
                target.check(self._sources)
                if target.is_stdout and self._stdout:
                    write(self._stdout)
                    self._stdout.flush()
                else:
                    with write_atomically(target.path) as file:
                        write(file)
            except BrokenPipeError:
                pass
            except ConfigError as error:
                complaints.append(str(error))
            except OSError as error:
                complaints.append(f"{target} could not be written: {error.strerror}.")
        return complaints

    def _conclude(self, code: int, complaints: list[str]) -> int:
        exits.complain(*complaints)
        return exits.UNDECIDED if complaints and code == exits.PASSED else code


def _target(option: str, typed: str) -> Target:
    if option != "report":
        return Target(option, typed)
    name, _, file = typed.partition("=")
    if not file:
        raise ConfigError(f"--report {typed} names no file. Write --report NAME=FILE.")
    if name not in FORMATS:
        require_plugin("reporters", name)
    return Target(name, file, f"--report {name}")


def _writer(run: Run, format_name: str) -> Writer:
    if format_name not in FORMATS:
        return partial(plugin.write, format_name, run)
    return partial(FORMATS[format_name].write, run)


def _files_of(run: Run) -> list[str]:
    suites = [report.suite for report in run.reports]
    files = [run.file, *(path for suite in suites for path in (suite.path, *suite.sources))]
    return list(filter(None, files))
