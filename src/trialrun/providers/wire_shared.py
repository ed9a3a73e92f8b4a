"""What the server's sides of the wire formats share. No reply loses a call, however it ends."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from trialrun.core import jsondata
from trialrun.core.http import HttpResponse
from trialrun.core.model import ModelReply
from trialrun.core.transcript import Message, ToolCall, calls_with_results
from trialrun.providers import shapes
from trialrun.providers.codec import Failure
from trialrun.providers.shapes import Fields

UNFINISHED = "the stream ends before its last event"
SCRIPT_MODEL = "script"

_PIECE = re.compile(r".{1,16}", re.DOTALL)


def object_at(fields: Fields, key: str) -> Fields:
    """An object that may be absent."""
    value = fields.get(key)
    return {} if value is None else shapes.need_fields(value, f"'{key}'")


def list_at(fields: Fields, key: str) -> list[Fields]:
    return shapes.need_list(fields.get(key), key)


def index_of(fields: Fields) -> int:
    """Some servers leave out an index of zero."""
    index = fields.get("index") or 0
    if type(index) is not int:
        raise ValueError(f"an index is {jsondata.show(index)}, not a number")
    return index


def present(fields: Fields, *but: str) -> dict[str, Any]:
    """A later event's null does not undo what an earlier one said."""
    return {key: value for key, value in fields.items() if value is not None and key not in but}


def after_last(entries: Sequence[Fields], is_models: Iterable[bool]) -> Sequence[Fields]:
    last = max((at for at, found in enumerate(is_models) if found), default=-1)
    return entries[last + 1 :]


def all_names(names: Iterable[str | None]) -> list[str] | None:
    """One tool whose name is not shown makes the whole list unknown."""
    unique = list(dict.fromkeys(names))
    return [name for name in unique if name] if all(unique) else None


def calls_in(messages: Sequence[Message]) -> list[ToolCall]:
    """The calls of one reply. Those that the vendor ran itself get their results."""
    calls = [call for message in messages for call in message.tool_calls]
    results = [message for message in messages if message.role == "tool"]
    return calls_with_results([Message("assistant", tool_calls=calls), *results])


def despite(failure: Failure, reply: ModelReply) -> ModelReply | Failure:
    """An SDK hands the agent the calls that came beside an error, and the agent may run them."""
    if not reply.message.tool_calls:
        return failure
    reply.message.stop_reason = reply.message.stop_reason or "truncated"
    return reply


def numbered_calls(message: Message, prefix: str, serial: int) -> list[tuple[str, ToolCall]]:
    calls = enumerate(message.tool_calls)
    return [(call.id or f"{prefix}_{serial}_{at}", call) for at, call in calls]


def need_object_arguments(call: ToolCall, api: str) -> Fields:
    if not isinstance(call.arguments, dict):
        raise ValueError(
            f"{api} carries a tool's arguments as an object, so it cannot play "
            f"{jsondata.show(call.arguments)} for '{call.name}'. Give the step an object."
        )
    return call.arguments


def pieces(text: str) -> list[str]:
    """Text in fragments, so that an agent that fails to join them is found out."""
    return _PIECE.findall(text)


def json_response(body: Any) -> HttpResponse:
    return HttpResponse(200, {"content-type": "application/json"}, jsondata.encode_exact(body))


def stream_response(data: bytes) -> HttpResponse:
    return HttpResponse(200, {"content-type": "text/event-stream; charset=utf-8"}, data)
