"""The answer is what the user would read. Checks of presence and judges read nothing else."""

import re
from contextlib import suppress
from typing import Any

from trialrun.core.transcript import Message, Transcript
from trialrun.core.values import jsondata

# A tag in backticks is being talked about.
_THINK_TAG = re.compile(r"(?<!`)<(/?)think(?:ing)?>", re.IGNORECASE)


def answer_of(transcript: Transcript) -> str:
    """The output without reasoning or repeated input. A turn that ends on a call has none."""
    turn = transcript.turns[-1] if transcript.turns else None
    if turn and turn.answer is not None:
        return turn.answer
    text, structured = transcript.output, transcript.structured
    if ends_on_a_call(transcript) or (turn and not turn.output):
        text = "" if structured is None else jsondata.as_text(structured)
    if isinstance(structured, dict | list) and text == jsondata.as_text(structured):
        return jsondata.as_text(_without_input(structured, transcript.messages))
    return without_reasoning(text)


def ends_on_a_call(transcript: Transcript) -> bool:
    """False for a turn of one model step, which keeps its text."""
    replies = [message for message in transcript.messages if message.role == "assistant"]
    if len(replies) < 2 or replies[-2].turn != replies[-1].turn:
        return False
    return any(call.is_for_the_agent for call in replies[-1].tool_calls)


def without_reasoning(text: str) -> str:
    """Without all that think tags hold. Either tag may be missing, as when a prompt opens it."""
    kept, end, is_open = "", 0, False
    for tag in _THINK_TAG.finditer(text):
        if not is_open:
            kept = "" if tag[1] else kept + text[end : tag.start()]
        end, is_open = tag.end(), not tag[1]
    return (kept if is_open else kept + text[end:]).strip() if end else text


def _without_input(result: Any, messages: list[Message]) -> Any:
    sent: list[Any] = [message.content.strip() for message in messages if message.role == "user"]
    fields: dict[str, Any] = {}
    for text in list(sent):
        with suppress(ValueError):
            if isinstance(value := jsondata.parse(text), dict | list):
                sent.append(value)
                fields |= value if isinstance(value, dict) else {}

    fields = {key: _trimmed(item) for key, item in fields.items()}

    def repeats(item: Any, key: str | None = None) -> bool:
        return (item := _trimmed(item)) in sent or (key in fields and fields[key] == item)

    def strip(value: Any) -> Any:
        if isinstance(value, dict):
            # The result's only field is its answer, even where that is the input unchanged.
            is_alone = value is result and len(value) == 1
            return {k: strip(item) for k, item in value.items() if is_alone or not repeats(item, k)}
        if isinstance(value, list):
            return [strip(item) for item in value if not repeats(item)]
        return without_reasoning(value) if isinstance(value, str) else value

    return strip(result)


def _trimmed(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value
