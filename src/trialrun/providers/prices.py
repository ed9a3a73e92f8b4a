"""What a call cost. Without a price or without usage it is unknown, never zero."""

import sys
import threading
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from trialrun.core.model import Model, Price
from trialrun.core.transcript import Usage, cache_counts

if TYPE_CHECKING:
    from trialrun.providers.listed_prices import Listing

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
# Two threads that import one package's modules can meet it half made.
_LOADING = threading.Lock()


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
    return None if listed is None else listed.cost_of(usage)


def look_up_meanwhile(model: Model) -> None:
    """Load the table of prices while the first replies are awaited."""
    if model.price is None and "genai_prices" not in sys.modules and not _LOADING.locked():
        threading.Thread(target=has_price, args=(model,)).start()


def has_price(model: Model) -> bool:
    """Whether the cost of a call will be known, as far as can be told before making one."""
    return model.price is not None or _is_free(model) or _listing(model, None) is not None


def _is_free(model: Model) -> bool:
    return model.provider.type == "ollama"


def _at_own_price(price: Price, usage: Usage) -> float:
    read, written = cache_counts(usage)
    per_million = (
        (usage.input_tokens - read - written) * price.input
        + read * (price.input if price.cached_input is None else price.cached_input)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    )
    return per_million / 1_000_000


def _listing(model: Model, served_by: str | None) -> "Listing | None":
    return _find(model.provider.type, model.provider.base_url or "", model.name, served_by)


@lru_cache(maxsize=256)
def _find(provider_type: str, address: str, asked: str, served_by: str | None) -> "Listing | None":
    vendor = _VENDORS.get(provider_type)
    with suppress(ValueError):
        if (urlsplit(address).hostname or "").endswith(".azure.com"):
            vendor = "azure"
    if vendor is None:
        return None
    # Loading the bundled table takes a fifth of a second. Nothing is fetched.
    with _LOADING:
        from trialrun.providers.listed_prices import look_up

        # A deployment's name says nothing of the model behind it.
        for name in (served_by,) if vendor == "azure" else (served_by, asked):
            if name and (found := look_up(vendor, address, name)):
                return found
    return None
