"""The evidence rule.

A gate is evaluated twice, with missing evidence at its worst and at its best. It passes if it
passes at worst, fails if it fails at best, and is otherwise not run, as is a gate with nothing to
measure.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from math import fsum, isfinite

from trialrun.core.results import GateResult, ScoreResult, Status, Verdict

# One figure at its worst and at its best. They differ exactly where evidence is missing.
Reading = tuple[float, float]

# Forgives the rounding of floats, as in 0.1 + 0.7 against 0.8, and nothing else.
ROUNDING = 1e-12


def rule(passes_at_worst: bool, passes_at_best: bool, *, measured: bool = True) -> Verdict:
    if not passes_at_best:
        return "fail"
    return "pass" if passes_at_worst and measured else "not_run"


def passed(status: Status) -> Reading:
    """A status as a reading, in which a pass counts 1."""
    return _PASSED[status]


def failures(status: Status) -> Reading:
    """A status as a reading, in which a failure counts 1."""
    return _FAILURES[status]


def value(score: ScoreResult) -> Reading:
    return (0.0, 1.0) if score.value is None else (score.value, score.value)


_PASSED = {"pass": (1.0, 1.0), "fail": (0.0, 0.0), "error": (0.0, 1.0)}
_FAILURES = {"pass": (0.0, 0.0), "fail": (1.0, 1.0), "error": (1.0, 0.0)}


def mean(figures: Sequence[float]) -> float:
    return fsum(figures) / len(figures)


def fold(readings: Sequence[Reading], summary: Callable[[Sequence[float]], float]) -> Reading:
    """Several readings as one. `summary` must never fall when one of its figures rises."""
    return summary([worst for worst, _ in readings]), summary([best for _, best in readings])


@dataclass(frozen=True)
class Bar:
    """A limit on a summary of readings, and the words to report it in."""

    name: str
    limit: float
    summary: Callable[[Sequence[float]], float]
    figure: str
    items: str
    _: KW_ONLY
    at_least: bool
    unit: str = ""

    def decide(self, readings: Iterable[Reading]) -> GateResult:
        found = list(readings)
        if not found:
            reason = f"nothing to measure: there are no {self.items}"
            return GateResult(name=self.name, status="not_run", threshold=self.limit, reason=reason)
        worst, best = fold(found, self.summary)
        missing = sum(low != high for low, high in found)
        # A reading that spans less than the whole scale rests on some evidence.
        measured = any(low == high or 0 < abs(high - low) < 1 for low, high in found)
        status = rule(self._meets(worst), self._meets(best), measured=measured)
        actual = best if status == "fail" else worst
        return GateResult(
            name=self.name,
            status=status,
            actual=actual if isfinite(actual) else None,
            threshold=self.limit,
            reason=self._explain(status, actual, missing, len(found)),
            details={"missing": missing} if missing else {},
        )

    def _meets(self, figure: float) -> bool:
        if self.at_least:
            return figure >= self.limit - ROUNDING
        return figure <= self.limit + ROUNDING

    def _explain(self, status: Verdict, actual: float, missing: int, total: int) -> str:
        gap = f"evidence is missing for {missing:,} of {total:,} {self.items}"
        bar = f"{'at least' if self.at_least else 'at most'} {self.limit:g}{self.unit}"
        if status == "not_run":
            return f"{gap}, so the {self.figure} cannot be shown to be {bar}"
        if status == "pass" and not missing:
            return ""
        # Enough digits that a near miss does not look like the limit itself.
        shown = next((s for d in (3, 6) if float(s := f"{actual:.{d}g}") != self.limit), actual)
        stated = f"the {self.figure} is {float(shown):g}{self.unit}"
        if status == "pass":
            return f"{stated} at worst; {gap}"
        return f"{stated}{' at best' if missing else ''}, and must be {bar}"
