"""Whether a value holds what is expected, wherever a value is matched.

Objects match by subset, and lists by position and length. An object whose keys are all operators,
such as `{"$gt": 3}`, is a condition; it also still matches itself.
"""

import operator
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from trialrun.core.errors import ConfigError, warn_of_setting
from trialrun.core.values import jsondata, patterns
from trialrun.core.values.jsondata import show
from trialrun.core.values.occurrences import canonical, find_forbidden, folded, is_present
from trialrun.core.values.pairing import matched
from trialrun.core.values.text import nearest

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
# The types that each operator takes. With any other, the object is plain data.
_OPERANDS: dict[str, tuple[type, ...]] = {
    "$regex": (str, int, float),
    "$contains": (str, int, float, bool, dict, list),
    "$oneOf": (list,),
    "$absent": (bool,),
    "$unordered": (list,),
    **dict.fromkeys(_COMPARISONS, (int, float, str)),
}
_MISSING: Any = object()
_AMOUNT = re.compile(r"-?[$€£¥₹]? ?(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)? ?[$€£¥₹]?")
_OF_JSON_SCHEMA = ("$schema", "$id", "$ref", "$defs")


def mismatches(
    expected: Any, actual: Any, *, wide: bool = False, whole: bool = False, path: str = ""
) -> list[str]:
    """Where `actual` does not hold `expected`, one line a place.

    `wide` is for what is forbidden: a number also matches its text, text any respelling, and a
    condition any value that it cannot be compared with.
    With `whole`, an object may have no further keys.
    """
    here = f"{path}: " if path else ""
    got = "but it is missing" if actual is _MISSING else None
    inner = partial(mismatches, wide=wide, whole=whole)
    if _is_condition(expected):
        if actual is not _MISSING and not jsondata.differences(expected, actual, subset=True):
            return []
        if all(_meets(name, operand, actual, wide) for name, operand in expected.items()):
            return []
    elif isinstance(expected, dict) and isinstance(actual, dict):
        return [
            line
            for key, wanted in expected.items()
            for line in inner(
                wanted, actual.get(key, _MISSING), path=f"{path}.{key}" if path else key
            )
        ] + [f"{here}unexpected key {show(key)}" for key in actual if whole and key not in expected]
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        return [
            line
            for at, (wanted, item) in enumerate(zip(expected, actual, strict=True))
            for line in inner(wanted, item, path=f"{path}[{at}]")
        ]
    elif _are_equal(expected, actual, wide):
        return []
    return [f"{here}expected {show(expected)}, {got or f'got {show(actual)}'}"]


def _is_condition(value: Any) -> bool:
    if not (isinstance(value, dict) and value):
        return False
    return all(type(operand) in _OPERANDS.get(name, ()) for name, operand in value.items())


def _are_equal(expected: Any, actual: Any, wide: bool) -> bool:
    if isinstance(expected, str) and isinstance(actual, str):
        if wide and folded(expected).strip() and folded(expected).strip() == folded(actual).strip():
            return True
        return canonical(expected) == canonical(actual)
    if wide:
        expected, actual = _read(expected), _read(actual)
    return bool(expected == actual) and isinstance(expected, bool) == isinstance(actual, bool)


def _read(value: Any) -> Any:
    """A number or a flag that came as text."""
    if isinstance(value, str):
        if _AMOUNT.fullmatch(text := folded(value, True)):
            text = re.sub(r"[^\d.-]", "", text)
        with suppress(ValueError):
            if type(parsed := jsondata.parse(text)) in (int, float, bool):
                return parsed
    return value


def _meets(name: str, operand: Any, actual: Any, wide: bool) -> bool:
    def fits(wanted: Any, value: Any) -> bool:
        return not mismatches(wanted, value, wide=wide)

    if name == "$absent":
        # A strict tool schema makes a model send null for what it leaves out.
        return bool(operand) == (actual is _MISSING or actual is None)
    if name == "$oneOf":
        return any(fits(option, actual) for option in operand)
    if wide and isinstance(actual, dict | list) and name in ("$regex", *_COMPARISONS):
        # An object with `$` keys is a query, which is compared as data.
        items = actual if isinstance(actual, list) else [actual[k] for k in actual if k[:1] != "$"]
        return any(_meets(name, operand, item, wide) for item in items)
    if name in _COMPARISONS:
        left, right = (_read(actual), _read(operand)) if wide else (actual, operand)
        if {type(left), type(right)} <= {int, float}:
            return bool(_COMPARISONS[name](left, right))
        if isinstance(actual, str) and isinstance(operand, str):
            return bool(_COMPARISONS[name](actual, operand))
        return wide and actual not in (_MISSING, None, "")
    if name == "$unordered":
        if not isinstance(actual, list) or len(actual) != len(operand):
            return False
        table = [[at for at, item in enumerate(actual) if fits(one, item)] for one in operand]
        return all(matched(table))
    if name == "$contains" and isinstance(actual, list):
        return any(fits(operand, item) for item in actual)
    if wide and type(actual) in (int, float):
        actual = str(actual)
    if not isinstance(actual, str):
        return False
    if name == "$regex":
        forms = (actual, folded(actual)) if wide else (actual,)
        return any(patterns.is_found(str(operand), form, ignore_case=False) for form in forms)
    text = jsondata.as_text(operand)
    return find_forbidden(text, actual) is not None if wide else is_present(text, actual)


def require_matchable(expected: Any) -> None:
    """Refuse a slip in an operator: taken as data, it would never match, and a ban would pass."""
    if isinstance(expected, dict):
        for key, operand in expected.items():
            meant = key.startswith("$") and nearest(key, _OPERANDS, 0.85)
            if meant and meant != key:
                raise ConfigError(f"there is no matcher '{key}'. Did you mean '{meant}'?")
            if key in ("$oneOf", "$unordered", "$absent") and not _is_condition(expected):
                kind = "true or false" if key == "$absent" else "a list"
                raise ConfigError(f"{key} takes {kind}, with only matchers beside it. Correct it.")
            if key == "$oneOf" and not operand:
                raise ConfigError("$oneOf has no values, so it would never match. Add one.")
            if key == "$regex" and _is_condition(expected):
                patterns.compiled(str(operand))
        marked = [key for key in expected if re.match(r"\$[a-zA-Z]", key)]
        if set(marked).difference(_OF_JSON_SCHEMA) and not _is_condition(expected):
            warn_of_setting(
                f"{show(expected, 80)} is no condition, so it matches only an object with those "
                f"very keys. If that is not meant, use only {', '.join(_OPERANDS)}."
            )
    for item in expected.values() if isinstance(expected, dict) else ():
        require_matchable(item)
    for item in expected if isinstance(expected, list) else ():
        require_matchable(item)
