"""Gemini contents. Keys come in camelCase and in snake_case, and thoughts are not answer text."""

from trialrun.core import jsondata
from trialrun.core.text import fold_name
from trialrun.core.transcript import Message
from trialrun.providers import openai_chat, shapes
from trialrun.providers.shapes import Fields

_CODE_TOOL = "code_execution"
_SILENT_KEYS = frozenset(
    {"thought", "thoughtsignature", "inlinedata", "filedata"}
    | {"videometadata", "mediaresolution", "partmetadata"}
)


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
            results.append(_read_response(shapes.need_fields(value, f"'{key}'")))
        elif kind == "executablecode":
            message.tool_calls.append(shapes.tool_call(_CODE_TOOL, value, None))
        elif kind == "codeexecutionresult":
            result = shapes.need_fields(value, f"'{key}'")
            failed = result.get("outcome") != "OUTCOME_OK"
            output = shapes.text_at(result, "output")
            results.append(Message("tool", output, name=_CODE_TOOL, is_error=failed))
        else:
            raise ValueError(f"a part has the unknown key '{key}', which may be a tool call")


def _read_response(fields: Fields) -> Message:
    response = fields.get("response")
    return Message(
        "tool",
        shapes.result_text(response),
        tool_call_id=shapes.id_at(fields, "id"),
        name=shapes.id_at(fields, "name"),
        is_error=bool((shapes.fields_of(response) or {}).get("error")),
    )
