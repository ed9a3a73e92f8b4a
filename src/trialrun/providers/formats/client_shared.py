"""What several vendors' codecs share. Nothing here knows one vendor's words."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import SplitResult

from msgspec import structs

from trialrun.core.case import SimulatedTool
from trialrun.core.http import HttpRequest, HttpResponse
from trialrun.core.model import Model, ModelReply, ModelRequest, Provider
from trialrun.core.transcript import Message, ToolCall
from trialrun.core.values import jsondata
from trialrun.core.values.templates import Scope
from trialrun.providers.formats import shapes
from trialrun.providers.formats.codec import Codec, Failure
from trialrun.providers.formats.settings import SettingError, fill, split_url
from trialrun.providers.formats.shapes import Fields


class JsonErrorCodec(Codec):
    """For a vendor whose errors say more than their status. A proxy's may not be JSON at all."""

    def read_error(self, status: int, body: Fields) -> Failure | ModelReply:
        raise NotImplementedError

    def classify(self, response: HttpResponse) -> Failure | ModelReply:
        try:
            body = shapes.need_fields(response.json(), "the reply")
            return self.read_error(response.status, body)
        except ValueError:
            return super().classify(response)


def base_url(
    provider: Provider, env: Mapping[str, str], variable: str, default: str
) -> SplitResult:
    """The provider's own, else the one in the vendor's variable, else the vendor's."""
    if not (url := provider.base_url):
        return _base(env.get(variable) or default, variable)
    return _base(fill(url, Scope({}, env)) if "{{" in url else url, "baseUrl")


@lru_cache(maxsize=64)
def _base(url: str, setting: str) -> SplitResult:
    base = split_url(url, setting)
    return base._replace(path=base.path.rstrip("/"), fragment="")


@lru_cache(maxsize=64)
def _joined(base: SplitResult, path: str) -> str:
    return base._replace(path=base.path + path).geturl()


def post(base: SplitResult, path: str, headers: dict[str, str], body: Fields) -> HttpRequest:
    headers = {"content-type": "application/json"} | headers
    return HttpRequest("POST", _joined(base, path), headers, jsondata.encode(body))


def refuse_stream(model: Model) -> None:
    if model.extra.get("stream"):
        raise SettingError("replies are read whole, never streamed. Remove 'stream' from 'extra'.")


def with_extra(body: Fields, extra: Fields) -> dict[str, Any]:
    """What is set in the body, with `extra` merged in deeply. Its tools join the case's."""
    merged = {key: value for key, value in body.items() if value is not None}
    for key, value in extra.items():
        ours = merged.get(key)
        if isinstance(ours, Mapping) and isinstance(value, Mapping):
            merged[key] = with_extra(ours, value)
        elif key == "tools" and isinstance(ours, list) and isinstance(value, list):
            merged[key] = ours + value
        else:
            merged[key] = value
    return merged


def with_paired_ids(messages: Sequence[Message]) -> list[Message]:
    """Written history may leave ids out, but most APIs pair a call and its result by one."""
    paired: list[Message] = []
    awaiting: list[str | None] = []
    for at, message in enumerate(messages):
        if message.tool_calls:
            calls = [
                call if call.id else structs.replace(call, id=f"call_{at}_{index}")
                for index, call in enumerate(message.tool_calls)
            ]
            awaiting = [call.id for call in reversed(calls)]
            paired.append(structs.replace(message, tool_calls=calls))
        elif message.role == "tool" and awaiting:
            next_id = awaiting.pop()
            paired.append(structs.replace(message, tool_call_id=message.tool_call_id or next_id))
        else:
            paired.append(message)
    return paired


def prefill_of(request: ModelRequest) -> str:
    last = request.messages[-1] if request.messages else None
    return last.content if last and last.role == "assistant" and last.native is None else ""


def object_arguments(call: ToolCall) -> Fields:
    """For an API that has no place for arguments that are not an object."""
    return call.arguments if isinstance(call.arguments, dict) else {"arguments": call.arguments}


def write_function(tool: SimulatedTool) -> dict[str, Any]:
    function: dict[str, Any] = {"name": tool.name}
    if tool.description:
        function["description"] = tool.description
    function["parameters"] = dict(tool.parameters or {"type": "object", "properties": {}})
    return function


def join_turns(written: Iterable[tuple[str, list[Fields]]], key: str) -> list[Fields]:
    """Neighbours of one role make one turn, as parallel results must. Empty turns are rejected."""
    turns: list[Fields] = []
    for role, parts in written:
        if turns and turns[-1]["role"] == role:
            turns[-1][key].extend(parts)
        elif parts:
            turns.append({"role": role, key: parts})
    return turns


def block_turns(
    messages: Sequence[Message], write_blocks: Callable[[Message], list[Fields]]
) -> list[Fields]:
    """For an API whose turns are lists of blocks, with results in the user's and no system turn."""
    written = (
        ("assistant" if message.role == "assistant" else "user", write_blocks(message))
        for message in with_paired_ids(messages)
        if message.role != "system"
    )
    return join_turns(written, "content")
