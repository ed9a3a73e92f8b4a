"""Limits on time, money and tokens. A figure that is unknown is an error, never zero."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

from trialrun.core.case import Case
from trialrun.core.errors import MissingEvidence
from trialrun.core.gaps import Needed
from trialrun.core.score import (
    PASSED,
    Score,
    Scorer,
    ScoringContext,
    failed,
    require_amount,
    require_read,
)
from trialrun.core.transcript import Transcript
from trialrun.inputs.shapes import Number
from trialrun.scorers._base import Check
from trialrun.scorers._keys import expect_key

Measure = Literal["latency", "first token", "cost", "tokens"]

_UNITS = {"latency": "ms", "first token": "ms", "cost": "USD", "tokens": "tokens"}
_FIGURES: dict[Measure, list[Needed]] = {"cost": ["cost"], "tokens": ["usage"]}
_UNKNOWN = {
    "latency": "the latency is unknown. Run the agent itself, or remove this check.",
    "first token": "no streamed text was timed. Only an HTTP agent's is, so use latency.maxMs.",
    "cost": "the cost is unknown. Give the model a `price`, or return a Transcript with cost_usd.",
    "tokens": "the token count is unknown. Have the agent report its usage, as a Transcript can.",
}


@dataclass(frozen=True, kw_only=True)
class Budget(Check):
    measure: Measure
    limit: float

    # A gap leaves the figure itself unknown.
    reads: ClassVar[tuple[Needed, ...]] = ()
    stable_name = "Budget"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_amount(self.limit, f"the limit on {self.measure}", whole=self.measure == "tokens")

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        spent = self._spent(transcript)
        if spent is None or not spent >= 0:
            require_read(transcript, *_FIGURES.get(self.measure, ()))
            raise MissingEvidence(_UNKNOWN[self.measure])
        # Costs are sums of floats, and 0.1 + 0.2 is not over 0.3.
        if spent <= self.limit or math.isclose(spent, self.limit, rel_tol=1e-12):
            return PASSED
        unit = _UNITS[self.measure]
        return failed(f"expected at most {self.limit:,.10g} {unit}, got {spent:,.10g}")

    def _spent(self, transcript: Transcript) -> float | None:
        if self.measure == "tokens":
            return None if transcript.usage is None else transcript.usage.total_tokens
        if self.measure == "first token":
            return transcript.first_token_ms
        return transcript.cost_usd if self.measure == "cost" else transcript.latency_ms


def latency_under(
    max_ms: float, *, name: str | None = None, threshold: float = 0.5, critical: bool = False
) -> Scorer:
    """The agent took at most `max_ms` milliseconds."""
    name = name or "latency_under"
    return Budget(
        measure="latency", limit=max_ms, name=name, threshold=threshold, critical=critical
    )


def first_token_under(
    max_ms: float, *, name: str | None = None, threshold: float = 0.5, critical: bool = False
) -> Scorer:
    """In each turn, the agent's stream had its first text within `max_ms` milliseconds."""
    name = name or "first_token_under"
    return Budget(
        measure="first token", limit=max_ms, name=name, threshold=threshold, critical=critical
    )


@expect_key("cost", "A limit on cost.", maxUsd=(Number(), "US dollars."))
def cost_under(
    max_usd: float, *, name: str | None = None, threshold: float = 0.5, critical: bool = False
) -> Scorer:
    """The trial cost at most `max_usd`."""
    name = name or "cost_under"
    return Budget(measure="cost", limit=max_usd, name=name, threshold=threshold, critical=critical)


@expect_key("tokens", "A limit on tokens.", max=(Number(whole=True), "Input and output tokens."))
def tokens_under(
    limit: int, *, name: str | None = None, threshold: float = 0.5, critical: bool = False
) -> Scorer:
    """Input and output tokens together are at most `limit`."""
    name = name or "tokens_under"
    return Budget(measure="tokens", limit=limit, name=name, threshold=threshold, critical=critical)
