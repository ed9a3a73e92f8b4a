"""Tools that the vendor runs itself. A check on tool calls must see them like any other."""

from trialrun.core.model import Model
from trialrun.providers.formats.wire import wire_for

_WIRES = {
    **dict.fromkeys(("openai", "azure", "mistral"), "chat"),
    "anthropic": "messages",
    "gemini": "gemini",
    "bedrock": "converse",
}


def offered_by_vendor(model: Model) -> list[str] | None:
    """The tools that a model has by itself or through `extra`. `None` where some are unnamed."""
    provider = model.provider
    wire = wire_for("responses" if provider.api == "responses" else _WIRES.get(provider.type, ""))
    try:
        return wire.read_request("", {"model": model.name, **model.extra}).tools if wire else []
    except ValueError:
        # The vendor refuses such a request, in its own words.
        return []
