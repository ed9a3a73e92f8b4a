"""A model call as values for a user's own template. A prompt that it would drop is an error."""

from collections.abc import Collection, Mapping
from typing import Any

from trialrun.core.case import SimulatedTool
from trialrun.core.model import Model, ModelRequest
from trialrun.core.transcript import Message
from trialrun.core.values.secrets import is_secret_name
from trialrun.core.values.templates import names_in
from trialrun.providers.formats.openai import chat_client
from trialrun.providers.formats.settings import SettingError


def params_of(model: Model) -> dict[str, Any]:
    """By their names in a suite file. One that is not set is `None`."""
    return {
        "temperature": model.temperature,
        "maxTokens": model.max_tokens,
        "topP": model.top_p,
        "stopSequences": list(model.stop_sequences) or None,
        "seed": model.seed,
    }


def values_for(
    model: Model, request: ModelRequest, names: Collection[str], place: str, *, chat: bool = False
) -> dict[str, Any]:
    """What a template that reads `names` is filled with. Raises `SettingError`.

    Messages and tools are flat objects, unless `chat` asks for those of Chat Completions.
    """
    messages = request.messages
    system = "\n\n".join(message.content for message in messages if message.role == "system")
    last = max((at for at, message in enumerate(messages) if message.role == "user"), default=0)
    user = next((message.content for message in messages[last:] if message.role == "user"), "")
    if "messages_json" not in names:
        if request.response_schema is not None:
            _require("user", names, place, "what the judge is to grade")
            if system and "system" not in names:
                user = f"{system}\n\n{user}"
        elif system:
            _require("system", names, place, "the system prompt")
        if messages and messages[-1].role in ("tool", "assistant"):
            what = "the tools' results" if messages[-1].role == "tool" else "the prefill"
            _require("messages_json", names, place, what)
    write_message = chat_client.write_message if chat else flat_message
    write_tool = chat_client.write_tool if chat else _flat_tool
    return {
        **request.values,
        **params_of(model),
        "model": model.name,
        "system": system,
        "user": user,
        "history": [write_message(each) for each in messages[:last] if each.role != "system"],
        "messages_json": [write_message(message) for message in messages],
        "tools_json": [write_tool(tool) for tool in request.tools],
    }


def require_params(model: Model, names: Collection[str], place: str) -> None:
    """Temperature and the token limit are let off, since a suite may set them by default."""
    params = params_of(model)
    for name in ("topP", "stopSequences", "seed"):
        if params[name] is not None:
            _require(name, names, place, f"the parameter {name}")


def _require(name: str, names: Collection[str], place: str, what: str) -> None:
    if name not in names:
        raise SettingError(f"{what} would never be sent. Put {{{{{name}}}}} in {place}.")


def flat_message(message: Message) -> dict[str, Any]:
    fields: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_calls:
        fields["toolCalls"] = [
            {"id": call.id, "name": call.name, "arguments": call.arguments}
            for call in message.tool_calls
        ]
    if message.role == "tool":
        fields |= {"toolCallId": message.tool_call_id, "toolName": message.name}
    return fields


def _flat_tool(tool: SimulatedTool) -> Any:
    return chat_client.write_tool(tool)["function"]


def stand_in_request(templates: Any) -> ModelRequest:
    """For checking settings before there is a case: each var that they read has some value."""
    names = (name for name in names_in(templates) if not name.startswith("env."))
    return ModelRequest([], values=dict.fromkeys(names, "0"))


def secrets_by_name(templates: Any, env: Mapping[str, str]) -> dict[str, str]:
    """Templates also read plain settings, such as a region, which answers may repeat."""
    names = sorted(name[4:] for name in names_in(templates) if name.startswith("env."))
    return {name: env[name].strip() for name in names if is_secret(name, env.get(name, ""))}


def is_secret(name: str, value: str) -> bool:
    has_password = "@" in value.partition("://")[2]
    return bool(value.strip()) and (has_password or is_secret_name(name))
