"""What every vendor's messages share. A shape that might hide a tool call leaves a gap.

SDK objects are read by their fields, so no SDK is imported. Errors are `ValueError`s.
"""

import dataclasses
import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any

from trialrun.core.gaps import Gap
from trialrun.core.transcript import Role, StopReason, ToolCall, Usage, read_arguments
from trialrun.core.values import jsondata
from trialrun.providers.formats.unread import unknown_part, unseen_call

Fields = Mapping[str, Any]

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}

_TEXT_PARTS = frozenset({"text", "input_text", "output_text"})
# Reasoning and media: neither answer text nor a tool call.
_SILENT_PARTS = frozenset(
    {"thinking", "redacted_thinking", "reasoning", "reasoning_content", "compaction"}
    | {"image", "image_url", "input_image", "audio", "input_audio", "output_audio", "video"}
    | {"file", "input_file", "document", "search_result", "container_upload", "text-plain"}
    # Anthropic's notices, and Mistral's pointer to a source.
    | {"fallback", "mcp_tool_listing", "reference"}
)
_MEDIA = re.compile("image|audio|video|file|document")
_CALL_KEY = re.compile(r"(?:tool|function)s?[_-]?(?:call|use|invocation|request)s?$", re.IGNORECASE)


def fields_of(value: Any) -> Fields | None:
    """The fields of a mapping or an object, one level deep. `None` for any other value."""
    if type(value) is dict or isinstance(value, Mapping):
        return value
    if isinstance(value, str | type):
        return None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if not hasattr(value, "__dict__"):
        return None
    return {**vars(value), **(getattr(value, "__pydantic_extra__", None) or {})}


def need_fields(value: Any, what: str) -> Fields:
    fields = value if type(value) is dict else fields_of(value)
    if fields is None:
        raise ValueError(f"{what} must be an object, not {type(value).__name__}")
    return fields


def need_list(value: Any, what: str) -> list[Fields]:
    """A list of objects, which may be absent."""
    if value is None:
        return []
    if not isinstance(value, (list, tuple)):
        raise ValueError(f"'{what}' must be a list, not {type(value).__name__}")
    return [need_fields(item, f"each item of '{what}'") for item in value]


def object_at(fields: Fields, key: str) -> Fields:
    """An object that may be absent."""
    value = fields.get(key)
    return {} if value is None else need_fields(value, f"'{key}'")


def list_at(fields: Fields, key: str) -> list[Fields]:
    value = fields.get(key)
    return [] if value is None else need_list(value, key)


def present(fields: Fields, *but: str) -> dict[str, Any]:
    """The fields that are not null, so that a later event's null undoes nothing."""
    return {key: value for key, value in fields.items() if value is not None and key not in but}


def text_at(fields: Fields, key: str) -> str:
    """The field if it is text, and otherwise nothing."""
    value = fields.get(key)
    return value if isinstance(value, str) else ""


def id_at(fields: Fields, key: str) -> str | None:
    value = fields.get(key)
    return None if value is None or value == "" else jsondata.as_text(value)


def read_role(name: Any) -> Role:
    if not isinstance(name, str) or name not in ROLES:
        raise ValueError(f"its role is {jsondata.show(name)}, not system, user, assistant or tool")
    return ROLES[name]


def parts_of(content: Any) -> list[Fields]:
    """Content as a list of parts, whether it came as text, as one part or as several."""
    if content is None:
        return []
    return [
        {"type": "text", "text": part} if isinstance(part, str) else need_fields(part, "content")
        for part in (content if isinstance(content, list | tuple) else [content])
    ]


def text_of(content: Any, gaps: list[Gap]) -> str:
    """The text in content whose tool calls have been taken out. Any other part adds a gap."""
    if type(content) is str:
        return content
    texts = []
    for part in parts_of(content):
        kind = text_at(part, "type")
        if kind in _TEXT_PARTS or (not kind and part.keys() == {"text"}):
            if not isinstance(part.get("text"), str):
                raise ValueError("a text part of its content has no text")
            texts.append(part["text"])
        elif kind == "refusal":
            texts.append(text_at(part, "refusal"))
        elif kind not in _SILENT_PARTS:
            gaps.append(unknown_part(f"a message has a part {shape_of(part)}"))
    return "".join(texts)


def media_in(parts: Iterable[Fields]) -> list[str]:
    """The kind of each part that is an image, a sound, a video or a file."""
    kinds = (_MEDIA.search(text_at(part, "type")) for part in parts)
    return [kind[0] for kind in kinds if kind]


def shape_of(fields: Fields) -> str:
    """Words that tell an unknown object from others, and give away none of its values."""
    if kind := text_at(fields, "type"):
        return f"of type {jsondata.show(kind, 60)}"
    return f"with the keys {jsondata.show(list(fields), 120)}"


def result_text(content: Any) -> str:
    """A tool's result as text. Nothing is dropped: all but plain text parts stays as JSON."""
    if isinstance(content, list | tuple) and content:
        parts = [fields_of(part) or {} for part in content]
        if all(text_at(part, "type") in _TEXT_PARTS and "text" in part for part in parts):
            return "\n".join(jsondata.as_text(part["text"]) for part in parts)
    return "" if content is None else jsondata.as_text(content)


def tool_call(name: Any, arguments: Any, call_id: str | None) -> ToolCall:
    if not isinstance(name, str) or not name:
        raise ValueError("a tool call has no name")
    return ToolCall(name, read_arguments(arguments), id=call_id)


def unread_calls(fields: Fields, read: Collection[str] = ()) -> list[Gap]:
    """A gap for each field that is named like tool calls, other than those that are `read`."""
    return [
        unseen_call(f"its '{key}' may hold a tool call, in a form that is not known")
        for key, value in fields.items()
        if _names_calls(key) and key not in read and value
    ]


@lru_cache(maxsize=512)
def _names_calls(key: Any) -> bool:
    return isinstance(key, str) and _CALL_KEY.search(key) is not None


def token_count(value: Any, *path: str) -> int | None:
    """The count at a path of fields. `None` if it is absent, or is not a count."""
    for key in path:
        if value is None:
            return None
        value = (value if type(value) is dict else fields_of(value) or {}).get(key)
    if type(value) is float and value.is_integer():
        value = int(value)
    return value if type(value) is int and value >= 0 else None


def amount(value: Any) -> float | None:
    """A sum of money. `None` for anything else."""
    return float(value) if type(value) in (int, float) and 0 <= value < 1e15 else None


def usage_of(
    input_tokens: int | None,
    output_tokens: int | None,
    *,
    cached: int | None = None,
    written: int | None = None,
    reasoning: int | None = None,
) -> Usage | None:
    """Usage is unknown unless both of its main counts are known."""
    if input_tokens is None or output_tokens is None:
        return None
    return Usage(input_tokens, output_tokens, cached or 0, written or 0, reasoning or 0)


StopReasons = Mapping[str, StopReason]
