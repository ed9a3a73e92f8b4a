"""Usage and cost as Chat Completions, Responses and the servers that copy them state it."""

from typing import Any

from trialrun.core.model import Bill, Charge, ModelReply
from trialrun.core.transcript import Usage
from trialrun.providers.formats import shapes, unread
from trialrun.providers.formats.shapes import Fields, token_count

_CACHED = ("num_cached_tokens", "prompt_cache_hit_tokens", "cached_tokens")
_WRITTEN = ("cache_write_tokens", "cache_creation_tokens")
_INPUT_DETAILS = (
    *("cached_tokens", *_WRITTEN),
    *("text_tokens", "audio_tokens", "image_tokens", "video_tokens"),
    *("cache_write_tokens_details.ttl_30m_tokens", "cache_write_tokens_details.ttl_12h_tokens"),
)
_OUTPUT_DETAILS = (
    *("reasoning_tokens", "text_tokens", "audio_tokens", "image_tokens"),
    *("accepted_prediction_tokens", "rejected_prediction_tokens"),
)
KNOWN_COUNTS = frozenset(
    {"prompt_tokens", "completion_tokens", "input_tokens", "output_tokens", "total_tokens"}
    | {f"{side}_tokens_details.{key}" for side in ("prompt", "input") for key in _INPUT_DETAILS}
    | {f"{s}_tokens_details.{key}" for s in ("completion", "output") for key in _OUTPUT_DETAILS}
    | {*_CACHED, "prompt_cache_miss_tokens", "reasoning_tokens"}
    # LiteLLM repeats the cache's counts under Anthropic's names.
    | {"cache_read_input_tokens", "cache_creation_input_tokens"}
    | {"cost", "cost_details", "cost_in_usd_ticks", "estimated_cost"}
    # These are read as tool calls.
    | {"server_tool_use", "server_tool_use_details", "num_search_queries", "num_sources_used"}
)
_TICKS_A_DOLLAR = 10**10


def read_usage(usage: Any, sent: str = "prompt", received: str = "completion") -> Usage | None:
    """Responses has the same counts, under `input` and `output`."""
    fields = shapes.fields_of(usage) or {}
    read = token_count(fields.get(f"{sent}_tokens"))
    output = token_count(fields.get(f"{received}_tokens"))
    if read is None or output is None:
        return None
    # Servers keep these counts at the top, or among the details.
    details = (fields.get(f"{sent}_tokens_details"), fields.get(f"{received}_tokens_details"))
    cache, made = (shapes.fields_of(found or {}) or {} for found in details)
    return Usage(
        read,
        # Some servers, such as xAI's, count reasoning in the total alone.
        max(output, (token_count(fields.get("total_tokens")) or 0) - read),
        _first(cache, ("cached_tokens",)) or _first(fields, _CACHED),
        _first(cache, _WRITTEN) or _first(fields, ("cache_creation_input_tokens",)),
        _first(made, ("reasoning_tokens",)) or _first(fields, ("reasoning_tokens",)),
    )


def _first(fields: Fields, keys: tuple[str, ...]) -> int:
    for key in keys:
        if key in fields and (found := token_count(fields[key])):
            return found
    return 0


def add_spend(reply: ModelReply, body: Fields, sent: str, received: str) -> Bill:
    """Set a reply's usage and bill from its body. The bill's first charge is the model's own."""
    # Groq's streams keep all this apart.
    if "x_groq" in body:
        body = {**(shapes.fields_of(body["x_groq"]) or {}), **shapes.present(body)}
    usage = shapes.fields_of(body.get("usage")) or {}
    reply.usage = read_usage(usage, sent, received)
    reply.message.gaps += unread.unknown_counts(
        usage, KNOWN_COUNTS, has_total="total_tokens" in usage
    )
    if token_count(usage, f"{sent}_tokens_details", "cache_write_tokens_details", "ttl_12h_tokens"):
        reply.message.gaps.append(unread.unpriced("tokens that are cached for 12 hours"))
    reply.bill = bill = Bill(stated_usd=_stated_cost(usage))
    if tier := shapes.text_at(body, "service_tier") or shapes.text_at(usage, "service_tier"):
        bill.terms["service_tier"] = tier
    if parts := shapes.list_at(shapes.object_at(body, "usage_breakdown"), "models"):
        bill.charges = [
            Charge(read_usage(part.get("usage")) or Usage(), shapes.id_at(part, "model"))
            for part in parts
        ]
    elif reply.usage is not None:
        bill.charges = [charge := Charge(reply.usage)]
        if any(token_count(usage, f"{s}_tokens_details", "audio_tokens") for s in (sent, received)):
            charge.breakdown = ("openai", "chat", {"usage": usage})
        if images := token_count(usage, f"{received}_tokens_details", "image_tokens"):
            charge.units["output_image_tokens"] = images
    return bill


def _stated_cost(usage: Fields) -> float | None:
    if (ticks := token_count(usage, "cost_in_usd_ticks")) is not None:
        return ticks / _TICKS_A_DOLLAR
    cost = usage.get("cost", usage.get("estimated_cost"))
    stated = shapes.amount(cost.get("total_cost") if isinstance(cost, dict) else cost)
    if stated is None or not usage.get("is_byok"):
        return stated
    # With the user's own key, OpenRouter states only its fee, and the vendor bills the rest.
    rest = shapes.amount(shapes.object_at(usage, "cost_details").get("upstream_inference_cost"))
    return None if rest is None else stated + rest
