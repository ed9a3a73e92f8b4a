"""Cohere's v2 chat. A tool plan is not the answer, and usage is what Cohere bills."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from trialrun.core.http import HttpRequest, HttpResponse
from trialrun.core.model import Model, ModelReply, ModelRequest
from trialrun.core.templates import Scope
from trialrun.core.transcript import Message, StopReason, Usage
from trialrun.providers import openai_chat, shapes, vendors
from trialrun.providers.codec import Codec, Failure
from trialrun.providers.settings import fill_headers

DEFAULT_BASE_URL = "https://api.cohere.com"

ENDINGS: Mapping[str, StopReason | None] = {
    "COMPLETE": None,
    "STOP_SEQUENCE": None,
    "TOOL_CALL": None,
    "MAX_TOKENS": "truncated",
    "ERROR_TOXIC": "blocked",
}
_INVALID_TOKEN = 498
# Only the wording tells a trial key's monthly cap from its limit for a minute.
_MONTHLY_CAP = re.compile(r"(/|\bper|\ba) ?month\b|\bmonthly\b", re.IGNORECASE)


class CohereCodec(Codec):
    default_key_variables = ("CO_API_KEY", "COHERE_API_KEY")

    def encode(self, model: Model, request: ModelRequest, env: Mapping[str, str]) -> HttpRequest:
        provider, scope = model.provider, Scope({}, env)
        base = vendors.base_url(provider, env, "CO_API_URL", DEFAULT_BASE_URL)
        base = base._replace(path=base.path.removesuffix("/v2"))
        headers = fill_headers(provider.headers, scope)
        hosted = base.hostname in ("api.cohere.com", "api.cohere.ai")
        if key := self.key(provider, env, optional=not hosted or "authorization" in headers):
            headers.setdefault("authorization", f"Bearer {key}")
        return vendors.post(base, "/v2/chat", headers, _write_body(model, request))

    def decode(self, body: Any) -> ModelReply | Failure:
        fields = shapes.need_fields(body, "the reply")
        ending = shapes.text_at(fields, "finish_reason")
        if ending not in ENDINGS:
            raise ValueError(f"it is unfinished: its finish_reason is {ending or 'missing'}")
        given = fields.get("message") or ({} if ENDINGS[ending] else None)
        native = {**shapes.need_fields(given, "its message"), "role": "assistant"}
        message = openai_chat.read_message(native)
        if ending == "TOOL_CALL" and not message.tool_calls:
            raise ValueError("it ends for a tool call, but holds none")
        message.native, message.stop_reason = native, ENDINGS[ending] or message.stop_reason
        plan = shapes.text_at(native, "tool_plan")
        return ModelReply(message, _read_usage(fields.get("usage")), aside=plan)

    def classify(self, response: HttpResponse) -> Failure | ModelReply:
        failure = super().classify(response)
        if isinstance(failure, Failure):
            capped = response.status == 429 and _MONTHLY_CAP.search(failure.message)
            if capped or response.status == _INVALID_TOKEN:
                return Failure(failure.message, fatal=True)
        return failure


CODEC = CohereCodec()


def _write_body(model: Model, request: ModelRequest) -> dict[str, Any]:
    renamed: dict[str, Any] = {
        "p": model.top_p,
        "stop_sequences": list(model.stop_sequences) or None,
    }
    if request.response_schema is not None:
        renamed["response_format"] = {"type": "json_object", "json_schema": request.response_schema}
    alike = replace(model, top_p=None, stop_sequences=())
    body = openai_chat.write_body(alike, ModelRequest([], request.tools), "max_tokens")
    body["messages"] = list(map(_write_message, vendors.with_paired_ids(request.messages)))
    return vendors.with_extra(renamed, body)


def _write_message(message: Message) -> Any:
    written = openai_chat.write_message(message)
    # What a model says before its tool calls has a field of its own.
    if message.native is None and message.tool_calls and (plan := written.pop("content")):
        written["tool_plan"] = plan
    return written


def _read_usage(usage: Any) -> Usage | None:
    """`tokens` also counts Cohere's own preamble, which is free, so it is the second choice."""
    for kind in ("billed_units", "tokens"):
        read = shapes.token_count(usage, kind, "input_tokens")
        written = shapes.token_count(usage, kind, "output_tokens")
        if read is not None and written is not None:
            cached = min(shapes.token_count(usage, "cached_tokens") or 0, read)
            return Usage(read, written, cached)
    return None
