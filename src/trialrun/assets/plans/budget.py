"""How much context may be given. An asset of unknown size is never taken to be free."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import ceil
from typing import Any

from trialrun.assets.plans.plan_inputs import validated
from trialrun.core.errors import ConfigError
from trialrun.core.score import require_amount
from trialrun.inputs.shapes import Choice, Either, Number, Record

_CHARS_PER_TOKEN = 4
_PROFILES: dict[str, tuple[int | None, int | None, int]] = {
    "interactive": (800, 2500, 3),
    "code-review": (1200, 3500, 8),
    "offline-audit": (None, None, 20),
}
_LIMITS = {
    "maxTokens": (Number(whole=True), "The most tokens; 0 for no limit."),
    "maxChars": (Number(whole=True), "The most characters; 0 for no limit."),
    "maxAssets": (Number(whole=True), "The most assets, advisors included."),
}
BUDGET = Either(Choice(*_PROFILES), Record(_LIMITS, any_of=list(_LIMITS)))


@dataclass(frozen=True, slots=True)
class AssetSize:
    """`None` is unknown. `estimated` says that the tokens were not counted."""

    id: str
    tokens: int | None
    chars: int | None
    estimated: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class BudgetReport:
    """`consumed` adds up what is known. `unmeasured` names assets that a limit could not weigh."""

    profile: str
    limits: dict[str, int | None]
    consumed: dict[str, int]
    over_budget: bool
    over_budget_reasons: list[str]
    asset_details: list[AssetSize]
    unmeasured: list[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """A limit of `None` is no limit."""

    profile: str = "custom"
    max_tokens: int | None = None
    max_chars: int | None = None
    max_assets: int | None = None

    @classmethod
    def of(cls, budget: "str | Mapping[str, Any] | Budget") -> "Budget":
        """A budget from a profile's name, or `{maxTokens, maxChars, maxAssets}`."""
        if isinstance(budget, Budget):
            return budget
        found = validated(BUDGET, budget, "budget")
        if isinstance(found, str):
            tokens, chars, assets = _PROFILES[found]
            return cls(profile=found, max_tokens=tokens, max_chars=chars, max_assets=assets)
        return cls(
            max_tokens=found.get("maxTokens") or None,
            max_chars=found.get("maxChars") or None,
            max_assets=found.get("maxAssets"),
        )

    def measure(
        self, assets: Iterable[Mapping[str, Any]], advisors: Iterable[Mapping[str, Any]] = ()
    ) -> BudgetReport:
        """An asset is `{id, text | content, chars, tokens, estimatedTokens}`, as far as known."""
        sizes = [_size_of(asset, place) for place, asset in enumerate([*assets, *advisors], 1)]
        limits = {"tokens": self.max_tokens, "chars": self.max_chars, "assets": self.max_assets}
        consumed = {
            "tokens": sum(size.tokens or 0 for size in sizes),
            "chars": sum(size.chars or 0 for size in sizes),
            "assets": len(sizes),
        }
        reasons = [
            f"{unit}: {consumed[unit]:,} is over the limit of {limit:,}"
            for unit, limit in limits.items()
            if limit is not None and consumed[unit] > limit
        ]
        return BudgetReport(
            profile=self.profile,
            limits=limits,
            consumed=consumed,
            over_budget=bool(reasons),
            over_budget_reasons=reasons,
            asset_details=sizes,
            unmeasured=[size.id for size in sizes if not self._can_weigh(size)],
        )

    def _can_weigh(self, size: AssetSize) -> bool:
        needs = ((self.max_tokens, size.tokens), (self.max_chars, size.chars))
        return all(limit is None or known is not None for limit, known in needs)


def _size_of(asset: Mapping[str, Any], place: int) -> AssetSize:
    if not isinstance(asset, Mapping):
        raise ConfigError(f"asset {place} is not a mapping. Give one with 'id' and 'text'.")
    name = str(asset.get("id", f"asset {place}"))
    for key in ("tokens", "chars", "estimatedTokens"):
        if asset.get(key) is not None:
            require_amount(asset[key], f"{key} of {name}", whole=True)
    chars, tokens = asset.get("chars"), asset.get("tokens")
    if chars is None:
        texts = (asset.get("text"), asset.get("content"))
        chars = max((len(text) for text in texts if isinstance(text, str)), default=None)
    if tokens is not None:
        return AssetSize(name, tokens, chars, estimated=False)
    tokens = asset.get("estimatedTokens")
    if tokens is None and chars is not None:
        tokens = ceil(chars / _CHARS_PER_TOKEN)
    return AssetSize(name, tokens, chars, estimated=tokens is not None)
