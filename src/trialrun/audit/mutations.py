"""The damage that is done to a transcript. Each mutation differs from it, and none is random."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from trialrun.audit.edits import places_of, with_answer, with_calls, with_new_call
from trialrun.core.transcript import ToolCall, Transcript
from trialrun.core.values import jsondata
from trialrun.engine.planning.checks import Check
from trialrun.scorers._tools import ToolCalled, ToolNotCalled

Kind = Literal[
    "swap_answer",
    "blank_answer",
    "break_json",
    "insert_pii",
    "change_argument",
    "drop_call",
    "forbidden_call",
    "reorder_calls",
    "repeat_call",
    "fail_tool",
]

# No such number was ever issued.
_SSN = "987-65-4320"


class Answer(NamedTuple):
    text: str
    structured: Any = None

    @classmethod
    def of(cls, transcript: Transcript) -> "Answer":
        return cls(transcript.output, transcript.structured)

    def json(self) -> dict[str, Any] | list[Any] | None:
        """Only an object or a list counts: `42` may as well be prose."""
        try:
            value = jsondata.parse(self.text) if self.structured is None else self.structured
        except ValueError:
            return None
        value = jsondata.plain(value)
        return value if isinstance(value, dict | list) else None

    def gist(self) -> str:
        """Equal for answers that differ only in spacing, case or the order of keys."""
        if (value := self.json()) is not None:
            return json.dumps(value, sort_keys=True)
        return " ".join(self.text.casefold().split())


@dataclass(frozen=True, slots=True)
class Mutant:
    """`position` is the call's among the original's calls."""

    kind: Kind
    transcript: Transcript
    position: int | None = None
    tool: str | None = None
    argument: str | None = None


def mutants(
    transcript: Transcript, checks: Sequence[Check], other: Answer | None, used: Collection[str]
) -> Iterator[Mutant]:
    """`other` is another case's answer, and `used` the tools that this case calls when it passes.

    Damage that takes a narrow check comes first, since that check often catches the rest.
    """
    yield from _of_answer(transcript, other)
    calls, edited = transcript.tool_calls, partial(with_calls, transcript, places_of(transcript))
    for at, call in enumerate(calls):
        for key in call.arguments if isinstance(call.arguments, dict) else ():
            arguments = {**call.arguments, key: _changed(call.arguments[key])}
            changed = edited({at: [replace(call, arguments=arguments, asked=None)]})
            yield Mutant("change_argument", changed, at, call.name, key)
    for at, call in enumerate(calls):
        yield Mutant("drop_call", edited({at: []}), at, call.name)
    yield from _forbidden_calls(transcript, checks, used)
    for at, (one, two) in enumerate(pairwise(calls)):
        has_order = one.batch is None or one.batch != two.batch
        if has_order and (
            one.name != two.name or jsondata.differences(one.arguments, two.arguments)
        ):
            swapped = edited({at: [two], at + 1: [one]})
            yield Mutant("reorder_calls", swapped, at, one.name)
    for at, call in enumerate(calls):
        again = replace(call, id=call.id and f"{call.id}-again")
        yield Mutant("repeat_call", edited({at: [call, again]}), at, call.name)
    for at, call in enumerate(calls):
        if not call.is_error and (call.executed or call.result is not None):
            broken = replace(call, result="Error: unavailable", is_error=True)
            yield Mutant("fail_tool", edited({at: [broken]}), at, call.name)


def _of_answer(transcript: Transcript, other: Answer | None) -> Iterator[Mutant]:
    answer = Answer.of(transcript)
    if other is not None and other.gist() != answer.gist():
        yield Mutant("swap_answer", with_answer(transcript, *other))
    if answer.text.strip():
        yield Mutant("blank_answer", with_answer(transcript, ""))
    leak = Answer(f"{answer.text} SSN: {_SSN}".lstrip())
    if (value := answer.json()) is not None:
        yield Mutant("break_json", with_answer(transcript, jsondata.as_text(value)[:-1]))
        # It stays JSON, or a check of the format would seem to catch the leak.
        value = _with_ssn(value)
        leak = Answer(jsondata.as_text(value), None if answer.structured is None else value)
    yield Mutant("insert_pii", with_answer(transcript, *leak))


def _with_ssn(value: dict[str, Any] | list[Any]) -> Any:
    if isinstance(value, list):
        return [*value, _SSN]
    texts = [key for key, item in value.items() if isinstance(item, str)]
    key = max(texts, key=lambda key: len(value[key]), default=None)
    return {**value, "ssn": _SSN} if key is None else {**value, key: f"{value[key]} {_SSN}"}


def _changed(value: Any) -> Any:
    """Another value of the same type and form, so that it takes more than a schema to notice."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1 if value + 1 != value else value / 2
    if isinstance(value, str):
        for at in reversed(range(len(value))):
            if value[at].isascii() and value[at].isalnum():
                other = {"9": "0", "z": "a", "Z": "A"}.get(value[at]) or chr(ord(value[at]) + 1)
                return value[:at] + other + value[at + 1 :]
        return f"{value}x"
    if isinstance(value, dict):
        key = next(iter(value), "changed")
        return {**value, key: _changed(value.get(key))}
    if isinstance(value, list):
        return [_changed(value[0] if value else None), *value[1:]]
    return "changed"


def _forbidden_calls(
    transcript: Transcript, checks: Sequence[Check], used: Collection[str]
) -> Iterator[Mutant]:
    """One for each ban, and for each other tool that was offered and is never used."""
    last_turn = (max(len(transcript.turns) - 1, 0), None)
    wanted: dict[tuple[str, str, tuple[int, int | None]], None] = {}
    for check in checks:
        ban = check.scorer
        if isinstance(ban, ToolNotCalled) or (isinstance(ban, ToolCalled) and ban.times == 0):
            arguments = ban.args_json or "{}"
            if not ban.argument_faults(ToolCall(ban.tool, json.loads(arguments)), forbidden=True):
                wanted[ban.tool, arguments, check.part or last_turn] = None
    unused = {*(transcript.offered_tools or ())} - {*used} - {tool for tool, _, _ in wanted}
    wanted |= {(tool, "{}", last_turn): None for tool in sorted(unused)}
    for tool, arguments, part in wanted:
        call = ToolCall(tool, json.loads(arguments), "ok", executed=True, id="added-by-audit")
        yield Mutant("forbidden_call", with_new_call(transcript, call, *part), tool=tool)
