"""Reasons to start no more trials. Those in flight finish, so they are all that can overshoot."""

from collections.abc import Iterator

from trialrun.core.results import GateResult, Outcome, TrialError, Verdict
from trialrun.engine.planning.plan import Plan
from trialrun.gates.evidence import ROUNDING
from trialrun.gates.policies import Limit
from trialrun.providers.client import has_price


def variant_budget(plan: Plan) -> float | None:
    """What `costMaxUsd` allows each variant of this suite."""
    bars = (gate.bar for gate in plan.suite.gate.walk() if isinstance(gate, Limit))
    return min((bar.limit for bar in bars if bar.name == "costMaxUsd"), default=None)


def budget_problems(plan: Plan, max_cost_usd: float | None) -> Iterator[str]:
    if plan.mode == "replay" or (max_cost_usd is None and variant_budget(plan) is None):
        return
    for model in plan.models():
        if not has_price(model, plan.suite.env):
            yield (
                f"model '{model.name}' has no known price, so a budget cannot hold it. "
                "Give it price: {input: ..., output: ...}, in USD for a million tokens."
            )


class Limits:
    """`--max-cost` holds for the whole run, and `costMaxUsd` for each variant of a suite."""

    def __init__(self, max_cost_usd: float | None) -> None:
        self._max_cost = max_cost_usd
        self._total = 0.0
        self._unknown = 0
        self._run_stopped: TrialError | None = None
        self._budget: float | None = None
        self._by_variant: dict[str, float] = {}
        self._variant_stopped: dict[str, TrialError] = {}

    def begin_suite(self, plan: Plan) -> None:
        self._budget, self._by_variant, self._variant_stopped = variant_budget(plan), {}, {}

    def reason_to_stop(self, variant: str) -> TrialError | None:
        return self._run_stopped or self._variant_stopped.get(variant)

    def stop_run(self, error: TrialError) -> None:
        self._run_stopped = self._run_stopped or error

    def results(self) -> list[GateResult]:
        """Trials in flight can overshoot `--max-cost` with none left to stop. That is no pass."""
        if self._max_cost is None:
            return []
        over = self._total > self._max_cost + ROUNDING
        reason = f"${self._total:.4g} was spent" if over else ""
        reason = "some of the cost is unknown" if self._unknown else reason
        # A budget says nothing about the agent, so going over it is no failure of the agent's.
        status: Verdict = "not_run" if reason else "pass"
        reason = reason and f"--max-cost {self._max_cost:g} was not kept: {reason}"
        return [
            GateResult(
                name="maxCost",
                status=status,
                actual=self._total,
                threshold=self._max_cost,
                reason=reason,
            )
        ]

    def add(self, outcome: Outcome) -> None:
        """Count what a finished trial really spent."""
        self.add_to_run(outcome)
        self.add_to_variant(outcome)

    def add_to_run(self, outcome: Outcome) -> None:
        if self._max_cost is None:
            return
        self._total += _known_spend(outcome)
        if outcome.notes.unpriced_call or (outcome.completed and outcome.spent_usd is None):
            self._unknown += 1
            self.stop_run(_unknown(outcome, "--max-cost"))
        elif self._total and self._total >= self._max_cost - ROUNDING:
            self.stop_run(_spent(self._total, f"--max-cost {self._max_cost:g}"))

    def add_to_variant(self, outcome: Outcome) -> None:
        if self._budget is None:
            return
        total = self._by_variant.get(outcome.variant, 0.0) + _known_spend(outcome)
        self._by_variant[outcome.variant] = total
        if total > self._budget + ROUNDING:
            stop = _spent(total, f"costMaxUsd {self._budget:g}")
            self._variant_stopped.setdefault(outcome.variant, stop)
        elif outcome.notes.unpriced_call:
            self._variant_stopped.setdefault(outcome.variant, _unknown(outcome, "costMaxUsd"))


def _known_spend(outcome: Outcome) -> float:
    return outcome.notes.known_spent_usd if outcome.spent_usd is None else outcome.spent_usd


def _spent(total: float, limit: str) -> TrialError:
    return TrialError("budget", f"${total:.4g} was spent, which uses up {limit}")


def _unknown(outcome: Outcome, limit: str) -> TrialError:
    return TrialError(
        "budget", f"the cost of case '{outcome.case}' is unknown, so {limit} cannot be kept"
    )
