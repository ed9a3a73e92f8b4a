"""Every gate runs, whatever the others did. One that raises or talks nonsense has not passed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, get_args

import msgspec

from trialrun.assets.plans.consumption import CONSUMPTION_GATES
from trialrun.core.errors import describe_exception
from trialrun.core.results import GateResult, Verdict, combine
from trialrun.core.values.text import shorten


@dataclass(frozen=True, slots=True, kw_only=True)
class GateReport:
    """`blocked_gates` are those that were not run."""

    overall: Verdict
    passed_gates: list[str]
    failed_gates: list[str]
    blocked_gates: list[str]
    results: list[GateResult]

    def __bool__(self) -> bool:
        # Otherwise `assert run_gates(plan)` would always hold.
        return self.overall == "pass"


def run_gates(
    plan: Any, gates: Iterable[Callable[[Any], object]] = CONSUMPTION_GATES
) -> GateReport:
    """Each gate takes `plan`, and returns a `GateResult`, a bool, `(bool, reason)` or a dict."""
    results = [_run(gate, plan) for gate in gates]

    def named(status: Verdict) -> list[str]:
        return [result.name for result in results if result.status == status]

    return GateReport(
        overall=combine(result.status for result in results),
        passed_gates=named("pass"),
        failed_gates=named("fail"),
        blocked_gates=named("not_run"),
        results=results,
    )


def _run(gate: Callable[[Any], object], plan: Any) -> GateResult:
    name = getattr(gate, "__name__", "custom").replace("<lambda>", "custom")
    try:
        answer = gate(plan)
    except (Exception, SystemExit) as error:
        reason = f"the gate raised {describe_exception(error)}"
        return GateResult(name=name, status="not_run", reason=reason)
    match answer:
        case GateResult(status=status) if status in get_args(Verdict):
            return answer
        case {"pass": bool() | None as verdict} if result := _from_dict(name, verdict, answer):
            return result
        case bool(held):
            reason = "" if held else "the gate returned False"
        case (bool(held), str(reason)):
            pass
        case _:
            reason = f"the gate returned {shorten(repr(answer), 80)}. Return a bool or a GateResult"
            return GateResult(name=name, status="not_run", reason=reason)
    return GateResult(name=name, status="pass" if held else "fail", reason=reason)


class _Returned(msgspec.Struct):
    gate: str | None = None
    score: float | None = None
    details: dict[str, Any] | None = None
    errors: list[str] | None = None


def _from_dict(name: str, verdict: bool | None, answer: object) -> GateResult | None:
    try:
        given = msgspec.convert(answer, _Returned)
    except msgspec.ValidationError:
        return None
    return GateResult(
        name=given.gate or name,
        status="not_run" if verdict is None else "pass" if verdict else "fail",
        actual=given.score,
        reason="; ".join(given.errors or ()),
        details=given.details or {},
    )
