"""Prices from the table that genai-prices bundles."""

from contextlib import suppress
from datetime import UTC, datetime
from decimal import Context, Decimal

import genai_prices
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, Provider, TieredPrices

from trialrun.core.transcript import Usage, cache_counts

# A fee for each request, then the price of a fresh, a cached, a cache-write and an output token.
_Rates = tuple[Decimal, ...]
_ONE_OF_EACH = (Usage(1, 0), Usage(1, 0, 1), Usage(1, 0, 0, 1), Usage(0, 1))
# An agent may have changed the precision of the thread's own.
_EXACT = Context(prec=60)


class Listing:
    def __init__(self, provider: Provider, info: ModelInfo) -> None:
        self._provider, self._info = provider, info
        # By id of the library's price, which may change with the time of day.
        self._rates: dict[int, _Rates | None] = {}

    def cost_of(self, usage: Usage) -> float | None:
        """The library takes as long over a price as we do over a whole trial, so ask it once."""
        now = datetime.now(UTC)
        prices = self._info.get_prices(now)
        if id(prices) not in self._rates:
            has_tiers = any(isinstance(price, TieredPrices) for price in vars(prices).values())
            self._rates[id(prices)] = None if has_tiers else self._flat_rates(now)
        if (rates := self._rates[id(prices)]) is None:
            return None if (cost := self._ask(usage, now)) is None else float(cost)
        read, written = cache_counts(usage)
        counts = (usage.input_tokens - read - written, read, written, usage.output_tokens)
        total = rates[0]
        for rate, tokens in zip(rates[1:], counts, strict=True):
            if tokens:
                total = _EXACT.fma(rate, tokens, total)
        return float(total)

    def _flat_rates(self, now: datetime) -> _Rates | None:
        costs = [self._ask(usage, now) for usage in (Usage(), *_ONE_OF_EACH)]
        known = [cost for cost in costs if cost is not None]
        if len(known) < len(costs):
            return None
        return (known[0], *(_EXACT.subtract(cost, known[0]) for cost in known[1:]))

    def _ask(self, usage: Usage, now: datetime) -> Decimal | None:
        read, written = cache_counts(usage)
        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            cache_read_tokens=read,
            cache_write_tokens=written,
            output_tokens=usage.output_tokens,
        )
        try:
            found = self._info.calc_price(counts, self._provider, genai_request_timestamp=now)
        except (ValueError, ArithmeticError):
            return None
        return found.total_price


def look_up(vendor: str, address: str, name: str) -> Listing | None:
    table = get_snapshot()
    with suppress(LookupError):
        # Another vendor may serve the same API, at its own prices.
        vendor = table.find_provider(name, None, address).id if address else vendor
    try:
        provider, info = table.find_provider_model(name, None, vendor, None)
    except LookupError:
        return None
    listing = Listing(provider, info)
    # An entry with no price for tokens would make every call look free.
    return listing if listing.cost_of(Usage(1000, 1000)) or info.id.endswith(":free") else None
