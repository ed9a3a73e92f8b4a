"""JSON rows, each with its line. A row that cannot be read is a problem, never a row skipped."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from trialrun.core.errors import Problem
from trialrun.core.values import jsondata
from trialrun.inputs.lines import lines_of

_BLANK = re.compile(r"[ \t\r\n]*")


def json_lines(text: str, file: str, problems: list[Problem]) -> Iterator[tuple[int, Any]]:
    """The value on each line that is not blank."""
    for number, source in enumerate(lines_of(text), 1):
        # Joining files that each start with a byte order mark leaves marks inside.
        line = source.lstrip("\ufeff").removesuffix("\n")
        if not line or line.isspace():
            continue
        if number == 1 and line.strip() == "[":
            message = "this is one JSON list, not JSON Lines. Put one whole value on each line."
            problems.append(Problem(message, file, number))
            return
        try:
            value = json_value(line)
        except ValueError as error:
            problems.append(
                Problem(f"{error} Put one whole JSON value on each line.", file, number)
            )
        else:
            yield number, value


def json_items(text: str, file: str, problems: list[Problem]) -> Iterator[tuple[int, Any]]:
    """The items of the JSON list that is the whole of `text`."""
    line, counted = 1, 0
    at = _skip_blank(text, 0)
    if not text.startswith("[", at):
        remedy = "Write [{...}, {...}], or name it .jsonl if it has one row on each line."
        problems.append(Problem(f"this is not a JSON list of rows. {remedy}", file, 1))
        return
    at = _skip_blank(text, at + 1)
    more = not text.startswith("]", at)
    try:
        while more:
            line, counted = line + text.count("\n", counted, at), at
            value, end = _DECODER.raw_decode(text, at)
            _limit_depth(value, text[at:end])
            yield line, value
            at = _skip_blank(text, end)
            if more := text.startswith(",", at):
                at = _skip_blank(text, at + 1)
        if not text.startswith("]", at):
            raise json.JSONDecodeError("Expecting ',' or ']'", text, at)
        if (at := _skip_blank(text, at + 1)) < len(text):
            raise json.JSONDecodeError("Extra data after the list", text, at)
    except (ValueError, RecursionError) as error:
        line = error.lineno if isinstance(error, json.JSONDecodeError) else line
        problems.append(Problem(f"{_explain(error)} Correct it.", file, line))


def json_value(text: str) -> Any:
    """One JSON value with no repeated key. Raises `ValueError`, with a sentence for the user."""
    try:
        value = _DECODER.decode(text)
        _limit_depth(value, text)
    except (ValueError, RecursionError) as error:
        raise ValueError(_explain(error, with_line="\n" in text)) from None
    return value


def _skip_blank(text: str, at: int) -> int:
    found = _BLANK.match(text, at)
    return found.end() if found else at


def _explain(error: Exception, with_line: bool = False) -> str:
    if isinstance(error, json.JSONDecodeError):
        place = f"line {error.lineno}, column" if with_line else "column"
        return f"this is not valid JSON: {_cause(error)} at {place} {error.colno}."
    cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
    return f"this JSON cannot be used: {cause}."


def _cause(error: json.JSONDecodeError) -> str:
    """For the usual slips, the text that was found. Otherwise, what the parser wanted."""
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 3]
    if rest == "```":
        return "there is a Markdown fence"
    if rest.startswith(("//", "/*", "#")):
        return "there is a comment"
    if rest.startswith(("}", "]")) and before.endswith(","):
        return "there is a trailing comma"
    return error.msg.removesuffix(" at") if before or rest else "there is nothing"


def _limit_depth(value: Any, source: str) -> None:
    if source.count("{") + source.count("[") <= jsondata.MAX_DEPTH:
        return
    level = [value]
    for _ in range(jsondata.MAX_DEPTH):
        groups = (v.values() if type(v) is dict else v for v in level if type(v) in (dict, list))
        if not (level := [item for group in groups for item in group]):
            return
    raise RecursionError


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        # The last would silently win, and the first may hold a check.
        repeated = next(key for key, times in Counter(k for k, _ in pairs).items() if times > 1)
        raise ValueError(f"the key '{repeated}' is repeated")
    return mapping


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


_DECODER = json.JSONDecoder(object_pairs_hook=_mapping, parse_constant=_refuse_constant)
