"""Writes a run's file. Each trial is committed as it finishes, with no secret in it."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

from trialrun.core import jsondata
from trialrun.core.case import Case
from trialrun.core.errors import ConfigError, Problem
from trialrun.core.report import Report, SuiteDigest
from trialrun.core.results import Outcome
from trialrun.core.secrets import Secrets
from trialrun.core.transcript import Transcript
from trialrun.core.version import __version__
from trialrun.engine import run_format
from trialrun.engine.plan import Job, Plan
from trialrun.engine.run_format import CaseContent, CasePlan, Header, Selection, SuiteResult
from trialrun.engine.stored import Entry, grid_rows, stored_tags

# `True` for the usual folder, a folder of your own, or `None` to keep the run in memory.
StoreOption = bool | str | os.PathLike[str] | None


class Digester(Protocol):
    def __call__(self, report: Report, *, tags: Iterable[str]) -> SuiteDigest: ...


class StoreError(OSError):
    """The run's file could not be written, as when the disk is full."""


def home() -> Path:
    return Path(os.environ.get("TRIALRUN_HOME") or ".trialrun")


def runs_folder() -> Path:
    return home() / "runs"


class RunWriter:
    def __init__(
        self,
        store: StoreOption,
        secrets: Secrets,
        selection: Selection,
        source: str | None = None,
        *,
        digester: Digester,
    ) -> None:
        self._digester = digester
        self._started = datetime.now(UTC)
        self._secrets = secrets
        run_id = f"{self._started:%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"
        self.header = Header(
            run_id, _timestamp(self._started), __version__, selection, rescored_from=source
        )
        self.file: Path | None = None
        if store:
            folder = runs_folder() if store is True else Path(store)
            self.file = folder.absolute() / f"{run_id}{run_format.SUFFIX}"
        self._own_home = store is True
        self.connection: sqlite3.Connection

    def begin(self, plans: Sequence[Plan]) -> None:
        """Store the plan. The file appears whole or not at all."""
        if self.file is None:
            self.connection = _connect(":memory:")
            self._write_plans(plans)
            return
        draft = self.file.with_suffix(".part")
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            self._ignore_in_git()
            self.connection = _connect(draft)
            try:
                self.connection.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF;")
                self._write_plans(plans)
            finally:
                self.connection.close()
            draft.replace(self.file)
            self.connection = _connect(self.file)
            # A commit then survives a killed process without waiting for the disk.
            self.connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;")
        except (OSError, sqlite3.Error) as error:
            if draft.exists():
                draft.unlink()
            message = (
                f"the run cannot be stored here: {getattr(error, 'strerror', None) or error}. "
                "Make room, or set TRIALRUN_HOME to a folder that can be written."
            )
            raise ConfigError(Problem(message, str(self.file.parent))) from None

    def _ignore_in_git(self) -> None:
        assert self.file is not None
        # TRIALRUN_HOME may be a folder that holds other things, which git should still see.
        folder = self.file.parent
        folder = folder.parent if folder.parent.name == ".trialrun" else folder
        if self._own_home and not (folder / ".gitignore").exists():
            (folder / ".gitignore").write_text("*\n", encoding="utf-8")

    def _write_plans(self, plans: Sequence[Plan]) -> None:
        self.connection.executescript(run_format.TABLES)
        self.connection.execute("BEGIN")
        self.connection.execute("INSERT INTO run VALUES (?)", [self._json(self.header)])
        for suite, plan in enumerate(plans):
            info = self._json(plan.info())
            self.connection.execute("INSERT INTO suites VALUES (?, ?, NULL)", [suite, info])
            self.connection.executemany(
                "INSERT INTO cases VALUES (?, ?, ?, ?)", self._case_rows(suite, plan)
            )
        self.connection.execute("COMMIT")

    def _case_rows(self, suite: int, plan: Plan) -> Iterator[tuple[int, int, str, str]]:
        for position, planned in enumerate(plan.cases):
            case = planned.case
            repeats = {variant: list(numbers) for variant, numbers in planned.repeats.items()}
            row = CasePlan(case.name, repeats, case.split, plan.hashes.get(case.name, ""))
            content = CaseContent() if plan.withholds(case) else case_content(case)
            if plan.baseline is not None:
                known = ((variant, plan.reference(case.name, variant)) for variant in repeats)
                content.baselines = {variant: found for variant, found in known if found}
            yield suite, position, self._json(row), self._json(content, by_pattern=True)

    def add_trial(
        self, suite: int, job: Job, outcome: Outcome, transcript: Transcript
    ) -> tuple[int, Outcome]:
        """The row's id, and the outcome as it was stored."""
        exact = jsondata.encode_exact(outcome)
        redacted = self._secrets.redact_json(exact)
        if redacted is not exact:
            # A trial is found again by its names, so a user's broad pattern must not blur them.
            names = {
                n: self._secrets.redact(getattr(outcome, n), by_pattern=False)
                for n in ("case", "variant")
            }
            redacted = jsondata.encode_exact(jsondata.parse(redacted) | names)
            outcome = jsondata.decode_exact(redacted, Outcome)
        row = [
            suite,
            job.position,
            outcome.status,
            redacted.decode(),
            self._json(transcript, by_pattern=True),
        ]
        with self._writing():
            cursor = self.connection.execute("INSERT INTO trials VALUES (NULL, ?, ?, ?, ?, ?)", row)
        assert cursor.lastrowid is not None
        return cursor.lastrowid, outcome

    def finish_suite(self, suite: int, report: Report, entries: Sequence[Entry]) -> None:
        """Store its gates, and leave them in the report as they were stored."""
        result = self._json(SuiteResult(report.gates, report.comparisons))
        with self._writing():
            query = "UPDATE suites SET info = ?, result = ? WHERE suite = ?"
            self.connection.execute(query, [self._json(report.suite), result, suite])
        report.gates = jsondata.decode_exact(result.encode(), SuiteResult).gates
        if self.file is not None:
            self._write_for_viewing(suite, report, entries)

    def _write_for_viewing(self, suite: int, report: Report, entries: Sequence[Entry]) -> None:
        """Once for a suite, so that no trial's write has an index to keep up."""
        with self._writing():
            digest = self._digester(report, tags=stored_tags(self.connection, suite))
            self.connection.execute("BEGIN")
            self.connection.execute(
                "INSERT INTO digests VALUES (?, ?)", [suite, self._json(digest)]
            )
            self.connection.executemany(
                "INSERT INTO grid VALUES (?, ?, ?, ?, ?, ?)", grid_rows(suite, report, entries)
            )
            self.connection.execute("COMMIT")

    def finish(self) -> None:
        now = datetime.now(UTC)
        self.header.finished_at = _timestamp(now)
        self.header.duration_s = (now - self._started).total_seconds()
        with self._writing():
            self.connection.execute("UPDATE run SET header = ?", [self._json(self.header)])

    def close(self) -> None:
        """Leave one portable file. A run in memory stays open, for its report to read."""
        if self.file is not None:
            # If another process is reading it, the log stays until a writer next opens it.
            with suppress(sqlite3.Error):
                self.connection.execute("PRAGMA busy_timeout=200")
                self.connection.execute("PRAGMA journal_mode=DELETE")
            self.connection.close()

    def _json(self, value: Any, *, by_pattern: bool = False) -> str:
        return self._secrets.redact_json(
            jsondata.encode_exact(value), by_pattern=by_pattern
        ).decode()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise StoreError(
                f"{self.file}: the run could not be written ({error}). The trials before this one "
                "are stored. Make room on the disk, or set TRIALRUN_HOME to another."
            ) from None


def case_content(case: Case) -> CaseContent:
    location = f"{case.file}:{case.line}" if case.file and case.line else case.file
    if case.own_name is not None:
        location = f"{location} ({case.own_name})" if location else case.own_name
    tags = tuple(map(str, case.tags))
    plain = jsondata.plain
    return CaseContent(
        plain(case.input),
        plain(case.expected),
        tags,
        location,
        plain(case.vars),
        plain(case.command),
    )


def _connect(file: Path | str) -> sqlite3.Connection:
    # A report may be read on another thread than the one that ran it.
    return sqlite3.connect(file, isolation_level=None, check_same_thread=False)


def _timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
