"""Cohere's v2 chat. A tool plan is not the answer, and usage is what Cohere bills."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from trialrun.core.http import HttpRequest, HttpResponse
from trialrun.core.model import Model, ModelReply, ModelRequest
from trialrun.core.transcript import Message, Usage
from trialrun.core.values.templates import Scope
from trialrun.providers.formats import client_shared, shapes, unread
from trialrun.providers.formats.codec import Codec, Failure
from trialrun.providers.formats.openai import chat_client, chat_reply
from trialrun.providers.formats.settings import fill_headers
from trialrun.providers.formats.shapes import Fields

DEFAULT_BASE_URL = "https://api.cohere.com"

ENDINGS = unread.Endings(
    finished={"COMPLETE", "STOP_SEQUENCE"},
    for_calls={"TOOL_CALL"},
    stopped={"MAX_TOKENS": "truncated", "ERROR_TOXIC": "blocked"},
    unfinished={"ERROR", "TIMEOUT", "ERROR_LIMIT", "USER_CANCEL"},
)
MESSAGE_FIELDS = ("content", "tool_calls", "tool_plan", "citations")
KNOWN_COUNTS = (
    "billed_units.input_tokens",
    "billed_units.output_tokens",
    "tokens",
    "cached_tokens",
)
_INVALID_TOKEN = 498
# Only the wording tells a trial key's monthly cap from its limit for a minute.
_MONTHLY_CAP = re.compile(r"(/|\bper|\ba) ?month\b|\bmonthly\b", re.IGNORECASE)


class CohereCodec(Codec):
    default_key_variables = ("CO_API_KEY", "COHERE_API_KEY")

    def encode(self, model: Model, request: ModelRequest, env: Mapping[str, str]) -> HttpRequest:
        provider, scope = model.provider, Scope({}, env)
        base = client_shared.base_url(provider, env, "CO_API_URL", DEFAULT_BASE_URL)
        base = base._replace(path=base.path.removesuffix("/v2"))
        headers = fill_headers(provider.headers, scope)
        hosted = base.hostname in ("api.cohere.com", "api.cohere.ai")
        if key := self.key(provider, env, optional=not hosted or "authorization" in headers):
            headers.setdefault("authorization", f"Bearer {key}")
        return client_shared.post(base, "/v2/chat", headers, _write_body(model, request))

    def decode(self, body: Any) -> ModelReply | Failure:
        return read_reply(shapes.need_fields(body, "the reply"))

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
    body = chat_client.write_body(alike, ModelRequest([], request.tools), "max_tokens")
    body["messages"] = list(map(_write_message, client_shared.with_paired_ids(request.messages)))
    return client_shared.with_extra(renamed, body)


def _write_message(message: Message) -> Any:
    written = chat_client.write_message(message)
    # What a model says before its tool calls has a field of its own.
    if message.native is None and message.tool_calls and (plan := written.pop("content")):
        written["tool_plan"] = plan
    return written


def read_reply(body: Fields) -> ModelReply:
    """Raises `ValueError`."""
    ending, said = shapes.text_at(body, "finish_reason"), shapes.object_at(body, "message")
    if not said and (not ending or ending in (*ENDINGS.finished, *ENDINGS.for_calls)):
        raise ValueError("it has no message")
    message = chat_reply.read_message(native := {**said, "role": "assistant"})
    message.native = native
    message.gaps += unread.unknown_fields(said, MESSAGE_FIELDS, "the reply's message")
    message.gaps += unread.unknown_counts(body.get("usage"), KNOWN_COUNTS, has_total=False)
    plan = shapes.text_at(native, "tool_plan")
    return ENDINGS.apply(ending, ModelReply(message, _read_usage(body.get("usage")), aside=plan))


def _read_usage(usage: Any) -> Usage | None:
    """`tokens` also counts Cohere's own preamble, which is free, so it is the second choice."""
    for kind in ("billed_units", "tokens"):
        read = shapes.token_count(usage, kind, "input_tokens")
        written = shapes.token_count(usage, kind, "output_tokens")
        if read is not None and written is not None:
            # The cached prefix starts with that preamble.
            preamble = (shapes.token_count(usage, "tokens", "input_tokens") or read) - read
            cached = (shapes.token_count(usage, "cached_tokens") or 0) - max(preamble, 0)
            return Usage(read, written, min(max(cached, 0), read))
    return None
