"""Rule scoring. Halves round up, and a value that is missing or incomparable never matches.

Each path is looked up once for all candidates, and each rule then makes one pass over that column.
Sums run in the order of the rules and domains, since another order could round another way.
"""

import math
import numbers
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from trialrun.core.domain import Condition, Domain, Effect, Rule
from trialrun.core.values import jsondata, paths

NEUTRAL = 50
MISSING: Any = object()
# Products stop here, so that no sum of them is infinite.
_HUGE = 1e290


class Triggered(Struct, frozen=True, gc=False):
    """A rule that matched. `delta` is what it added, shown to two decimal places."""

    domain: str
    id: str
    delta: float
    dimensions: tuple[str, ...]


class RuleResult(Struct, frozen=True):
    """One candidate's result. `index` is its position."""

    index: int
    score: float
    dimensions: dict[str, float]
    triggered: list[Triggered]


def round_half_up(value: float) -> int:
    whole = math.floor(value)
    return whole + (value - whole >= 0.5)


def composite(values: Iterable[float], weights: Sequence[float]) -> int:
    # Not `sum`, which compensates from Python 3.12 on, and so would round differently there.
    total = weight_sum = 0.0
    for value, weight in zip(values, weights, strict=True):
        total += value * weight
        weight_sum += weight
    return round_half_up(total / weight_sum) if weight_sum else NEUTRAL


class Candidates:
    """The candidates, read as a column for each path. `first` is the index of the first."""

    def __init__(self, rows: Sequence[Any], first: int = 0) -> None:
        self.rows = rows
        self.indexes = range(first, first + len(rows))
        self._values: dict[str, Sequence[Any]] = {"index": self.indexes}
        self._numbers: dict[str, Sequence[float]] = {}
        self._factors: dict[str, Sequence[float]] = {}

    def values(self, path: str) -> Sequence[Any]:
        """Each candidate's value, or `MISSING`."""
        if path not in self._values:
            self._values[path] = self._durations() if path == "duration" else self._follow(path)
        return self._values[path]

    def numbers(self, path: str) -> Sequence[float]:
        """NaN stands for what is not a number, since it fails every comparison."""
        if path not in self._numbers:
            self._numbers[path] = [
                value if type(value) in (int, float) else _as_number(value)
                for value in self.values(path)
            ]
        return self._numbers[path]

    def factors(self, path: str) -> Sequence[float]:
        """Multipliers: `true` is 1, and anything else that is not a number is 0."""
        if path not in self._factors:
            self._factors[path] = [
                _bounded(number) if number == number else int(value is True)
                for number, value in zip(self.numbers(path), self.values(path), strict=True)
            ]
        return self._factors[path]

    def matching(self, condition: Condition) -> list[int]:
        """The positions of the rows that meet the condition."""
        wanted, column = condition.value, self.values(condition.path)
        found: Iterable[tuple[int, Any]]
        if condition.op == "between" or type(wanted) in (int, float):
            found = enumerate(self.numbers(condition.path))
        elif isinstance(wanted, str):
            found = [(row, value) for row, value in enumerate(column) if isinstance(value, str)]
        elif wanted is None or isinstance(wanted, bool):
            return [row for row, value in enumerate(column) if value is wanted]
        else:
            return [row for row, value in enumerate(column) if _same_json(wanted, value)]
        match condition.op:
            case "eq":
                return [row for row, value in found if value == wanted]
            case "gt":
                return [row for row, value in found if value > wanted]
            case "gte":
                return [row for row, value in found if value >= wanted]
            case "lt":
                return [row for row, value in found if value < wanted]
            case "lte":
                return [row for row, value in found if value <= wanted]
        least: Any = condition.min
        most: Any = condition.max
        return [row for row, value in found if least <= value <= most]

    def _follow(self, path: str) -> Sequence[Any]:
        column = self.rows
        for key in paths.steps_of(path):
            column = [
                value.get(key, MISSING) if type(value) is dict else _step(value, key)
                for value in column
            ]
        return column

    def _durations(self) -> list[Any]:
        spans = zip(self.numbers("inSec"), self.numbers("outSec"), strict=True)
        lengths = (_bounded(end) - _bounded(start) for start, end in spans)
        return [MISSING if math.isnan(length) else max(0, length) for length in lengths]


def _step(value: Any, key: str) -> Any:
    if key == "length":
        if isinstance(value, str | list | tuple):
            return len(value)
        if value is MISSING or value is None:
            return 0
    if isinstance(value, list | tuple):
        is_position = key.isdecimal() and len(key) < 19 and int(key) < len(value)
        return value[int(key)] if is_position else MISSING
    return value.get(key, MISSING) if isinstance(value, Mapping) else MISSING


def _as_number(value: Any) -> float:
    is_number = value is not MISSING and isinstance(value, numbers.Real)
    return float(value) if is_number and not isinstance(value, bool) else math.nan


def _bounded(value: float) -> float:
    return _HUGE if value > _HUGE else -_HUGE if value < -_HUGE else value


def _same_json(wanted: Any, value: Any) -> bool:
    is_nested = isinstance(value, list | tuple | Mapping)
    return is_nested and not jsondata.differences(wanted, jsondata.plain(value))


def _deltas(effect: Effect, factors: Iterable[float]) -> list[float]:
    """What the effect adds for each multiplier, which is finite."""
    value = float(effect.value)
    least = -_HUGE if effect.min is None else effect.min
    most = _HUGE if effect.max is None else effect.max
    products = [value * factor for factor in factors]
    return [least if delta < least else most if delta > most else delta for delta in products]


def _hundredths(value: float) -> float:
    if value % 1 == 0:
        return int(value)
    # Only an odd number of eighths is exactly halfway, and `round` would take it to the even side.
    if value * 8 % 2 == 1:
        return math.copysign(math.ceil(abs(value) * 100) / 100, value)
    return round(value, 2)


def counted(domains: Iterable[Domain], weights: Mapping[str, float]) -> list[tuple[Domain, float]]:
    """Each domain with its weight, but for those with a weight of 0 or no rules."""
    weighted = ((domain, weights.get(domain.id, 1)) for domain in domains)
    return [(domain, weight) for domain, weight in weighted if weight and domain.rules]


def unscored(dimensions: Iterable[str], domains: Iterable[Domain]) -> list[str]:
    """The dimensions that no rule changes."""
    scored = {name for domain in domains for rule in domain.rules for name in rule.dimensions}
    return [name for name in dimensions if name not in scored]


@dataclass(frozen=True)
class Scale:
    """The dimensions, each with the value that it starts at and its weight."""

    dimensions: tuple[str, ...]
    defaults: tuple[float, ...]
    weights: tuple[float, ...]
    least: float = 0
    most: float = 100

    def score(
        self, candidates: Candidates, domains: Iterable[tuple[Domain, float]]
    ) -> list[RuleResult]:
        """A result for each candidate, from these domains and their weights."""
        triggered: list[list[Triggered]] = [[] for _ in candidates.rows]
        weighted = [
            (self._sums(candidates, domain, triggered), weight) for domain, weight in domains
        ]
        rows = zip(*self._merge(weighted, len(triggered)), strict=True)
        names, weights = self.dimensions, self.weights
        return [
            RuleResult(index, composite(row, weights), dict(zip(names, row, strict=True)), rules)
            for index, row, rules in zip(candidates.indexes, rows, triggered, strict=True)
        ]

    def lowest(self, domains: Iterable[tuple[Domain, float]]) -> int:
        """No candidate can score less: every rule that can take points away takes its most."""
        weighted = []
        for domain, weight in domains:
            sums = dict(zip(self.dimensions, self.defaults, strict=True))
            for rule in domain.rules:
                for name in filter(sums.__contains__, rule.dimensions):
                    sums[name] += min(0, *_deltas(rule.effect, _factors(rule)))
            weighted.append(([[total] for total in sums.values()], weight))
        return composite((column[0] for column in self._merge(weighted, 1)), self.weights)

    def _sums(
        self, candidates: Candidates, domain: Domain, triggered: list[list[Triggered]]
    ) -> list[list[float]]:
        """A column for each dimension. Adds the rules that matched to `triggered`."""
        starts = zip(self.dimensions, self.defaults, strict=True)
        sums = {name: [start] * len(triggered) for name, start in starts}
        for rule in domain.rules:
            columns = [sums[name] for name in rule.dimensions if name in sums]
            for delta, rows in _by_delta(candidates, rule).items():
                entry = Triggered(domain.id, rule.id, _hundredths(delta), rule.dimensions)
                for row in rows:
                    triggered[row].append(entry)
                for column in columns:
                    for row in rows:
                        column[row] += delta
        return list(sums.values())

    def _merge(
        self, weighted: Sequence[tuple[list[list[float]], float]], size: int
    ) -> list[list[float]]:
        if not weighted:
            return [[NEUTRAL] * size for _ in self.dimensions]
        merged, weight_sum = [[0.0] * size for _ in self.dimensions], 0.0
        for columns, weight in weighted:
            weight_sum += weight
            for totals, column in zip(merged, columns, strict=True):
                pairs = zip(totals, self._settle(column), strict=True)
                totals[:] = [total + value * weight for total, value in pairs]
        return [self._settle([total / weight_sum for total in totals]) for totals in merged]

    def _settle(self, column: list[float]) -> list[float]:
        least, most = self.least, self.most
        rounded = map(round_half_up, column)
        return [least if value < least else most if value > most else value for value in rounded]


def _factors(rule: Rule) -> tuple[float, ...]:
    """The extremes of what a rule's value can be multiplied by."""
    if (path := rule.effect.multiply_by) is None:
        return (1,)
    is_size = path in ("index", "duration") or path.endswith(".length")
    return (0 if is_size else -_HUGE, _HUGE)


def _by_delta(candidates: Candidates, rule: Rule) -> Mapping[float, list[int]]:
    """The matching rows, grouped by what the rule adds to them, so that they share one entry."""
    rows = candidates.matching(rule.condition)
    if (path := rule.effect.multiply_by) is None:
        return {_deltas(rule.effect, [1])[0]: rows}
    factors = candidates.factors(path)
    groups = defaultdict(list)
    for row, delta in zip(rows, _deltas(rule.effect, [factors[row] for row in rows]), strict=True):
        groups[delta].append(row)
    return groups
