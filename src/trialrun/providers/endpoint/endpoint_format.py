"""An HTTP API of any shape. A value never changes the structure of the URL or of the body."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from msgspec import structs

from trialrun.core.http import HttpRequest
from trialrun.core.model import Bill, Endpoint, ModelReply
from trialrun.core.transcript import Message, ToolCall, Usage
from trialrun.core.values import jsondata, paths
from trialrun.core.values.templates import PLACEHOLDER, Scope, TemplateError, names_in
from trialrun.core.values.text import nearest
from trialrun.providers.endpoint.protocols import PROTOCOLS
from trialrun.providers.endpoint.streams import Event, StreamedTurn
from trialrun.providers.formats import shapes
from trialrun.providers.formats.codec import Failure
from trialrun.providers.formats.openai import chat_client, chat_reply
from trialrun.providers.formats.settings import (
    SettingError,
    fill_headers,
    percent_encode,
    secrets_in,
    split_url,
)

_METHODS = ("POST", "GET", "PUT", "PATCH", "DELETE")
_CHAT_ANSWER = ["choices", "0", "message", "content"]
# Alone in a string, these are still JSON values.
_JSON_NAMES = frozenset({"messages_json", "tools_json", "history", "stopSequences"})
_STRING_OR_PLACEHOLDER = re.compile(rf'"(?:[^"\\]|\\.)*"|{PLACEHOLDER.pattern}')
# Marks a placeholder that JSON text did not quote, once that text is parsed.
_UNQUOTED = "\0unquoted\0"


class EndpointReply(ModelReply, kw_only=True):
    """`structured` is the answer's value where that is not text."""

    structured: Any = None
    tools_visible: bool = False


def check_endpoint(endpoint: Endpoint) -> None:
    """Raises `SettingError` for what no values could put right."""
    if endpoint.method.upper() not in _METHODS:
        raise SettingError(f"'{endpoint.method}' is no method. Choose from: {', '.join(_METHODS)}.")
    if isinstance(endpoint.body, str):
        _parse_body(endpoint.body)


def secrets_of(endpoint: Endpoint, env: Mapping[str, str]) -> dict[str, str]:
    return secrets_in(endpoint.headers, [endpoint.url, endpoint.body], env)


def names_sent(endpoint: Endpoint) -> set[str]:
    """The names that the URL, the headers and the body read."""
    return names_in([endpoint.url, dict(endpoint.headers), endpoint.body])


def answers_as_chat(endpoint: Endpoint) -> bool:
    return list(paths.steps_of(endpoint.response_path)) == _CHAT_ANSWER


def build_request(endpoint: Endpoint, scope: Scope, protocol: str | None = None) -> HttpRequest:
    """Raises `SettingError`.

    The default body reads `model`, `messages_json`, `tools_json`, `temperature` and `maxTokens`.
    """
    method, headers = endpoint.method.upper(), fill_headers(endpoint.headers, scope)
    try:
        url = fill_url(endpoint.url, scope)
        if isinstance(endpoint.body, str):
            body = fill_body(_parse_body(endpoint.body), scope)
        elif endpoint.body is not None:
            body = fill_body(endpoint.body, scope)
        elif method == "GET":
            return HttpRequest(method, url, headers)
        else:
            body = (PROTOCOLS[protocol].body if protocol else _chat_body)(scope.values)
    except TemplateError as error:
        raise SettingError(str(error)) from None
    accepted = {"accept": "text/event-stream"} if protocol else {}
    headers = {"content-type": "application/json"} | accepted | headers
    return HttpRequest(method, url, headers, jsondata.encode(jsondata.plain(body)))


def _chat_body(values: Mapping[str, Any]) -> dict[str, Any]:
    body = {
        "model": values.get("model"),
        "messages": values["messages_json"],
        "tools": values.get("tools_json") or None,
        "temperature": values.get("temperature"),
        "max_tokens": values.get("maxTokens"),
    }
    return {key: value for key, value in body.items() if value is not None}


def fill_url(template: str, scope: Scope) -> str:
    def fill(found: re.Match[str]) -> str:
        before, value = template[: found.start()], scope.render(found[0])
        if found[1].startswith("env.") and before in ("", "http://", "https://"):
            is_followed_by_path = template.startswith("/", found.end())
            return value.strip().rstrip("/") if is_followed_by_path else value.strip()
        # No encoding keeps a server from reading these as steps along the path.
        if value in (".", "..") and "?" not in before:
            raise SettingError(
                f"{found[0]} is '{value}', which a URL's path cannot hold. Change it."
            )
        return percent_encode(value)

    url = PLACEHOLDER.sub(fill, template)
    split_url(url, "the url")
    return url


@lru_cache(maxsize=32)
def _parse_body(text: str) -> Any:
    """JSON text as a value, so that both kinds of body are filled in the same way."""

    def quote(found: re.Match[str]) -> str:
        return found[0] if found[1] is None else json.dumps(_UNQUOTED + found[0])

    try:
        return jsondata.parse(_STRING_OR_PLACEHOLDER.sub(quote, text))
    except ValueError as error:
        cause = (
            f"{error.msg} on its line {error.lineno}"
            if type(error) is json.JSONDecodeError
            else error
        )
        raise SettingError(
            f"the body is not JSON ({cause}). Correct it, or write the body as a mapping."
        ) from None


def fill_body(template: Any, scope: Scope) -> Any:
    if isinstance(template, Mapping):
        return {
            jsondata.as_text(fill_body(key, scope)): fill_body(item, scope)
            for key, item in template.items()
        }
    if isinstance(template, list | tuple):
        return [fill_body(item, scope) for item in template]
    if not isinstance(template, str):
        return template
    text = template.removeprefix(_UNQUOTED)
    if (alone := PLACEHOLDER.fullmatch(text)) and not alone[2]:
        value = scope.value_of(alone[1])
        if text != template or alone[1] in _JSON_NAMES or value is None:
            return value
    return scope.render_value(text)


def read_reply(endpoint: Endpoint, body: Any, *, is_step: bool = False) -> EndpointReply:
    """Read the JSON of a 2xx response. Raises `ValueError`, whose message holds none of it.

    A step of a tool loop, unlike an agent's whole turn, may call tools and leave its text out.
    """
    if answers_as_chat(endpoint):
        reply = _read_chat(endpoint, body)
    elif is_step and paths.get(body, endpoint.response_path) is None:
        reply = EndpointReply(Message("assistant"))
    else:
        reply = _read_answer(endpoint, body)
    message = reply.message
    if (path := endpoint.tool_calls_path) is not None:
        message.tool_calls = _read_calls(body, path.removesuffix("?")) or message.tool_calls
        # A key that is never there may be the wrong key, unless it is known to be optional.
        reply.tools_visible = path.endswith(("?", "message.tool_calls")) or _has(body, path)
    reply.tools_visible |= bool(message.tool_calls)
    if not (message.content or message.tool_calls or message.stop_reason):
        _require_value(body, endpoint.response_path)
    _read_usage(endpoint, body, reply)
    if (model_id := paths.get(body, endpoint.model_id_path)) is not None:
        reply.model_id = jsondata.as_text(model_id)
    return reply


def read_stream(endpoint: Endpoint, events: Sequence[Event], protocol: str | None) -> StreamedTurn:
    """With no protocol, each path is read from the events that have it. Raises `ValueError`."""
    is_chat = answers_as_chat(endpoint) and any(_has(event.value, "choices") for event in events)
    if protocol or is_chat:
        return PROTOCOLS[protocol or "openai"].read(events)
    turn, path = StreamedTurn(), endpoint.response_path
    reply = ModelReply(message := Message("assistant"))
    calls_path = (endpoint.tool_calls_path or "").removesuffix("?")
    turn.tools_visible, has_answer = calls_path != (endpoint.tool_calls_path or ""), False
    for event in (event for event in events if not event.is_done):
        is_plain = not paths.steps_of(path) and not isinstance(event.value, str)
        if (piece := event.text if is_plain else paths.get(event.value, path)) is not None:
            message.content += jsondata.as_text(piece)
            has_answer = True
            turn.first_text_end = turn.first_text_end or (event.end if piece != "" else None)
        if calls_path and paths.get(event.value, calls_path) is not None:
            message.tool_calls += _read_calls(event.value, calls_path)
            turn.tools_visible = True
        _read_usage(endpoint, event.value, reply)
        turn.model_id = paths.get(event.value, endpoint.model_id_path) or turn.model_id
    if not (has_answer or message.tool_calls):
        raise ValueError(
            f"no event of the stream has anything at '{path}'. Set protocol to one of "
            f"{', '.join(PROTOCOLS)}, or responsePath to where an event holds its text"
        )
    turn.messages, turn.usage = [message], reply.usage
    return turn


def _read_chat(endpoint: Endpoint, body: Any) -> EndpointReply:
    message = paths.get(body, "choices.0.message")
    if not isinstance(message, dict):
        raise _nothing_at(endpoint.response_path)
    structured = message.get("content")
    if isinstance(structured, str) or _is_content_parts(structured):
        structured = None
    elif structured is not None:
        as_text = {**message, "content": jsondata.as_text(structured)}
        body = {**body, "choices": [{**body["choices"][0], "message": as_text}]}
    reply = chat_client.CODEC.decode(body)
    if isinstance(reply, Failure):
        raise ValueError("it reports an error")
    if reply.unfinished:
        raise ValueError(reply.unfinished)
    return EndpointReply(*structs.astuple(reply), structured=structured)


def _has(body: Any, path: str) -> bool:
    return paths.get(body, path, ...) is not ...


def _is_content_parts(value: Any) -> bool:
    parts = value if isinstance(value, list) else ()
    return any(
        isinstance(part, dict) and part.get("type") in ("text", "refusal", "tool_use")
        for part in parts
    )


def _read_answer(endpoint: Endpoint, body: Any) -> EndpointReply:
    try:
        answer = paths.lookup(body, endpoint.response_path)
    except KeyError:
        raise _nothing_at(endpoint.response_path) from None
    text = "" if answer is None else jsondata.as_text(answer)
    structured = None if isinstance(answer, str) else answer
    return EndpointReply(Message("assistant", text), structured=structured)


def _require_value(body: Any, path: str) -> None:
    if paths.get(body, path) is None:
        raise _nothing_at(path)


def _nothing_at(path: str) -> ValueError:
    return ValueError(f"it has nothing at '{path}'. Set responsePath to where the answer is")


def _read_calls(body: Any, path: str) -> list[ToolCall]:
    """Servers leave an empty list out, so only the path's last step may be absent."""
    try:
        found = paths.lookup(body, path)
    except KeyError:
        *steps, last = paths.steps_of(path)
        parent = paths.get(body, ".".join(steps))
        if isinstance(parent, dict):
            if not (meant := nearest(last, parent, cutoff=0.75)):
                for gap in shapes.unread_calls(parent):
                    raise ValueError(gap.note) from None
                return []
            raise ValueError(
                f"it has no '{path}' for toolCallsPath. Did you mean '{meant}'"
            ) from None
        if parent == [] and last.isdecimal():
            return []
        raise ValueError(
            f"it has no object at '{'.'.join(steps)}', so tool calls cannot be seen. "
            "Correct toolCallsPath"
        ) from None
    items = shapes.need_list([found] if isinstance(found, dict) else found, path)
    return [_read_call(item) for item in items if item.get("type") not in ("text", "thinking")]


def _read_call(fields: shapes.Fields) -> ToolCall:
    call = chat_reply.read_call(fields)
    call.is_error = bool(fields.get("error") or fields.get("is_error") or fields.get("isError"))
    results = (fields[key] for key in ("result", "output") if fields.get(key) is not None)
    call.result = next(results, fields.get("error") or None)
    call.executed = True if call.result is not None and not call.is_error else None
    return call


def _read_usage(endpoint: Endpoint, body: Any, reply: ModelReply) -> None:
    places = (endpoint.input_tokens_path, endpoint.output_tokens_path, endpoint.total_tokens_path)
    inputs, outputs, total = (_count(paths.get(body, path)) for path in places)
    if total is None or total < (inputs or 0) + (outputs or 0):
        usage = shapes.usage_of(inputs, outputs)
    else:
        # The total is kept exact. What it holds beyond the input, such as reasoning, is output.
        known = total - (outputs or 0) if inputs is None else inputs
        usage = Usage(known, total - known)
    if usage is None:
        return
    only_total = inputs is None and outputs is None
    # Chat Completions' own usage says more, where the two agree.
    if (own := reply.usage) and own.input_tokens + own.output_tokens == (
        usage.input_tokens + usage.output_tokens
    ):
        return
    # A total alone does not tell input from output, and so cannot be priced.
    reply.usage, reply.bill = usage, Bill() if only_total else None


def _count(value: Any) -> int | None:
    is_digits = isinstance(value, str) and value.isdecimal()
    return shapes.token_count(int(value) if is_digits else value)
