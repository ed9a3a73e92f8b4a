"""A model behind an HTTP API of any shape. A tool call that could not be seen is never "none"."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from msgspec import structs

from trialrun.core.http import HttpRequest
from trialrun.core.model import Endpoint, Model, ModelReply, ModelRequest, Provider
from trialrun.core.transcript import Message
from trialrun.core.values import jsondata, paths
from trialrun.core.values.templates import Scope
from trialrun.providers.endpoint import endpoint_format, template_values
from trialrun.providers.formats import cohere, unread
from trialrun.providers.formats.anthropic import anthropic_reply
from trialrun.providers.formats.bedrock import bedrock_reply
from trialrun.providers.formats.codec import Codec, Failure, error_message
from trialrun.providers.formats.gemini import gemini_reply
from trialrun.providers.formats.openai import chat_client, chat_reply, chat_usage, responses_reply
from trialrun.providers.formats.settings import SettingError, secrets_in

# Where, and in what words, the common APIs say that an answer is not whole.
_ENDING_PATHS = (
    *("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason"),
    *("choices.0.finish_reason", "candidates.0.finishReason", "incomplete_details.reason"),
)
_APIS = (chat_reply, responses_reply, anthropic_reply, gemini_reply, bedrock_reply, cohere)
_ENDINGS = unread.Endings(
    finished={word.lower() for api in _APIS for word in api.ENDINGS.finished},
    for_calls={word.lower() for api in _APIS for word in api.ENDINGS.for_calls},
    stopped={word.lower(): why for api in _APIS for word, why in api.ENDINGS.stopped.items()},
    unfinished={word.lower() for api in _APIS for word in api.ENDINGS.unfinished},
    bad_call={word.lower() for api in _APIS for word in api.ENDINGS.bad_call},
)
# A `status` may be about anything, such as an order, so only these words count against a reply.
_UNFINISHED_STATUSES = frozenset(
    {"failed", "failure", "error", "errored", "cancelled", "canceled", "aborted", "expired"}
    | {"timeout", "timed_out", "incomplete", "queued", "in_progress"}
)


class HttpCodec(Codec):
    def encode(self, model: Model, request: ModelRequest, env: Mapping[str, str]) -> HttpRequest:
        endpoint = _endpoint(model.provider)
        endpoint_format.check_endpoint(endpoint)
        names = endpoint_format.names_sent(endpoint)
        sends_chat = endpoint.body is None and endpoint.method.upper() != "GET"
        if sends_chat:
            names |= {"messages_json", "tools_json", *template_values.params_of(model)}
        if request.tools:
            self._require_tools(model, names)
        template_values.require_params(model, names, "the body")
        chat = sends_chat or endpoint_format.answers_as_chat(endpoint)
        values = template_values.values_for(model, request, names, "the body", chat=chat)
        sent = endpoint_format.build_request(endpoint, Scope(values, env))
        if sends_chat:
            # Nothing says that this server has structured output, and it might reject the field.
            plain = structs.replace(request, response_schema=None)
            sent.body = jsondata.encode(chat_client.write_body(model, plain, "max_tokens"))
        elif model.extra:
            if not (sent.body and isinstance(body := sent.json(), dict)):
                raise SettingError("'extra' needs a body that is an object. Remove 'extra'.")
            sent.body = jsondata.encode(_merged(body, model.extra))
        if key := self.key(model.provider, env, optional=True):
            sent.headers = {"authorization": f"Bearer {key}"} | sent.headers
        return sent

    def read(self, model: Model, request: ModelRequest, body: Any) -> ModelReply | Failure:
        endpoint = _endpoint(model.provider)
        if isinstance(body, dict) and body.get("error") and endpoint.response_path != "error":
            failure = chat_client.CODEC.decode(body)
            return failure if isinstance(failure, Failure) else Failure(error_message(body))
        reply = endpoint_format.read_reply(_with_usual_paths(endpoint), body, is_step=True)
        message = reply.message
        if any(call.result is not None for call in message.tool_calls):
            return Failure(
                "the server ran its own tools, so it is an agent, not a model. "
                "Move these settings to 'agent: {http: ...}'."
            )
        _read_ending(body, reply)
        if not message.stop_reason and endpoint.response_path != "status":
            _require_finished_status(body)
        if reply.usage and reply.bill is None and not endpoint.output_tokens_path:
            usual = chat_usage.read_usage(body.get("usage")) if isinstance(body, dict) else None
            reply.usage.output_tokens = (usual or reply.usage).output_tokens
        _ready_for_next_step(message)
        return reply

    def shows_tool_calls(self, model: Model) -> bool:
        endpoint = _endpoint(model.provider)
        return endpoint.tool_calls_path is not None or endpoint_format.answers_as_chat(endpoint)

    def check_setup(self, model: Model, env: Mapping[str, str]) -> None:
        endpoint = _endpoint(model.provider)
        templates = [endpoint.url, dict(endpoint.headers), endpoint.body]
        self.encode(model, template_values.stand_in_request(templates), env)

    def secrets(self, provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
        endpoint = _endpoint(provider)
        named = template_values.secrets_by_name([endpoint.url, endpoint.body], env)
        return named | secrets_in(endpoint.headers, None, env) | super().secrets(provider, env)

    def _require_tools(self, model: Model, names: set[str]) -> None:
        if "tools_json" not in names:
            raise SettingError(
                "the case's tools would never be offered. Put {{tools_json}} in the body."
            )
        if not self.shows_tool_calls(model):
            raise SettingError(
                "a call to the case's tools could not be seen in the reply. Set toolCallsPath."
            )


CODEC = HttpCodec()


def _endpoint(provider: Provider) -> Endpoint:
    if (endpoint := provider.endpoint) is None:
        raise SettingError("an http provider has no address. Give it a 'url'.")
    return replace(endpoint, headers={**provider.headers, **endpoint.headers})


def _with_usual_paths(endpoint: Endpoint) -> Endpoint:
    return replace(
        endpoint,
        input_tokens_path=endpoint.input_tokens_path or "usage.prompt_tokens",
        output_tokens_path=endpoint.output_tokens_path or "usage.completion_tokens",
        total_tokens_path=endpoint.total_tokens_path or "usage.total_tokens",
        model_id_path=endpoint.model_id_path or "model",
    )


def _merged(body: Any, extra: Any) -> Any:
    if not (isinstance(body, dict) and isinstance(extra, Mapping)):
        return extra
    return body | {key: _merged(body.get(key), value) for key, value in extra.items()}


def _read_ending(body: Any, reply: ModelReply) -> None:
    for path in _ENDING_PATHS:
        try:
            given = paths.lookup(body, path)
        except KeyError:
            continue
        _ENDINGS.apply("" if given is None else jsondata.as_text(given).lower(), reply)


def _require_finished_status(body: Any) -> None:
    status = body.get("status") if isinstance(body, dict) else None
    if isinstance(status, str) and status.lower() in _UNFINISHED_STATUSES:
        raise ValueError(f"its status is '{status}', which is not a finished answer")


def _ready_for_next_step(message: Message) -> None:
    """Each result must name its call, and the turn that goes back must hold those calls."""
    for at, call in enumerate(message.tool_calls):
        call.id = call.id or f"call{at:05}"
    if message.native is not None:
        held = [call.id for call in chat_reply.read_calls(message.native)]
        if held != [call.id for call in message.tool_calls]:
            message.native = None
