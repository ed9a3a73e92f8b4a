"""Prices from the table that genai-prices bundles. The host decides whose prices apply."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

import genai_prices
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import PriceCalculation

from trialrun.core.model import Charge, Price
from trialrun.core.transcript import cache_counts
from trialrun.providers.billing import Asked, Cost, NoPrice, are_one_model, at_price

# genai-prices' names for our provider types.
_VENDORS = {
    **{name: name for name in ("openai", "azure", "anthropic", "mistral", "cohere")},
    "gemini": "google",
    "bedrock": "aws",
}
# Vendors' hosts that the table does not know them by.
_HOSTS = {
    "azure": re.compile(r".+\.azure\.(com|us|cn)"),
    "openai": re.compile(r".+\.api\.openai\.com"),
    "aws": re.compile(r"bedrock-.+\.(api\.aws|amazonaws\.com(\.cn)?)"),
    "mistral": re.compile(r".+\.mistral\.ai"),
    "together": re.compile(r"api\.together\.ai"),
}
# These cost far more than text, so without a rate of their own they have no price.
_OWN_RATES = {
    "web_searches": "web_searches_kcount",
    "storage_searches": "storage_searches_kcount",
    "cache_write_1h_tokens": "cache_write_1h_mtok",
    "input_audio_tokens": "input_audio_mtok",
    "output_audio_tokens": "output_audio_mtok",
    "output_image_tokens": "output_image_mtok",
}
# Terms that cost no more than the standard rate. Any other needs a price of its own.
_AT_MOST_STANDARD = frozenset(
    {"", "standard", "default", "auto", "flex", "batch", "scale", "reserved", "on_demand"}
    | {"provisioned", "provisioned_throughput", "offpeak", "global", "not_available"}
    | {"unspecified", "traffic_type_unspecified"}
)


class _Listing(NamedTuple):
    vendor: str
    model: str
    warning: str | None = None


def load() -> None:
    _calculate("openai", "gpt-4o", genai_prices.Usage())


def cost_of(charge: Charge, terms: Mapping[str, str], asked: Asked, served_by: str | None) -> Cost:
    """Raises `NoPrice`."""
    if (listing := _find(asked, served_by)) is None:
        raise NoPrice(f"the model '{served_by or asked.model}'. Give it a `price`")
    rates = _flat_rates(listing, tuple(terms.items()), int(time.time() // 60))
    if rates is not None and not (charge.units or charge.breakdown):
        return Cost(at_price(rates, charge.usage), listing.warning)
    try:
        counts = _counts(charge)
        found = _calculate(listing.vendor, listing.model, counts, terms)
    except (ValueError, ArithmeticError):
        raise NoPrice(f"the mix of tokens that '{listing.model}' reports") from None
    for unit, rate in _OWN_RATES.items():
        if counts.reported_value(unit) and getattr(found.model_price, rate) is None:
            # Google lists no rate for audio, nor OpenAI for an image model's images, where it
            # is that of text.
            is_as_text = (listing.vendor, unit) == ("google", "input_audio_tokens")
            if not (is_as_text or listing.model.startswith("gpt-image")):
                raise NoPrice(f"the {unit.replace('_', ' ')} of '{listing.model}'")
    return Cost(float(found.total_price), listing.warning)


def _counts(charge: Charge) -> genai_prices.Usage:
    counts = genai_prices.Usage()
    if charge.breakdown is not None:
        vendor, api, body = charge.breakdown
        counts = genai_prices.extract_usage(body, provider_id=vendor, api_flavor=api).usage
    read, written = cache_counts(charge.usage)
    totals = {
        "input_tokens": charge.usage.input_tokens,
        "output_tokens": charge.usage.output_tokens,
        "cache_read_tokens": read,
        "cache_write_tokens": written,
    }
    for unit, count in (totals | charge.units).items():
        setattr(counts, unit, count)
    return counts


@lru_cache(maxsize=256)
def _flat_rates(listing: _Listing, terms: tuple[tuple[str, str], ...], minute: int) -> Price | None:
    """The price of a token, where that does not depend on how many there are. Raises `NoPrice`.

    The library takes as long over a price as we do over a whole trial, so it is asked once a
    minute: some prices change with the time of day.
    """
    nothing = genai_prices.Usage(input_tokens=0)
    standard = _calculate(listing.vendor, listing.model, nothing).model_price
    for key, value in terms:
        with_term = _calculate(listing.vendor, listing.model, nothing, {key: value}).model_price
        if value not in _AT_MOST_STANDARD and with_term == standard:
            raise NoPrice(f"'{listing.model}' with {key} {value}. Give it a `price`")
    found = _calculate(listing.vendor, listing.model, nothing, dict(terms))
    keys = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")
    rates = [getattr(found.model_price, key) for key in keys]
    if found.total_price or not all(rate is None or isinstance(rate, Decimal) for rate in rates):
        return None
    fresh, output, read, written = (None if rate is None else float(rate) for rate in rates)
    return Price(fresh or 0.0, output or 0.0, read, written)


@lru_cache(maxsize=256)
def _find(asked: Asked, served_by: str | None) -> _Listing | None:
    host = urlsplit(asked.address).hostname or ""
    vendor = _vendor_at(asked.address, host)
    if vendor is None and asked.provider_type not in _VENDORS:
        return None
    own = _VENDORS.get(asked.provider_type)
    for named in _names(asked.model, served_by, vendor, vendor == "azure" or own == "azure"):
        name = named.removeprefix("models/")
        prefix, _, rest = name.partition("/")
        # At an unknown host: the price of the API's owner, or else of the model's maker.
        guesses = [(own, name), (None, name), (prefix, rest)]
        for seller, model in [(vendor, name)] if vendor else guesses:
            with suppress(LookupError, ValueError):
                some = genai_prices.Usage(input_tokens=1000, output_tokens=1000)
                found = _calculate(seller, model, some)
                # An entry with no price for tokens would make every call look free.
                is_free = name.endswith(":free") and are_one_model(name, served_by or name)
                if found.total_price or is_free:
                    warning = (
                        f"the prices at {host} are not known, so '{name}' is costed at "
                        f"{found.provider.name}'s. If they differ, give the model a `price`."
                    )
                    return _Listing(found.provider.id, model, None if vendor else warning)
    return None


def _names(
    asked: str, served_by: str | None, vendor: str | None, is_deployment: bool
) -> Iterator[str]:
    """The model that answered is the one that is billed."""
    if served_by:
        yield served_by
    # A deployment's name says nothing of the model behind it, and a vendor may have fallen back
    # to another model. An unknown host may call the same model anything.
    if not is_deployment and (not (served_by and vendor) or are_one_model(served_by, asked)):
        yield asked


def _vendor_at(address: str, host: str) -> str | None:
    for vendor, pattern in _HOSTS.items():
        if pattern.fullmatch(host):
            return vendor
    sellers = get_snapshot().providers
    return next((each.id for each in sellers if re.match(each.api_pattern, address)), None)


def _calculate(
    vendor: str | None,
    model: str,
    counts: genai_prices.Usage,
    terms: Mapping[str, str] | None = None,
) -> PriceCalculation:
    return genai_prices.calc_price(counts, model, provider_id=vendor, price_context=terms)
