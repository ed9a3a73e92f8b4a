"""Gemini from the server's side. Every candidate counts, and so does a tool that Google ran."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import parse_qs, unquote

from trialrun.core.http import HttpResponse
from trialrun.core.model import ModelReply
from trialrun.core.transcript import Message, ToolCall
from trialrun.providers import gemini, shapes, sse, wire_shared
from trialrun.providers.codec import Failure
from trialrun.providers.gemini import camel_keys
from trialrun.providers.shapes import Fields
from trialrun.providers.wire import SeenRequest, Wire
from trialrun.providers.wire_shared import index_of, list_at, object_at, pieces, present

_MODEL = re.compile(r"(?:^|/)(?:models/|(?=tunedModels/|endpoints/))(.+):\w+$")
# Each stands for several tools, which the request does not name.
_TOOL_SETS = ("mcpServers", "computerUse")
_SEARCH = "google_search"
_NO_USAGE = {"promptTokenCount": 0, "candidatesTokenCount": 0, "totalTokenCount": 0}


class GeminiWire(Wire):
    provider_type = "gemini"

    def read_request(self, route: str, body: Any) -> SeenRequest:
        fields = camel_keys(shapes.need_fields(body, "the request"))
        turns = _one_or_more(fields, "contents")
        results = [
            _read_result(object_at(part, "functionResponse"))
            for turn in wire_shared.after_last(turns, (t.get("role") == "model" for t in turns))
            for part in _one_or_more(turn, "parts")
            if part.get("functionResponse") is not None
        ]
        names = (name for tool in _one_or_more(fields, "tools") for name in _tool_names(tool))
        tools = None if fields.get("cachedContent") else wire_shared.all_names(names)
        return SeenRequest(model=_model(route), tools=tools, results=results)

    def read_whole(self, body: Any) -> ModelReply | Failure:
        fields = shapes.need_fields(body, "the reply")
        candidates = [_read_candidate(candidate) for candidate in list_at(fields, "candidates")]
        if not candidates:
            return gemini.CODEC.decode(fields)
        first = candidates[0]
        first.tool_calls = [call for candidate in candidates for call in candidate.tool_calls]
        usage = gemini.read_usage(fields.get("usageMetadata"))
        reply = ModelReply(first, usage, shapes.id_at(fields, "modelVersion"))
        if fields.get("error"):
            return wire_shared.despite(gemini.read_failure(200, fields), reply)
        return reply

    def join_stream(self, data: bytes) -> Any:
        whole: dict[str, Any] = {}
        candidates: dict[int, dict[str, Any]] = {}
        parts: dict[int, list[Fields]] = {}
        for chunk in _chunks(data):
            whole |= present(chunk, "candidates")
            for candidate in list_at(chunk, "candidates"):
                index = index_of(candidate)
                known = candidates.setdefault(index, {})
                # Some chunks carry empty metadata after the real one.
                known |= {k: v for k, v in candidate.items() if v or k not in known}
                _extend(parts.setdefault(index, []), object_at(candidate, "content"))
        if not candidates and object_at(whole, "promptFeedback").get("blockReason"):
            return whole
        if not candidates or not all(c.get("finishReason") for c in candidates.values()):
            raise ValueError(wire_shared.UNFINISHED)
        joined = [candidates[at] | _content(parts[at]) for at in sorted(candidates)]
        return whole | {"candidates": joined}

    def write_reply(self, route: str, body: Any, message: Message, serial: int) -> HttpResponse:
        """A stream is server-sent events, unless the route has a query without `alt=sse`."""
        path, has_query, query = route.partition("?")
        streamed = unquote(path).endswith(":streamGenerateContent")
        texts = pieces(message.content) if streamed else filter(None, [message.content])
        parts: list[Fields] = [{"text": text} for text in texts]
        for call_id, call in wire_shared.numbered_calls(message, "call", serial):
            given = wire_shared.need_object_arguments(call, "Gemini's API")
            parts.append({"functionCall": {"id": call_id, "name": call.name, "args": given}})
        parts = parts or [{"text": ""}]
        groups = [[part] for part in parts] if streamed else [parts]
        candidates = [{**_content(group), "index": 0} for group in groups]
        candidates[-1]["finishReason"] = "STOP"
        shared = {
            "usageMetadata": _NO_USAGE,
            "modelVersion": _model(route) or wire_shared.SCRIPT_MODEL,
            "responseId": f"response_{serial}",
        }
        chunks = [{"candidates": [candidate], **shared} for candidate in candidates]
        if streamed and (not has_query or parse_qs(query).get("alt") == ["sse"]):
            return wire_shared.stream_response(sse.write(chunks))
        return wire_shared.json_response(chunks if streamed else chunks[0])


WIRE = GeminiWire()


def _model(route: str) -> str | None:
    found = _MODEL.search(unquote(route.partition("?")[0]))
    return found[1] if found else None


def _one_or_more(fields: Fields, key: str) -> list[Fields]:
    """The API takes a lone object in place of a list."""
    return [camel_keys(entry) for entry in shapes.parts_of(fields.get(key))]


def _tool_names(tool: Fields) -> Iterator[str | None]:
    for key in present(tool):
        if key == "functionDeclarations":
            yield from (shapes.text_at(function, "name") for function in _one_or_more(tool, key))
        elif key in _TOOL_SETS:
            yield None
        else:
            yield _server_tool_name(re.sub("(?=[A-Z])", "_", key))


def _server_tool_name(spelling: str) -> str:
    """One name for a tool as offered (`googleSearchRetrieval`) and as run (`GOOGLE_SEARCH_WEB`)."""
    name = spelling.lower()
    return _SEARCH if name.startswith(_SEARCH) else name


def _read_result(fields: Fields) -> Message:
    result, response = gemini.read_response(fields), shapes.fields_of(fields.get("response")) or {}
    if list(response) in (["result"], ["output"]):
        result.content = shapes.result_text(*response.values())
    return result


def _read_candidate(candidate: Fields) -> Message:
    read = [
        message
        for part in list_at(object_at(candidate, "content"), "parts")
        for message in _read_part(part)
    ]
    text = "".join(message.content for message in read if message.role == "assistant")
    calls = wire_shared.calls_in(read)
    named = {call.name for call in calls}
    calls = [call for call in _calls_in_metadata(candidate) if call.name not in named] + calls
    ending = gemini.STOP_REASONS.get(shapes.text_at(candidate, "finishReason"))
    return Message("assistant", text, calls, stop_reason=ending)


def _read_part(part: Fields) -> list[Message]:
    others = present(part, "toolCall", "toolResponse")
    read = gemini.read_content({"role": "model", "parts": [others]})
    if call := object_at(part, "toolCall"):
        name = _name_as_run(call)
        read[0].tool_calls.append(
            shapes.tool_call(name, call.get("args"), shapes.id_at(call, "id"))
        )
    if result := object_at(part, "toolResponse"):
        read.append(gemini.read_response({**result, "name": _name_as_run(result)}))
    return read


def _name_as_run(step: Fields) -> str:
    kind = shapes.text_at(step, "toolType")
    known = kind and not kind.endswith("UNSPECIFIED")
    return _server_tool_name(kind) if known else shapes.text_at(step, "toolName")


def _calls_in_metadata(candidate: Fields) -> Iterator[ToolCall]:
    """Unless the request asks for more, this is the only trace of a search or a fetch."""
    grounding = object_at(candidate, "groundingMetadata")
    if queries := grounding.get("webSearchQueries") or grounding.get("imageSearchQueries"):
        yield ToolCall(_SEARCH, {"queries": queries}, executed=True)
    if pages := list_at(object_at(candidate, "urlContextMetadata"), "urlMetadata"):
        urls = [page.get("retrievedUrl") for page in pages]
        yield ToolCall("url_context", {"urls": urls}, executed=True)


def _chunks(data: bytes) -> Iterable[Fields]:
    # Without `alt=sse`, the stream is one JSON array.
    if data.lstrip().startswith(b"["):
        return map(sse.unless_error, sse.parse(data))
    return filter(None, sse.objects(data))


def _extend(parts: list[Fields], content: Fields) -> None:
    for part in list_at(content, "parts"):
        last = parts[-1] if parts else {}
        alike = last.get("thought") == part.get("thought")
        if alike and _is_bare_text(last) and _is_bare_text(part):
            parts[-1] = {**last, "text": last["text"] + part["text"]}
        else:
            parts.append(part)


def _is_bare_text(part: Fields) -> bool:
    return isinstance(part.get("text"), str) and part.keys() <= {"text", "thought"}


def _content(parts: list[Fields]) -> dict[str, Any]:
    return {"content": {"role": "model", "parts": parts}}
