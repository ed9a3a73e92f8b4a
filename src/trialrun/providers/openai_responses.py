"""OpenAI Responses. A call and its result are items of their own, paired by `call_id`."""

from collections.abc import Mapping
from typing import Any

from trialrun.core import jsondata
from trialrun.core.http import HttpRequest
from trialrun.core.model import Model, ModelReply, ModelRequest
from trialrun.core.transcript import Message, StopReason, Usage
from trialrun.providers import openai_chat, shapes, vendors, wire_shared
from trialrun.providers.codec import Failure, error_message
from trialrun.providers.settings import SettingError
from trialrun.providers.shapes import Fields

_STOP_REASONS: shapes.StopReasons = {"max_output_tokens": "truncated", "content_filter": "blocked"}
_PASSING_FAULTS = frozenset({"server_error", "rate_limit_exceeded", "slow_down"})
_SILENT_ITEMS = frozenset({"reasoning", "compaction", "mcp_list_tools"})
_NAMED_CALLS = frozenset({"function_call", "custom_tool_call", "mcp_call"})
_RESULT_KEYS = ("error", "output", "outputs", "result", "results")
_BOOKKEEPING = frozenset({"type", "id", "call_id", "status", *_RESULT_KEYS})


class ResponsesCodec(openai_chat.OpenAICodec):
    def encode(self, model: Model, request: ModelRequest, env: Mapping[str, str]) -> HttpRequest:
        base, headers = self.address(model.provider, env)
        return vendors.post(base, "/responses", headers, write_body(model, request))

    def decode(self, body: Any) -> ModelReply | Failure:
        fields = shapes.need_fields(body, "the reply")
        if fields.get("error"):
            return read_failure(fields)
        status, reason = shapes.text_at(fields, "status"), _incomplete_reason(fields)
        stop_reason = read_ending(fields)
        if status != "completed" and not stop_reason:
            ending = f"{status}: {reason}" if reason else status
            return Failure(f"the reply's status is '{ending}', which is not a finished answer")
        items = shapes.need_list(fields.get("output"), "output")
        message = _read_output(items)
        message.stop_reason = stop_reason or message.stop_reason
        theirs = [item for item in items if item["type"] not in ("message", "function_call")]
        asides = [item for item in items if item["type"] == "message" and not _is_answer(item)]
        return ModelReply(
            message,
            read_usage(fields.get("usage")),
            shapes.id_at(fields, "model"),
            vendor_calls=wire_shared.calls_in([m for item in theirs for m in read_item(item)]),
            aside="\n\n".join(read_message({**i, "role": "assistant"}).content for i in asides),
        )

    def read(self, model: Model, request: ModelRequest, body: Any) -> ModelReply | Failure:
        reply = self.decode(body)
        if isinstance(reply, Failure) or reply.message.stop_reason:
            return reply
        limit = model.extra.get("max_output_tokens", model.max_tokens)
        # Some servers, such as llama.cpp's, say `completed` of a reply that the limit cut off.
        if reply.usage and isinstance(limit, int) and 0 < limit <= reply.usage.output_tokens:
            reply.message.stop_reason = "truncated"
        elif not reply.message.tool_calls and not any(map(_is_answer, reply.message.native)):
            return Failure("the reply holds neither a final answer nor a tool call")
        return reply


CODEC = ResponsesCodec()


def write_body(model: Model, request: ModelRequest) -> dict[str, Any]:
    vendors.refuse_stream(model)
    if model.seed is not None or model.stop_sequences:
        name = "stopSequences" if model.stop_sequences else "seed"
        raise SettingError(f"the Responses API has no '{name}'. Remove it, or use 'api: chat'.")
    messages = vendors.with_paired_ids(request.messages)
    # Left unsaid, `strict` is on, and the model then fills in every optional argument.
    tools = [
        {"type": "function", **vendors.write_function(tool), "strict": False}
        for tool in request.tools
    ]
    body: dict[str, Any] = {
        "model": model.name,
        "input": [item for message in messages for item in _write_items(message)],
        "tools": tools or None,
        "store": False,
        "temperature": model.temperature,
        "max_output_tokens": model.max_tokens,
        "top_p": model.top_p,
    }
    if request.response_schema is not None:
        schema = openai_chat.write_schema(request.response_schema)
        body["text"] = {"format": {"type": "json_schema", "strict": False} | schema}
    return vendors.with_extra(body, model.extra)


def _write_items(message: Message) -> list[Fields]:
    if message.native is not None:
        return list(message.native)
    if message.role == "tool":
        result = {"call_id": message.tool_call_id, "output": message.content}
        return [{"type": "function_call_output", **result}]
    if message.role != "assistant":
        return [{"role": message.role, "content": message.content}]
    text = [{"type": "output_text", "text": message.content}]
    said: list[Fields] = [{"type": "message", "role": "assistant", "content": text}]
    calls: list[Fields] = [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": jsondata.as_text(call.arguments),
        }
        for call in message.tool_calls
    ]
    return said + calls if message.content else calls


def _is_answer(item: Fields) -> bool:
    return item.get("type") == "message" and item.get("phase") != "commentary"


def read_failure(reply: Fields) -> Failure:
    if shapes.text_at(shapes.fields_of(reply["error"]) or {}, "code") in _PASSING_FAULTS:
        return Failure(error_message(reply), retryable=True)
    return openai_chat.read_failure(200, reply)


def _incomplete_reason(reply: Fields) -> str:
    return shapes.text_at(shapes.fields_of(reply.get("incomplete_details")) or {}, "reason")


def read_ending(reply: Fields) -> StopReason | None:
    return _STOP_REASONS.get(_incomplete_reason(reply))


def read_text(items: list[Fields]) -> Message:
    """The answer in a reply's items, and whether one of them was cut off or refused."""
    message = Message("assistant")
    for item in items:
        if item.get("type") == "message":
            part = read_message({**item, "role": "assistant"})
            message.content += part.content if _is_answer(item) else ""
            message.stop_reason = message.stop_reason or part.stop_reason
        elif item.get("type") == "function_call" and item.get("status") == "incomplete":
            message.stop_reason = "truncated"
    return message


def _read_output(items: list[Fields]) -> Message:
    message = read_text(items)
    message.native = items
    for item in items:
        kind = shapes.text_at(item, "type")
        if kind == "function_call":
            message.tool_calls.append(openai_chat.read_call(item))
        # What OpenAI runs itself has no `call_id`, and needs nothing from us.
        elif kind != "message" and (not is_item(item) or item.get("call_id")):
            raise ValueError(f"it has an item of type '{kind}', which cannot be answered")
    return message


def read_usage(usage: Any) -> Usage | None:
    return openai_chat.read_usage(usage, "input", "output")


def is_item(fields: Fields) -> bool:
    """Whether this is an item that has no role: a call, a result or reasoning."""
    kind = shapes.text_at(fields, "type")
    return kind in _SILENT_ITEMS or kind.endswith(("_call", "_call_output"))


def read_message(fields: Fields) -> Message:
    message = openai_chat.read_message(fields)
    if fields.get("status") == "incomplete":
        message.stop_reason = message.stop_reason or "truncated"
    return message


def read_item(fields: Fields) -> list[Message]:
    kind = fields["type"]
    if kind in _SILENT_ITEMS:
        return []
    call_id = shapes.id_at(fields, "call_id") or shapes.id_at(fields, "id")
    if kind.endswith("_output"):
        return [_result(fields, call_id)]
    if kind in _NAMED_CALLS:
        call = openai_chat.read_call(fields)
    else:
        # A built-in tool, such as web search, is named by its item's type.
        given = {k: v for k, v in fields.items() if k not in _BOOKKEEPING and v is not None}
        call = shapes.tool_call(kind.removesuffix("_call"), given, call_id)
    messages = [Message("assistant", tool_calls=[call])]
    # What OpenAI runs itself has no `call_id`, and holds its own result.
    ended = fields.get("status") in ("completed", "failed") or any(map(fields.get, _RESULT_KEYS))
    if ended and kind != "function_call" and not fields.get("call_id"):
        messages.append(_result(fields, call_id))
    return messages


def _result(fields: Fields, call_id: str | None) -> Message:
    content = next((fields[key] for key in _RESULT_KEYS if fields.get(key) is not None), None)
    failed = bool(fields.get("error")) or fields.get("status") == "failed"
    return Message("tool", shapes.result_text(content), tool_call_id=call_id, is_error=failed)
