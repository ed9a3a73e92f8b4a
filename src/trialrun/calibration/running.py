"""Holds a judge's results against labels. An example that was not judged is missing evidence."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import structs

from trialrun.calibration.render import KAPPA_UNDEFINED, Findings, Judged
from trialrun.core.report import Report
from trialrun.core.results import GateResult, Status
from trialrun.gates import evidence
from trialrun.measures.agreement import Confusion


def measure(report: Report, labels: Mapping[str, str], bars: Mapping[str, float]) -> Findings:
    examples = [Judged(labels[trial.case], trial) for trial in report.trials]
    seen = Counter((one.label, one.trial.status) for one in examples)
    table = Confusion(
        seen["pass", "pass"], seen["pass", "fail"], seen["fail", "pass"], seen["fail", "fail"]
    )
    gates = [
        _kappa_gate(table.kappa_range(seen["pass", "error"], seen["fail", "error"]), table, limit)
        if name == "kappaMin"
        else _rate_gate(name, limit, examples)
        for name, limit in bars.items()
    ]
    gates = gates or [structs.replace(gate, variant="") for gate in report.gates]
    return Findings(report, examples, table, gates, bool(bars))


def _correctness(example: Judged) -> Status:
    if example.trial.status == "error":
        return "error"
    return "pass" if example.trial.status == example.label else "fail"


def _rate_gate(name: str, limit: float, examples: Sequence[Judged]) -> GateResult:
    figure, label = {
        "agreementMin": ("agreement", None),
        "falsePassMax": ("false-pass rate", "fail"),
        "falseFailMax": ("false-fail rate", "pass"),
    }[name]
    items = f"examples labelled {label}" if label else "examples"
    bar = evidence.Bar(name, limit, evidence.mean, figure, items, at_least=label is None)
    read = evidence.failures if label else evidence.passed
    return bar.decide(read(_correctness(one)) for one in examples if label in (None, one.label))


def _kappa_gate(reading: evidence.Reading | None, table: Confusion, limit: float) -> GateResult:
    if reading is None:
        reason = f"kappa is {KAPPA_UNDEFINED}"
        return GateResult(name="kappaMin", status="not_run", threshold=limit, reason=reason)
    worst, best = reading
    least = limit - evidence.ROUNDING
    status = evidence.rule(worst >= least, best >= least, measured=any(table))
    gap = f"evidence is missing, so kappa is from {worst:.3g} to {best:.3g}"
    stated = f"kappa is {best:.6g}" if worst == best else gap
    return GateResult(
        name="kappaMin",
        status=status,
        actual=best if status == "fail" else worst,
        threshold=limit,
        reason="" if status == "pass" else f"{stated}, and must be at least {limit:g}",
    )
