"""The gates that hold one figure to a limit. Each only says what to read; `Bar` decides."""

import builtins
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import fsum, inf
from typing import get_args

from trialrun.core.errors import ConfigError
from trialrun.core.gate import Gate
from trialrun.core.report import Report
from trialrun.core.results import Evidence, GateResult, Outcome, ScoreResult
from trialrun.core.score import ScoreKind, require_amount, require_share
from trialrun.core.values.text import count
from trialrun.gates import evidence as read
from trialrun.gates.evidence import Bar, Reading
from trialrun.measures.grouping import grouped
from trialrun.measures.repeats import pass_hat_k

Outcomes = Sequence[Outcome]

_PROBABILISTIC: tuple[ScoreKind, ...] = ("judge", "drift")
_DETERMINISTIC = tuple(kind for kind in get_args(ScoreKind) if kind not in _PROBABILISTIC)


@dataclass(frozen=True)
class Limit(Gate):
    """`culprits` names the cases behind a failure, where the figure alone would not."""

    bar: Bar
    readings: Callable[[Outcomes], Iterable[Reading]]
    culprits: Callable[[Outcomes], Iterable[str]] | None = None
    # Re-runs of suspect cases would bias a rate or a mean, but they count toward a total.
    counts_extra: bool = False
    repeats_needed: int = 1

    def evaluate(self, report: Report) -> list[GateResult]:
        outcomes = report.outcomes if self.counts_extra else _unbiased(report.outcomes)
        result = self.bar.decide(self.readings(outcomes))
        if result.status == "fail" and self.culprits:
            names = list(dict.fromkeys(self.culprits(outcomes)))
            more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
            result.reason += f" (in {', '.join(names[:3])}{more})"
        return [result]


def _unbiased(outcomes: Outcomes) -> Outcomes:
    return [trial for trial in outcomes if not trial.extra]


def _at_least(name: str, limit: float, figure: str, items: str, *, lowest: bool = False) -> Bar:
    require_share(limit, name)
    summary: Callable[[Sequence[float]], float] = min if lowest else read.mean
    return Bar(name, limit, summary, figure, items, at_least=True)


def _scores(outcomes: Outcomes, kinds: Sequence[ScoreKind]) -> Iterable[ScoreResult]:
    return (score for trial in outcomes for score in trial.scores if score.kind in kinds)


def _by_case(outcomes: Outcomes) -> dict[str, list[Outcome]]:
    return grouped((trial.case, trial) for trial in outcomes)


def trial_score(trial: Outcome) -> Reading:
    """The mean of a trial's scores. An unfinished answer scores 0, whatever else it passed."""
    checks = [read.value(score) for score in trial.scores if score.kind != "finish"]
    finish = [read.value(score) for score in trial.scores if score.kind == "finish"]
    return read.fold([read.fold(checks or [(0.0, 1.0)], read.mean), *finish], min)


def pass_rate(min: float = 1.0) -> Gate:
    """At least a share `min` of trials pass."""
    bar = _at_least("passRateMin", min, "pass rate", "trials")
    return Limit(bar, lambda outcomes: (read.passed(trial.status) for trial in outcomes))


def mean(min: float) -> Gate:
    """The mean over trials, of each trial's mean score, is at least `min`."""
    bar = _at_least("meanScoreMin", min, "mean score", "trials")
    return Limit(bar, lambda outcomes: map(trial_score, outcomes))


def every_case(min: float) -> Gate:
    """Each case's mean score is at least `min`."""

    def case_scores(outcomes: Outcomes) -> dict[str, Reading]:
        return {
            name: read.fold([trial_score(trial) for trial in trials], read.mean)
            for name, trials in _by_case(outcomes).items()
        }

    def too_low(outcomes: Outcomes) -> Iterable[str]:
        return (n for n, (_, best) in case_scores(outcomes).items() if best < min - read.ROUNDING)

    bar = _at_least("everyCase", min, "lowest mean score of a case", "cases", lowest=True)
    return Limit(bar, lambda outcomes: case_scores(outcomes).values(), too_low)


def pass_hat_k_min(k: int, min: float) -> Gate:
    """The chance that k tries at a case all pass is at least `min`. It needs k repeats."""
    require_amount(k, "k", whole=True, least=1)

    def reading(trials: list[Outcome]) -> Reading:
        # Repeats that were never run are missing evidence like any other.
        unrun = max(k - len(trials), 0)
        worst, best = read.fold([read.passed(trial.status) for trial in trials], sum)
        total = len(trials) + unrun
        return pass_hat_k(int(worst), total, k), pass_hat_k(int(best) + unrun, total, k)

    bar = _at_least("passHatKMin", min, f"pass^{k}", f"cases (each needs {count(k, 'repeat')})")
    return Limit(bar, lambda outcomes: map(reading, _by_case(outcomes).values()), repeats_needed=k)


def deterministic_pass_rate(min: float) -> Gate:
    """At least a share `min` of the scores that need no model pass."""
    return _score_pass_rate("deterministic", min, _DETERMINISTIC)


def probabilistic_pass_rate(min: float) -> Gate:
    """At least a share `min` of judge and drift scores pass."""
    return _score_pass_rate("probabilistic", min, _PROBABILISTIC)


def drift_pass_rate(min: float) -> Gate:
    return _score_pass_rate("drift", min, ["drift"])


def _score_pass_rate(word: str, limit: float, kinds: Sequence[ScoreKind]) -> Gate:
    bar = _at_least(f"{word}PassRate", limit, f"pass rate of {word} checks", f"{word} scores")
    return Limit(bar, lambda outcomes: (read.passed(s.status) for s in _scores(outcomes, kinds)))


def judge_avg_min(min: float) -> Gate:
    """The mean of the judges' scores is at least `min`."""
    bar = _at_least("judgeAvgMin", min, "mean judge score", "judge scores")
    return Limit(bar, lambda outcomes: map(read.value, _scores(outcomes, ["judge"])))


def drift_score_max(max: float) -> Gate:
    """No answer drifts further than `max` from its baseline."""
    require_share(max, "driftScoreMax")

    def drifts(outcomes: Outcomes) -> Iterable[Reading]:
        likeness = map(read.value, _scores(outcomes, ["drift"]))
        return ((1 - worst, 1 - best) for worst, best in likeness)

    bar = Bar("driftScoreMax", max, builtins.max, "worst drift", "drift scores", at_least=False)
    return Limit(bar, drifts, counts_extra=True)


def cost_max_usd(max: float) -> Gate:
    """The trials cost at most `max` in all, judges included."""
    require_amount(max, "costMaxUsd")

    def cost(trial: Outcome) -> Reading:
        return (inf, trial.known_cost_usd) if trial.cost_usd is None else (trial.cost_usd,) * 2

    bar = Bar("costMaxUsd", max, fsum, "cost", "trials", at_least=False, unit=" USD")
    return Limit(bar, lambda outcomes: map(cost, outcomes), counts_extra=True)


def latency_max_ms(max: float) -> Gate:
    """The mean latency is at most `max`."""
    require_amount(max, "latencyMaxMs")

    def latency(trial: Outcome) -> Reading:
        return (inf, 0.0) if trial.latency_ms is None else (trial.latency_ms,) * 2

    bar = Bar("latencyMaxMs", max, read.mean, "mean latency", "trials", at_least=False, unit=" ms")
    return Limit(bar, lambda outcomes: map(latency, outcomes))


def schema_failures_max(max: int = 0) -> Gate:
    """At most `max` JSON and JSON Schema checks fail."""
    return _failures_max("schemaFailuresMax", max, "schema", lambda s: s.kind == "schema")


def pii_failures_max(max: int = 0) -> Gate:
    """At most `max` PII checks fail."""
    return _failures_max("piiFailuresMax", max, "PII", lambda s: s.kind == "pii")


def keyword_failures_max(max: int = 0) -> Gate:
    """At most `max` keyword checks fail."""
    return _failures_max("keywordFailuresMax", max, "keyword", lambda s: s.kind == "keywords")


def critical() -> Gate:
    """No critical check fails."""
    return _failures_max("critical", 0, "critical", lambda s: s.critical)


def _failures_max(name: str, limit: int, word: str, counts: Callable[[ScoreResult], bool]) -> Gate:
    require_amount(limit, name, whole=True)

    def readings(outcomes: Outcomes) -> Iterable[Reading]:
        return (read.failures(s.status) for trial in outcomes for s in trial.scores if counts(s))

    def culprits(outcomes: Outcomes) -> Iterable[str]:
        return (t.case for t in outcomes for s in t.scores if s.status == "fail" and counts(s))

    bar = Bar(
        name, limit, fsum, f"number of failed {word} checks", f"{word} checks", at_least=False
    )
    return Limit(bar, readings, culprits, counts_extra=True)


@dataclass(frozen=True)
class PerScorer(Gate):
    def evaluate(self, report: Report) -> list[GateResult]:
        scores = (score for trial in _unbiased(report.outcomes) for score in trial.scores)
        groups = grouped(((score.scorer, score.threshold), read.value(score)) for score in scores)
        if not groups:
            return [_at_least("perScorer", 1.0, "mean", "scores").decide([])]
        return [
            _at_least(f"perScorer:{name}", bar, f"mean of {name}", "scores").decide(readings)
            for (name, bar), readings in groups.items()
        ]


def per_scorer() -> Gate:
    """Each scorer's mean reaches that scorer's own threshold."""
    return PerScorer()


@dataclass(frozen=True)
class EvidenceKinds(Gate):
    kinds: tuple[Evidence, ...]

    def evaluate(self, report: Report) -> list[GateResult]:
        others = [trial.evidence for trial in report.outcomes if trial.evidence not in self.kinds]
        reason = ""
        if others:
            reason = (
                f"only {' or '.join(self.kinds)} trials count, and {len(others):,} of "
                f"{len(report.outcomes):,} are {' or '.join(sorted(set(others)))}"
            )
        # A trial that does not count is missing, which is not the same as failed.
        status = read.rule(not others, True, measured=bool(report.outcomes))
        return [GateResult(name="evidence", status=status, reason=reason)]


def evidence(*kinds: Evidence) -> Gate:
    """Every trial is of one of these kinds: `live`, `replayed`, `scripted` or `logged`."""
    if not kinds or any(kind not in get_args(Evidence) for kind in kinds):
        known = ", ".join(get_args(Evidence))
        raise ConfigError(f"evidence is {list(kinds)}. Name one or more of: {known}.")
    return EvidenceKinds(kinds)
