"""What a dataset's fields and columns mean. One that was meant as a check never becomes a var."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from trialrun.core.values import paths
from trialrun.core.values.templates import names_in
from trialrun.core.values.text import fold_name, nearest
from trialrun.inputs.rows import json_value
from trialrun.inputs.shapes import (
    INVALID,
    Anything,
    Choice,
    Either,
    Flag,
    ListOf,
    Number,
    Place,
    Record,
    Shape,
    Text,
)
from trialrun.suite.file.expect_shape import EXPECT
from trialrun.suite.file.schema import TEST

SPECIAL_COLUMNS = ("name", "id", "input", "expected", "tags", "split", "skip", "expect")

_YES_NO = {
    **dict.fromkeys(("true", "yes", "y", "1", "x"), True),
    **dict.fromkeys(("false", "no", "n", "0"), False),
}
_FIELDS = {fold_name(key): key for key in TEST.fields}
# What a command or a request is given, with no var.
_OF_AGENTS = frozenset(
    ("model", "system", "user", "temperature", "maxTokens", "messages_json", "tools_json")
) | {"history", "trial_id", "turn"}
_OTHERS_CHECKS = re.compile(r"assert(ion)?s?|__expected\d*|evaluators|graders", re.IGNORECASE)
# Matched against a folded name. These may as well be data, so they draw only a warning.
_LIKE_A_CHECK = re.compile(
    r"(output|answer|response)?((must|should)(not|n'?t|never)?|(does|do|may|can)?(not|n'?t|never))"
    r"(contain|include|have|call|say|mention|match|equal|use|return)\w*"
    r"|(forbidden|banned|disallowed|denied)\w*|required(tool|word|keyword|phrase)\w*"
    r"|checks?|scorers?|guardrails|deny(list)?|i?contains(any|all)?|(json|args)match"
)
_BARE = ("contains", "equals", "regex", "maxlength")
# `output.contains` and `contains` alike are slips for `expect.output.contains`.
_CHECK_PATHS = {
    fold_name(spelling): f"{path}.{key}"
    for path, key in EXPECT.keys("expect")
    if "[" not in path and (path != "expect" or key == "toolCalls")
    for spelling in (f"{path[6:]}{key}", key if key.lower().endswith(_BARE) else f"{path}{key}")
}


@dataclass(frozen=True, slots=True)
class VarReaders:
    """What can read a var: the names in the suite's templates, and any scorer of the user's."""

    names: Collection[str] = ()
    python: bool = True
    # The names that no row of a table can do without.
    needed: Collection[str] = ()
    _verdicts: dict[str, str | None] = field(default_factory=dict)

    def complaint(self, name: str) -> str | None:
        """Why this field must not become a var, if it must not."""
        if name not in self.names and _OTHERS_CHECKS.fullmatch(name.strip()):
            return (
                f"'{name}' holds another tool's checks, which would never run. Write them under "
                "expect or, if it is only data, say so in the dataset's columns: "
                f"{{vars.{name}: {name}}}."
            )
        if name not in self._verdicts:
            meant = None if name in self.names else self._meant_field(name)
            self._verdicts[name] = meant and (
                f"'{name}' would become a var that no template uses. Did you mean '{meant}'? "
                f"Rename it, or say what it is in the dataset's columns: {{{meant}: {name}}} or "
                f"{{vars.{name}: {name}}}."
            )
        return self._verdicts[name]

    def doubt(self, name: str) -> str | None:
        """A warning for a field that becomes a var, if its name reads as a check."""
        if not _reads_as_a_check(name) or name in self.names:
            return None
        return (
            f"'{name}' reads like a check, but is only a var that no template uses. Put it under "
            f"expect or, if it is data, say so in the dataset's columns: {{vars.{name}: {name}}}."
        )

    def _meant_field(self, name: str) -> str | None:
        folded = fold_name(name)
        head, *rest = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name.strip(), maxsplit=1)
        like_expect = _like_expect(head)
        tail = fold_name("".join(rest))
        if check := _CHECK_PATHS.get(tail if like_expect else folded):
            return check
        if not tail:
            if like_expect:
                return like_expect
        elif like_expect and (like_expect == "expect" or "." in name or not self.python):
            return f"expect.{rest[0]}" if "." in name and rest[0] != name else "expected"
        if name.strip().casefold().startswith("input."):
            return "input"
        meant = _FIELDS.get(folded) or (folded == "inputs" and "input")
        return meant if meant and meant != name and not self.python else None


@lru_cache(maxsize=1024)
def _reads_as_a_check(name: str) -> bool:
    return _LIKE_A_CHECK.fullmatch(fold_name(name)) is not None


def needed_vars(suite: Mapping[str, Any]) -> set[str]:
    """The names in the templates that every row meets. A var that none of them needs is left be."""
    agents = [one for one in (suite.get("agent"), *suite.get("agents", {}).values()) if one]
    names = names_in([[one.get("command"), one.get("http")] for one in agents]) - _OF_AGENTS
    names |= names_in(suite.get("expect")) - {"output"}
    if not agents or not all("transcripts" in one for one in agents):
        if isinstance(prompt := suite.get("prompt"), str):
            prompt = suite.get("prompts", {}).get(prompt)
        # An assay fills this one in.
        names |= names_in(prompt) - {"assets"}
    return {name for name in names if "." not in name}


def _like_expect(word: str) -> str | None:
    if word.casefold().startswith(("expert", "expens", "exception")):
        return None
    if word.casefold() in ("expectation", "expectations"):
        return "expect"
    return nearest(word, ("expect", "expected"), 0.8)


@dataclass(frozen=True, slots=True)
class Column:
    """Where a column's cells go in a test, and how their text is read."""

    path: tuple[str | int, ...]
    read: Callable[[str, Place], Any]


def column_for(target: str, at: Place) -> Column | None:
    """The column for a special name, in any case. `None` for any other, which is a var."""
    first, *rest = map(str.strip, paths.steps_of(target) or [""])
    first = first.casefold()
    if first == "expect":
        return _expect_column(rest, at)
    if rest or first not in SPECIAL_COLUMNS:
        return None
    readers = {"input": _exact, "expected": _exact, "tags": _tags, "skip": _flag}
    return Column(("name" if first == "id" else first,), readers.get(first, _trimmed))


def _expect_column(parts: list[str], at: Place) -> Column:
    shape: Shape = EXPECT
    path: list[str | int] = ["expect"]
    for part in parts:
        if isinstance(shape, ListOf):
            # `expect.toolCalls.tool` is short for `expect.toolCalls.0.tool`.
            shape = shape.item
            path.append(int(part[:9]) if part.isdecimal() else 0)
            if part.isdecimal():
                continue
        if isinstance(shape, Either):
            shape = shape.options[-1]
        place = Place(at.reading, ".".join(map(str, path)), at.line)
        if isinstance(shape, Record):
            keys = {fold_name(key): key for key in shape.fields}
            if fold_name(part) not in keys:
                place.report(shape.unknown_key(part, place))
                return Column((), _exact)
            part = keys[fold_name(part)]
            shape = shape.fields[part][0]
        elif isinstance(shape, Anything | _Inside):
            shape = _Inside()
        else:
            place.refuse(f"has no key '{part}'. End the column's name before it.")
            return Column((), _exact)
        path.append(part)
    return Column(tuple(path), _reader_for(shape))


class _Inside(Shape):
    """A part of a free value, such as one argument in `argsMatch`."""


def _reader_for(shape: Shape) -> Callable[[str, Place], Any]:
    if isinstance(shape, Flag):
        return _flag
    if isinstance(shape, Text | Choice | _Inside):
        return _trimmed
    if isinstance(shape, Number):
        return _number
    return _text_or_json if str in shape.types else _json


def _exact(cell: str, at: Place) -> Any:
    return cell


def _trimmed(cell: str, at: Place) -> Any:
    return cell.strip()


def _flag(cell: str, at: Place) -> Any:
    return _YES_NO.get(cell.strip().casefold(), cell)


def _number(cell: str, at: Place) -> Any:
    try:
        return json_value(cell)
    except ValueError:
        return cell


def _json(cell: str, at: Place, remedy: str = "The cell must hold JSON.") -> Any:
    try:
        return json_value(cell)
    except ValueError as error:
        return at.report(f"{at.path}: {error} {remedy}")


def _text_or_json(cell: str, at: Place) -> Any:
    if not (cell := cell.strip()).startswith("["):
        return cell
    # Taken as one string, a mistyped list would never be found, and `notContains` would pass.
    return _json(cell, at, 'A cell that starts with [ is a JSON list, such as ["a", "[b]"].')


def may_be_several(column: Column, cell: str) -> bool:
    """Whether a cell of forbidden texts looks like a list. As one phrase, it would never occur."""
    forbids = column.path[-1] in ("notContains", "deny", "isolated", "mustNotReturn")
    return (
        forbids
        and not cell.startswith("[")
        and re.search(r"[^\d\s]\s*[,;|\n]\s*\S", cell) is not None
    )


def _tags(cell: str, at: Place) -> Any:
    if isinstance(tags := _text_or_json(cell, at), str):
        return [tag.strip() for tag in re.split("[,;]", tags) if tag.strip()]
    return tags


def put(test: dict[Any, Any], path: tuple[str | int, ...], value: Any, at: Place) -> None:
    """Set a value deep in a test. Lists stay mappings by index until `with_lists`."""
    inner: Any = test
    for part in path[:-1]:
        inner = inner.setdefault(part, {}) if isinstance(inner, dict) else None
    if not isinstance(inner, dict) or path[-1] in inner:
        at.refuse("is also given by another column. Leave one of the cells blank.")
    elif value is not INVALID:
        inner[path[-1]] = value


def with_lists(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if value and all(isinstance(key, int) for key in value):
        return [with_lists(value[index]) for index in sorted(value)]
    return {str(key): with_lists(item) for key, item in value.items()}
