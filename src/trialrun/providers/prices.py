"""What a call cost. Without a price or without usage it is unknown, never zero."""

from trialrun.core.model import Model
from trialrun.core.transcript import Usage


def cost_of(model: Model, usage: Usage | None) -> float | None:
    price = model.price
    if price is None or usage is None:
        return None
    cached = min(usage.cached_input_tokens, usage.input_tokens)
    cached_rate = price.input if price.cached_input is None else price.cached_input
    input_cost = (usage.input_tokens - cached) * price.input + cached * cached_rate
    return (input_cost + usage.output_tokens * price.output) / 1_000_000
