"""Reads OpenAI Responses items and replies. A call and its result are paired by `call_id`."""

from trialrun.core.gaps import Gap
from trialrun.core.model import Charge, ModelReply
from trialrun.core.transcript import Message, ToolCall
from trialrun.providers.formats import server_shared, shapes, unread
from trialrun.providers.formats.openai import chat_reply, chat_tools, chat_usage
from trialrun.providers.formats.shapes import Fields, list_at, object_at, text_at, token_count

PENDING = ("queued", "in_progress")
# A status, or for `incomplete` its reason.
ENDINGS = unread.Endings(
    finished={"completed", "complete"},
    stopped={"max_output_tokens": "truncated", "content_filter": "blocked"},
    unfinished={*PENDING, "failed", "cancelled", "incomplete"}
    | {"max_messages", "steered", "reasoning_deadline_exceeded"},
)
# These items give the model tools that `tools` does not list.
TOOL_LISTS = ("additional_tools", "tool_search_output", "mcp_list_tools")
_SILENT_ITEMS = frozenset(
    {"reasoning", "compaction", "mcp_list_tools", "additional_tools", "mcp_approval_response"}
    | {"configuration_update", "current_time_reminder", "reasoning_deadline", "item_reference"}
)
_NAMED_CALLS = frozenset({"function_call", "custom_tool_call", "mcp_call", "mcp_approval_request"})
_PROGRAM = "programmatic_tool_calling"
_RESULT_KEYS = ("error", "output", "outputs", "result", "results", "tools")
_BOOKKEEPING = frozenset({"type", "id", "call_id", "status", *_RESULT_KEYS})
# The tools that OpenAI runs for no more than their tokens, and those whose fees are counted.
_PRICED_TOOLS = frozenset(
    {"mcp_call", "tool_search_call", "clock_call", "program", "video_read_call"}
    | {"video_metadata_call", "web_search_call", "file_search_call", "image_generation_call"}
)
_ENVELOPE = ("tools", "tool_choice", "tool_usage", "parallel_tool_calls", "max_tool_calls")


def read_reply(body: Fields, request: Fields) -> ModelReply:
    """Raises `ValueError`."""
    status, items = text_at(body, "status"), list_at(body, "output")
    if body.get("output") is None and (status in ENDINGS.finished or not status):
        raise ValueError("it has no output")
    message = Message("assistant", native=items)
    reply = ModelReply(message, model_id=shapes.id_at(body, "model"))
    asides, steps, kinds = [], [], []
    for item in items:
        if item.get("type") == "message":
            part = read_message({**item, "role": "assistant"})
            message.content += part.content if is_answer(item) else ""
            asides += [] if is_answer(item) else [part.content]
            message.stop_reason = message.stop_reason or part.stop_reason
            message.gaps += part.gaps
        elif is_item(item):
            steps += (read := read_item(item))
            kinds += [item for step in read for _ in step.tool_calls]
        else:
            message.gaps.append(
                unread.unknown_part(f"the reply has an item {shapes.shape_of(item)}")
            )
    reply.aside, calls = "\n\n".join(asides), server_shared.calls_in(steps)
    ran = []
    for call, item in zip(calls, kinds, strict=True):
        if _awaits_result(call, item):
            message.tool_calls.append(call)
            if item.get("status") == "incomplete":
                message.stop_reason = "truncated"
        else:
            ran.append(item)
    chat_usage.add_spend(reply, body, "input", "output")
    _add_fees(reply, body, ran)
    reply.all_calls = calls if ran else chat_tools.counted_calls(body, request, reply) + calls
    message.gaps += unread.unknown_fields(body, _ENVELOPE, "the reply", is_envelope=True)
    if status in PENDING:
        note = f"a response was still '{status}' when it was last seen"
        message.gaps.append(Gap(("tool_calls", "usage", "cost"), note))
    if asides and not (message.content or calls or message.stop_reason):
        reply.unfinished = "the reply has commentary, and no answer"
    reason = text_at(object_at(body, "incomplete_details"), "reason")
    return ENDINGS.apply(reason if reason in ENDINGS else status, reply, reason)


def _awaits_result(call: ToolCall, item: Fields) -> bool:
    """What OpenAI runs itself has no `call_id`, or has its result in the same reply."""
    is_for_caller = item.get("call_id") or item["type"] in ("function_call", "mcp_approval_request")
    is_theirs = item.get("execution") == "server" or item["type"] == "program"
    return bool(is_for_caller) and not is_theirs and call.result is None


def _add_fees(reply: ModelReply, body: Fields, ran: list[Fields]) -> None:
    kinds, gaps = [item["type"] for item in ran], reply.message.gaps
    gaps += [
        unread.unpriced(f"the vendor's tool {kind.removesuffix('_call')}")
        for kind in dict.fromkeys(kinds)
        if kind not in _PRICED_TOOLS
    ]
    used = object_at(body, "tool_usage")
    gaps += unread.unknown_counts(used, ("web_search", "image_gen"), has_total=True)
    if not (reply.bill and reply.bill.charges):
        return
    # Opening a page, or finding in one, is free.
    searches = token_count(used, "web_search", "num_requests") or sum(
        item["type"] == "web_search_call"
        and object_at(item, "action").get("type") in (None, "search")
        for item in ran
    )
    fees = {"web_searches": searches, "storage_searches": kinds.count("file_search_call")}
    reply.bill.charges[0].units |= {unit: count for unit, count in fees.items() if count}
    if "image_generation_call" in kinds:
        painted = chat_usage.read_usage(used.get("image_gen"), "input", "output")
        tools = (tool for tool in list_at(body, "tools") if tool.get("type") == "image_generation")
        model = next((text_at(tool, "model") for tool in tools), "")
        if painted and painted.total_tokens and model:
            breakdown = ("openai", "images", {"usage": used["image_gen"]})
            reply.bill.charges.append(Charge(painted, model, breakdown=breakdown))
        else:
            gaps.append(unread.unpriced("an image whose model and tokens the reply does not give"))


def is_answer(item: Fields) -> bool:
    return item.get("type") == "message" and item.get("phase") != "commentary"


def is_item(fields: Fields) -> bool:
    """True for an item that we know and that has no role: a call, a result or a notice."""
    kind = text_at(fields, "type")
    known = kind in _SILENT_ITEMS or kind in _NAMED_CALLS or kind == "program"
    return known or kind.endswith("_call") or is_result(fields)


def is_result(fields: Fields) -> bool:
    kind = text_at(fields, "type")
    return kind.endswith("_call_output") or kind in ("program_output", "tool_search_output")


def read_message(fields: Fields) -> Message:
    message = chat_reply.read_message(fields)
    if fields.get("status") == "incomplete":
        message.stop_reason = message.stop_reason or "truncated"
    return message


def read_item(fields: Fields) -> list[Message]:
    kind = fields["type"]
    if kind in _SILENT_ITEMS:
        return []
    call_id = shapes.id_at(fields, "call_id") or shapes.id_at(fields, "id")
    if kind == "tool_search_output":
        # Where OpenAI ran the search, only the order ties this to its call.
        return [_result(fields, shapes.id_at(fields, "call_id"), "tool_search")]
    if is_result(fields):
        return [_result(fields, call_id)]
    if kind in _NAMED_CALLS:
        call = chat_reply.read_call(fields)
    elif kind == "program":
        call = shapes.tool_call(_PROGRAM, {"code": fields.get("code")}, call_id)
    else:
        # A built-in tool, such as web search, is named by its item's type.
        given = {k: v for k, v in fields.items() if k not in _BOOKKEEPING and v is not None}
        call = shapes.tool_call(kind.removesuffix("_call"), given, call_id)
    messages = [Message("assistant", tool_calls=[call])]
    # What OpenAI runs itself has no `call_id`, and holds its own result.
    ended = fields.get("status") in ("completed", "failed") or any(map(fields.get, _RESULT_KEYS))
    if ended and kind not in ("function_call", "tool_search_call") and not fields.get("call_id"):
        messages.append(_result(fields, call_id))
    return messages


def _result(fields: Fields, call_id: str | None, name: str | None = None) -> Message:
    content = next((fields[key] for key in _RESULT_KEYS if fields.get(key) is not None), None)
    failed = bool(fields.get("error")) or fields.get("status") == "failed"
    return Message("tool", shapes.result_text(content), [], call_id, name, failed)
