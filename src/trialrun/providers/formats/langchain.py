"""LangChain messages. One call may be written in three places, and is counted once."""

from typing import Any

from trialrun.core.transcript import Message, Spend, StopReason, ToolCall, Usage
from trialrun.providers.formats import shapes
from trialrun.providers.formats.anthropic import anthropic_reply
from trialrun.providers.formats.openai import chat_reply
from trialrun.providers.formats.shapes import Fields

_TYPES = frozenset({"human", "ai", "system", "tool", "function", "chat"})
_CALL_BLOCKS = frozenset(
    {"tool_call", "invalid_tool_call", "server_tool_call", "function_call", "custom_tool_call"}
)
_STOP_REASONS: shapes.StopReasons = {
    **chat_reply.ENDINGS.stopped,
    **anthropic_reply.ENDINGS.stopped,
    "max_output_tokens": "truncated",
    **dict.fromkeys(("safety", "recitation", "blocklist", "prohibited_content", "spii"), "blocked"),
    **dict.fromkeys(("guardrail_intervened", "content_filtered"), "blocked"),
}


def unwrap(fields: Fields) -> Fields:
    """The message inside what `messages_to_dict` or `dumpd` wrote. Anything else is unchanged."""
    if fields.get("type") == "constructor" and "lc" in fields:
        return shapes.fields_of(fields.get("kwargs")) or fields
    if kind_of(fields) and "content" not in fields and isinstance(fields.get("data"), dict):
        return {**fields["data"], "type": fields["type"]}
    return fields


def kind_of(fields: Fields) -> str | None:
    """The message's LangChain type, such as `ai`, if it has one."""
    kind = shapes.text_at(fields, "type").removesuffix("MessageChunk").lower()
    return kind if kind in _TYPES else None


def read_message(fields: Fields) -> list[Message]:
    kind = kind_of(fields)
    role = shapes.read_role(fields.get("role") if kind == "chat" else kind)
    if role != "assistant":
        read = {**fields, "role": role}
        if role == "user" and anthropic_reply.is_message(read):
            return anthropic_reply.read_message(read)
        return [chat_reply.read_message(read)]
    gaps = shapes.unread_calls(fields, ("tool_calls", "invalid_tool_calls"))
    extras = shapes.fields_of(fields.get("additional_kwargs")) or {}
    gaps += shapes.unread_calls(extras, ("tool_calls", "function_call"))
    parsed = [
        chat_reply.read_call(call)
        for key in ("tool_calls", "invalid_tool_calls")
        for call in shapes.need_list(fields.get(key), key)
    ]
    in_content, results, others = [], [], []
    for block in shapes.parts_of(fields.get("content")):
        if anthropic_reply.is_call(block) or shapes.text_at(block, "type") in _CALL_BLOCKS:
            in_content.append(chat_reply.read_call(block))
        elif anthropic_reply.is_result(block):
            results.append(anthropic_reply.read_result(block))
        else:
            others.append(block)
    message = chat_reply.read_message(
        {"role": role, "content": others, "refusal": extras.get("refusal")}
    )
    message.gaps += gaps
    message.name = shapes.id_at(fields, "name")
    message.tool_calls = _joined(_joined(parsed, in_content), chat_reply.read_calls(extras))
    message.stop_reason = message.stop_reason or _stop_reason(fields.get("response_metadata"))
    if usage := _read_usage(fields.get("usage_metadata")):
        message.spend = Spend(usage)
    return [message, *results]


def _joined(calls: list[ToolCall], copies: list[ToolCall]) -> list[ToolCall]:
    """The calls, and each of `copies` that turns out to be a copy of none."""
    unmatched, joined = list(calls), list(calls)
    for copy in copies:
        same = (
            at
            for at, call in enumerate(unmatched)
            if call.name == copy.name and (call.id == copy.id or not (call.id and copy.id))
        )
        if (at := next(same, None)) is None:
            joined.append(copy)
        else:
            del unmatched[at]
    return joined


def _stop_reason(metadata: Any) -> StopReason | None:
    fields = shapes.fields_of(metadata) or {}
    fields = {**fields, **(shapes.fields_of(fields.get("incomplete_details")) or {})}
    keys = ("finish_reason", "stop_reason", "stopReason", "done_reason", "reason")
    reasons = (_STOP_REASONS.get(shapes.text_at(fields, key).lower()) for key in keys)
    return next(filter(None, reasons), None)


def _read_usage(usage: Any) -> Usage | None:
    return shapes.usage_of(
        shapes.token_count(usage, "input_tokens"),
        shapes.token_count(usage, "output_tokens"),
        cached=shapes.token_count(usage, "input_token_details", "cache_read"),
        written=shapes.token_count(usage, "input_token_details", "cache_creation"),
        reasoning=shapes.token_count(usage, "output_token_details", "reasoning"),
    )
