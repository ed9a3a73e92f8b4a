"""What a call cost. Without a price or without usage it is unknown, never zero."""

import sys
import threading
from collections.abc import Mapping
from functools import cache
from types import ModuleType

from trialrun.core.gaps import narrowed
from trialrun.core.model import Bill, Charge, ModelReply, Price
from trialrun.core.transcript import Message, Usage
from trialrun.providers.billing import Asked, Cost, NoPrice, are_one_model, at_price
from trialrun.providers.formats.unread import unpriced

# Two threads that import one package's modules can meet it half made.
_LOADING = threading.Lock()


def price_reply(reply: ModelReply, asked: Asked, prices: Mapping[str, Price]) -> Cost:
    """The user's `prices` come first, then the cost that the reply states, then the list price.

    The reply is left with a gap that hides its cost only if that is unknown.
    """
    message = reply.message
    cost = _cost(reply, asked, prices)
    if cost.usd is not None and message.gaps:
        message.gaps = narrowed(message.gaps, "cost")
    return cost


def _cost(reply: ModelReply, asked: Asked, prices: Mapping[str, Price]) -> Cost:
    bill, gaps = (
        reply.bill or Bill([Charge(reply.usage)] if reply.usage else []),
        reply.message.gaps,
    )
    is_open = any("cost" in gap.hides for gap in gaps)
    # Ollama is free, but other services have its path too.
    is_ollama = asked.provider_type == "ollama" and (reply.usage is not None or not is_open)
    if is_ollama and asked.model not in prices:
        return Cost(0.0)
    # The user's price is for one model's tokens. The vendor's figure covers fees and fallbacks.
    own_price_serves = (
        asked.model in prices
        and not is_open
        and not any(charge.units or charge.model for charge in bill.charges)
        and _is_billed_as_asked(reply, asked)
    )
    if bill.stated_usd is not None and not own_price_serves:
        return Cost(bill.stated_usd)
    # No real call is made of no tokens: some servers send zeros in place of a count.
    if is_open or not any(charge.usage.total_tokens for charge in bill.charges):
        return Cost(None)
    try:
        costs = [_charged(charge, bill, reply.model_id, asked, prices) for charge in bill.charges]
    except NoPrice as missing:
        gaps.append(unpriced(str(missing)))
        return Cost(None)
    return Cost(sum(usd or 0.0 for usd, _ in costs), next((w for _, w in costs if w), None))


def _is_billed_as_asked(reply: ModelReply, asked: Asked) -> bool:
    """A router that states a cost also names the model that it chose."""
    return reply.model_id is None or are_one_model(reply.model_id, asked.model)


def _charged(
    charge: Charge, bill: Bill, served_by: str | None, asked: Asked, prices: Mapping[str, Price]
) -> Cost:
    if charge.model is not None and not are_one_model(charge.model, asked.model):
        asked, served_by = asked._replace(model=charge.model), charge.model
    elif served_by and _fell_back_from_free(asked, served_by, prices):
        asked = asked._replace(model=served_by)
    if (own := prices.get(asked.model)) is None:
        cost: Cost = _list_prices().cost_of(charge, bill.terms, asked, charge.model or served_by)
        return cost
    tokens = at_price(own, charge.usage)
    if not (fees := {unit: n for unit, n in charge.units.items() if not unit.endswith("_tokens")}):
        return Cost(tokens)
    listed: Cost = _list_prices().cost_of(Charge(Usage(), units=fees), {}, asked, served_by)
    return listed._replace(usd=tokens + (listed.usd or 0.0))


def _fell_back_from_free(asked: Asked, served_by: str, prices: Mapping[str, Price]) -> bool:
    """A name that no table lists is the user's alias, and its price is for whatever answers."""
    own = prices.get(asked.model)
    if own is None or own.input or own.output or are_one_model(served_by, asked.model):
        return False
    return asked.model.endswith(":free") or is_listed(asked)


@cache
def _list_prices() -> ModuleType:
    """Loading the bundled table takes half a second. Nothing is fetched."""
    with _LOADING:
        from trialrun.providers import listed_prices

        listed_prices.load()
    return listed_prices


def load_meanwhile() -> None:
    """Load the table of prices while the first replies are awaited."""
    if "genai_prices" not in sys.modules and not _LOADING.locked():
        threading.Thread(target=_list_prices).start()


def is_listed(asked: Asked) -> bool:
    """True if the cost of a plain call will be known, as far as can be told before making one."""
    return _cost(ModelReply(Message("assistant"), Usage(1, 1)), asked, {}).usd is not None
