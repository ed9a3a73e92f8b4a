"""Gates made of other gates or of a user's function, and those that every suite has unasked."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import get_args

from msgspec import structs

from trialrun.core.code import code_name
from trialrun.core.errors import ConfigError, describe_exception
from trialrun.core.gate import Gate
from trialrun.core.report import Report
from trialrun.core.results import GateResult, Verdict, combine
from trialrun.core.values import jsondata
from trialrun.core.values.text import count, shorten
from trialrun.gates import policies
from trialrun.gates.evidence import rule


@dataclass(frozen=True)
class AllOf(Gate):
    gates: tuple[Gate, ...]

    def __post_init__(self) -> None:
        if not self.gates or not all(isinstance(gate, Gate) for gate in self.gates):
            raise ConfigError(
                "all_of and any_of take one or more gates, such as gate.pass_rate(0.9). "
                "Wrap a function in gate.custom."
            )

    def evaluate(self, report: Report) -> list[GateResult]:
        return [result for gate in self.gates for result in gate.evaluate(report)]

    def walk(self) -> Iterator[Gate]:
        for gate in self.gates:
            yield from gate.walk()

    def parts(self) -> Iterator[Gate]:
        for gate in self.gates:
            yield from gate.parts()


@dataclass(frozen=True)
class AnyOf(AllOf):
    def evaluate(self, report: Report) -> list[GateResult]:
        branches = [gate.evaluate(report) for gate in self.gates]
        verdicts = {combine(result.status for result in branch) for branch in branches}
        status = rule("pass" in verdicts, verdicts != {"fail"})
        parts = [result for branch in branches for result in branch]
        reasons = [f"{part.name}: {part.reason}" for part in parts if part.status != "pass"]
        return [
            GateResult(
                name=f"anyOf({', '.join(part.name for part in parts)})",
                status=status,
                reason="" if status == "pass" else "; ".join(reasons),
                details={"gates": [jsondata.plain(part) for part in parts]},
            )
        ]

    def walk(self) -> Iterator[Gate]:
        # A branch need not hold, so it cannot stand in for a gate that must.
        yield self


def all_of(*gates: Gate) -> Gate:
    """Every gate passes. Each is reported by itself."""
    return AllOf(gates)


def any_of(*gates: Gate) -> Gate:
    """At least one gate passes."""
    return AnyOf(gates)


@dataclass(frozen=True)
class Custom(Gate):
    function: Callable[[Report], object]
    name: str

    def evaluate(self, report: Report) -> list[GateResult]:
        status, reason = self._decide(report)
        return [GateResult(name=self.name, status=status, reason=reason)]

    def _decide(self, report: Report) -> tuple[Verdict, str]:
        missing = sum(
            trial.error is not None or any(score.status == "error" for score in trial.scores)
            for trial in report.outcomes
        )
        if missing:
            return "not_run", f"evidence is missing for {count(missing, 'trial')}"
        if not report.outcomes:
            return "not_run", "nothing to measure: there are no trials"
        try:
            answer = self.function(report)
        except (Exception, SystemExit) as error:
            return "not_run", f"the gate raised {describe_exception(error)}"
        reason = ""
        if isinstance(answer, tuple) and len(answer) == 2:
            answer, reason = answer[0], str(answer[1])
        if isinstance(answer := jsondata.plain(answer), bool):
            return ("pass", reason) if answer else ("fail", reason or "the gate returned False")
        if answer in get_args(Verdict):
            return answer, reason
        returned = shorten(repr(answer), 80)
        return "not_run", f"the gate returned {returned}. Return a bool, or (bool, reason)"


def custom(function: Callable[[Report], object], *, name: str | None = None) -> Gate:
    """`function(report)` returns a bool or `(bool, reason)`. It needs all the evidence."""
    if not callable(function):
        raise ConfigError("gate.custom takes a function of the report.")
    return Custom(function, name or code_name(function).replace("<lambda>", "custom"))


def informational() -> Gate:
    """No bar, but not run when evidence is missing."""
    return Custom(_no_bar, "informational")


def _no_bar(report: Report) -> bool:
    return True


_FOR_KIND = {
    "schema": policies.schema_failures_max,
    "pii": policies.pii_failures_max,
    "keywords": policies.keyword_failures_max,
}


def evaluate(gate: Gate, report: Report, variant: str) -> list[GateResult]:
    """One variant's results: the suite's gate, then those implied by its checks."""
    present = {(score.kind, score.critical) for trial in report.outcomes for score in trial.scores}
    stated = {part.bar.name for part in gate.walk() if isinstance(part, policies.Limit)}
    implied = [make() for kind, make in _FOR_KIND.items() if any(kind == k for k, _ in present)]
    if any(is_critical for _, is_critical in present):
        implied.append(policies.critical())
    results = gate.evaluate(report)
    results += [r for g in implied for r in g.evaluate(report) if r.name not in stated]
    return [structs.replace(result, variant=variant) for result in results]
