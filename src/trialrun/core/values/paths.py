"""A path into a JSON value, in the one dialect that every setting takes.

Steps are keys and positions: `choices.0.text` or `choices[0].text`, with or without `$.` in front.
`[]`, `[*]` and `*` stand for every item of a list, or every value of an object.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

EVERY = "*"


@lru_cache(maxsize=1024)
def steps_of(path: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^.\[\]]+", path.removeprefix("$.").replace("[]", f".{EVERY}.")))


def lookup(value: Any, path: str) -> Any:
    """The value at a path, or the list of all that `*` leads to. Raises `KeyError`.

    An item that lacks the rest of the path raises too: skipping it would move the others up.
    """
    found, steps = [value], steps_of(path)
    for step in steps:
        found = [item for holder in found for item in _step(holder, step, path)]
    return found if EVERY in steps else found[0]


def _step(holder: Any, step: str, path: str) -> Sequence[Any]:
    if isinstance(holder, dict) and (step in holder or step == EVERY):
        return [holder[step]] if step in holder else list(holder.values())
    if isinstance(holder, list) and step == EVERY:
        return holder
    if isinstance(holder, list) and step.isdecimal() and int(step[:19]) < len(holder):
        return [holder[int(step)]]
    raise KeyError(path)


def get(value: Any, path: str | None, default: Any = None) -> Any:
    try:
        return default if path is None else lookup(value, path)
    except KeyError:
        return default


def without(value: Any, steps: tuple[str, ...]) -> Any:
    """A copy that lacks all that the steps lead to. An item of a list becomes `None`."""
    step, rest = steps[0], steps[1:]
    if isinstance(value, dict):
        kept = {}
        for key, item in value.items():
            if step not in (key, EVERY):
                kept[key] = item
            # An object that held nothing else is the same as none.
            elif rest and (left := without(item, rest)) != {}:
                kept[key] = left
        return kept
    if isinstance(value, list):
        return [
            (without(item, rest) if rest else None) if step in (str(at), EVERY) else item
            for at, item in enumerate(value)
        ]
    return value
