"""Reads Chat Completions messages and replies. Every choice counts."""

import re

from trialrun.core.gaps import narrowed
from trialrun.core.model import ModelReply
from trialrun.core.transcript import Message, ToolCall
from trialrun.providers.formats import server_shared, shapes, unread
from trialrun.providers.formats.openai import chat_tools, chat_usage
from trialrun.providers.formats.shapes import Fields, list_at, object_at, text_at

# Servers that copy the API have their own words for a finished answer, and some have none.
ENDINGS = unread.Endings(
    finished={"", "stop", "eos", "eos_token", "end", "end_turn", "stop_sequence"}
    | {"complete", "completed"},
    for_calls={"tool_calls", "tool_call", "function_call", "tool_use"},
    stopped={
        **dict.fromkeys(("length", "model_length", "max_tokens"), "truncated"),
        "model_context_window_exceeded": "truncated",
        **dict.fromkeys(("content_filter", "sensitive"), "blocked"),
        "refusal": "refused",
    },
    unfinished={"error", "abort", "network_error", "insufficient_system_resource", "pause_turn"},
    bad_call={"malformed_function_call"},
)
MESSAGE_FIELDS = frozenset(
    {"role", "content", "refusal", "audio", "tool_calls", "function_call", "annotations"}
    | {"executed_tools", "tool_call_id", "images"}
    # Reasoning, and its signatures.
    | {"reasoning", "reasoning_content", "reasoning_details", "thinking_blocks", "extra_content"}
)
CHOICE_FIELDS = frozenset({"message", "messages", "finish_reason"})
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters")
_LIKE_ARGUMENTS = re.compile("arg|input|param", re.IGNORECASE)


def read_reply(body: Fields, request: Fields) -> ModelReply:
    """The first choice is the answer. Raises `ValueError`."""
    choices = list_at(body, "choices")
    if not choices:
        raise ValueError("it has no choices")
    reply, *others = map(_read_choice, choices)
    reply.model_id, message = shapes.id_at(body, "model"), reply.message
    chat_usage.add_spend(reply, body, "prompt", "completion")
    message.gaps += [gap for other in others for gap in narrowed(other.message.gaps, "text")]
    message.gaps += unread.unknown_fields(
        body, chat_tools.SOURCE_FIELDS, "the reply", is_envelope=True
    )
    calls = [call for choice in (reply, *others) for call in choice.calls]
    if ran := next((call for call in calls if call.executed), None):
        message.gaps.append(unread.unpriced(f"the vendor's tool {ran.name}"))
    else:
        calls = chat_tools.counted_calls(body, request, reply) + calls
    reply.all_calls = calls if len(calls) > len(message.tool_calls) else None
    ending = text_at(choices[0], "finish_reason")
    return ENDINGS.apply(ending.lower() if ending.lower() in ENDINGS else ending, reply)


def _read_choice(choice: Fields) -> ModelReply:
    # Where Mistral ran tools, it gives the steps on the way in place of one message.
    *steps, said = list_at(choice, "messages") or [object_at(choice, "message")]
    ending = text_at(choice, "finish_reason").lower()
    if not said and (ending in ENDINGS.finished or ending in ENDINGS.for_calls):
        raise ValueError("a choice has no message")
    native = {**said, "role": "assistant"}
    message = read_message(native)
    message.native = native
    message.gaps = list(
        dict.fromkeys(
            message.gaps
            + unread.unknown_fields(said, MESSAGE_FIELDS, "the reply's message")
            + unread.unknown_fields(choice, CHOICE_FIELDS, "a choice", is_envelope=True)
        )
    )
    ran = list(chat_tools.executed_tools(said))
    if steps:
        earlier = [read_message({**one, "role": one.get("role") or "assistant"}) for one in steps]
        message.gaps += [gap for step in earlier for gap in step.gaps]
        ran[:0] = server_shared.calls_in(earlier)
    return ModelReply(message, all_calls=ran + message.tool_calls)


def read_message(fields: Fields) -> Message:
    gaps = shapes.unread_calls(fields, ("tool_calls", "function_call"))
    role, content = shapes.read_role(fields.get("role")), fields.get("content")
    calls = read_calls(fields)
    if calls and role != "assistant":
        raise ValueError(f"it has tool calls, but its role is {role}")
    if role == "tool":
        return Message(
            "tool",
            shapes.result_text(content),
            tool_call_id=shapes.id_at(fields, "tool_call_id"),
            name=shapes.id_at(fields, "name") or shapes.id_at(fields, "tool_name"),
            is_error=fields.get("is_error") is True or fields.get("status") == "error",
            gaps=gaps,
        )
    text = shapes.text_of(content, gaps)
    message = Message(role, text, calls, name=shapes.id_at(fields, "name"), gaps=gaps)
    refusal = text_at(fields, "refusal")
    parts = () if type(content) is str else shapes.parts_of(content)
    message.media = shapes.media_in(parts) if parts else []
    if refusal or (parts and any(part.get("type") == "refusal" for part in parts)):
        message.content, message.stop_reason = message.content or refusal, "refused"
    if not message.content and (audio := shapes.fields_of(fields.get("audio"))):
        message.content = text_at(audio, "transcript")
    return message


def read_calls(fields: Fields) -> list[ToolCall]:
    """A message's `tool_calls`, and its legacy `function_call`, which some servers send twice."""
    calls = [read_call(call) for call in list_at(fields, "tool_calls")]
    if fields.get("function_call"):
        given = object_at(fields, "function_call")
        # Snowflake sends one with no name in every reply.
        if given.get("name") or given.get("arguments") not in (None, "", "{}", "null"):
            legacy = read_call(given)
            if all(call.name != legacy.name for call in calls):
                calls.append(legacy)
    return calls


def read_call(fields: Fields) -> ToolCall:
    """`{id, function: {name, arguments}}`, or the flat `{id, name, arguments}` of many others."""
    kind = "custom" if fields.get("type") == "custom" and fields.get("custom") else "function"
    inner = shapes.need_fields(fields.get(kind) or fields.get("custom") or fields, "a call")
    arguments = next((inner[key] for key in _ARGUMENT_KEYS if inner.get(key) is not None), None)
    call_id = shapes.id_at(fields, "call_id") or shapes.id_at(fields, "id")
    call = shapes.tool_call(inner.get("name") or inner.get("tool"), arguments, call_id)
    if arguments is None:
        for key, value in inner.items():
            if value and (_LIKE_ARGUMENTS.search(str(key)) or _is_stray_object(key, value)):
                raise ValueError(f"a tool call has '{key}', where 'arguments' is expected")
    return call


def _is_stray_object(key: str, value: object) -> bool:
    return isinstance(value, dict) and key not in ("result", "output", "error", "metadata")
