"""`--max-cost` for an audit. Calls in flight finish, so they are all that can overshoot."""

from collections.abc import Iterable

from trialrun.gates.evidence import ROUNDING


class BudgetSpent(Exception):
    """A check that may cost money was not asked."""


class Budget:
    def __init__(self, limit_usd: float | None) -> None:
        self.limit_usd = limit_usd
        self._spent = 0.0
        self._unknown = False
        self._refused = False

    def require_room(self) -> None:
        """Raises `BudgetSpent`."""
        if self.limit_usd is None:
            return
        if self._unknown or (self._spent and self._spent >= self.limit_usd - ROUNDING):
            self._refused = True
            raise BudgetSpent

    def add(self, costs: Iterable[float | None]) -> None:
        for cost in costs:
            self._spent += cost or 0.0
            self._unknown |= cost is None

    @property
    def shortfall(self) -> str | None:
        """Why the audit cannot pass: it was cut short, or it went over."""
        if self.limit_usd is None:
            return None
        limit = f"--max-cost {self.limit_usd:g}"
        if self._unknown:
            return f"the cost of a call is unknown, so {limit} cannot be kept"
        if self._refused or self._spent > self.limit_usd + ROUNDING:
            return f"${self._spent:.4g} was spent, which uses up {limit}"
        return None
