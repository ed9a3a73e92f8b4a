"""Reads a judge's reply. Whatever is not plainly the judge's own score is refused."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from trialrun.core.answer import without_reasoning
from trialrun.core.transcript import Message
from trialrun.core.values import jsondata

_OBJECT_START = re.compile(r'\{\s*"')
_OPENS_BLOCK = re.compile(r"(?:\A|\n|```\w*)[ \t]*\Z")
_CLOSES_BLOCK = re.compile(r"[ \t]*(?:\Z|\r?\n|```)")
_LAYOUT = re.compile(r"""[\s"'\\]|(?<=\d)\.0+(?!\d)""")
_UNFINISHED = {
    "truncated": "it was cut off at the token limit, so raise the judge's maxTokens",
    "refused": "the judge refused",
    "blocked": "the provider's safety filter blocked it",
}


class Unreadable(ValueError):
    """The message says why the reply holds no score."""


class _Found(NamedTuple):
    fields: dict[str, Any]
    text: str
    # On lines of its own or in a code fence, and not part of a sentence.
    stands_alone: bool


def read_verdict(message: Message, judged: str) -> tuple[float, str]:
    """The score and the reasoning."""
    verdict = read_object(message, "score", judged)
    score = verdict["score"]
    if type(score) not in (int, float) or not 0 <= score <= 1:
        raise Unreadable("its score is not a number from 0 to 1")
    return float(score), jsondata.as_text(verdict.get("reasoning") or verdict.get("reason") or "")


def read_object(message: Message, key: str, judged: str) -> dict[str, Any]:
    """The one object with this key. One that is quoted from `judged` is not the judge's own."""
    if message.stop_reason:
        raise Unreadable(_UNFINISHED.get(message.stop_reason, "it is unfinished"))
    for gap in message.gaps:
        if "text" in gap.hides or "ending" in gap.hides:
            raise Unreadable(gap.note)
    text = message.content.strip()
    # A tag inside a reply that is all one object is a quotation.
    if not (text.startswith("{") and text.endswith("}") and _is_one_object(text)):
        text = without_reasoning(text)
    found = [each for each in _objects(text) if key in each.fields]
    alone = [each for each in found if each.stands_alone]
    if not alone:
        raise Unreadable(f'it is not a JSON object with a "{key}"')
    verdict, material = alone[-1], _LAYOUT.sub("", judged)
    is_whole_reply = verdict.text == message.content.strip()
    own = [o for o in found if is_whole_reply or _LAYOUT.sub("", o.text) not in material]
    if verdict not in own:
        raise Unreadable("it repeats a score from the text that it was to judge")
    if any(o is not verdict and jsondata.differences(verdict.fields, o.fields) for o in own):
        raise Unreadable("it holds several objects that differ")
    return verdict.fields


def _is_one_object(text: str) -> bool:
    with suppress(Unreadable):
        return any(each.text == text for each in islice(_objects(text), 1))
    return False


def _objects(text: str) -> Iterator[_Found]:
    """The outermost objects. A broken one spoils the reply: what follows may be inside it."""
    # Models write line breaks in strings, which strict JSON forbids.
    decoder = json.JSONDecoder(object_pairs_hook=_one_score, strict=False)
    end = 0
    while opening := _OBJECT_START.search(text, end):
        start, last_end = opening.start(), end
        try:
            fields, end = decoder.raw_decode(text, start)
        except Unreadable:
            raise
        except (ValueError, RecursionError):
            raise Unreadable("its JSON is broken or cut off") from None
        alone = _OPENS_BLOCK.search(text, last_end, start) and _CLOSES_BLOCK.match(text, end)
        yield _Found(fields, text[start:end], bool(alone))


def _one_score(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if sum(key == "score" for key, _ in pairs) > 1:
        raise Unreadable("it gives more than one score")
    return dict(pairs)
