"""Amazon Bedrock's Converse API. Requests leave here unsigned: the connection signs them."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from trialrun.core.case import SimulatedTool
from trialrun.core.http import HttpRequest, HttpResponse
from trialrun.core.model import Model, ModelReply, ModelRequest, Provider
from trialrun.core.transcript import Message
from trialrun.core.values import jsondata
from trialrun.core.values.templates import Scope
from trialrun.providers.formats import client_shared, shapes
from trialrun.providers.formats.anthropic import anthropic_client
from trialrun.providers.formats.bedrock import bedrock_reply
from trialrun.providers.formats.codec import Codec, Failure, failure_by_status
from trialrun.providers.formats.settings import (
    SettingError,
    fill,
    fill_headers,
    percent_encode,
    split_url,
)
from trialrun.providers.formats.shapes import Fields

# In the order of botocore's `Credentials`.
KEY_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")

# Stands in a request's address until the profile's region is read. No such host can exist.
UNRESOLVED = "https://bedrock-runtime.invalid"
_REGION = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_URL_VARIABLES = ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL")

_TAKES_RESULT_STATUS = re.compile(r"anthropic\.|amazon\.nova")
_NO_STRUCTURED_OUTPUT = re.compile(
    r"claude-(3|v2|instant|(opus|sonnet)-4-(1-|2025))|amazon\.(titan|nova-(micro|lite|pro|premier))"
    r"|meta\.llama|cohere\.|ai21\.|mistral\.(mistral-7b|mixtral|mistral-(large|small)-24)"
)
_NO_TEMPERATURE = re.compile(r"claude-[a-z]+-(4-[7-9]|[5-9])(?!\d)")

_BAD_KEY = re.compile("api key|(bearer|security) ?token|authentication", re.IGNORECASE)
_DAILY_CAP = re.compile("per day", re.IGNORECASE)
_FILTERED = re.compile("blocked by .*content filter", re.IGNORECASE)


class BedrockCodec(Codec):
    default_key_variables = ("AWS_BEARER_TOKEN_BEDROCK",)

    def encode(self, model: Model, request: ModelRequest, env: Mapping[str, str]) -> HttpRequest:
        provider, scope = model.provider, Scope({}, env)
        if provider.base_url:
            base = split_url(fill(provider.base_url, scope), "baseUrl")
        elif variable := next(filter(env.get, _URL_VARIABLES), None):
            base = split_url(env[variable], variable)
        else:
            base = split_url(endpoint_of(stated_region(provider, env)), "region")
        base = base._replace(path=base.path.rstrip("/"))
        headers = fill_headers(provider.headers, scope)
        if key := self.key(provider, env, optional=True):
            headers.setdefault("authorization", f"Bearer {key}")
        return client_shared.post(
            base,
            f"/model/{percent_encode(model.name)}/converse",
            headers,
            _write_body(model, request),
        )

    def decode(self, body: Any) -> ModelReply | Failure:
        return bedrock_reply.read_reply(shapes.need_fields(body, "the reply"))

    def read(self, model: Model, request: ModelRequest, body: Any) -> ModelReply | Failure:
        reply = self.decode(body)
        # A guardrail's notice is no continuation.
        if isinstance(reply, ModelReply) and reply.message.stop_reason != "blocked":
            reply.message.content = (
                client_shared.prefill_of(request).rstrip() + reply.message.content
            )
        return reply

    def classify(self, response: HttpResponse) -> Failure | ModelReply:
        failure = super().classify(response)
        if not isinstance(failure, Failure):
            return failure
        status, text = response.status, failure.message
        if status == 400 and _FILTERED.search(text):
            return ModelReply(Message("assistant", stop_reason="blocked"))
        kind = (response.header("x-amzn-errortype") or "").partition(":")[0]
        message = f"{kind}: {text}" if kind else text
        # Access is granted model by model, so a denial may leave other models usable.
        bad_key = status == 403 and (kind != "AccessDeniedException" or _BAD_KEY.search(text))
        if bad_key or (status == 429 and _DAILY_CAP.search(text)):
            return Failure(message, fatal=True)
        return Failure(message) if status == 403 else failure_by_status(status, message)

    def accepts_temperature(self, model: Model) -> bool:
        return not _NO_TEMPERATURE.search(model.name)

    def secrets(self, provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
        keys = {name: key for name in KEY_VARIABLES if (key := env.get(name, "").strip())}
        return super().secrets(provider, env) | keys


def endpoint_of(region: str | None) -> str:
    if region is None:
        return UNRESOLVED
    domain = {"cn": "amazonaws.com.cn", "eusc": "amazonaws.eu"}.get(region.partition("-")[0])
    return f"https://bedrock-runtime.{region}.{domain or 'amazonaws.com'}"


def stated_region(provider: Provider, env: Mapping[str, str]) -> str | None:
    """The region, if it is known without reading a file."""
    if provider.region:
        return checked_region(fill(provider.region, Scope({}, env)), "region")
    variable = next(filter(env.get, ("AWS_REGION", "AWS_DEFAULT_REGION")), None)
    return checked_region(env[variable], variable) if variable else None


def _write_body(model: Model, request: ModelRequest) -> dict[str, Any]:
    if model.seed is not None:
        raise SettingError(
            "Bedrock's Converse API has no seed. Remove it or, if the model takes one, "
            "move it into 'extra.additionalModelRequestFields'."
        )
    client_shared.refuse_stream(model)
    sampling = {
        "maxTokens": model.max_tokens,
        "temperature": model.temperature,
        "topP": model.top_p,
        "stopSequences": list(model.stop_sequences) or None,
    }
    system = [m.content for m in request.messages if m.role == "system" and m.content.strip()]
    body: dict[str, Any] = {
        "messages": _write_turns(model, request.messages),
        "system": [{"text": text} for text in system],
        "inferenceConfig": {key: value for key, value in sampling.items() if value is not None},
        "toolConfig": request.tools and {"tools": [_write_tool(tool) for tool in request.tools]},
    }
    if request.response_schema is not None and not _NO_STRUCTURED_OUTPUT.search(model.name):
        # Bedrock takes the same part of JSON Schema as Anthropic does.
        fitted = anthropic_client.write_schema(request.response_schema)
        schema = {"name": "response", "schema": jsondata.as_text(fitted)}
        text_format = {"type": "json_schema", "structure": {"jsonSchema": schema}}
        body["outputConfig"] = {"textFormat": text_format}
    return client_shared.with_extra(
        {key: value for key, value in body.items() if value}, model.extra
    )


def _write_tool(tool: SimulatedTool) -> dict[str, Any]:
    spec = client_shared.write_function(tool)
    spec["inputSchema"] = {"json": spec.pop("parameters")}
    return {"toolSpec": spec}


def _write_turns(model: Model, messages: Sequence[Message]) -> list[Fields]:
    return client_shared.block_turns(messages, partial(_write_blocks, model))


def _write_blocks(model: Model, message: Message) -> list[Any]:
    if message.native is not None:
        return list(message.native["content"])
    if message.role == "user":
        return [{"text": message.content}]
    # Bedrock rejects blank text, and Claude a prefill that ends in a space.
    text = message.content.rstrip()
    if message.role == "tool":
        content = [{"text": message.content if text else "(empty)"}]
        result = {"toolUseId": message.tool_call_id, "content": content}
        flagged = message.is_error and _TAKES_RESULT_STATUS.search(model.name)
        return [{"toolResult": result | ({"status": "error"} if flagged else {})}]
    blocks: list[Any] = [{"text": text}] if text else []
    for call in message.tool_calls:
        given = client_shared.object_arguments(call)
        blocks.append({"toolUse": {"toolUseId": call.id, "name": call.name, "input": given}})
    return blocks


def checked_region(region: str, setting: str) -> str:
    # It becomes part of a host name, to which a key is sent.
    if not _REGION.fullmatch(region := region.strip()):
        raise SettingError(f"{setting} is not an AWS region. Write it like us-east-1.")
    return region
