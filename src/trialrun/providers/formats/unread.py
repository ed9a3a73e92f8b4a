"""Accounts for all of a reply. What is neither understood nor known not to matter is a gap."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from trialrun.core.gaps import Gap, Hidden
from trialrun.core.model import ModelReply
from trialrun.core.transcript import StopReason
from trialrun.core.values.jsondata import show

# Stands for the arguments of a call that the vendor ran and did not describe. Being no JSON
# object, it meets no demand for arguments, and escapes no ban on them.
ARGUMENTS_NOT_SHOWN = "(the vendor does not show the arguments)"

_ABOUT_TOOLS = re.compile(
    r"tool|function|(?<!re)search|grounding|retriev|mcp|plugin", re.IGNORECASE
)
# Timings, and a gateway's own estimate of the cost.
_NOT_BILLED = re.compile(
    r"(^|_)(time|ms|latency|duration|per_sec(ond)?|speed)(_|$)|^pydantic_ai_gateway$"
)


def unknown_part(what: str) -> Gap:
    """A part may be text, or a call that the vendor ran and billed."""
    return Gap(("tool_calls", "text", "cost"), f"{what}, which trialrun does not know")


def unseen_call(note: str) -> Gap:
    return Gap(("tool_calls", "cost"), note)


def unpriced(what: str) -> Gap:
    return Gap(("cost",), f"no price is known for {what}")


def unknown_fields(
    fields: Mapping[str, Any], known: Collection[str], place: str, *, is_envelope: bool = False
) -> list[Gap]:
    """A gap for each field that may hold calls: a structure, or one whose name speaks of tools.

    Vendors put all kinds of statistics in a reply's envelope, so there only the name counts.
    """
    return [
        unseen_call(f"{place} has the field {show(key, 60)}, which trialrun does not know")
        for key, value in fields.items()
        if key not in known
        and (_is_about_tools(key) or (not is_envelope and isinstance(value, (list, dict))))
        and _holds_something(value)
    ]


@lru_cache(maxsize=1024)
def _is_about_tools(name: str) -> bool:
    return _ABOUT_TOOLS.search(name) is not None


def _holds_something(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_something, value.values() if isinstance(value, dict) else value))
    return bool(value)


def unknown_counts(usage: Any, known: Collection[str], *, has_total: bool) -> list[Gap]:
    """A gap for each amount above zero that is not at or below one of the `known` dotted paths.

    It may be billed. If it counts tokens, and no total includes it, the token count is open too.
    If its name speaks of tools, it may count calls.
    """
    gaps = []
    for path in _amounts(usage, known, ""):
        is_extra = not has_total and "token" in path.lower() and "." not in path
        hides: tuple[Hidden, ...] = ("usage", "cost") if is_extra else ("cost",)
        hides += ("tool_calls",) if _is_about_tools(path) else ()
        gaps.append(
            Gap(hides, f"the reply's usage counts {show(path, 80)}, which trialrun does not know")
        )
    return gaps


def _amounts(value: Any, known: Collection[str], path: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            below = f"{path}.{key}" if path else key
            if inner and below not in known and not _NOT_BILLED.search(key):
                yield from _amounts(inner, known, below)
    elif isinstance(value, list):
        for inner in value:
            yield from _amounts(inner, known, path)
    elif path and value and type(value) in (int, float):
        yield path


@dataclass(frozen=True, kw_only=True)
class Endings:
    """One API's words for how a reply ended."""

    finished: Collection[str]
    # The reply is whole, and holds tool calls.
    for_calls: Collection[str] = ()
    stopped: Mapping[str, StopReason] = field(default_factory=dict)
    unfinished: Collection[str] = ()
    # Unfinished, since the model tried a call that the vendor rejected.
    bad_call: Collection[str] = ()

    def __contains__(self, word: str) -> bool:
        kinds = (self.finished, self.for_calls, self.stopped, self.unfinished, self.bad_call)
        return any(word in words for words in kinds)

    def apply(self, word: str, reply: ModelReply, detail: str = "") -> ModelReply:
        """Note the ending on a reply whose text and calls have been read."""
        message = reply.message
        if word in self.stopped:
            message.stop_reason = self.stopped[word]
        elif word in self.unfinished or word in self.bad_call:
            problem = f"the reply ends with '{word}', which is not a finished answer"
            reply.unfinished = f"{problem}: {detail}" if detail else problem
            if word in self.bad_call and not message.tool_calls:
                note = f"the reply ends with '{word}', and does not show that call"
                message.gaps.append(Gap(("tool_calls",), note))
        elif word in self.for_calls:
            if not reply.calls:
                reply.unfinished = "the reply ends for a tool call, but holds none"
                message.gaps.append(Gap(("tool_calls",), reply.unfinished))
        elif word not in self.finished:
            said = f"ends with {show(word, 60)}, which trialrun does not know"
            note = f"the reply {said if word else 'does not say how it ends'}"
            message.gaps.append(Gap(("ending", "tool_calls"), note))
        return reply
