"""`test --watch`. Each run has a process of its own, so the code that runs is the code on disk."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import watchfiles

from trialrun.cli import exits
from trialrun.core.values.text import count
from trialrun.engine.planning.definition import Options
from trialrun.inputs.usercode.code_files import CODE_SUFFIXES, files_below
from trialrun.reports.screen import Screen
from trialrun.suite.discovery import suite_files_below
from trialrun.system import streams

STILL_S = 0.3
_ANY_INPUT = (
    *CODE_SUFFIXES,
    ".yaml",
    ".yml",
    ".json",
    ".jsonl",
    ".ndjson",
    ".csv",
    ".tsv",
    ".xlsx",
    ".xlsm",
    ".md",
    ".txt",
    ".env",
)


class Job(NamedTuple):
    paths: Sequence[str]
    options: Options
    reports: Mapping[str, Sequence[str]]
    is_assay: bool


class Result(NamedTuple):
    """Without `is_whole`, something failed to load, and `files` may lack the one to mend."""

    files: frozenset[str] = frozenset()
    is_whole: bool = False
    spent_usd: float | None = 0.0


def watch(job: Job) -> int:
    screen = Screen(streams.open_text(streams.STDERR))
    named = {os.path.abspath(path) for path in job.paths or ["."]}
    folders = {path if os.path.isdir(path) else os.path.dirname(path) for path in named}
    files = {os.path.abspath(job.options.env_file or ".env"), *named - folders}
    files |= {os.path.join(folder, ".env") for folder in folders}
    costs: list[float | None] = []
    changed_before: set[str] = set()
    with tempfile.TemporaryDirectory() as scratch:
        process = _start()
        try:
            while True:
                began = time.time_ns()
                result = _run(process, job, Path(scratch, str(len(costs))))
                process = _start()
                files |= {*result.files, *_suites_below(named & folders)}
                costs.append(result.spent_usd)
                look = partial(_stamps, files, named & folders, () if result.is_whole else folders)
                seen, now = look(), time.time_ns()
                changed = {file for file in files if began <= seen.get(file, 0) <= now}
                # The agent itself may write one, and must not set off runs without end.
                for file in sorted(changed & changed_before):
                    screen.line(f"{file} changed during two runs in a row. Save it to run again.")
                screen.line(f"Spent so far: {_total(costs)}. Watching for changes; Ctrl-C stops.")
                if not changed - changed_before:
                    _wait_for_change(
                        look, seen, folders | set(map(os.path.dirname, {*files, *seen}))
                    )
                changed_before = changed
                _wait_until_still(look)
        except KeyboardInterrupt:
            return exits.PASSED
        finally:
            process.terminate()
            with suppress(KeyboardInterrupt):
                process.communicate()


def _start() -> "subprocess.Popen[bytes]":
    """Ahead of its run, so that trialrun's own imports are done by the time of the save.

    In a session of its own, so that Ctrl-C reaches it once, from here.
    """
    command = [sys.executable, "-P", "-m", "trialrun.cli.watched_run"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)


def _run(process: "subprocess.Popen[bytes]", job: Job, notes: Path) -> Result:
    process.communicate(pickle.dumps((job, notes)))
    result: Result = pickle.loads(notes.read_bytes()) if notes.exists() else Result(spent_usd=None)
    return result


def _total(costs: Sequence[float | None]) -> str:
    known = f"${sum(filter(None, costs)):.4f} in {count(len(costs), 'run')}"
    return f"at least {known}" if None in costs else known


def _suites_below(folders: Iterable[str]) -> list[str]:
    return [file for folder in folders for file in suite_files_below(folder)]


def _stamps(
    files: Iterable[str], searched: Iterable[str], folders: Iterable[str]
) -> dict[str, int]:
    """When each file, each suite in `searched` and each possible input in `folders` changed."""
    stamps = {}
    inputs = (file for folder in folders for file in files_below(folder, _ANY_INPUT))
    for path in [*files, *_suites_below(searched), *inputs]:
        with suppress(OSError):
            status = os.stat(path)
            stamps[path] = max(status.st_mtime_ns, status.st_ctime_ns)
    return stamps


def _wait_for_change(look: Callable[[], object], seen: object, folders: Iterable[str]) -> None:
    # Folders, since an editor saves by replacing the file. The timeout covers a save just before.
    events = watchfiles.watch(
        *filter(os.path.isdir, folders),
        watch_filter=None,
        recursive=False,
        step=10,
        debounce=50,
        rust_timeout=1000,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    for _ in events:
        if look() != seen:
            return


def _wait_until_still(look: Callable[[], object]) -> None:
    seen = None
    while seen != (seen := look()):
        time.sleep(STILL_S)
