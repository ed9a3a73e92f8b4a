"""Finds a suite's regression gate, without the cost of importing its statistics."""

from typing import TYPE_CHECKING, cast

from trialrun.core.gate import Gate

if TYPE_CHECKING:
    from trialrun.gates.regression import Regression


def regression_in(gate: Gate) -> "Regression | None":
    return cast("Regression | None", next((p for p in gate.parts() if p.needs_baseline), None))
