"""A suite as the engine takes it, and the options of one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from trialrun.core.agent import Agent
from trialrun.core.case import Case, Prompt, ScorerLike, SimulatedTool
from trialrun.core.code import Code
from trialrun.core.errors import ConfigError
from trialrun.core.gate import Gate
from trialrun.core.model import Model
from trialrun.core.report import Compliance, Mode
from trialrun.core.score import require_amount


@dataclass(slots=True)
class Origin:
    """Where a suite came from, and the settings that only a file can give.

    Paths start at `folder`. `sources` holds every file that was read.
    """

    path: str | None = None
    folder: str = "."
    sources: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    compliance: Compliance | None = None
    artifacts: bool = False
    # A cost above this draws a warning, and fails nothing.
    cost_warning_usd: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Definition:
    name: str
    agents: Mapping[str, Agent]
    cases: Sequence[Case]
    scorers: Sequence[ScorerLike]
    gate: Gate
    judge: Model | None
    fixture: Code | None
    prompt: Prompt | None
    tools: Sequence[SimulatedTool]
    repeat: int | None
    concurrency: int
    timeout: float
    mode: Mode | None
    description: str | None
    tags: Sequence[str]
    project: str | None
    env: Mapping[str, str]
    origin: Origin


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """What one run changes. A case must fit each filter that is given, by any of its values."""

    mode: Mode | None = None
    repeat: int | None = None
    concurrency: int | None = None
    timeout: float | None = None
    keyword: str | None = None
    tags: Sequence[str] = ()
    splits: Sequence[str] = ()
    variants: Sequence[str] = ()
    max_cost_usd: float | None = None
    artifacts: bool = False

    def __post_init__(self) -> None:
        if self.max_cost_usd is not None:
            require_amount(self.max_cost_usd, "--max-cost")
        check_settings(self.mode, self.repeat, self.concurrency, self.timeout)

    @property
    def selects(self) -> bool:
        return self.keyword is not None or bool(self.tags or self.splits or self.variants)


def check_settings(
    mode: str | None, repeat: int | None, concurrency: int | None, timeout: float | None
) -> None:
    if mode not in (None, "live", "replay"):
        raise ConfigError(f"mode is {mode!r}. Use 'live' or 'replay'.")
    for name, value in (("repeat", repeat), ("concurrency", concurrency)):
        if value is not None:
            require_amount(value, name, whole=True, least=1)
    if timeout is not None:
        require_amount(timeout, "timeout", least=0.001)
