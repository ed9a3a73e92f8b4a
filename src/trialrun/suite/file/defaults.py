"""What a suite file gets for the settings that it leaves out."""

from dataclasses import dataclass
from typing import Literal

from trialrun.core.report import Mode


@dataclass(frozen=True, slots=True, kw_only=True)
class Defaults:
    pass_rate: float = 1.0
    concurrency: int = 8
    timeout_ms: float = 60_000
    trial_timeout_ms: float = 600_000
    max_retries: int = 2
    ignore_case: bool = False
    allow_unknown: bool = False
    # Whether shouldNotCall and memory.isolated are critical.
    critical_bans: bool = True
    mode: Mode | None = None
    max_tokens: int | None = None
    fallback_temperature: float | None = None
    mcp_protocol: Literal["mcp", "simple"] = "mcp"
    votes: int = 1
    artifacts: bool = False
    cost_gates: bool = True
