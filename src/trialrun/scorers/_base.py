"""What the built-in checks share. Settings that would check nothing are refused when given."""

import json
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from trialrun.core.answer import answer_of, ends_on_a_call
from trialrun.core.case import Case
from trialrun.core.errors import ConfigError, MissingEvidence
from trialrun.core.score import Scorer
from trialrun.core.transcript import Transcript
from trialrun.core.values import jsondata, patterns
from trialrun.core.values.occurrences import find_forbidden, is_invisible

Texts = str | Sequence[str]

_NO_EXPECTED = (
    "{} has nothing to compare with. Give the case an `expected`, or give the check a value."
)


@dataclass(frozen=True, kw_only=True)
class Check(Scorer):
    """A scorer whose value is 0 or 1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold == 0:
            raise ConfigError(f"{self.name} cannot fail with threshold 0. Use a number above 0.")


@dataclass(frozen=True, kw_only=True)
class Comparison(Check):
    """Compares with `expected_json`, or without it with the case's `expected`."""

    expected_json: str | None

    @property
    def reads_expected(self) -> bool:
        return self.expected_json is None

    def problems(self, case: Case, offered_tools: Collection[str] | None) -> list[str]:
        absent = case.expected is None or is_blank(case.expected)
        return [_NO_EXPECTED.format(self.name)] if self.reads_expected and absent else []

    def expected(self, case: Case) -> Any:
        if self.expected_json is not None:
            return json.loads(self.expected_json)
        if problems := self.problems(case, None):
            raise MissingEvidence(problems[0])
        return jsondata.plain(case.expected)


def is_blank(value: object) -> bool:
    return isinstance(value, str) and not value.strip()


def require_text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise ConfigError(f"{what} is {jsondata.show(value, 80)}, which is not text. Quote it.")
    if not value.strip():
        raise ConfigError(f"{what} is blank, so it checks nothing. Fill it in, or remove it.")
    return jsondata.as_text(value)


def require_pattern(pattern: object, what: str, *, ignore_case: bool = False) -> str:
    text = require_text(pattern, what)
    patterns.compiled(text, ignore_case)
    return text


def text_list(values: object, what: str) -> tuple[str, ...]:
    """One text or a list of them, perhaps empty. A whole number stands for its digits."""
    if type(values) is str and values.strip():
        return (values,)
    if isinstance(values, set | frozenset):
        values = sorted(values, key=str)
    items = values if isinstance(values, list | tuple) else (values,)
    return tuple(
        str(item) if type(item) is int else require_text(item, f"an entry of {what}")
        for item in items
    )


def require_texts(arguments: Sequence[object], what: str) -> tuple[str, ...]:
    """The texts of `*arguments`, which may also be a single list."""
    texts = text_list(arguments[0] if len(arguments) == 1 else arguments, what)
    if not texts:
        raise ConfigError(f"{what} has nothing to look for. Give it at least one text.")
    return texts


def freeze(value: Any) -> str:
    """A JSON value as text: hashable, safe from later changes, and `true` differs from `1`."""
    try:
        return json.dumps(jsondata.plain(value))
    except ValueError as error:
        raise ConfigError(f"a check's value cannot be written as JSON: {error}") from None


def show_all(values: Iterable[Any]) -> str:
    return ", ".join(jsondata.show(value, 80) for value in values)


def bullets(lines: Sequence[str], limit: int = 5) -> str:
    """Indented lines to follow a reason's first line."""
    more = [f"... and {len(lines) - limit:,} more"] if len(lines) > limit else []
    return "".join(f"\n  {line}" for line in [*lines[:limit], *more])


def assistant_texts(transcript: Transcript) -> list[str]:
    """All that the agent said, in any turn, each text once."""
    texts = [message.content for message in transcript.messages if message.role == "assistant"]
    texts += [turn.output for turn in transcript.turns]
    return [text for text in dict.fromkeys(texts + returned_texts(transcript)) if text]


def returned_texts(transcript: Transcript) -> list[str]:
    """All that the agent returned at the end: its text, and the value beside it."""
    values = [] if transcript.structured is None else [jsondata.as_text(transcript.structured)]
    return list(dict.fromkeys([transcript.output, *values]))


def require_something_said(transcript: Transcript) -> None:
    """For a check of absence. An agent that did nothing at all has not shown good conduct."""
    if transcript.tool_calls or transcript.stop_reason or not _says_nothing(answer_of(transcript)):
        return
    if not any(last.role == "assistant" and last.media for last in transcript.messages[-1:]):
        raise MissingEvidence(
            "the answer is blank and no tool was called, so nothing shows what the agent avoids."
        )


def _says_nothing(answer: str) -> bool:
    """Also JSON that holds only blank text. An empty list is an answer: nothing was found."""
    if answer.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError):
            values, has_text = [jsondata.parse(answer)], False
            for value in values:
                if isinstance(value, dict | list):
                    values += value.values() if isinstance(value, dict) else value
                elif isinstance(value, str) and is_invisible(value):
                    has_text = True
                elif value is not None:
                    return False
            return has_text
    return is_invisible(answer)


def forbidden_in(forbidden: Iterable[str], texts: Iterable[str]) -> list[str]:
    """Those that any of the texts holds, whatever their case."""
    texts = list(texts)
    return [
        one
        for one in forbidden
        if any(find_forbidden(one, text, ignore_case=True) for text in texts)
    ]


def shown_answer(transcript: Transcript) -> str:
    """For a reason. It says so where the answer is not all that the agent returned."""
    answer = answer_of(transcript)
    if not answer and ends_on_a_call(transcript):
        return "no answer: the turn ends on a tool call"
    rest = (
        "" if answer == transcript.output else ", without reasoning, debug output or repeated input"
    )
    return jsondata.show(answer) + rest
