"""Tools that the vendor runs itself. A check on tool calls must see them like any other."""

from trialrun.core.model import Model
from trialrun.providers import shapes
from trialrun.providers.wire import wire_for

_WIRES = {"anthropic": "messages", "gemini": "gemini"}


def offered_in_extra(model: Model) -> list[str] | None:
    """The tools that `extra` gives the model. `None` where it does not name them all."""
    if not model.extra:
        return []
    provider = model.provider
    api = "responses" if provider.api == "responses" else _WIRES.get(provider.type)
    try:
        if provider.type == "bedrock":
            return _bedrock_tools(model)
        wire = wire_for(api) if api else None
        return wire.read_request("", dict(model.extra)).tools if wire else []
    except ValueError:
        # The vendor refuses such a request, in its own words.
        return []


def _bedrock_tools(model: Model) -> list[str]:
    config = shapes.fields_of(model.extra.get("toolConfig")) or {}
    tools = shapes.need_list(config.get("tools"), "tools")
    specs = (shapes.fields_of(spec) or {} for tool in tools for spec in tool.values())
    return [name for spec in specs if (name := shapes.text_at(spec, "name"))]
