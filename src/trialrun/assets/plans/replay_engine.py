"""Replays fixtures under a policy. No verdict is no pass, and order changes nothing.

A sealed mode keeps only what a later comparison needs, under opaque names, and gives totals.
"""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import fsum
from typing import Any

from msgspec import Struct

from trialrun.core.case import require_type
from trialrun.core.errors import ConfigError, describe_exception
from trialrun.core.results import Status, Verdict
from trialrun.core.score import require_share
from trialrun.core.sealing import SEALED_SPLITS, sealed_name
from trialrun.core.values import jsondata
from trialrun.core.values.text import shorten, suggest
from trialrun.gates.evidence import ROUNDING, rule
from trialrun.inputs.atomic import write_or_refuse
from trialrun.inputs.own_formats import parse_own_format
from trialrun.inputs.text import read_text

REPLAY_MODES = ("repair", "holdout", "fresh", "candidate-sealed", "new-sealed")
FORMAT = 1

Fixture = Mapping[str, Any]


class FixtureResult(Struct, frozen=True):
    """The status `error` is incomplete: the fixture has no verdict."""

    id: str
    status: Status
    score: float | None = None
    reason: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class ReplayComparison:
    """Changes are `(before, after)`, by id. For a sealed mode, only the totals are filled in."""

    totals: dict[str, int]
    score_change: float
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    pass_changes: dict[str, tuple[Status, Status]] = field(default_factory=dict)
    score_changes: dict[str, tuple[float | None, float | None]] = field(default_factory=dict)
    regressions: dict[str, str] = field(default_factory=dict)


class _Record(Struct, kw_only=True):
    format: int
    mode: str
    time: str
    input_hash: str
    verdict: Verdict
    summary: dict[str, int]
    results: list[FixtureResult]
    regressions: dict[str, str]


class Replay:
    """`results` are in order of id. For a sealed mode, they and `regressions` are empty."""

    def __init__(self, record: _Record) -> None:
        self._record = record
        self.mode, self.time, self.input_hash = record.mode, record.time, record.input_hash
        self.verdict, self.summary = record.verdict, record.summary
        self.results = [] if record.mode in SEALED_SPLITS else record.results
        self.regressions = record.regressions

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        return f"<Replay {self.mode}: {self.verdict}, {self.summary}>"

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Replay":
        text, remedy = read_text(path), "Replay its fixtures again."
        return cls(parse_own_format(text, os.fspath(path), _Record, FORMAT, "replay", remedy))

    def compare(self, previous: "Replay", *, tolerance: float = 0.05) -> ReplayComparison:
        require_share(tolerance, "tolerance")
        return _compare(self.mode, previous, self._record.results, tolerance)


def replay(
    mode: str,
    policy: Any,
    fixtures: Iterable[Fixture],
    *,
    evaluate: Callable[[Fixture, Any], object] | None = None,
    previous: Replay | None = None,
    tolerance: float = 0.05,
    store: str | os.PathLike[str] | None = None,
    logger: logging.Logger | None = None,
) -> Replay:
    """`evaluate(fixture, policy)` gives a bool or `{pass, score}`; without it, the fixture does."""
    if mode not in REPLAY_MODES:
        raise ConfigError(f"there is no replay mode '{mode}'. {suggest(str(mode), REPLAY_MODES)}")
    require_share(tolerance, "tolerance")
    by_id = _by_id(fixtures)
    inputs = json.dumps(jsondata.plain([mode, policy, by_id]), sort_keys=True)
    results = [_result(name, fixture, policy, evaluate) for name, fixture in by_id.items()]
    if mode in SEALED_SPLITS:
        results = [FixtureResult(sealed_name(one.id), one.status, one.score) for one in results]
    changes = ReplayComparison(totals={}, score_change=0)
    if previous is not None:
        changes = _compare(mode, previous, results, tolerance)
    statuses = [result.status for result in results]
    summary = {
        "total": len(results),
        "passed": statuses.count("pass"),
        "failed": statuses.count("fail"),
        "incomplete": statuses.count("error"),
        "regressions": changes.totals.get("regressions", 0),
    }
    at_best = not summary["failed"] and not summary["regressions"]
    at_worst = not summary["incomplete"] and not changes.totals.get("scores_lost")
    record = _Record(
        format=FORMAT,
        mode=mode,
        time=datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        input_hash=f"sha256:{hashlib.sha256(inputs.encode()).hexdigest()}",
        verdict=rule(at_worst, at_best, measured=bool(results)),
        summary=summary,
        results=results,
        regressions=changes.regressions,
    )
    if store is not None:
        complaint = "the replay cannot be stored: {}. Name a file that you can write."
        text = json.dumps(jsondata.plain(record), indent=2) + "\n"
        write_or_refuse(os.fspath(store), text, complaint)
    if logger is not None:
        logger.info("replay %s: %s %s", mode, record.verdict, summary)
    return Replay(record)


def _by_id(fixtures: Iterable[Fixture]) -> dict[str, Fixture]:
    """Problems give a fixture's position, since its id may be sealed."""
    found: dict[str, Fixture] = {}
    for place, fixture in enumerate(fixtures, 1):
        name = fixture.get("id") if isinstance(fixture, Mapping) else None
        if type(name) not in (str, int) or name == "":
            raise ConfigError(f"fixture {place} has no 'id'. Runs compare by id, so give it one.")
        if str(name) in found:
            raise ConfigError(f"fixture {place} has the id of an earlier one. Rename it.")
        found[str(name)] = fixture
    return dict(sorted(found.items()))


def _result(
    name: str, fixture: Fixture, policy: Any, evaluate: Callable[[Fixture, Any], object] | None
) -> FixtureResult:
    try:
        answer = jsondata.plain(fixture if evaluate is None else evaluate(fixture, policy))
    except (Exception, SystemExit) as error:
        return FixtureResult(name, "error", reason=f"evaluate raised {describe_exception(error)}")
    fields = answer if isinstance(answer, dict) else {"pass": answer}
    if evaluate is None and isinstance(expected := fields.get("expected"), dict):
        fields = expected | {key: value for key, value in fields.items() if value is not None}
    held, score = fields.get("pass"), fields.get("score")
    if score is not None and not (type(score) in (int, float) and abs(score) < 1e300):
        reason = f"the score is {shorten(repr(score), 60)}, which is not a number"
        return FixtureResult(name, "fail" if held is False else "error", reason=reason)
    if not isinstance(held, bool):
        return FixtureResult(name, "error", score, "there is no verdict: 'pass' is not a bool")
    return FixtureResult(name, "pass" if held else "fail", score, str(fields.get("reason") or ""))


def _compare(
    mode: str, previous: Replay, results: list[FixtureResult], tolerance: float
) -> ReplayComparison:
    require_type(previous, Replay, "previous", "a Replay, such as Replay.load(path)")
    if previous.mode != mode:
        raise ConfigError(f"the previous replay is of {previous.mode}. Give one of {mode}.")
    before, now = ({one.id: one for one in side} for side in (previous._record.results, results))
    pairs = {name: (before[name], now[name]) for name in sorted(before.keys() & now.keys())}
    scored = [(a.score, b.score) for a, b in pairs.values() if a.score is not None]
    parts: dict[str, Any] = {
        "added": sorted(now.keys() - before.keys()),
        "removed": sorted(before.keys() - now.keys()),
        "pass_changes": {
            n: (a.status, b.status) for n, (a, b) in pairs.items() if a.status != b.status
        },
        "score_changes": {
            n: (a.score, b.score) for n, (a, b) in pairs.items() if a.score != b.score
        },
        "regressions": {
            n: why for n, (a, b) in pairs.items() if (why := _regression(a, b, tolerance))
        },
    }
    lost = sum(new is None for _, new in scored)
    return ReplayComparison(
        totals={name: len(part) for name, part in parts.items()} | {"scores_lost": lost},
        score_change=fsum(new - old for old, new in scored if new is not None),
        **({} if mode in SEALED_SPLITS else parts),
    )


def _regression(old: FixtureResult, new: FixtureResult, tolerance: float) -> str | None:
    if (old.status, new.status) == ("pass", "fail"):
        return "it passed, and now fails"
    if old.score is None or new.score is None:
        return None
    if old.score - new.score > (tolerance + ROUNDING) * abs(old.score):
        return f"its score fell from {old.score:g} to {new.score:g}"
    return None
