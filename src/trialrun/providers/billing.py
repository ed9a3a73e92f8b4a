"""The terms in which a call is priced."""

import re
from functools import lru_cache
from typing import NamedTuple

from trialrun.core.model import Price
from trialrun.core.transcript import Usage, cache_counts

# A seller's or a region's prefix, and a date or an edition at the end.
_DECORATION = re.compile(
    r"^.*/|^([a-z-]+\.)+(?=[a-z])|(-latest|:\w+|[-@]\d{3,8}(-\d\d-\d\d)?|-v\d+)+$"
)


class Asked(NamedTuple):
    """What a request went to: a type of provider, a URL with no query, and a model's name."""

    provider_type: str
    address: str
    model: str


@lru_cache(maxsize=256)
def asked_at(provider_type: str, url: str, model: str) -> Asked:
    scheme, _, rest = url.partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    return Asked(provider_type, f"{scheme}://{host.rpartition('@')[2]}{slash}{path}", model)


class Cost(NamedTuple):
    usd: float | None
    # Set where the price is the model's own, at a host whose prices are not known.
    warning: str | None = None


class NoPrice(LookupError):
    """The message names what has no price."""


@lru_cache(maxsize=256)
def are_one_model(one: str, other: str) -> bool:
    """True for a name and its dated or prefixed spelling."""
    return _bare(one) == _bare(other)


def _bare(name: str) -> str:
    return _DECORATION.sub("", name.lower()).replace(".", "-")


def at_price(price: Price, usage: Usage) -> float:
    read, written = cache_counts(usage)
    per_million = (
        (usage.input_tokens - read - written) * price.input
        + read * (price.input if price.cached_input is None else price.cached_input)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    )
    return round(per_million / 1_000_000, 15)
