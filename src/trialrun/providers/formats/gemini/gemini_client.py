"""Gemini contents. Keys come in camelCase and in snake_case, and thoughts are not answer text."""

import re
from collections.abc import Mapping
from typing import Any

from trialrun.core.case import SimulatedTool
from trialrun.core.http import HttpRequest
from trialrun.core.model import Model, ModelReply, ModelRequest
from trialrun.core.transcript import Message
from trialrun.core.values import jsondata
from trialrun.core.values.templates import Scope
from trialrun.providers.formats import client_shared, shapes
from trialrun.providers.formats.codec import Failure, error_message, failure_by_status
from trialrun.providers.formats.gemini import gemini_reply
from trialrun.providers.formats.gemini.gemini_tools import camel_keys
from trialrun.providers.formats.settings import fill, fill_headers, percent_encode
from trialrun.providers.formats.shapes import Fields

DEFAULT_BASE_URL = "https://generativelanguage.googleapis.com"
# `v1` lacks some model names, such as those that end in `-latest`.
DEFAULT_VERSION = "v1beta"

_HAS_VERSION = re.compile(r"/v\d+(?:(?:alpha|beta)\d*)?(?:/|$)")
_FATAL_REASONS = ("API_KEY_", "SERVICE_DISABLED", "BILLING_DISABLED", "CONSUMER_SUSPENDED")
_NO_QUOTA = re.compile(r"\blimit: 0(?!\.?\d)")
_DELAY = re.compile(r"(\d+(?:\.\d+)?)s")
# Gemini rejects a call with no signature. This one marks a call that it did not make.
_UNSIGNED = "skip_thought_signature_validator"


class GeminiCodec(client_shared.JsonErrorCodec):
    default_key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")

    def encode(self, model: Model, request: ModelRequest, env: Mapping[str, str]) -> HttpRequest:
        provider, scope = model.provider, Scope({}, env)
        base = client_shared.base_url(provider, env, "GOOGLE_GEMINI_BASE_URL", DEFAULT_BASE_URL)
        headers = fill_headers(provider.headers, scope)
        has_own = "authorization" in headers or "x-goog-api-key" in headers
        optional = has_own or base.hostname != "generativelanguage.googleapis.com"
        if key := self.key(provider, env, optional=optional):
            headers = {"x-goog-api-key": key} | headers
        collection = "tunedModels" if model.name.startswith("tunedModels/") else "models"
        name = percent_encode(model.name.removeprefix(f"{collection}/"))
        path = f"/{collection}/{name}:generateContent"
        if not _HAS_VERSION.search(base.path):
            path = f"/{percent_encode(fill(provider.api_version or DEFAULT_VERSION, scope))}{path}"
        return client_shared.post(base, path, headers, _write_body(model, request))

    def read(self, model: Model, request: ModelRequest, body: Any) -> ModelReply | Failure:
        fields = shapes.need_fields(body, "the reply")
        if fields.get("error"):
            return read_failure(shapes.token_count(fields, "error", "code") or 200, fields)
        reply, prefill = (
            gemini_reply.read_reply(fields, model.extra),
            client_shared.prefill_of(request),
        )
        message = reply.message
        if not (message.native or message.stop_reason or reply.unfinished):
            raise ValueError("it has no content")
        if not message.content.startswith(prefill):
            message.content = prefill + message.content
        return reply

    def read_error(self, status: int, body: Fields) -> Failure:
        return read_failure(status, body)


CODEC = GeminiCodec()


def read_failure(status: int, body: Fields) -> Failure:
    message = error_message(body)
    details = shapes.need_list(
        (shapes.fields_of(body.get("error")) or {}).get("details"), "details"
    )
    bad_key = any(shapes.text_at(detail, "reason").startswith(_FATAL_REASONS) for detail in details)
    # A daily quota has the same status as a passing one, and as short a delay.
    daily = any("PerDay" in jsondata.as_text(detail.get("violations")) for detail in details)
    spent = status == 429 and (daily or _NO_QUOTA.search(message))
    if bad_key or spent or (status == 403 and "api key" in message.lower()):
        return Failure(message, fatal=True)
    for detail in details:
        if delay := _DELAY.fullmatch(shapes.text_at(detail, "retryDelay")):
            return Failure(message, retryable=True, delay=float(delay[1]))
    return failure_by_status(status, message)


def _write_body(model: Model, request: ModelRequest) -> dict[str, Any]:
    client_shared.refuse_stream(model)
    system = [{"text": m.content} for m in request.messages if m.role == "system" and m.content]
    settings = {
        "temperature": model.temperature,
        "maxOutputTokens": model.max_tokens,
        "topP": model.top_p,
        "stopSequences": list(model.stop_sequences) or None,
        "seed": model.seed,
        "responseMimeType": None if request.response_schema is None else "application/json",
        "responseJsonSchema": request.response_schema,
    }
    tools = [_write_tool(tool) for tool in request.tools]
    body = {
        "contents": _write_contents(request),
        "systemInstruction": {"parts": system} if system else None,
        "tools": [{"functionDeclarations": tools}] if tools else None,
        "generationConfig": {k: v for k, v in settings.items() if v is not None} or None,
    }
    # One setting under both of its spellings would be rejected.
    extra = camel_keys(model.extra)
    if isinstance(extra.get("generationConfig"), Mapping):
        extra["generationConfig"] = camel_keys(extra["generationConfig"])
    return client_shared.with_extra(body, extra)


def _write_tool(tool: SimulatedTool) -> Fields:
    """`parameters` takes only a subset of JSON Schema."""
    function = client_shared.write_function(tool)
    function["parametersJsonSchema"] = function.pop("parameters")
    return function


def _write_contents(request: ModelRequest) -> list[Fields]:
    written = []
    names: dict[str | None, str] = {}
    for message in request.messages:
        names |= {call.id: call.name for call in message.tool_calls}
        if message.role != "system":
            role = "model" if message.role == "assistant" else "user"
            written.append((role, _write_parts(message, names)))
    return client_shared.join_turns(written, "parts")


def _write_parts(message: Message, names: Mapping[str | None, str]) -> list[Fields]:
    if message.native is not None:
        return list(message.native)
    if message.role == "tool":
        result = {
            "name": message.name or names.get(message.tool_call_id),
            "response": {"error" if message.is_error else "output": message.content},
        }
        return [{"functionResponse": _with_id(result, message.tool_call_id)}]
    says = message.content or message.role == "user"
    parts: list[Fields] = [{"text": message.content}] if says else []
    for call in message.tool_calls:
        written = _with_id(
            {"name": call.name, "args": client_shared.object_arguments(call)}, call.id
        )
        parts.append({"functionCall": written, "thoughtSignature": _UNSIGNED})
    return parts


def _with_id(fields: Fields, call_id: str | None) -> Fields:
    return {**fields, "id": call_id} if call_id else fields
