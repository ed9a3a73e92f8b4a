"""OpenAI Chat Completions, and the many servers that copy it. What is not set is not sent."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import SplitResult

from trialrun.core.case import SimulatedTool
from trialrun.core.http import HttpRequest
from trialrun.core.model import Model, ModelReply, ModelRequest, Provider
from trialrun.core.transcript import Message
from trialrun.core.values import jsondata
from trialrun.core.values.templates import Scope
from trialrun.providers.formats import client_shared, shapes
from trialrun.providers.formats.codec import Failure, error_message, failure_by_status
from trialrun.providers.formats.openai import chat_reply
from trialrun.providers.formats.settings import fill_headers
from trialrun.providers.formats.shapes import Fields

DEFAULT_BASE_URL = "https://api.openai.com/v1"

_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_ENTRA_TOKEN = re.compile(r"eyJ[\w-]*\.[\w-]+\.[\w-]+")
_FIXED_TEMPERATURE = re.compile(r"o\d(-|$)|gpt-5($|-(?!chat))")
_STRICT_KEYWORDS = frozenset(
    {"type", "title", "description", "enum", "const", "minimum", "maximum"}
    | {"properties", "required", "additionalProperties", "items", "anyOf"}
)
_FATAL_CODES = frozenset(
    {"invalid_api_key", "insufficient_quota", "credit_balance_exhausted"}
    | {"organization_spend_limit_exceeded", "project_spend_limit_exceeded"}
    | {"organization_usage_limit_exceeded"}
)


class OpenAICodec(client_shared.JsonErrorCodec):
    """What OpenAI's two APIs share: the address, the key and the errors."""

    default_key_variables: tuple[str, ...] = ("OPENAI_API_KEY",)

    def address(
        self, provider: Provider, env: Mapping[str, str]
    ) -> tuple[SplitResult, dict[str, str]]:
        """The base URL and the headers."""
        base = client_shared.base_url(provider, env, "OPENAI_BASE_URL", DEFAULT_BASE_URL)
        if not base.path and (_is_openai(base) or _is_azure(base)):
            base = base._replace(path="/v1" if _is_openai(base) else "/openai/v1")
        own_headers = fill_headers(provider.headers, Scope({}, env)) if provider.headers else {}
        headers = {}
        optional = not _is_openai(base) or "authorization" in own_headers
        if key := self.key(provider, env, optional=optional):
            headers["authorization"] = f"Bearer {key}"
            # On a deployment's path, Azure takes a bearer for an Entra token.
            if _is_azure(base) and "/deployments/" in base.path and not is_entra_token(key):
                headers = {"api-key": key}
        if provider.organization:
            headers |= fill_headers({"OpenAI-Organization": provider.organization}, Scope({}, env))
        return base, headers | own_headers

    def accepts_temperature(self, model: Model) -> bool:
        return not _FIXED_TEMPERATURE.match(model.name)

    def read_error(self, status: int, body: Fields) -> Failure | ModelReply:
        code = shapes.text_at(shapes.fields_of(body.get("error")) or {}, "code")
        if status == 400 and code == "content_filter":
            return ModelReply(Message("assistant", stop_reason="blocked"))
        return read_failure(status, body)


class ChatCodec(OpenAICodec):
    def encode(self, model: Model, request: ModelRequest, env: Mapping[str, str]) -> HttpRequest:
        base, headers = self.address(model.provider, env)
        # OpenAI's reasoning models reject `max_tokens`. Other servers may know nothing else, and
        # would ignore the newer name in silence, leaving the reply with no limit.
        newer = _is_openai(base) or _is_azure(base)
        body = write_body(model, request, "max_completion_tokens" if newer else "max_tokens")
        return client_shared.post(base, "/chat/completions", headers, body)

    def decode(self, body: Any) -> ModelReply | Failure:
        return _for_our_loop(body, {})

    def read(self, model: Model, request: ModelRequest, body: Any) -> ModelReply | Failure:
        return _for_our_loop(body, {"model": model.name, **model.extra})


CODEC = ChatCodec()


def _for_our_loop(body: Any, request: Fields) -> ModelReply | Failure:
    fields = shapes.need_fields(body, "the reply")
    if failure := failure_in(fields):
        return failure
    reply = chat_reply.read_reply(fields, request)
    message, native = reply.message, _with_call_ids(reply.message.native)
    if native is not message.native:
        for call, named in zip(message.tool_calls, native["tool_calls"], strict=False):
            call.id = call.id or named["id"]
        message.native = native
    is_empty_text = fields["choices"][0].get("finish_reason") and native.get("content") is not None
    is_explained = message.stop_reason or reply.unfinished or message.gaps or is_empty_text
    if not (message.content or message.tool_calls or is_explained):
        raise ValueError("it holds neither an answer nor a tool call")
    return reply


def failure_in(body: Fields) -> Failure | None:
    """The error that came with status 200, if any."""
    for part in (body, *shapes.list_at(body, "choices")):
        if part.get("error") or part.get("finish_reason") == "error":
            return read_failure(200, part)
    return None


@lru_cache(maxsize=64)
def _is_openai(base: SplitResult) -> bool:
    return f".{base.hostname}".endswith(".api.openai.com")


@lru_cache(maxsize=64)
def _is_azure(base: SplitResult) -> bool:
    return (base.hostname or "").endswith(_AZURE_HOSTS)


def is_entra_token(key: str) -> bool:
    return _ENTRA_TOKEN.fullmatch(key) is not None


def write_schema(schema: Fields) -> dict[str, Any]:
    """OpenAI promises to fit only a strict schema, and rejects `strict` on any other."""
    strict = schema.get("type") == "object" and _can_be_strict(schema)
    return {"name": "response", "schema": schema} | ({"strict": True} if strict else {})


def _can_be_strict(schema: Any) -> bool:
    if not isinstance(schema, Mapping) or not schema.keys() <= _STRICT_KEYWORDS:
        return False
    if "anyOf" in schema:
        return all(map(_can_be_strict, schema["anyOf"]))
    kinds = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
    if "array" in kinds and not _can_be_strict(schema.get("items")):
        return False
    if "object" not in kinds:
        return None not in kinds
    properties = schema.get("properties", {})
    return (
        schema.get("additionalProperties") is False
        and set(schema.get("required", ())) == set(properties)
        and all(map(_can_be_strict, properties.values()))
    )


def read_failure(status: int, body: Fields) -> Failure:
    error = shapes.fields_of(body.get("error")) or {}
    message = error_message(body)
    if _FATAL_CODES & {shapes.text_at(error, "code"), shapes.text_at(error, "type")}:
        return Failure(message, fatal=True)
    # Routers answer 200 at once, and put the real status in the body.
    if status == 200 and type(error.get("code")) is int:
        status = error["code"]
    return failure_by_status(status, message)


def _with_call_ids(native: dict[str, Any]) -> dict[str, Any]:
    """Some servers leave ids out, but a result cannot be sent without one."""
    calls = shapes.need_list(native.get("tool_calls"), "tool_calls")
    if not calls or all(call.get("id") for call in calls):
        return native
    named = [{**call, "id": call.get("id") or f"call{at:05}"} for at, call in enumerate(calls)]
    return {**native, "tool_calls": named}


def write_body(model: Model, request: ModelRequest, limit_name: str) -> dict[str, Any]:
    client_shared.refuse_stream(model)
    limit_in_extra = "max_tokens" in model.extra or "max_completion_tokens" in model.extra
    body: dict[str, Any] = {
        "model": model.name,
        "messages": [write_message(message) for message in request.messages],
        "tools": [write_tool(tool) for tool in request.tools] or None,
        "temperature": model.temperature,
        limit_name: None if limit_in_extra else model.max_tokens,
        "top_p": model.top_p,
        "stop": list(model.stop_sequences) or None,
        "seed": model.seed,
    }
    if request.response_schema is not None:
        schema = write_schema(request.response_schema)
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return {key: value for key, value in body.items() if value is not None} | dict(model.extra)


def write_message(message: Message) -> Any:
    if message.native is not None:
        return message.native
    if message.role == "tool":
        if message.tool_call_id is None and message.name:
            return {"role": "function", "name": message.name, "content": message.content}
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": message.content}
    if not message.tool_calls:
        return {"role": message.role, "content": message.content}
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": jsondata.as_text(call.arguments)},
        }
        for call in message.tool_calls
    ]
    return {"role": message.role, "content": message.content or None, "tool_calls": calls}


def write_tool(tool: SimulatedTool) -> dict[str, Any]:
    return {"type": "function", "function": client_shared.write_function(tool)}
