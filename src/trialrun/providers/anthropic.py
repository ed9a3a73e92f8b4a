"""Anthropic Messages. Calls and results are content blocks, and thinking is not answer text."""

from typing import Any

from trialrun.core.transcript import Message, Spend, Usage
from trialrun.providers import openai_chat, shapes
from trialrun.providers.shapes import Fields

STOP_REASONS: shapes.StopReasons = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refused",
    "schema_enforcement_failed": "blocked",
}


def is_message(fields: Fields) -> bool:
    """Whether it has anything that a Chat Completions message would not."""
    content = fields.get("content")
    if "stop_reason" in fields:
        return True
    blocks = map(shapes.fields_of, content) if isinstance(content, list | tuple) else ()
    return any(block and (is_call(block) or is_result(block)) for block in blocks)


def is_call(block: Fields) -> bool:
    return shapes.text_at(block, "type").endswith("tool_use")


def is_result(block: Fields) -> bool:
    return shapes.text_at(block, "type").endswith("tool_result")


def read_message(fields: Fields) -> list[Message]:
    blocks = shapes.parts_of(fields.get("content"))
    results = [read_result(block) for block in blocks if is_result(block)]
    calls = [openai_chat.read_call(block) for block in blocks if is_call(block)]
    others = [block for block in blocks if not (is_call(block) or is_result(block))]
    message = openai_chat.read_message({**fields, "content": others})
    if message.role != "assistant":
        if calls:
            raise ValueError(f"it has a tool_use block, but its role is {message.role}")
        return [*results, message] if message.content or not results else results
    ids = {call.id for call in calls}
    message.tool_calls = calls + [c for c in message.tool_calls if not c.id or c.id not in ids]
    message.stop_reason = message.stop_reason or STOP_REASONS.get(
        shapes.text_at(fields, "stop_reason")
    )
    if usage := read_usage(fields.get("usage")):
        message.spend = Spend(usage)
    # The results in an assistant message are those of tools that Anthropic ran itself.
    return [message, *results]


def read_result(block: Fields) -> Message:
    content = block.get("content")
    server_error = shapes.text_at(shapes.fields_of(content) or {}, "type").endswith("_error")
    return Message(
        "tool",
        shapes.result_text(content),
        tool_call_id=shapes.id_at(block, "tool_use_id"),
        is_error=bool(block.get("is_error")) or server_error,
    )


def read_usage(usage: Any) -> Usage | None:
    """Anthropic counts cache reads and writes beside `input_tokens`, not inside it."""
    fresh = shapes.token_count(usage, "input_tokens")
    cached = shapes.token_count(usage, "cache_read_input_tokens") or 0
    written = shapes.token_count(usage, "cache_creation_input_tokens") or 0
    return shapes.usage_of(
        None if fresh is None else fresh + cached + written,
        shapes.token_count(usage, "output_tokens"),
        cached=cached,
        written=written,
        reasoning=shapes.token_count(usage, "output_tokens_details", "thinking_tokens"),
    )
