"""OpenAI Responses. A call and its result are items of their own, paired by `call_id`."""

from collections.abc import Mapping
from typing import Any

from trialrun.core.http import HttpRequest
from trialrun.core.model import Model, ModelReply, ModelRequest
from trialrun.core.transcript import Message
from trialrun.core.values import jsondata
from trialrun.providers.formats import client_shared, shapes
from trialrun.providers.formats.codec import Failure, error_message
from trialrun.providers.formats.openai import chat_client, responses_reply
from trialrun.providers.formats.openai.responses_reply import is_answer
from trialrun.providers.formats.settings import SettingError
from trialrun.providers.formats.shapes import Fields

_PASSING_FAULTS = frozenset({"server_error", "rate_limit_exceeded", "slow_down"})
_ANSWERABLE = ("function_call", "custom_tool_call")


class ResponsesCodec(chat_client.OpenAICodec):
    def encode(self, model: Model, request: ModelRequest, env: Mapping[str, str]) -> HttpRequest:
        base, headers = self.address(model.provider, env)
        return client_shared.post(base, "/responses", headers, write_body(model, request))

    def read(self, model: Model, request: ModelRequest, body: Any) -> ModelReply | Failure:
        fields = shapes.need_fields(body, "the reply")
        if fields.get("error"):
            return read_failure(fields)
        reply = responses_reply.read_reply(fields, model.extra)
        message = reply.message
        if message.stop_reason or reply.unfinished:
            return reply
        limit = model.extra.get("max_output_tokens", model.max_tokens)
        # Some servers, such as llama.cpp's, say `completed` of a reply that the limit cut off.
        if reply.usage and isinstance(limit, int) and 0 < limit <= reply.usage.output_tokens:
            message.stop_reason = "truncated"
        elif not (message.tool_calls or message.gaps or any(map(is_answer, message.native))):
            return Failure("the reply holds neither a final answer nor a tool call")
        return reply


CODEC = ResponsesCodec()


def write_body(model: Model, request: ModelRequest) -> dict[str, Any]:
    client_shared.refuse_stream(model)
    if model.seed is not None or model.stop_sequences:
        name = "stopSequences" if model.stop_sequences else "seed"
        raise SettingError(f"the Responses API has no '{name}'. Remove it, or use 'api: chat'.")
    messages = client_shared.with_paired_ids(request.messages)
    kinds = {
        item.get("call_id") or item.get("id"): item.get("type")
        for message in messages
        for item in reversed(message.native or ())
    }
    # Left unsaid, `strict` is on, and the model then fills in every optional argument.
    tools = [
        {"type": "function", **client_shared.write_function(tool), "strict": False}
        for tool in request.tools
    ]
    body: dict[str, Any] = {
        "model": model.name,
        "input": [item for message in messages for item in _write_items(message, kinds)],
        "tools": tools or None,
        "store": False,
        "temperature": model.temperature,
        "max_output_tokens": model.max_tokens,
        "top_p": model.top_p,
    }
    if request.response_schema is not None:
        schema = chat_client.write_schema(request.response_schema)
        body["text"] = {"format": {"type": "json_schema", "strict": False} | schema}
    return client_shared.with_extra(body, model.extra)


def _write_items(message: Message, kinds: Mapping[Any, Any]) -> list[Fields]:
    """`kinds` has the item type of each call that the model made, by its id."""
    if message.native is not None:
        return list(message.native)
    if message.role == "tool":
        kind = kinds.get(message.tool_call_id) or "function_call"
        if kind not in _ANSWERABLE:
            raise SettingError(
                f"its reply has an item of type '{kind}', which a simulated tool cannot answer. "
                "Test this tool with an agent of your own."
            )
        result = {"call_id": message.tool_call_id, "output": message.content}
        return [{"type": f"{kind}_output", **result}]
    if message.role != "assistant":
        return [{"role": message.role, "content": message.content}]
    text = [{"type": "output_text", "text": message.content}]
    said: list[Fields] = [{"type": "message", "role": "assistant", "content": text}]
    calls: list[Fields] = [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": jsondata.as_text(call.arguments),
        }
        for call in message.tool_calls
    ]
    return said + calls if message.content else calls


def read_failure(reply: Fields) -> Failure:
    if shapes.text_at(shapes.fields_of(reply["error"]) or {}, "code") in _PASSING_FAULTS:
        return Failure(error_message(reply), retryable=True)
    return chat_client.read_failure(200, reply)
