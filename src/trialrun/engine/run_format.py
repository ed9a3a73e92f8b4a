"""The run file: one SQLite database a run. Its JSON columns may gain fields, and never lose any.

The plan is stored before the first trial, so a run that was killed still knows what it lacks.
"""

from typing import Any

from msgspec import Struct

from trialrun.core.baseline import Comparison
from trialrun.core.results import GateResult, Reference, TrialError

FORMAT = 1
APPLICATION_ID = 0x54524C52  # "TRLR"
SUFFIX = ".sqlite"

# One row for each case that is not sealed. `start` is its first trial's place in the suite, and
# `trials` is a list of `TrialKey`. `urgency` is 0 if it broke, 2 if all passed, and else 1.
GRID_COLUMNS = """(
    suite INTEGER NOT NULL,
    start INTEGER NOT NULL,
    position INTEGER NOT NULL,
    urgency INTEGER NOT NULL,
    statuses TEXT NOT NULL,
    trials TEXT NOT NULL,
    PRIMARY KEY (suite, start)
) WITHOUT ROWID"""
GridRow = tuple[int, int, int, int, str, str]
# A row of `trials`, or else the variant's number and the repeat of a trial that never ran.
TrialKey = int | tuple[int, int]

TABLES = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE run (header TEXT NOT NULL);
CREATE TABLE suites (suite INTEGER PRIMARY KEY, info TEXT NOT NULL, result TEXT);
CREATE TABLE cases (
    suite INTEGER NOT NULL,
    position INTEGER NOT NULL,
    plan TEXT NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (suite, position)
);
-- Where a trial has several rows, the last one counts.
CREATE TABLE trials (
    id INTEGER PRIMARY KEY,
    suite INTEGER NOT NULL,
    position INTEGER NOT NULL,
    status TEXT NOT NULL,
    outcome TEXT NOT NULL,
    transcript TEXT NOT NULL
);
-- These two are written when a suite finishes, and can be worked out from the others.
CREATE TABLE digests (suite INTEGER PRIMARY KEY, digest TEXT NOT NULL);
CREATE TABLE grid {GRID_COLUMNS};
"""

NEVER_RAN = TrialError("timeout", "the run was stopped before this trial finished")


class Selection(Struct, omit_defaults=True):
    keyword: str | None = None
    tags: list[str] = []
    splits: list[str] = []
    variants: list[str] = []
    names: list[str] = []


class Header(Struct, omit_defaults=True):
    id: str
    started_at: str
    version: str
    selection: Selection
    finished_at: str | None = None
    duration_s: float | None = None
    rescored_from: str | None = None


class SuiteResult(Struct):
    gates: list[GateResult]
    comparisons: list[Comparison] = []


class CasePlan(Struct, omit_defaults=True):
    name: str
    repeats: dict[str, list[int]]
    split: str | None = None
    hash: str = ""


class CaseContent(Struct, omit_defaults=True):
    input: Any = None
    expected: Any = None
    tags: tuple[str, ...] = ()
    location: str | None = None
    vars: dict[str, Any] = {}
    command: Any = None
    # By variant.
    baselines: dict[str, Reference] = {}
