"""A value is read by its shape whole, or is refused with every problem that it has."""

from collections.abc import Iterable
from typing import Any

from trialrun.core.errors import ConfigError, Problem
from trialrun.inputs.shapes import Place, Reading, Shape


def read_shape(
    shape: Shape,
    value: Any,
    name: str = "",
    file: str | None = None,
    line: int | None = None,
    earlier: Iterable[Problem] = (),
) -> Any:
    """`value` in its normal form. Raises `ConfigError`, also for problems found `earlier`."""
    problems = list(earlier)
    found = shape.read(value, Place(Reading(shape, file, problems), name, line))
    if problems:
        raise ConfigError(problems)
    return found
