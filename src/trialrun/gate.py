"""Gates: rules over a whole report. Each holds for every variant separately."""

from trialrun.gates.composite import all_of, any_of, custom, informational
from trialrun.gates.policies import (
    cost_max_usd,
    deterministic_pass_rate,
    drift_score_max,
    every_case,
    evidence,
    judge_avg_min,
    keyword_failures_max,
    latency_max_ms,
    mean,
    pass_hat_k_min,
    pass_rate,
    per_scorer,
    pii_failures_max,
    probabilistic_pass_rate,
    schema_failures_max,
)
from trialrun.gates.regression import no_regression

__all__ = [
    "all_of",
    "any_of",
    "cost_max_usd",
    "custom",
    "deterministic_pass_rate",
    "drift_score_max",
    "every_case",
    "evidence",
    "informational",
    "judge_avg_min",
    "keyword_failures_max",
    "latency_max_ms",
    "mean",
    "no_regression",
    "pass_hat_k_min",
    "pass_rate",
    "per_scorer",
    "pii_failures_max",
    "probabilistic_pass_rate",
    "schema_failures_max",
]
