"""Anthropic Messages. Calls and results are content blocks, and thinking is not answer text."""

from collections.abc import Mapping
from typing import Any

from msgspec import structs

from trialrun.core.case import SimulatedTool
from trialrun.core.http import HttpRequest
from trialrun.core.model import Model, ModelReply, ModelRequest
from trialrun.core.transcript import Message
from trialrun.core.values import jsondata
from trialrun.core.values.templates import Scope
from trialrun.providers.formats import client_shared, shapes
from trialrun.providers.formats.anthropic import anthropic_reply
from trialrun.providers.formats.codec import Failure, error_message, failure_by_status
from trialrun.providers.formats.settings import SettingError, fill_headers
from trialrun.providers.formats.shapes import Fields

DEFAULT_BASE_URL = "https://api.anthropic.com"
# The next version rejects `temperature` and `top_p` on every model.
DEFAULT_VERSION = "2023-06-01"
# The API needs a limit, and thinking counts towards it.
DEFAULT_MAX_TOKENS = 8192

_FATAL_TYPES = frozenset({"authentication_error", "billing_error"})
_PASSING_TYPES = frozenset({"overloaded_error", "api_error", "rate_limit_error"})
# These come as HTTP 400, with nothing but their words to tell them from a bad request.
_SPENT = ("credit balance is too low", "api usage limits")
_UNENFORCED = frozenset(
    {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {"minLength", "maxLength", "minItems", "maxItems", "uniqueItems"}
)


class MessagesCodec(client_shared.JsonErrorCodec):
    default_key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")

    def encode(self, model: Model, request: ModelRequest, env: Mapping[str, str]) -> HttpRequest:
        provider, scope = model.provider, Scope({}, env)
        base = client_shared.base_url(provider, env, "ANTHROPIC_BASE_URL", DEFAULT_BASE_URL)
        version = {"anthropic-version": provider.api_version or DEFAULT_VERSION}
        headers = fill_headers(version, scope) | fill_headers(provider.headers, scope)
        has_own = "authorization" in headers or "x-api-key" in headers
        optional = has_own or base.hostname != "api.anthropic.com"
        if key := self.key(provider, env, optional=optional):
            is_token = key == env.get("ANTHROPIC_AUTH_TOKEN", "").strip()
            bearer = is_token or headers["anthropic-version"] > DEFAULT_VERSION
            auth = {"authorization": f"Bearer {key}"} if bearer else {"x-api-key": key}
            headers = auth | headers
        path = "/messages" if base.path.endswith("/v1") else "/v1/messages"
        return client_shared.post(base, path, headers, _write_body(model, request))

    def decode(self, body: Any) -> ModelReply | Failure:
        fields = shapes.need_fields(body, "the reply")
        if fields.get("error"):
            return read_failure(200, fields)
        reply = anthropic_reply.read_reply(fields)
        if fields.get("stop_reason") == "schema_enforcement_failed":
            # Anthropic asks that it be discarded, and its tools not be run.
            reply.all_calls = reply.calls
            reply.message = structs.replace(reply.message, content="", tool_calls=[], native=[])
        return reply

    def read(self, model: Model, request: ModelRequest, body: Any) -> ModelReply | Failure:
        reply, prefill = self.decode(body), client_shared.prefill_of(request).rstrip()
        if isinstance(reply, Failure) or not prefill:
            return reply
        message = reply.message
        first = shapes.text_at(message.native[0], "text") if message.native else ""
        # Anthropic sends the continuation alone. Servers that copy it may repeat the prefill.
        if first.startswith(prefill) and not shapes.text_at(body, "id").startswith("msg_"):
            rest = _text_blocks(first.removeprefix(prefill))
            message.native = rest + message.native[1:]
        else:
            message.content = prefill + message.content
        return reply

    def accepts_temperature(self, model: Model) -> bool:
        """No current model does. One that the user sets is still sent, for the older models."""
        return False

    def read_error(self, status: int, body: Fields) -> Failure:
        return read_failure(status, body)


CODEC = MessagesCodec()


def read_failure(status: int, body: Fields) -> Failure:
    error, message = shapes.fields_of(body.get("error")) or {}, error_message(body)
    kind = shapes.text_at(error, "type")
    code = shapes.text_at(shapes.fields_of(error.get("details")) or {}, "error_code")
    spent = "spend_limit" in code or (status == 400 and any(s in message.lower() for s in _SPENT))
    if spent or kind in _FATAL_TYPES:
        return Failure(message, fatal=True)
    if status == 200:
        return Failure(message, retryable=kind in _PASSING_TYPES)
    return failure_by_status(status, message)


def _write_body(model: Model, request: ModelRequest) -> dict[str, Any]:
    client_shared.refuse_stream(model)
    if model.seed is not None:
        raise SettingError("Anthropic's API has no 'seed'. Remove it.")
    system = "\n\n".join(m.content for m in request.messages if m.role == "system")
    budget = shapes.token_count(model.extra, "thinking", "budget_tokens") or 0
    body = {
        "model": model.name,
        "max_tokens": DEFAULT_MAX_TOKENS + budget if model.max_tokens is None else model.max_tokens,
        "system": system or None,
        "messages": client_shared.block_turns(request.messages, _write_blocks),
        "tools": [_write_tool(tool) for tool in request.tools] or None,
        "temperature": model.temperature,
        "top_p": model.top_p,
        "stop_sequences": list(model.stop_sequences) or None,
    }
    if request.response_schema is not None:
        schema = write_schema(request.response_schema)
        body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    return client_shared.with_extra(body, model.extra)


def _write_blocks(message: Message) -> list[Fields]:
    if message.native is not None:
        return list(message.native)
    if message.role == "tool":
        result = {"tool_use_id": message.tool_call_id, "content": message.content}
        return [{"type": "tool_result", **result, "is_error": message.is_error}]
    if message.role != "assistant":
        # Even when empty: without it, the model would carry on from its own last answer.
        return [{"type": "text", "text": message.content}]
    calls: list[Fields] = [
        {"type": "tool_use", "id": c.id, "name": c.name, "input": client_shared.object_arguments(c)}
        for c in message.tool_calls
    ]
    # A prefill may not end in white space.
    return _text_blocks(message.content.rstrip()) + calls


def _text_blocks(text: str) -> list[Fields]:
    return [{"type": "text", "text": text}] if text.strip() else []


def _write_tool(tool: SimulatedTool) -> Fields:
    function = client_shared.write_function(tool)
    function["input_schema"] = {"type": "object"} | function.pop("parameters")
    return function


def write_schema(schema: Any) -> Any:
    """Anthropic rejects open objects and bounds, so objects close and bounds become words."""
    if not isinstance(schema, Mapping):
        return schema
    written = {key: value for key, value in schema.items() if key not in _UNENFORCED}
    if bounds := {key: value for key, value in schema.items() if key in _UNENFORCED}:
        words = f"{schema.get('description', '')} {jsondata.as_text(bounds)}"
        written["description"] = words.strip()
    if schema.get("type") == "object":
        written.setdefault("additionalProperties", False)
    for key, value in written.items():
        if key in ("properties", "$defs"):
            written[key] = {name: write_schema(inner) for name, inner in value.items()}
        elif key in ("anyOf", "allOf"):
            written[key] = [write_schema(inner) for inner in value]
        elif key == "items":
            written[key] = write_schema(value)
    return written
