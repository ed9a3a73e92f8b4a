"""Mistral: Chat Completions, with its own names for some things. It rejects any other field."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from trialrun.core.http import HttpRequest, HttpResponse
from trialrun.core.model import Model, ModelReply, ModelRequest
from trialrun.core.transcript import Message
from trialrun.core.values.templates import Scope
from trialrun.providers.formats import client_shared
from trialrun.providers.formats.codec import Codec, Failure
from trialrun.providers.formats.openai import chat_client
from trialrun.providers.formats.settings import fill, fill_headers, split_url

DEFAULT_BASE_URL = "https://api.mistral.ai"

_CALL_ID = re.compile("[A-Za-z0-9]{9}")
_MONTHLY_LIMIT = re.compile(r"\bmonth(ly)?\b", re.IGNORECASE)


class MistralCodec(Codec):
    default_key_variables = ("MISTRAL_API_KEY",)

    def encode(self, model: Model, request: ModelRequest, env: Mapping[str, str]) -> HttpRequest:
        provider, scope = model.provider, Scope({}, env)
        base = split_url(fill(provider.base_url or DEFAULT_BASE_URL, scope), "baseUrl")
        base = base._replace(path=base.path.rstrip("/").removesuffix("/v1"))
        headers = fill_headers(provider.headers, scope)
        optional = base.hostname != "api.mistral.ai" or "authorization" in headers
        if key := self.key(provider, env, optional=optional):
            headers.setdefault("authorization", f"Bearer {key}")
        return client_shared.post(
            base, "/v1/chat/completions", headers, _write_body(model, request)
        )

    def read(self, model: Model, request: ModelRequest, body: Any) -> ModelReply | Failure:
        reply = chat_client.CODEC.read(model, request, body)
        if isinstance(reply, ModelReply) and not body["choices"][0].get("finish_reason"):
            return Failure("the reply is unfinished: it does not say how it ends")
        if isinstance(reply, ModelReply) and (prefill := client_shared.prefill_of(request)):
            # Mistral repeats the prefill in its reply. A server that copies it may not.
            reply.message.content = prefill + reply.message.content.removeprefix(prefill)
        return reply

    def classify(self, response: HttpResponse) -> Failure | ModelReply:
        failure = super().classify(response)
        limited = response.status == 429
        if limited and isinstance(failure, Failure) and _MONTHLY_LIMIT.search(failure.message):
            return Failure(failure.message, fatal=True)
        return failure


CODEC = MistralCodec()


def _write_body(model: Model, request: ModelRequest) -> dict[str, Any]:
    without_messages = structs.replace(request, messages=[])
    body = chat_client.write_body(replace(model, seed=None), without_messages, "max_tokens")
    body["messages"] = _write_messages(client_shared.with_paired_ids(request.messages))
    if model.seed is not None:
        body.setdefault("random_seed", model.seed)
    if request.response_schema is not None and "response_format" not in model.extra:
        body["response_format"]["json_schema"]["strict"] = True
    return body


def _is_prefill(message: Message) -> bool:
    return message.role == "assistant" and message.native is None and not message.tool_calls


def _write_messages(messages: Sequence[Message]) -> list[Any]:
    written: list[Any] = []
    new_ids: dict[str | None, str] = {}
    for message, following in zip(messages, [*messages[1:], None], strict=False):
        if message.role == "tool":
            call_id = new_ids.get(message.tool_call_id, message.tool_call_id)
            result = {"role": "tool", "tool_call_id": call_id, "content": message.content}
            written.append(result | ({"name": message.name} if message.name else {}))
        elif _is_prefill(message) and following is None:
            written.append({"role": "assistant", "content": message.content, "prefix": True})
        elif _is_prefill(message) and following and following.native is not None:
            continue  # The reply that follows starts with it.
        else:
            calls = message.tool_calls if message.native is None else []
            new_ids = {call.id: _fitting_id(call.id or call.name) for call in calls}
            calls = [structs.replace(call, id=new_ids[call.id]) for call in calls]
            written.append(chat_client.write_message(structs.replace(message, tool_calls=calls)))
    return written


def _fitting_id(call_id: str) -> str:
    """Mistral takes only ids of nine letters or digits."""
    if _CALL_ID.fullmatch(call_id):
        return call_id
    return hashlib.sha256(call_id.encode(errors="backslashreplace")).hexdigest()[:9]
