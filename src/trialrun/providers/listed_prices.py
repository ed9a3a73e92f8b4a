"""Prices from the table that genai-prices bundles."""

from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from math import lcm

import genai_prices
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, Provider, TieredPrices

from trialrun.core.transcript import Usage, cache_counts

# A fee for each request, the price of a fresh, a cached, a cache-write and an output token, and
# what to divide by. Whole numbers, so that a cost is rounded once, as the library's is.
_Rates = tuple[int, ...]
_ONE_OF_EACH = (Usage(1, 0), Usage(1, 0, 1), Usage(1, 0, 0, 1), Usage(0, 1))


class Listing:
    def __init__(self, provider: Provider, info: ModelInfo) -> None:
        self._provider, self._info = provider, info
        # By id of the library's price, which may change with the time of day.
        self._rates: dict[int, _Rates | None] = {}
        self._constant = None if isinstance(info.prices, list) else self._flat_rates(_now())

    def cost_of(self, usage: Usage) -> float | None:
        """The library takes as long over a price as we do over a whole trial, so ask it once."""
        if (rates := self._constant or self._rates_now()) is None:
            return None if (cost := self._ask(usage, _now())) is None else float(cost)
        fee, per_fresh, per_read, per_written, per_output, scale = rates
        read, written = cache_counts(usage)
        sent = (
            (usage.input_tokens - read - written) * per_fresh
            + read * per_read
            + written * per_written
        )
        return (fee + sent + usage.output_tokens * per_output) / scale

    def _rates_now(self) -> _Rates | None:
        if (key := id(self._info.get_prices(now := _now()))) not in self._rates:
            self._rates[key] = self._flat_rates(now)
        return self._rates[key]

    def _flat_rates(self, now: datetime) -> _Rates | None:
        """`None` where the price of a token depends on how many there are."""
        prices = vars(self._info.get_prices(now)).values()
        if any(isinstance(price, TieredPrices) for price in prices):
            return None
        costs = [self._ask(usage, now) for usage in (Usage(), *_ONE_OF_EACH)]
        ratios = [cost.as_integer_ratio() for cost in costs if cost is not None]
        if len(ratios) < len(costs):
            return None
        scale = lcm(*(below for _, below in ratios))
        fee, *with_fee = (above * scale // below for above, below in ratios)
        return (fee, *(cost - fee for cost in with_fee), scale)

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


def _now() -> datetime:
    return datetime.now(UTC)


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
