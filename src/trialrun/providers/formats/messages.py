"""Chat messages as agents return them, in any vendor's form. No item is dropped."""

from collections.abc import Iterable
from typing import Any

import msgspec

from trialrun.core.transcript import Message, read_arguments
from trialrun.core.values import jsondata
from trialrun.providers.formats import langchain, shapes
from trialrun.providers.formats.anthropic import anthropic_reply
from trialrun.providers.formats.gemini import gemini_reply
from trialrun.providers.formats.openai import chat_reply, responses_reply
from trialrun.providers.formats.shapes import Fields

_BODY_KEYS = frozenset({"content", "parts", "tool_calls", "function_call", "refusal"})


def looks_like_messages(value: Any) -> bool:
    """Whether a value is a list of chat messages, and not an answer that happens to be a list.

    One sure message is enough: an odd item beside it is then an error, and hides no tool call.
    """
    if not isinstance(value, list | tuple) or not value:
        return False
    return any(map(_is_surely_message, value)) or all(map(_is_pair, value))


def read_messages(values: Iterable[Any]) -> list[Message]:
    """Raises `ValueError`, which says which item cannot be read, and why."""
    messages: list[Message] = []
    after_call_item = False
    for number, value in enumerate(values, 1):
        try:
            if isinstance(value, Message):
                messages.append(_checked(value))
                after_call_item = False
                continue
            fields = _fields(value)
            read = _read(fields)
        except ValueError as error:
            raise ValueError(f"message {number} cannot be read: {error}") from None
        # Responses has an item for each of the calls that one model step makes together.
        is_call_item = fields.get("type") == "function_call" and "role" not in fields
        if is_call_item and after_call_item:
            messages[-1].tool_calls += read[0].tool_calls
        else:
            messages += read
        after_call_item = is_call_item
    return messages


def _checked(message: Message) -> Message:
    """A struct does not check its fields, and a wrong one would not read back from the store."""
    try:
        checked = msgspec.convert(jsondata.plain(message), Message)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
    for call in checked.tool_calls:
        call.arguments = read_arguments(call.arguments)
    return checked


def _is_pair(value: Any) -> bool:
    """LangChain's `("user", "hi")`."""
    if type(value) is not tuple or len(value) != 2 or not isinstance(value[0], str):
        return False
    return value[0] in shapes.ROLES and isinstance(value[1], str | list)


def _is_surely_message(value: Any) -> bool:
    if isinstance(value, Message):
        return True
    fields = langchain.unwrap(shapes.fields_of(value) or {})
    if shapes.text_at(fields, "role") in shapes.ROLES:
        return not _BODY_KEYS.isdisjoint(fields)
    if kind := langchain.kind_of(fields):
        marked = (
            kind in ("human", "ai") or "tool_call_id" in fields or "additional_kwargs" in fields
        )
        return marked and "content" in fields
    kind = shapes.text_at(fields, "type")
    return kind in ("function_call", "function_call_output") and "call_id" in fields


def _fields(value: Any) -> Fields:
    # A pair that has been through JSON is a list.
    if isinstance(value, list | tuple) and _is_pair(tuple(value)):
        return {"role": value[0], "content": value[1]}
    return langchain.unwrap(shapes.need_fields(value, "a message"))


def _read(fields: Fields) -> list[Message]:
    if langchain.kind_of(fields):
        return langchain.read_message(fields)
    if fields.get("parts") or ("parts" in fields and "content" not in fields):
        return gemini_reply.read_content(fields)
    if "role" not in fields:
        if responses_reply.is_item(fields):
            return responses_reply.read_item(fields)
        kind = shapes.text_at(fields, "type")
        shape = f"the unknown type '{kind}'" if kind else f"the keys {jsondata.show(list(fields))}"
        raise ValueError(f"it has no role, and {shape}")
    if fields.get("type") == "additional_tools":
        return []
    if responses_reply.is_item(fields) or anthropic_reply.is_call(fields):
        raise ValueError(f"it has both a role and the type '{fields['type']}'")
    if _BODY_KEYS.isdisjoint(fields) and fields.keys() != {"role"}:
        raise ValueError(f"it has no 'content', only the keys {jsondata.show(list(fields))}")
    if anthropic_reply.is_message(fields):
        return anthropic_reply.read_message(fields)
    if fields.get("type") == "message":
        return [responses_reply.read_message(fields)]
    return [chat_reply.read_message(fields)]
