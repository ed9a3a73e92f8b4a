"""What the server's sides of the wire formats share. No reply loses a call, however it ends."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from urllib.parse import unquote

from trialrun.core.http import HttpResponse
from trialrun.core.model import ModelReply
from trialrun.core.transcript import Message, ToolCall, calls_with_results
from trialrun.core.values import jsondata
from trialrun.providers.formats import shapes
from trialrun.providers.formats.codec import Failure
from trialrun.providers.formats.shapes import Fields

UNFINISHED = "the stream ends before its last event"
SCRIPT_MODEL = "script"

_MODEL_IN_PATH = re.compile(
    r"(?:^|/)(?:models/|(?=tunedModels/|endpoints/))(.+):\w+$|^/model/(.+)/[\w-]+$"
)
_PIECE = re.compile(r".{1,16}", re.DOTALL)


def model_in(route: str) -> str | None:
    """The model that a path names, as Google's and Amazon's do."""
    found = _MODEL_IN_PATH.search(unquote(route.partition("?")[0]))
    return (found[1] or found[2]) if found else None


def index_of(fields: Fields) -> int:
    """Some servers leave out an index of zero."""
    index = fields.get("index") or 0
    if type(index) is not int:
        raise ValueError(f"an index is {jsondata.show(index)}, not a number")
    return index


def split_at_last_reply(
    entries: Sequence[Fields], is_models: Iterable[bool], read: Callable[[Fields], list[Message]]
) -> tuple[list[Message], list[Message]]:
    """The tool results that `read` finds before the model's last entry, and those after it."""
    cut = max((at + 1 for at, found in enumerate(is_models) if found), default=0)
    earlier, latest = (
        [r for e in part for r in read(e)] for part in (entries[:cut], entries[cut:])
    )
    return earlier, latest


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
    if not reply.calls:
        return failure
    reply.unfinished = failure.message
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


def system_text(stated: Any, messages: Iterable[Fields] = ()) -> str:
    """A request's system prompt: that in its own field, then those among its messages."""
    given = [
        stated,
        *(m.get("content") for m in messages if m.get("role") in ("system", "developer")),
    ]
    parts = (part for content in given for part in shapes.parts_of(content))
    return "\n\n".join(filter(None, (shapes.text_at(part, "text") for part in parts)))
