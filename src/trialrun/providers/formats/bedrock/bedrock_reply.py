"""Reads replies of Bedrock's Converse API, where a block's one key names its kind."""

from typing import Any

from trialrun.core.model import Bill, Charge, ModelReply
from trialrun.core.transcript import Message, Usage
from trialrun.core.values.jsondata import show
from trialrun.providers.formats import server_shared, shapes, unread
from trialrun.providers.formats.shapes import Fields, list_at, object_at, text_at, token_count

ENDINGS = unread.Endings(
    finished={"end_turn", "stop_sequence"},
    for_calls={"tool_use"},
    stopped={
        **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "truncated"),
        **dict.fromkeys(("guardrail_intervened", "content_filtered"), "blocked"),
        "refusal": "refused",
    },
    unfinished={"malformed_model_output", "pause_turn"},
    bad_call={"malformed_tool_use"},
)
# Reasoning, media, sources and settings: neither answer text nor a call.
_SILENT_BLOCKS = frozenset(
    {"reasoningContent", "image", "video", "audio", "document", "searchResult"}
    | {"guardContent", "cachePoint", "toolAddition", "toolRemoval"}
)
KNOWN_COUNTS = frozenset(
    {"inputTokens", "outputTokens", "totalTokens", "cacheDetails"}
    | {f"cache{way}InputToken{end}" for way in ("Read", "Write") for end in ("s", "Count")}
)


def read_reply(body: Fields) -> ModelReply:
    """Raises `ValueError`."""
    ending, said = text_at(body, "stopReason"), object_at(object_at(body, "output"), "message")
    if not said and (not ending or ending in (*ENDINGS.finished, *ENDINGS.for_calls)):
        raise ValueError("it has no message")
    blocks = list_at(said, "content")
    message = Message("assistant", native={"role": "assistant", "content": blocks})
    steps = [step for block in blocks for step in _read_block(block, message)]
    router = object_at(object_at(body, "trace"), "promptRouter")
    served_by = text_at(router, "invokedModelId").rpartition("/")[2] or None
    usage = object_at(body, "usage")
    reply = ModelReply(
        message, _read_usage(usage), served_by, all_calls=server_shared.calls_in(steps)
    )
    message.gaps += unread.unknown_counts(usage, KNOWN_COUNTS, has_total="totalTokens" in usage)
    if reply.usage is not None:
        charge = Charge(reply.usage)
        if any(detail.get("ttl") != "5m" for detail in list_at(usage, "cacheDetails")):
            charge.breakdown = ("aws", "default", {"usage": usage})
        terms = {
            "service_tier": text_at(object_at(body, "serviceTier"), "type"),
            "speed": text_at(object_at(body, "performanceConfig"), "latency"),
        }
        reply.bill = Bill([charge], terms=terms)
    return ENDINGS.apply(ending, reply)


def _read_block(block: Fields, message: Message) -> list[Message]:
    """Adds text and our own calls to the message. Returns every call and result."""
    steps = []
    for kind, value in shapes.present(block).items():
        if kind == "text" and isinstance(value, str):
            message.content += value
        elif kind == "citationsContent":
            message.content += shapes.text_of(object_at(block, kind).get("content"), message.gaps)
        elif kind == "toolUse":
            use = object_at(block, kind)
            call = shapes.tool_call(
                use.get("name"), use.get("input"), shapes.id_at(use, "toolUseId")
            )
            steps.append(Message("assistant", tool_calls=[call]))
            if use.get("type") == "server_tool_use":
                message.gaps.append(unread.unpriced(f"the vendor's tool {call.name}"))
            else:
                message.tool_calls.append(call)
        elif kind == "toolResult":
            steps.append(read_result(object_at(block, kind)))
        elif kind not in _SILENT_BLOCKS:
            message.gaps.append(unread.unknown_part(f"the reply has a block {show(kind, 60)}"))
    return steps


def read_result(result: Fields) -> Message:
    parts = list_at(result, "content")
    values = [next(iter(p.values())) if p.keys() in ({"text"}, {"json"}) else p for p in parts]
    return Message(
        "tool",
        "\n".join(map(shapes.result_text, values)),
        tool_call_id=shapes.id_at(result, "toolUseId"),
        is_error=result.get("status") == "error",
    )


def _read_usage(usage: Any) -> Usage | None:
    read, written = (token_count(usage, key) for key in ("inputTokens", "outputTokens"))
    if read is None or written is None:
        return None
    # Nova's own API, which InvokeModel speaks, has the second spelling alone.
    from_cache, to_cache = (
        token_count(usage, f"{key}s") or token_count(usage, f"{key}Count") or 0
        for key in ("cacheReadInputToken", "cacheWriteInputToken")
    )
    # Cache tokens come on top of the input, but some models count them in it. The total tells.
    if token_count(usage, "totalTokens") != read + written or from_cache + to_cache > read:
        read += from_cache + to_cache
    return Usage(read, written, from_cache, to_cache)
