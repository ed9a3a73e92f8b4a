"""Reads a run's file. A trial that was planned and has no row is missing evidence."""

import sqlite3
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import structs

from trialrun.core import jsondata
from trialrun.core.errors import ConfigError, Problem
from trialrun.core.report import Report, Run, SuiteInfo
from trialrun.core.results import Outcome, TrialResult
from trialrun.core.sealing import SEALED_SPLITS
from trialrun.core.transcript import Transcript
from trialrun.engine import run_format
from trialrun.engine.run_format import CaseContent, CasePlan, GridRow, Header, SuiteResult, TrialKey
from trialrun.engine.summary import LazyTrials, build_report, incomplete

T = TypeVar("T")

# A trial's case position, its row (`None` if it never ran) and its outcome.
Entry = tuple[int, int | None, Outcome]


class RunFile:
    """A stored run. It opens when first read, and closes when its last report is gone."""

    def __init__(self, file: Path | None, connection: sqlite3.Connection | None = None) -> None:
        self.file = file
        self._open = connection
        if connection is not None:
            weakref.finalize(self, connection.close)

    @property
    def _connection(self) -> sqlite3.Connection:
        if self._open is None:
            assert self.file is not None
            address = f"{self.file.absolute().as_uri()}?mode=ro"
            self._open = sqlite3.connect(address, uri=True, check_same_thread=False)
            weakref.finalize(self, self._open.close)
            self._check_format()
        return self._open

    def _check_format(self) -> None:
        if self._one("PRAGMA application_id") != run_format.APPLICATION_ID:
            raise self._problem("this is not a run file. See `trialrun runs` for the stored runs.")
        if (version := self._one("PRAGMA user_version")) > run_format.FORMAT:
            raise self._problem(
                f"this run has format {version}, and this trialrun reads up to "
                f"{run_format.FORMAT}. Upgrade trialrun."
            )

    def close(self) -> None:
        if self._open is not None:
            self._open.close()

    def header(self) -> Header:
        with self._reading():
            return _decode(self._one("SELECT header FROM run"), Header)

    def suites(self) -> list[tuple[SuiteInfo, SuiteResult | None]]:
        with self._reading():
            rows = self._connection.execute("SELECT info, result FROM suites ORDER BY suite")
            return [
                (_decode(info, SuiteInfo), None if result is None else _decode(result, SuiteResult))
                for info, result in rows
            ]

    def tally(self) -> tuple[int, int]:
        """How many stored trials passed, and how many there are."""
        with self._reading():
            query = "SELECT total(status = 'pass'), count(*) FROM trials"
            passed, trials = self._connection.execute(query).fetchone()
            return int(passed), trials

    def run(self) -> Run:
        header = self.header()
        reports = [
            self.read_suite(suite, info, result, header.id)[0]
            for suite, (info, result) in enumerate(self.suites())
        ]
        return as_run(header, reports, self.file)

    def read_suite(
        self, suite: int, info: SuiteInfo, result: SuiteResult | None, run_id: str
    ) -> tuple[Report, list[Entry]]:
        hashes: dict[str, str] = {}
        entries = self._entries(suite, info, hashes)
        report = self.report(suite, info, entries, run_id)
        report.hashes, report.comparisons = hashes, result.comparisons if result else []
        report.gates = result.gates if result else [incomplete("the run did not finish")]
        return report, entries

    def report(self, suite: int, info: SuiteInfo, entries: Sequence[Entry], run_id: str) -> Report:
        outcomes = [outcome for _, _, outcome in entries]
        return build_report(info, outcomes, _StoredTrials(self, suite, entries), run_id)

    def _entries(self, suite: int, info: SuiteInfo, hashes: dict[str, str]) -> list[Entry]:
        with self._reading():
            query = "SELECT id, position, outcome FROM trials WHERE suite = ? ORDER BY id"
            found: dict[tuple[int, str, int], Entry] = {}
            for row, position, text in self._connection.execute(query, [suite]):
                outcome = _decode(text, Outcome)
                found[position, outcome.variant, outcome.repeat] = (position, row, outcome)
            query = "SELECT position, plan FROM cases WHERE suite = ? ORDER BY position"
            for position, text in self._connection.execute(query, [suite]):
                plan = _decode(text, CasePlan)
                hashes[plan.name] = plan.hash
                for variant, repeats in plan.repeats.items():
                    for repeat in repeats:
                        if (position, variant, repeat) not in found:
                            lost = lost_trial(plan, variant, repeat, info)
                            found[position, variant, repeat] = (position, None, lost)
            return in_suite_order(list(found.values()), info)

    def trial(self, suite: int, entry: Entry) -> TrialResult:
        position, row, outcome = entry
        with self._reading():
            query = "SELECT content FROM cases WHERE suite = ? AND position = ?"
            content = _decode(self._one(query, suite, position), CaseContent)
            transcript = Transcript()
            if row is not None:
                text = self._one("SELECT transcript FROM trials WHERE id = ?", row)
                transcript = _decode(text, Transcript)
        return whole_trial(outcome, content, transcript)

    def _one(self, query: str, *values: Any) -> Any:
        row = self._connection.execute(query, values).fetchone()
        if row is None:
            raise ValueError("a row is missing")
        return row[0]

    def _problem(self, message: str) -> ConfigError:
        return ConfigError(Problem(message, str(self.file)))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except ConfigError:
            raise
        except (sqlite3.Error, msgspec.MsgspecError, ValueError, LookupError) as error:
            message = (
                f"this is not a whole run file ({error}). Copy it again, or run the suite anew."
            )
            raise self._problem(message) from None


class _StoredTrials(LazyTrials):
    def __init__(self, file: RunFile, suite: int, entries: Sequence[Entry]) -> None:
        self._file = file
        self._suite = suite
        self._entries = entries

    def __len__(self) -> int:
        return len(self._entries)

    def fetch(self, index: int) -> TrialResult:
        return self._file.trial(self._suite, self._entries[index])


def in_suite_order(entries: list[Entry], info: SuiteInfo) -> list[Entry]:
    place = {variant: index for index, variant in enumerate(info.variants)}
    entries.sort(key=lambda entry: (entry[0], place[entry[2].variant], entry[2].repeat))
    return entries


def grid_rows(suite: int, report: Report, entries: Sequence[Entry]) -> Iterator[GridRow]:
    """`entries` are in suite order. The rows hold no text of the user's, and so no secret."""
    info, start = report.suite, 0
    broken = {case for c in report.comparisons for case in (*c.broken_cases, *c.suspect_cases)}
    for position, group in groupby(entries, key=itemgetter(0)):
        trials = list(group)
        if info.unsealed or trials[0][2].split not in SEALED_SPLITS:
            keys: list[TrialKey] = [
                row or (info.variants.index(t.variant), t.repeat) for _, row, t in trials
            ]
            statuses = " ".join(sorted({outcome.status for _, _, outcome in trials}))
            urgency = 0 if trials[0][2].case in broken else 1 + (statuses == "pass")
            yield suite, start, position, urgency, statuses, jsondata.encode(keys).decode()
        start += len(trials)


def stored_tags(connection: sqlite3.Connection, suite: int) -> set[str]:
    """As they were stored: with no secret, and none of a sealed case."""
    query = "SELECT DISTINCT json_extract(content, '$.tags') FROM cases WHERE suite = ?"
    lists = (text for (text,) in connection.execute(query, [suite]) if text)
    return {tag for text in lists for tag in _decode(text, list[str])}


def whole_trial(outcome: Outcome, content: CaseContent, transcript: Transcript) -> TrialResult:
    fields = structs.asdict(outcome) | structs.asdict(content)
    baseline = fields.pop("baselines").get(outcome.variant)
    return TrialResult(**fields, transcript=transcript, baseline=baseline)


def as_run(header: Header, reports: list[Report], file: Path | None) -> Run:
    return Run(
        id=header.id,
        reports=reports,
        started_at=header.started_at,
        finished_at=header.finished_at,
        duration_s=header.duration_s,
        version=header.version,
        file=None if file is None else str(file),
        rescored_from=header.rescored_from,
    )


def lost_trial(plan: CasePlan, variant: str, repeat: int, info: SuiteInfo) -> Outcome:
    return Outcome(
        case=plan.name,
        variant=variant,
        repeat=repeat,
        status="error",
        evidence="replayed" if info.mode == "replay" else "live",
        error=run_format.NEVER_RAN,
        split=plan.split,
        ran=False,
        completed=False,
    )


def _decode(text: str, shape: type[T]) -> T:
    return jsondata.decode_exact(text.encode(), shape)
