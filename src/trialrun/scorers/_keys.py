"""Lets a check's own file give it a key under `expect`."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from trialrun.core.score import Scorer
from trialrun.inputs.shapes import Shape

Make = TypeVar("Make", bound=Callable[..., Scorer])


class ExpectKey(NamedTuple):
    description: str
    fields: Mapping[str, tuple[Shape, str]]
    make: Callable[..., Scorer]


EXPECT_KEYS: dict[str, ExpectKey] = {}


def expect_key(
    key: str, description: str, /, **fields: tuple[Shape, str]
) -> Callable[[Make], Make]:
    """Marks the function that makes a check. Each field has a shape and a description.

    The first field is required, and is the function's first argument. The others, and `critical`,
    are passed by their names in snake case.
    """

    def register(make: Make) -> Make:
        EXPECT_KEYS[key] = ExpectKey(description, fields, make)
        return make

    return register
