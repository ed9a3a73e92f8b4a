"""A domain and its scoring rules, as plain data that has already been checked."""

from dataclasses import dataclass, field
from typing import Any

OPERATORS = ("eq", "gt", "gte", "lt", "lte", "between")


@dataclass(frozen=True)
class Condition:
    """`between` uses `min` and `max`, and the other operators use `value`."""

    path: str
    op: str
    value: Any = field(default=None, hash=False)
    min: float | None = None
    max: float | None = None


@dataclass(frozen=True)
class Effect:
    """Adds `value`, times the number at the path `multiply_by`, kept within `min` and `max`."""

    value: float
    multiply_by: str | None = None
    min: float | None = None
    max: float | None = None


@dataclass(frozen=True)
class Rule:
    id: str
    dimensions: tuple[str, ...]
    condition: Condition
    effect: Effect


@dataclass(frozen=True)
class Domain:
    """`data` is the whole of it, and `path` is `None` unless it came from a file."""

    id: str
    rules: tuple[Rule, ...] = ()
    data: dict[str, Any] = field(default_factory=dict, hash=False, repr=False)
    path: str | None = None
