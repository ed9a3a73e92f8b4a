"""What a suite file gets for the settings that it leaves out."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Defaults:
    pass_rate: float = 1.0
    concurrency: int = 8
    timeout_ms: float = 60_000
    trial_timeout_ms: float = 600_000
    max_retries: int = 2
    ignore_case: bool = False
    allow_unknown: bool = False
