"""What a call cost. Without a price or without usage it is unknown, never zero."""

from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from trialrun.core.model import Model, Price
from trialrun.core.transcript import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

# genai-prices' names for our provider types.
_VENDORS = {
    "openai": "openai",
    "azure": "azure",
    "anthropic": "anthropic",
    "gemini": "google",
    "mistral": "mistral",
    "cohere": "cohere",
    "bedrock": "aws",
}


def cost_of(model: Model, usage: Usage | None, served_by: str | None = None) -> float | None:
    """`served_by` is the model that the reply names, which is the one that is billed."""
    if model.price is None and _is_free(model):
        return 0.0
    # No real call is made of no tokens: some servers send zeros in place of a count.
    if usage is None or not usage.total_tokens:
        return None
    if model.price is not None:
        return _at_own_price(model.price, usage)
    listed = _listing(model, served_by)
    return None if listed is None else _at_listed_price(*listed, usage)


def has_price(model: Model) -> bool:
    """Whether the cost of a call will be known, as far as can be told before making one."""
    return model.price is not None or _is_free(model) or _listing(model, None) is not None


def _is_free(model: Model) -> bool:
    return model.provider.type == "ollama"


def _cache_counts(usage: Usage) -> tuple[int, int]:
    read = min(usage.cached_input_tokens, usage.input_tokens)
    return read, min(usage.cache_write_tokens, usage.input_tokens - read)


def _at_own_price(price: Price, usage: Usage) -> float:
    read, written = _cache_counts(usage)
    per_million = (
        (usage.input_tokens - read - written) * price.input
        + read * (price.input if price.cached_input is None else price.cached_input)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    )
    return per_million / 1_000_000


def _listing(model: Model, served_by: str | None) -> "tuple[Provider, ModelInfo] | None":
    vendor, address = _VENDORS.get(model.provider.type), model.provider.base_url or ""
    with suppress(ValueError):
        if (urlsplit(address).hostname or "").endswith(".azure.com"):
            vendor = "azure"
    if vendor is None:
        return None
    # A deployment's name says nothing of the model behind it.
    for name in (served_by,) if vendor == "azure" else (served_by, model.name):
        if name and (found := _look_up(vendor, address, name)):
            return found
    return None


@lru_cache(maxsize=256)
def _look_up(vendor: str, address: str, name: str) -> "tuple[Provider, ModelInfo] | None":
    # Loading the bundled table takes a third of a second. Nothing is fetched.
    from genai_prices.data_snapshot import get_snapshot

    table = get_snapshot()
    with suppress(LookupError):
        # Another vendor may serve the same API, at its own prices.
        vendor = table.find_provider(name, None, address).id if address else vendor
    try:
        provider, info = table.find_provider_model(name, None, vendor, None)
    except LookupError:
        return None
    # An entry with no price for tokens would make every call look free.
    priced = _at_listed_price(provider, info, Usage(1000, 1000))
    return (provider, info) if priced or info.id.endswith(":free") else None


def _at_listed_price(provider: "Provider", info: "ModelInfo", usage: Usage) -> float | None:
    import genai_prices

    read, written = _cache_counts(usage)
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=usage.output_tokens,
    )
    try:
        return float(info.calc_price(counts, provider).total_price)
    except (ValueError, ArithmeticError):
        return None
