"""OpenAI Responses. A call and its result are items of their own, paired by `call_id`."""

from trialrun.core.transcript import Message
from trialrun.providers import openai_chat, shapes
from trialrun.providers.shapes import Fields

_SILENT_ITEMS = frozenset({"reasoning", "compaction", "mcp_list_tools"})
_NAMED_CALLS = frozenset({"function_call", "custom_tool_call", "mcp_call"})
_RESULT_KEYS = ("error", "output", "outputs", "result", "results")
_BOOKKEEPING = frozenset({"type", "id", "call_id", "status", *_RESULT_KEYS})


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
