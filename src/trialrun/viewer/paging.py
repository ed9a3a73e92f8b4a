"""Reads one page of a run by SQL, and decodes no trial that is not on it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated, Any, NamedTuple, TypeVar

from msgspec import Meta, MsgspecError, Struct

from trialrun.core.report import SuiteDigest, SuiteInfo
from trialrun.core.results import Outcome
from trialrun.core.values import jsondata
from trialrun.engine.store.reader import Entry, RunFile, grid_rows, lost_trial, stored_tags
from trialrun.engine.store.run_format import GRID_COLUMNS, CaseContent, CasePlan, GridRow, TrialKey
from trialrun.reports.page_data import Fields, digest_of, trial_detail, trial_row

T = TypeVar("T")

Number = Annotated[int, Meta(ge=0, le=2**31)]
PageSize = Annotated[int, Meta(ge=1, le=500)]

_WITH_CASES = "grid CROSS JOIN cases USING (suite, position)"
_NAME = "json_extract(plan, '$.name')"
_FILTERS = {
    "status": "instr(statuses, :status)",
    "tag": "EXISTS (SELECT 1 FROM json_each(content, '$.tags') WHERE value = :tag)",
    "split": "json_extract(plan, '$.split') = :split",
    "text": """(
        says(json_extract(content, '$.input', '$.tags'))
        OR says(json_extract(plan, '$.name', '$.split'))
        OR EXISTS (
            SELECT 1 FROM json_each(grid.trials) AS listed JOIN trials ON trials.id = listed.value
            WHERE :status IN ('', status) AND (
                says(json_extract(outcome, '$.scores', '$.error'))
                OR says(json_extract(transcript, '$.output', '$.messages', '$.tool_calls'))
            )
        )
    )""",
}
# These give a record its shape, and nobody said them.
_UNSAID = frozenset({"role", "status", "kind"})


class CaseQuery(Struct):
    suite: Number = 0
    status: str = ""
    tag: str = ""
    split: str = ""
    text: str = ""
    offset: Number = 0
    limit: PageSize = 50


class ShownSuite(NamedTuple):
    """`grid` is there only where the file lacks it."""

    info: SuiteInfo
    digest: SuiteDigest
    grid: list[GridRow] | None = None


class PagedRun(RunFile):
    def infos(self) -> list[SuiteInfo]:
        with self._reading():
            rows = self._connection.execute("SELECT info FROM suites ORDER BY suite")
            return [_decode(info, SuiteInfo) for (info,) in rows]

    def shown_suites(self) -> list[ShownSuite]:
        with self._reading():
            return [self._shown(suite, info) for suite, info in enumerate(self.infos())]

    def check(self) -> None:
        """Walks the whole file, since a digest may be whole where the trials behind it are not."""
        with self._reading():
            if self._one("PRAGMA quick_check(1)") != "ok":
                raise ValueError("some of its pages are damaged")

    def cases(self, shown: ShownSuite, query: CaseQuery) -> Fields:
        values = {name: getattr(query, name) for name in query.__struct_fields__}
        chosen = [name for name in _FILTERS if values[name]]
        where = " AND ".join(["suite = :suite", *(_FILTERS[name] for name in chosen)])
        tables = _WITH_CASES if set(chosen) - {"status"} else "grid"
        order = f"{_NAME} != :text, urgency, start" if query.text else "urgency, start"
        with self._reading():
            self._supply_grid(shown)
            self._connection.create_function("says", 1, _searcher(query.text))
            # Kept, so that a search is made once for both the count and the page.
            self._connection.execute(
                f"CREATE TEMP TABLE found AS SELECT start FROM {tables} WHERE {where} "
                f"ORDER BY {order}",
                values,
            )
            total = self._one("SELECT count(*) FROM found")
            rows = self._connection.execute(
                "SELECT start, position, trials FROM found CROSS JOIN grid USING (start) "
                "WHERE suite = :suite AND found.rowid > :offset ORDER BY found.rowid LIMIT :limit",
                values,
            ).fetchall()
            cases = [self._case(query.suite, shown.info, *row) for row in rows]
        return {"total": total, "cases": cases}

    def detail(self, shown: ShownSuite, suite: int, index: int) -> Fields | None:
        """`None` for a trial that is sealed, or that the suite does not have."""
        with self._reading():
            self._supply_grid(shown)
            row = self._connection.execute(
                "SELECT start, position, trials FROM grid WHERE suite = ? AND start <= ? "
                "ORDER BY start DESC LIMIT 1",
                [suite, index],
            ).fetchone()
            if row is None:
                return None
            start, position, keys = row
            entries = dict(enumerate(self._of_case(suite, shown.info, position, keys), start))
        return trial_detail(index, self.trial(suite, entries[index])) if index in entries else None

    def _shown(self, suite: int, info: SuiteInfo) -> ShownSuite:
        if self._one("SELECT count(*) FROM sqlite_master WHERE name = 'digests'"):
            # A digest that is absent or unreadable can be worked out again.
            with suppress(ValueError, MsgspecError):
                text = self._one("SELECT digest FROM digests WHERE suite = ?", suite)
                return ShownSuite(info, _decode(text, SuiteDigest))
        report, entries = self.read_suite(suite, info, self.suites()[suite][1], self.header().id)
        digest = digest_of(report, tags=stored_tags(self._connection, suite))
        return ShownSuite(info, digest, list(grid_rows(suite, report, entries)))

    def _supply_grid(self, shown: ShownSuite) -> None:
        """A temporary table hides the file's own, and is no part of the file."""
        self._connection.execute("PRAGMA temp_store = MEMORY")
        if shown.grid is not None:
            self._connection.execute(f"CREATE TEMP TABLE grid {GRID_COLUMNS}")
            insert = "INSERT INTO temp.grid VALUES (?, ?, ?, ?, ?, ?)"
            self._connection.executemany(insert, shown.grid)

    def _case(self, suite: int, info: SuiteInfo, start: int, position: int, keys: str) -> Fields:
        tags = self._of_cases("content", suite, position, CaseContent).tags
        entries = enumerate(self._of_case(suite, info, position, keys), start)
        trials = [trial_row(index, outcome, tags) for index, (_, _, outcome) in entries]
        first = trials[0]
        return {"case": first["case"], "tags": tags, "split": first["split"], "trials": trials}

    def _of_case(self, suite: int, info: SuiteInfo, position: int, keys: str) -> Iterator[Entry]:
        for key in _decode(keys, list[TrialKey]):
            if isinstance(key, int):
                text = self._one("SELECT outcome FROM trials WHERE id = ?", key)
                yield position, key, _decode(text, Outcome)
            else:
                plan = self._of_cases("plan", suite, position, CasePlan)
                yield position, None, lost_trial(plan, info.variants[key[0]], key[1], info)

    def _of_cases(self, column: str, suite: int, position: int, shape: type[T]) -> T:
        query = f"SELECT {column} FROM cases WHERE suite = ? AND position = ?"
        return _decode(self._one(query, suite, position), shape)


def _searcher(text: str) -> Callable[[str], bool]:
    """Tells whether JSON has `text` in a value. SQLite's LIKE knows the case of ASCII only."""
    wanted = text.lower()
    as_stored = jsondata.encode(wanted)[1:-1].decode()

    def within(value: Any) -> bool:
        if isinstance(value, dict):
            return any(within(item) for key, item in value.items() if key not in _UNSAID)
        if isinstance(value, list):
            return any(map(within, value))
        return value is not None and wanted in str(value).lower()

    # Most rows are ruled out unparsed. An escape could hide the text from that first look.
    return lambda data: (
        (as_stored in data.lower() or "\\u" in data) and within(jsondata.parse(data))
    )


def _decode(text: Any, shape: type[T]) -> T:
    return jsondata.decode_exact(str(text).encode(), shape)
