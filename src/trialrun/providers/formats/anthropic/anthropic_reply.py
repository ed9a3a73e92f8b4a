"""Reads Anthropic messages and replies. Calls and results are blocks, and thinking is no answer."""

from typing import Any

from trialrun.core.model import Bill, Charge, ModelReply
from trialrun.core.transcript import Message, Spend, ToolCall, Usage
from trialrun.providers.formats import server_shared, shapes, unread
from trialrun.providers.formats.openai import chat_reply
from trialrun.providers.formats.shapes import Fields, list_at, object_at, text_at, token_count

ENDINGS = unread.Endings(
    finished={"end_turn", "stop_sequence"},
    for_calls={"tool_use"},
    stopped={
        "max_tokens": "truncated",
        "model_context_window_exceeded": "truncated",
        "refusal": "refused",
        "schema_enforcement_failed": "blocked",
    },
    unfinished={"pause_turn", "compaction", "server_timeout"},
)
_STEP_COUNTS = frozenset(
    {"input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"}
    | {"cache_creation.ephemeral_5m_input_tokens", "cache_creation.ephemeral_1h_input_tokens"}
    | {"output_tokens_details.thinking_tokens"}
)
KNOWN_COUNTS = (
    _STEP_COUNTS
    | {f"iterations.{path}" for path in _STEP_COUNTS}
    | {"server_tool_use.web_search_requests", "server_tool_use.web_fetch_requests"}
    # Servers that copy the API add these.
    | {"total_tokens", "cost", "cost_details"}
)
TERMS = ("service_tier", "speed", "inference_geo")


def read_reply(body: Fields) -> ModelReply:
    """Raises `ValueError`."""
    ending, blocks = text_at(body, "stop_reason"), list_at(body, "content")
    if body.get("content") is None and (not ending or ending in (*ENDINGS.finished, "tool_use")):
        raise ValueError("it has no content")
    cut_off = [
        {**block, "id": block.get("tool_use_id"), "input": block.get("partial_json")}
        for block in list_at(body, "incomplete_content")
        if is_call(block)
    ]
    read = read_message({"role": "assistant", "content": blocks + cut_off})
    message, calls = read[0], server_shared.calls_in(read)
    kinds = [block["type"] for block in blocks + cut_off if is_call(block)]
    message.tool_calls = [c for c, kind in zip(calls, kinds, strict=True) if kind == "tool_use"]
    message.native = blocks
    # A request may ask that the blocks of nested searches be left out. They are still counted.
    for name in ("web_search", "web_fetch"):
        counted = token_count(body, "usage", "server_tool_use", f"{name}_requests") or 0
        # After `pause_turn`, a search is counted beside its result, and its call came earlier.
        results = sum(block.get("type") == f"{name}_tool_result" for block in blocks)
        unshown = min(counted, 100) - max(results, sum(call.name == name for call in calls))
        calls += [ToolCall(name, unread.ARGUMENTS_NOT_SHOWN, executed=True) for _ in range(unshown)]
    message.gaps += unread.unknown_fields(body, (), "the reply", is_envelope=True)
    reply = ModelReply(message, model_id=shapes.id_at(body, "model"), all_calls=calls)
    _add_spend(reply, object_at(body, "usage"))
    return ENDINGS.apply(ending, reply)


def _add_spend(reply: ModelReply, usage: Fields) -> None:
    """The top-level counts leave out compaction and advisors, which only `iterations` has."""
    reply.message.gaps += unread.unknown_counts(usage, KNOWN_COUNTS, has_total=False)
    steps = list_at(usage, "iterations") or [usage]
    fell_back = any(step.get("type") == "fallback_message" for step in steps)
    charges = []
    for step in steps:
        if (counted := read_usage(step)) is None:
            return
        is_other = fell_back or step.get("type") not in (None, "message", "compaction")
        charges.append(Charge(counted, shapes.id_at(step, "model") if is_other else None))
        if token_count(step, "cache_creation", "ephemeral_1h_input_tokens"):
            charges[-1].breakdown = ("anthropic", "default", {"usage": step})
    if searches := token_count(usage, "server_tool_use", "web_search_requests"):
        charges[0].units["web_searches"] = searches
    reply.usage = sum((charge.usage for charge in charges), Usage())
    if thinking := token_count(usage, "output_tokens_details", "thinking_tokens"):
        reply.usage.reasoning_tokens = thinking
    terms = {key: value for key in TERMS if (value := text_at(usage, key))}
    reply.bill = Bill(
        charges, None if usage.get("is_byok") else shapes.amount(usage.get("cost")), terms
    )


def is_message(fields: Fields) -> bool:
    """True if a message has anything that a Chat Completions message would not."""
    content = fields.get("content")
    if "stop_reason" in fields:
        return True
    blocks = map(shapes.fields_of, content) if isinstance(content, list | tuple) else ()
    return any(block and (is_call(block) or is_result(block)) for block in blocks)


def is_call(block: Fields) -> bool:
    return text_at(block, "type").endswith("tool_use")


def is_result(block: Fields) -> bool:
    return text_at(block, "type").endswith("tool_result")


def read_message(fields: Fields) -> list[Message]:
    blocks = shapes.parts_of(fields.get("content"))
    results = [read_result(block) for block in blocks if is_result(block)]
    calls = [chat_reply.read_call(block) for block in blocks if is_call(block)]
    others = [block for block in blocks if not (is_call(block) or is_result(block))]
    message = chat_reply.read_message({**fields, "content": others})
    if message.role != "assistant":
        if calls:
            raise ValueError(f"it has a tool_use block, but its role is {message.role}")
        return (
            [*results, message]
            if message.content or message.gaps or message.media or not results
            else results
        )
    ids = {call.id for call in calls}
    for call in calls:
        if any(result.tool_call_id == call.id and not result.is_error for result in results):
            call.executed = True
    message.tool_calls = calls + [c for c in message.tool_calls if not c.id or c.id not in ids]
    message.stop_reason = message.stop_reason or ENDINGS.stopped.get(text_at(fields, "stop_reason"))
    if usage := read_usage(fields.get("usage")):
        message.spend = Spend(usage)
    # The results in an assistant message are those of tools that Anthropic ran itself.
    return [message, *results]


def read_result(block: Fields) -> Message:
    content = block.get("content")
    server_error = text_at(shapes.fields_of(content) or {}, "type").endswith("_error")
    return Message(
        "tool",
        shapes.result_text(content),
        tool_call_id=shapes.id_at(block, "tool_use_id"),
        is_error=bool(block.get("is_error")) or server_error,
    )


def read_usage(usage: Any) -> Usage | None:
    """Anthropic counts cache reads and writes beside `input_tokens`, not inside it."""
    fresh = token_count(usage, "input_tokens")
    cached = token_count(usage, "cache_read_input_tokens") or 0
    written = token_count(usage, "cache_creation_input_tokens") or 0
    return shapes.usage_of(
        None if fresh is None else fresh + cached + written,
        token_count(usage, "output_tokens"),
        cached=cached,
        written=written,
        reasoning=token_count(usage, "output_tokens_details", "thinking_tokens"),
    )
