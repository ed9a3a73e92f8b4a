"""Holds a scorecard against its floors and its baseline, under the evidence rule.

It passes only if every query has a result, and some rule could have failed.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from trialrun.core.errors import ConfigError
from trialrun.core.gate import Gate
from trialrun.core.report import Report
from trialrun.core.results import GateResult, Verdict, combine
from trialrun.core.values.text import shorten
from trialrun.gates.evidence import ROUNDING, rule
from trialrun.retrieval.config import Baseline, Config
from trialrun.retrieval.scorecard import GROUPS, NEGATIVES, Metric, Row, Scorecard, mean_of

QUERIES_NAMED = 10

# The reports' plain words, by kind of rule.
_FAILED = {
    NEGATIVES: "search returned documents that it must not return",
    "floor": "search results are below the quality that is required",
    "regression": "search results are worse than the baseline's",
}
_UNCHECKED = "the queries were scored, but not judged. Add --check for a verdict."
_NO_BASELINE = "the baseline lacks a figure that is gated. Write it again with --update-baseline."
_TOOTHLESS = "no search result could fail this gate. Add a floor, or lower the tolerance."


@dataclass(frozen=True, slots=True)
class Decision:
    """One result for each rule, in the order in which they are reported."""

    results: Sequence[GateResult]

    @property
    def verdict(self) -> Verdict:
        return combine(result.status for result in self.results)

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    def __bool__(self) -> bool:
        return self.passed


@dataclass(frozen=True)
class RetrievalGate(Gate):
    """Without a baseline nothing was asked about quality, so the run has no verdict."""

    scorecard_of: Callable[[Report], Scorecard]
    baseline: Baseline | None
    config: Config

    def evaluate(self, report: Report) -> list[GateResult]:
        scorecard = self.scorecard_of(report)
        if self.baseline is None:
            reason = "not judged. Add --check for a verdict"
            unasked = _undecided("check", "quality", reason, _UNCHECKED)
            return [*_missing_results(scorecard), unasked]
        return list(check(scorecard, self.baseline, self.config).results)


def check(scorecard: Scorecard, baseline: Baseline, config: Config | None = None) -> Decision:
    """With no floors, every overall metric is held against the baseline."""
    if not all(isinstance(metric, Metric) for metric in baseline):
        raise ConfigError("this is no baseline. Read the baseline's file with load_baseline.")
    config = config or Config()
    results = [] if scorecard.is_trec else [_negatives(scorecard.rows, config.negative_limit)]
    can_fail = sum(map(_most_violations, scorecard.rows)) > config.negative_limit
    for metric in _gated(scorecard, baseline, config):
        floor, before = config.floors.get(metric), baseline.get(metric)
        if not (rows := scorecard.rows_in(metric)):
            results.append(_lacking(metric, floor or 0.0))
            can_fail = True
            continue
        if floor is not None:
            results.append(_hold("floor", metric, rows, f"floor {floor:.6f}", floor))
            can_fail |= floor > 0
        if before is None:
            reason = "the baseline lacks it. Write it again with --update-baseline"
            results.append(_undecided("regression", str(metric), reason, _NO_BASELINE))
        else:
            least = before - config.tolerance
            results.append(_hold("regression", metric, rows, f"baseline {before:.6f}", least))
            can_fail |= least > ROUNDING
    if not can_fail:
        reason = "no result could fail it. Add a floor, or lower the tolerance"
        results.append(_undecided("check", "gate", reason, _TOOTHLESS))
    for result in results:
        if result.status == "not_run":
            result.details.setdefault("headline", _broke(scorecard.rows))
    return Decision([*results, *_missing_results(scorecard)])


def _gated(scorecard: Scorecard, baseline: Baseline, config: Config) -> list[Metric]:
    shown = {Metric("overall", "", name) for name in scorecard.metrics["overall"]}
    held = {metric for metric in (*shown, *baseline) if metric.scope == "overall"}
    scopes, names = ("overall", *GROUPS), scorecard.names

    def place(metric: Metric) -> tuple[int, str, int, str]:
        rank = names.index(metric.name) if metric.name in names else len(names)
        return scopes.index(metric.scope), metric.group, rank, metric.name

    return sorted((m for m in config.floors or held if m.name != NEGATIVES), key=place)


def _most_violations(row: Row) -> int:
    return min(len(row.query.must_not_return), 5) if row.query else 0


def _negatives(rows: Sequence[Row], limit: int) -> GateResult:
    best = sum(len(row.violations) for row in rows)
    worst = best + sum(_most_violations(row) for row in rows if row.error is not None)
    status = rule(worst <= limit, best <= limit)
    current = f"from {best} to {worst}" if status == "not_run" else str(best)
    causes = [
        f"{_title(row)} returned {', '.join(row.violations)} in the top 5"
        for row in rows
        if row.violations
    ]
    reason = f"limit {limit}, current {current}"
    actual = best if status == "fail" else worst
    return _result(NEGATIVES, f"overall.{NEGATIVES}", status, reason, causes, (actual, limit))


def _hold(kind: str, metric: Metric, rows: Sequence[Row], bar: str, least: float) -> GateResult:
    worst, best = mean_of(rows, metric.name)
    measured = any(row.error is None for row in rows)
    status = rule(worst >= least - ROUNDING, best >= least - ROUNDING, measured=measured)
    actual = best if status == "fail" else worst
    current = f"from {worst:.6f} to {best:.6f}" if status == "not_run" else f"{actual:.6f}"
    causes = _shortfalls(rows, metric.name) if status == "fail" else []
    return _result(kind, str(metric), status, f"{bar}, current {current}", causes, (actual, least))


def _broke(rows: Sequence[Row]) -> str:
    broken = sum(row.error is not None for row in rows)
    total = "1 query" if len(rows) == 1 else f"{len(rows):,} queries"
    return f"the retriever broke on {broken:,} of {total}. Correct that and run again."


def _shortfalls(rows: Sequence[Row], name: str) -> list[str]:
    """The queries furthest from a perfect score, since a baseline keeps no query's figures."""
    gaps = [(row.values[name] - row.best.get(name, 1.0), row) for row in rows if row.error is None]
    short = sorted((pair for pair in gaps if pair[0] < -ROUNDING), key=lambda pair: pair[0])
    return [f"{_title(row)} scored {row.values[name]:.3f}{_contrast(row)}" for _, row in short]


def _title(row: Row) -> str:
    return f'{row.id} "{shorten(row.query.query, 80)}"' if row.query else row.id


def _contrast(row: Row) -> str:
    if row.query is None:
        return ""
    wanted, got = ", ".join(row.query.wanted), ", ".join(row.returned[:5])
    return f": wanted {shorten(wanted)}; got {shorten(got) or 'nothing'}"


def _lacking(metric: Metric, floor: float) -> GateResult:
    reason, causes = f"floor {floor:.6f}, current 0.000000", ["no query counts toward this metric"]
    words = "a floor is set for something that no query measures. Add a query, or drop the floor."
    return _result("floor", str(metric), "fail", reason, causes, (0.0, floor), words)


def _missing_results(scorecard: Scorecard) -> Iterator[GateResult]:
    if errors := scorecard.errors:
        reason = f"{len(errors):,} of {len(scorecard.rows):,} have no result"
        yield _undecided("retriever", "queries", reason, _broke(scorecard.rows))


def _undecided(kind: str, subject: str, reason: str, words: str) -> GateResult:
    return _result(kind, subject, "not_run", reason, [], (None, None), words)


def _result(
    kind: str,
    subject: str,
    status: Verdict,
    reason: str,
    causes: Sequence[str],
    figures: tuple[float | None, float | None],
    words: str = "",
) -> GateResult:
    if status == "fail" and not words:
        words = f"{_FAILED[kind]}. Fix it before merging."
    named = list(causes[:QUERIES_NAMED])
    if len(causes) > QUERIES_NAMED:
        named.append(f"and {len(causes) - QUERIES_NAMED:,} more")
    return GateResult(
        name=f"[{kind}] {subject}",
        status=status,
        actual=figures[0],
        threshold=figures[1],
        reason=reason,
        details={"metric": subject, "queries": named if status == "fail" else []}
        | ({"headline": words} if words else {}),
    )
