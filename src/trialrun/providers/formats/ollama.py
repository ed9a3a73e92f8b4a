"""Ollama's own chat API. It needs no key, and ignores a setting that is in the wrong place."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import SplitResult

from trialrun.core.http import HttpRequest, HttpResponse
from trialrun.core.model import Model, ModelReply, ModelRequest
from trialrun.core.transcript import Message, ToolCall
from trialrun.core.values.templates import Scope
from trialrun.providers.formats import client_shared, shapes, unread
from trialrun.providers.formats.codec import Codec, Failure, error_message
from trialrun.providers.formats.openai import chat_client, chat_reply
from trialrun.providers.formats.settings import SettingError, fill, fill_headers, split_url

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 11434

_ENDINGS = unread.Endings(
    finished={"stop"}, stopped={"length": "truncated"}, unfinished={"load", "unload"}
)
_MESSAGE_FIELDS = ("content", "tool_calls", "images")
_OPTIONS = frozenset(
    {"num_ctx", "num_predict", "num_keep", "temperature", "top_k", "top_p", "min_p", "typical_p"}
    | {"seed", "stop", "repeat_penalty", "repeat_last_n", "presence_penalty", "frequency_penalty"}
)
_SPENT_QUOTA = re.compile("usage limit", re.IGNORECASE)


class OllamaCodec(Codec):
    default_key_variables = ("OLLAMA_API_KEY",)

    def encode(self, model: Model, request: ModelRequest, env: Mapping[str, str]) -> HttpRequest:
        provider, scope = model.provider, Scope({}, env)
        if provider.base_url:
            base = _split_host(fill(provider.base_url, scope), "baseUrl")
        else:
            base = _split_host(env.get("OLLAMA_HOST", ""), "OLLAMA_HOST")
        base = base._replace(path=base.path.rstrip("/").removesuffix("/v1").removesuffix("/api"))
        headers = fill_headers(provider.headers, scope)
        if key := self.key(provider, env, optional=True):
            headers.setdefault("authorization", f"Bearer {key}")
        return client_shared.post(base, "/api/chat", headers, _write_body(model, request))

    def decode(self, body: Any) -> ModelReply | Failure:
        fields = shapes.need_fields(body, "the reply")
        if fields.get("error"):
            return Failure(error_message(fields))
        if fields.get("done") is not True:
            raise ValueError("it is unfinished")
        said = shapes.need_fields(fields.get("message"), "its message")
        message = chat_reply.read_message(native := {**said, "role": "assistant"})
        message.native = native
        message.gaps += unread.unknown_fields(said, _MESSAGE_FIELDS, "the reply's message")
        usage = shapes.usage_of(
            shapes.token_count(fields, "prompt_eval_count"),
            shapes.token_count(fields, "eval_count"),
        )
        reply = ModelReply(message, usage, shapes.id_at(fields, "model"))
        return _ENDINGS.apply(shapes.text_at(fields, "done_reason"), reply)

    def read(self, model: Model, request: ModelRequest, body: Any) -> ModelReply | Failure:
        reply = self.decode(body)
        if isinstance(reply, ModelReply):
            reply.message.content = client_shared.prefill_of(request) + reply.message.content
        return reply

    def classify(self, response: HttpResponse) -> Failure | ModelReply:
        failure = super().classify(response)
        if isinstance(failure, Failure):
            if response.status == 429 and _SPENT_QUOTA.search(failure.message):
                return Failure(failure.message, fatal=True)
            if response.status == 404 and failure.message.startswith("model"):
                return Failure(f"{failure.message}. Download it with 'ollama pull'.")
        return failure


CODEC = OllamaCodec()


def _split_host(address: str, setting: str) -> SplitResult:
    """Any part may be left out. As in Ollama's own tools, a scheme brings its usual port."""
    scheme, has_scheme, rest = address.strip().partition("://")
    if not has_scheme:
        scheme, rest = "http", scheme
    if rest[:1] in ("", ":", "/"):
        rest = DEFAULT_HOST + rest
    base = split_url(f"{scheme}://{rest}", setting)
    if has_scheme or base.port:
        return base
    return base._replace(netloc=f"{base.netloc.rstrip(':')}:{DEFAULT_PORT}")


def _write_body(model: Model, request: ModelRequest) -> dict[str, Any]:
    client_shared.refuse_stream(model)
    if misplaced := sorted(_OPTIONS & model.extra.keys()):
        raise SettingError(
            f"Ollama would ignore '{misplaced[0]}' in 'extra'. Move it into 'extra.options'."
        )
    if not isinstance(model.extra.get("options", {}), Mapping):
        raise SettingError("'extra.options' is not a mapping. Write it as {num_ctx: 8192}.")
    sampling = {
        "temperature": model.temperature,
        "num_predict": model.max_tokens,
        "top_p": model.top_p,
        "stop": list(model.stop_sequences) or None,
        "seed": model.seed,
    }
    options = {key: value for key, value in sampling.items() if value is not None}
    body = {
        "model": model.name,
        "messages": _write_messages(request.messages),
        "tools": [chat_client.write_tool(tool) for tool in request.tools] or None,
        "options": options or None,
        "format": request.response_schema,
    }
    return client_shared.with_extra(body, model.extra) | {"stream": False}


def _write_messages(messages: Sequence[Message]) -> list[Any]:
    written: list[Any] = []
    for message in messages:
        if message.native is None:
            written.append(_write_message(message))
        elif written and written[-1]["role"] == "assistant" and not written[-1].get("tool_calls"):
            # Ollama would put a blank line between a prefill and its continuation.
            whole = written[-1].get("content", "") + shapes.text_at(message.native, "content")
            written[-1] = {**message.native, "content": whole}
        else:
            written.append(message.native)
    return written


def _write_message(message: Message) -> dict[str, Any]:
    optional = {
        "tool_calls": [_write_call(call) for call in message.tool_calls],
        "tool_name": message.role == "tool" and message.name,
        "tool_call_id": message.tool_call_id,
    }
    given = {key: value for key, value in optional.items() if value}
    return {"role": message.role, "content": message.content} | given


def _write_call(call: ToolCall) -> dict[str, Any]:
    arguments = client_shared.object_arguments(call)
    written: dict[str, Any] = {"function": {"name": call.name, "arguments": arguments}}
    return written | ({"id": call.id} if call.id else {})
