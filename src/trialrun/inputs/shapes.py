"""A file's shape is declared once. Its JSON Schema and its validator both come from that.

Reading a value reports every problem in it, and gives back the parts that are sound, so that
later stages can report their problems in the same breath.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from trialrun.core.errors import Problem
from trialrun.core.values import jsondata
from trialrun.core.values.templates import PLACEHOLDER, Scope, names_in
from trialrun.core.values.text import fold_name, nearest, suggest
from trialrun.inputs.located import LocatedList, LocatedMap, unlocated

# What reading gives for a value whose problem has been reported.
INVALID: Any = object()


@dataclass(slots=True)
class Reading:
    """One pass over one file.

    With `templates`, strings are templates: filled from `scope`, or left for later without one.
    `from_data` marks a dataset's values, and `from_placeholder` what `{{x|json}}` gave.
    """

    root: "Shape"
    file: str | None
    problems: list[Problem]
    _: KW_ONLY
    templates: bool = False
    scope: Scope | None = None
    from_data: bool = False
    from_placeholder: bool = False


@dataclass(slots=True)
class Place:
    reading: Reading
    path: str = ""
    line: int | None = None

    def key(self, key: str, within: Any = None) -> "Place":
        line = within.line_of(key) if isinstance(within, LocatedMap) else None
        return Place(self.reading, f"{self.path}.{key}" if self.path else key, line or self.line)

    def item(self, index: int, within: Any = None) -> "Place":
        line = within.lines[index] if isinstance(within, LocatedList) else None
        return Place(self.reading, f"{self.path}[{index}]", line or self.line)

    def but(self, **changes: Any) -> "Place":
        return Place(replace(self.reading, **changes), self.path, self.line)

    def report(self, message: str) -> Any:
        self.reading.problems.append(Problem(message, self.reading.file, self.line))
        return INVALID

    def refuse(self, complaint: str) -> Any:
        """Report a sentence whose subject is this place."""
        return self.report(f"{self.path or 'this'} {complaint}")

    def can_fill(self, template: Any) -> bool:
        """Whether there is a scope with every value that `template` names. Reports the rest."""
        unfilled = self.reading.scope.problems(template) if self.reading.scope else []
        for message in unfilled:
            self.report(f"{self.path}: {message}")
        return not unfilled


class Shape:
    wanted = "a value"
    types: tuple[type, ...] = (object,)

    def read(self, value: Any, at: Place) -> Any:
        """The value in its normal form, without the parts that are wrong; or `INVALID`."""
        if at.reading.templates and _is_json_placeholder(value):
            if at.reading.scope is None:
                return value
            if not at.can_fill(value):
                return INVALID
            value = at.reading.scope.render_value(value)
            at = at.but(templates=False, scope=None, from_data=True, from_placeholder=True)
        if not isinstance(value, self.types):
            return self.mismatch(value, at)
        return self.check(value, at)

    def mismatch(self, value: Any, at: Place) -> Any:
        found = "empty" if value is None else jsondata.show(value, 60)
        remedy = f"Give {self.wanted}."
        if isinstance(value, str) and at.reading.templates and PLACEHOLDER.fullmatch(value):
            remedy = f'Give {self.wanted}, or write "{value[:-2].rstrip()}|json}}}}".'
        return at.refuse(f"is {found}. {remedy}")

    def check(self, value: Any, at: Place) -> Any:
        return value

    def schema(self, templates: bool = False) -> dict[str, Any]:
        own = self.own_schema(templates)
        placeholder = {"type": "string", "pattern": r"^\{\{[^{}]+\|\s*json\s*\}\}$"}
        return {"anyOf": [own, placeholder]} if templates and self.wanted != "text" else own

    def own_schema(self, templates: bool) -> dict[str, Any]:
        return {}

    def keys(self, path: str = "") -> Iterator[tuple[str, str]]:
        """Each key that is valid somewhere inside, after the path of the mapping that holds it."""
        return iter(())


def _is_json_placeholder(value: Any) -> bool:
    found = PLACEHOLDER.fullmatch(value) if isinstance(value, str) else None
    return bool(found and found[2])


@dataclass(frozen=True)
class Anything(Shape):
    """Any JSON value, or any mapping. In a JSON Schema, `pattern` is a regular expression."""

    mapping: bool = False
    is_schema: bool = False

    def __post_init__(self) -> None:
        if self.mapping:
            vars(self).update(wanted="a mapping", types=(dict,))

    def check(self, value: Any, at: Place) -> Any:
        if (scope := at.reading.scope) is None:
            return unlocated(value)
        if not at.can_fill(value):
            return INVALID
        return _fill_schema(value, scope) if self.is_schema else scope.render_value(value)

    def own_schema(self, templates: bool) -> dict[str, Any]:
        return {"type": "object"} if self.mapping else {}


def _fill_schema(value: Any, scope: Scope, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _fill_schema(item, scope, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_fill_schema(item, scope) for item in value]
    if key == "pattern" and isinstance(value, str):
        # JSON Schema's dialect refuses needless escapes, which `re.escape` makes.
        return scope.render(value, lambda text: re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", text))
    return scope.render_value(value)


@dataclass(frozen=True)
class Text(Shape):
    """A number is taken as it was spelled, and refused where its spelling is lost."""

    blank: bool = False
    is_regex: bool = False
    wanted = "text"
    types = (str, int, float)

    def check(self, value: Any, at: Place) -> Any:
        if not isinstance(value, str):
            if type(value) in (bool, float):
                return at.refuse(f"is {jsondata.show(value)}, which is not text. Put it in quotes.")
            value = getattr(value, "spelling", None) or str(value)
        template, scope = value, at.reading.scope
        if scope and "{{" in template:
            if not at.can_fill(template):
                return INVALID
            if any(scope.filled(found) is None for found in PLACEHOLDER.finditer(template)):
                return at.refuse(f"would hold 'null', from {template}. Give the case a value.")
            value = scope.render(template)
        if not self.blank and not value.strip():
            cause = "" if value == template else f" once {jsondata.show(template)} is filled in"
            return at.refuse(f"is blank{cause}. Give it some text, or remove it.")
        if self.is_regex and scope:
            return scope.render(template, re.escape)
        return re.escape(value) if self.is_regex and at.reading.from_placeholder else value

    def own_schema(self, templates: bool) -> dict[str, Any]:
        return {"type": ["string", "number"]} | ({} if self.blank else {"pattern": r"\S"})


class Flag(Shape):
    wanted = "true or false"
    types = (bool,)

    def own_schema(self, templates: bool) -> dict[str, Any]:
        return {"type": "boolean"}


@dataclass(frozen=True)
class Number(Shape):
    least: float | None = 0
    most: float | None = None
    whole: bool = False
    types = (int, float)

    def __post_init__(self) -> None:
        wanted = "a whole number" if self.whole else "a number"
        if self.most is not None:
            wanted += f" from {self.least:g} to {self.most:g}"
        elif self.least is not None:
            wanted += f" of {self.least:g} or more"
        vars(self).update(wanted=wanted)

    def check(self, value: Any, at: Place) -> Any:
        least = -math.inf if self.least is None else self.least
        most = math.inf if self.most is None else self.most
        fits = not isinstance(value, bool) and least <= value <= most and abs(value) < 1e300
        if not fits or (self.whole and value != int(value)):
            return self.mismatch(value, at)
        return int(value) if self.whole else unlocated(value)

    def own_schema(self, templates: bool) -> dict[str, Any]:
        bounds = {"minimum": self.least, "maximum": self.most}
        kind = {"type": "integer" if self.whole else "number"}
        return kind | {name: bound for name, bound in bounds.items() if bound is not None}


class Choice(Shape):
    types = (str,)

    def __init__(self, *choices: str) -> None:
        self.choices = choices
        self.wanted = f"one of: {', '.join(choices)}"

    def check(self, value: Any, at: Place) -> Any:
        if at.reading.templates and PLACEHOLDER.search(value):
            if at.reading.scope is None:
                return value
            if not at.can_fill(value):
                return INVALID
            value = at.reading.scope.render(value)
        if value in self.choices:
            return value
        return at.refuse(f"cannot be {jsondata.show(value, 60)}. {suggest(value, self.choices)}")

    def own_schema(self, templates: bool) -> dict[str, Any]:
        known = {"enum": list(self.choices)}
        return {"anyOf": [known, {"type": "string", "pattern": r"\{\{"}]} if templates else known


class ListOf(Shape):
    """With `single`, one string stands for a list of one."""

    def __init__(self, item: Shape, *, empty: bool = False, single: bool = False) -> None:
        self.item, self.empty, self.single = item, empty, single
        self.types = (list, str, int, float) if single else (list,)
        self.wanted = "text or a list" if single else "a list, with '- ' before each item"

    def check(self, value: Any, at: Place) -> Any:
        if isinstance(value, list):
            if not value and not self.empty:
                return at.refuse("is an empty list. Add an item, or remove it.")
            places = [(item, at.item(index, value)) for index, item in enumerate(value)]
        elif _names_a_list(value, at.reading.scope):
            # As one string it would never be found, and `notContains` would pass.
            return self.mismatch(value, at)
        elif at.reading.templates and at.reading.scope is None and names_in(value):
            # Whether it is one string is known only once it is filled in.
            return self.item.read(value, at)
        else:
            places = [(value, at)]
        items = LocatedList()
        for item, place in places:
            if (item := self.item.read(item, place)) is not INVALID:
                items.put(item, place.line)
        return INVALID if places and not items else items

    def own_schema(self, templates: bool) -> dict[str, Any]:
        item = self.item.schema(templates)
        many = {"type": "array", "items": item} | ({} if self.empty else {"minItems": 1})
        one = {"allOf": [item, {"type": ["string", "number"]}]}
        return {"anyOf": [many, one]} if self.single else many

    def keys(self, path: str = "") -> Iterator[tuple[str, str]]:
        return self.item.keys(f"{path}[]")


def _names_a_list(value: Any, scope: Scope | None) -> bool:
    found = PLACEHOLDER.fullmatch(value) if isinstance(value, str) else None
    return bool(found and scope and isinstance(scope.values.get(found[1]), list))


@dataclass(frozen=True)
class MapOf(Shape):
    """A mapping whose keys the user chooses."""

    item: Shape
    empty: bool = True
    wanted = "a mapping"
    types = (dict,)

    def check(self, value: Any, at: Place) -> Any:
        if not value and not self.empty:
            return at.refuse("is empty. Add an entry, or remove it.")
        entries = LocatedMap(at.line)
        for key, item in value.items():
            place = at.key(key, value)
            if (item := self.item.read(item, place)) is not INVALID:
                entries.put(key, item, place.line)
        return entries

    def own_schema(self, templates: bool) -> dict[str, Any]:
        schema = {"type": "object", "additionalProperties": self.item.schema(templates)}
        return schema | ({} if self.empty else {"minProperties": 1})

    def keys(self, path: str = "") -> Iterator[tuple[str, str]]:
        return self.item.keys(f"{path}.NAME")


@dataclass(frozen=True)
class Record(Shape):
    """A mapping with known keys, each with its shape and description.

    It needs all of `required`, at least one of `any_of`, and exactly one of `one_of`. A `rule`
    looks at the mapping as written, and reports what no single key's shape can.
    """

    fields: Mapping[str, tuple[Shape, str]]
    _: KW_ONLY
    required: Sequence[str] = ()
    any_of: Sequence[str] = ()
    one_of: Sequence[str] = ()
    rule: Callable[[Mapping[str, Any], Place], None] | None = None
    types = (dict,)

    def __post_init__(self) -> None:
        names = self.required or self.any_of or self.one_of or list(self.fields)
        vars(self).update(wanted=f"a mapping, with keys such as {', '.join(names[:4])}")

    def check(self, value: Any, at: Place) -> Any:
        problems = at.reading.problems
        before = len(problems)
        found = LocatedMap(at.line)
        meant = set(value)
        for key, item in value.items():
            place = at.key(key, value)
            if key not in self.fields:
                place.report(self.unknown_key(key, at))
                meant.add(nearest(key, self.fields))
            elif (item := self.fields[key][0].read(item, place)) is not INVALID:
                found.put(key, item, place.line)
        for key in self.required:
            if key not in meant:
                at.refuse(f"has no '{key}'. Add it.")
        choices = self.any_of or self.one_of
        if choices and len(meant) == len(value) and meant.isdisjoint(choices):
            at.refuse(f"has nothing to act on. Add one of: {', '.join(choices)}.")
        if self.one_of and len(given := [key for key in self.one_of if key in value]) > 1:
            at.refuse(f"has both '{given[0]}' and '{given[1]}'. Keep one.")
        if self.rule:
            self.rule(value, at)
        found.sound = len(problems) == before
        return found if found.sound or all(key in found for key in self.required) else INVALID

    def unknown_key(self, key: str, at: Place) -> str:
        here = re.sub(r"\[\d+\]", "[]", at.path)
        folded = fold_name(key)
        homes = [path for path, name in at.reading.root.keys() if fold_name(name) == folded]  # noqa: SIM118
        remedy = suggest(key, self.fields)
        if homes and folded not in map(fold_name, self.fields):
            home = min(homes, key=lambda path: _distance(path, here))
            where = f"It belongs {f'under {home}' if home else 'at the top level'}."
            close = nearest(key, self.fields, 0.75)
            remedy = f"Did you mean '{close}'? If not: {where.lower()[0]}{where[1:]}"
            remedy = remedy if close else where
        return f"unknown key '{key}'{f' in {at.path}' if at.path else ''}. {remedy}"

    def own_schema(self, templates: bool) -> dict[str, Any]:
        properties = {
            key: {"description": description, **shape.schema(templates)}
            for key, (shape, description) in self.fields.items()
        }
        demands = {
            "required": list(self.required),
            "anyOf": [{"required": [key]} for key in self.any_of],
            "oneOf": [{"required": [key]} for key in self.one_of],
        }
        schema = {"type": "object", "properties": properties, "additionalProperties": False}
        return schema | {name: demand for name, demand in demands.items() if demand}

    def keys(self, path: str = "") -> Iterator[tuple[str, str]]:
        for key, (shape, _) in self.fields.items():
            yield path, key
            yield from shape.keys(f"{path}.{key}" if path else key)


def _distance(path: str, other: str) -> tuple[int, int]:
    """How many levels a key would move, and then how few of them are shared."""
    mine, theirs = (part.split(".") if part else [] for part in (path, other))
    shared = max(size for size in range(len(mine) + 1) if mine[:size] == theirs[:size])
    return len(mine) + len(theirs) - 2 * shared, -shared


class Either(Shape):
    """The first of the shapes that takes the value's type."""

    def __init__(self, *options: Shape) -> None:
        self.options = options
        self.types = tuple(kind for option in options for kind in option.types)
        self.wanted = " or ".join(option.wanted for option in options)

    def check(self, value: Any, at: Place) -> Any:
        return next(one for one in self.options if isinstance(value, one.types)).check(value, at)

    def own_schema(self, templates: bool) -> dict[str, Any]:
        return {"anyOf": [option.own_schema(templates) for option in self.options]}

    def keys(self, path: str = "") -> Iterator[tuple[str, str]]:
        return (pair for option in self.options for pair in option.keys(path))
