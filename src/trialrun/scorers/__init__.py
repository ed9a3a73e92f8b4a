"""The built-in checks. A suite file's `expect` builds these same objects.

Each function takes `threshold` and `critical`, and all but the two tool-call checks take `name`.
`drift` takes `max_score`, and `rules` takes `min_score`, in place of `threshold`.
Settings that would check nothing raise `ConfigError`.
"""

from typing import TYPE_CHECKING

from trialrun.core.lazy import lazy_names

if TYPE_CHECKING:
    from trialrun.scorers._budget import cost_under, latency_under, tokens_under
    from trialrun.scorers._custom import custom
    from trialrun.scorers._drift import drift
    from trialrun.scorers._json import json_equals, json_schema, valid_json
    from trialrun.scorers._judge import llm_judge
    from trialrun.scorers._memory import memory_fresh, memory_isolated, memory_recalled
    from trialrun.scorers._pii import no_pii
    from trialrun.scorers._retrieval import retrieval
    from trialrun.scorers._rules import rules
    from trialrun.scorers._text import (
        contains,
        exact_match,
        keywords,
        max_length,
        not_contains,
        regex,
        stop_reason,
    )
    from trialrun.scorers._tools import tool_called, tool_not_called
    from trialrun.scorers._trajectory import trajectory
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "._budget": ("cost_under", "latency_under", "tokens_under"),
            "._custom": ("custom",),
            "._drift": ("drift",),
            "._json": ("json_equals", "json_schema", "valid_json"),
            "._judge": ("llm_judge",),
            "._memory": ("memory_fresh", "memory_isolated", "memory_recalled"),
            "._pii": ("no_pii",),
            "._retrieval": ("retrieval",),
            "._rules": ("rules",),
            "._text": (
                "contains",
                "exact_match",
                "keywords",
                "max_length",
                "not_contains",
                "regex",
                "stop_reason",
            ),
            "._tools": ("tool_called", "tool_not_called"),
            "._trajectory": ("trajectory",),
        },
    )

__all__ = [
    "contains",
    "cost_under",
    "custom",
    "drift",
    "exact_match",
    "json_equals",
    "json_schema",
    "keywords",
    "latency_under",
    "llm_judge",
    "max_length",
    "memory_fresh",
    "memory_isolated",
    "memory_recalled",
    "no_pii",
    "not_contains",
    "regex",
    "retrieval",
    "rules",
    "stop_reason",
    "tokens_under",
    "tool_called",
    "tool_not_called",
    "trajectory",
    "valid_json",
]


def __dir__() -> list[str]:
    return list(__all__)
