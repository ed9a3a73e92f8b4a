"""Gemini contents. Keys come in camelCase and in snake_case, and thoughts are not answer text."""

import re
from collections.abc import Mapping
from typing import Any

from trialrun.core import jsondata
from trialrun.core.case import SimulatedTool
from trialrun.core.http import HttpRequest
from trialrun.core.model import Model, ModelReply, ModelRequest
from trialrun.core.templates import Scope
from trialrun.core.text import fold_name
from trialrun.core.transcript import Message, ToolCall, Usage
from trialrun.providers import openai_chat, shapes, vendors
from trialrun.providers.codec import Failure, error_message, failure_by_status
from trialrun.providers.settings import fill, fill_headers, percent_encode
from trialrun.providers.shapes import Fields
from trialrun.providers.wire import wire_for

DEFAULT_BASE_URL = "https://generativelanguage.googleapis.com"
# `v1` lacks some model names, such as those that end in `-latest`.
DEFAULT_VERSION = "v1beta"

_BLOCKS = (
    *("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "LANGUAGE"),
    *("MODEL_ARMOR", "ESCALATION", "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"),
)
STOP_REASONS: shapes.StopReasons = {"MAX_TOKENS": "truncated", **dict.fromkeys(_BLOCKS, "blocked")}
_HAS_VERSION = re.compile(r"/v\d+(?:(?:alpha|beta)\d*)?(?:/|$)")
_FATAL_REASONS = ("API_KEY_", "SERVICE_DISABLED", "BILLING_DISABLED", "CONSUMER_SUSPENDED")
_NO_QUOTA = re.compile(r"\blimit: 0(?!\.?\d)")
_DELAY = re.compile(r"(\d+(?:\.\d+)?)s")
# Gemini rejects a call with no signature. This one marks a call that it did not make.
_UNSIGNED = "skip_thought_signature_validator"
_SERVER_TOOL_KEYS = frozenset({"executableCode", "codeExecutionResult", "toolCall", "toolResponse"})
_CODE_TOOL = "code_execution"
_SILENT_KEYS = frozenset(
    {"thought", "thoughtsignature", "inlinedata", "filedata"}
    | {"videometadata", "mediaresolution", "partmetadata", "mediaprocessing"}
    | {"audiotranscription", "speechmetadata", "audiometadata", "imagemetadata"}
    | {"documentmetadata", "spreadsheetmetadata"}
)


class GeminiCodec(vendors.JsonErrorCodec):
    default_key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")

    def encode(self, model: Model, request: ModelRequest, env: Mapping[str, str]) -> HttpRequest:
        provider, scope = model.provider, Scope({}, env)
        base = vendors.base_url(provider, env, "GOOGLE_GEMINI_BASE_URL", DEFAULT_BASE_URL)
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
        return vendors.post(base, path, headers, _write_body(model, request))

    def decode(self, body: Any) -> ModelReply | Failure:
        fields = shapes.need_fields(body, "the reply")
        if fields.get("error"):
            return read_failure(shapes.token_count(fields, "error", "code") or 200, fields)
        usage, served_by = (
            read_usage(fields.get("usageMetadata")),
            shapes.id_at(fields, "modelVersion"),
        )
        candidates = shapes.need_list(fields.get("candidates"), "candidates")
        if not candidates:
            if not (shapes.fields_of(fields.get("promptFeedback")) or {}).get("blockReason"):
                raise ValueError("it has no candidates")
            return ModelReply(Message("assistant", stop_reason="blocked"), usage, served_by)
        ending = shapes.text_at(candidates[0], "finishReason")
        if ending != "STOP" and ending not in STOP_REASONS:
            problem = f"the reply ends with '{ending}', which is not a finished answer"
            detail = shapes.text_at(candidates[0], "finishMessage")
            return Failure(f"{problem}: {detail}" if detail else problem)
        content = shapes.need_fields(candidates[0].get("content") or {}, "its content")
        parts = shapes.need_list(content.get("parts"), "parts")
        if ending == "STOP" and not parts:
            raise ValueError("it has no content")
        # Tools that Google ran itself are not ours to answer.
        ours = [part for part in parts if _SERVER_TOOL_KEYS.isdisjoint(part)]
        message = read_content({"role": "model", "parts": ours})[0]
        message.native, message.stop_reason = parts, STOP_REASONS.get(ending)
        return ModelReply(message, usage, served_by, vendor_calls=_ran(candidates[0], parts))

    def read(self, model: Model, request: ModelRequest, body: Any) -> ModelReply | Failure:
        reply, prefill = self.decode(body), vendors.prefill_of(request)
        if isinstance(reply, ModelReply) and not reply.message.content.startswith(prefill):
            reply.message.content = prefill + reply.message.content
        return reply

    def read_error(self, status: int, body: Fields) -> Failure:
        return read_failure(status, body)


CODEC = GeminiCodec()


def _ran(candidate: Fields, parts: list[Fields]) -> list[ToolCall]:
    """The tools that Google ran, read as they are in an agent's own traffic."""
    theirs = [part for part in parts if not _SERVER_TOOL_KEYS.isdisjoint(part)]
    body = {"candidates": [{**candidate, "content": {"parts": theirs}}]}
    seen = (wire := wire_for("gemini")) and wire.read_reply(body)
    return seen.message.tool_calls if isinstance(seen, ModelReply) else []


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


def read_usage(usage: Any) -> Usage | None:
    """Gemini counts thoughts beside the answer's tokens, and leaves out a count that is zero."""
    prompt = shapes.token_count(usage, "promptTokenCount")
    answer = shapes.token_count(usage, "candidatesTokenCount")
    total = shapes.token_count(usage, "totalTokenCount")
    thoughts = shapes.token_count(usage, "thoughtsTokenCount") or 0
    if prompt is None:
        return None
    prompt += shapes.token_count(usage, "toolUsePromptTokenCount") or 0
    if answer is None and total is not None:
        answer = max(total - prompt - thoughts, 0)
    return shapes.usage_of(
        prompt,
        None if answer is None else answer + thoughts,
        cached=shapes.token_count(usage, "cachedContentTokenCount"),
        reasoning=thoughts,
    )


def _write_body(model: Model, request: ModelRequest) -> dict[str, Any]:
    vendors.refuse_stream(model)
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
    return vendors.with_extra(body, extra)


def camel_keys(fields: Fields) -> dict[str, Any]:
    return {re.sub("_(.)", lambda m: m[1].upper(), str(k)): v for k, v in fields.items()}


def _write_tool(tool: SimulatedTool) -> Fields:
    """`parameters` takes only a subset of JSON Schema."""
    function = vendors.write_function(tool)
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
    return vendors.join_turns(written, "parts")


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
        written = _with_id({"name": call.name, "args": vendors.object_arguments(call)}, call.id)
        parts.append({"functionCall": written, "thoughtSignature": _UNSIGNED})
    return parts


def _with_id(fields: Fields, call_id: str | None) -> Fields:
    return {**fields, "id": call_id} if call_id else fields


def read_content(fields: Fields) -> list[Message]:
    shapes.refuse_unread_calls(fields)
    message = Message(shapes.read_role(fields.get("role") or "user"))
    results: list[Message] = []
    parts = fields.get("parts") or []
    for given in parts if isinstance(parts, list | tuple) else [parts]:
        part = {"text": given} if isinstance(given, str) else shapes.need_fields(given, "a part")
        _read_part(part, message, results)
    if message.role == "assistant":
        return [message, *results]
    if message.tool_calls:
        raise ValueError(f"it has a function call, but its role is {message.role}")
    return [*results, message] if message.content or not results else results


def _read_part(part: Fields, message: Message, results: list[Message]) -> None:
    for key, value in part.items():
        kind = fold_name(str(key))
        if value is None or kind in _SILENT_KEYS or (kind, value) == ("type", "text"):
            continue
        if kind == "text":
            message.content += "" if part.get("thought") else jsondata.as_text(value)
        elif kind == "functioncall":
            message.tool_calls.append(openai_chat.read_call(shapes.need_fields(value, f"'{key}'")))
        elif kind == "functionresponse":
            results.append(read_response(shapes.need_fields(value, f"'{key}'")))
        elif kind == "executablecode":
            message.tool_calls.append(shapes.tool_call(_CODE_TOOL, value, None))
        elif kind == "codeexecutionresult":
            result = shapes.need_fields(value, f"'{key}'")
            failed = result.get("outcome") != "OUTCOME_OK"
            output = shapes.text_at(result, "output")
            results.append(Message("tool", output, name=_CODE_TOOL, is_error=failed))
        else:
            raise ValueError(f"a part has the unknown key '{key}', which may be a tool call")


def read_response(fields: Fields) -> Message:
    response = fields.get("response")
    return Message(
        "tool",
        shapes.result_text(response),
        tool_call_id=shapes.id_at(fields, "id"),
        name=shapes.id_at(fields, "name"),
        is_error=bool((shapes.fields_of(response) or {}).get("error")),
    )
