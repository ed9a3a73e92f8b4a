"""A domain is checked whole when it is read, since a misspelt rule would just never match."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from trialrun.core.domain import OPERATORS, Condition, Domain, Effect, Rule
from trialrun.core.errors import ConfigError, Problem
from trialrun.core.values import jsondata, paths
from trialrun.inputs.rows import json_value
from trialrun.inputs.shapes import (
    INVALID,
    Anything,
    Choice,
    Either,
    ListOf,
    MapOf,
    Number,
    Place,
    Record,
    Shape,
    Text,
)
from trialrun.inputs.validation import read_shape

DomainLike = Domain | Mapping[str, Any]


class OpenRecord(Record):
    """A record that passes over unknown keys, since other programs keep their own in it."""

    def check(self, value: Any, at: Place) -> Any:
        return super().check({key: value[key] for key in value if key in self.fields}, at)


class _DottedPath(Text):
    def check(self, value: Any, at: Place) -> Any:
        path = super().check(value, at)
        if path is not INVALID and ("" in path.split(".") or paths.EVERY in paths.steps_of(path)):
            return at.refuse(f"is '{path}'. Name one value, as in items.0.id.")
        return path


def _check_order(given: Mapping[str, Any], at: Place) -> None:
    least, most = given.get("min"), given.get("max")
    if isinstance(least, int | float) and isinstance(most, int | float) and least > most:
        at.refuse("has a min above its max. Swap them.")


def _check_operands(given: Mapping[str, Any], at: Place) -> None:
    if (op := given.get("op")) not in OPERATORS:
        return
    needed = ("min", "max") if op == "between" else ("value",)
    for key in needed:
        if key not in given:
            at.refuse(f"has no '{key}', which {op} needs. Add it.")
    if op == "between":
        _check_order(given, at)
    elif op != "eq" and type(given.get("value", 0)) not in (int, float, str):
        found = jsondata.show(given["value"], 60)
        at.key("value").refuse(f"is {found}, which has no order. Give a number or text.")


_NUMBER = Number(None)
# Bounded, so that no weighted sum is infinite.
WEIGHT = Number(0, 1e100)
_LEVEL = Number(-1e100, 1e100)
_BOUNDS = {"min": (_NUMBER, "The least."), "max": (_NUMBER, "The most.")}
_CONDITION = Record(
    {
        "path": (_DottedPath(), "Where the candidate's value is."),
        "op": (Choice(*OPERATORS), "How it is compared."),
        "value": (Anything(), "What it is compared with."),
        **_BOUNDS,
    },
    required=("path", "op"),
    rule=_check_operands,
)
_EFFECT = Record(
    {
        "value": (_NUMBER, "The points to add."),
        "multiplyBy": (_DottedPath(), "The path of a number to multiply them by."),
        "clamp": (Record(_BOUNDS, rule=_check_order), "Limits on the product."),
    },
    required=("value",),
)
_RULE = OpenRecord(
    {
        "id": (Text(), "Its name in results."),
        "dimensions": (ListOf(Text(), empty=True), "The dimensions that it changes."),
        "condition": (_CONDITION, "When it applies."),
        "effect": (_EFFECT, "What it adds."),
    },
    required=("id", "dimensions", "condition", "effect"),
)


class _Axiom(Shape):
    """An axiom with any part of a rule is a rule. Any other is prose, and reads as `None`."""

    def check(self, value: Any, at: Place) -> Any:
        is_rule = isinstance(value, dict) and value.keys() & {"dimensions", "condition", "effect"}
        return _RULE.read(value, at) if is_rule else None


_RULES = ListOf(_RULE, empty=True)
_RULE_FIELDS = {
    "x_eval": (OpenRecord({"rules": (_RULES, "The scoring rules.")}), "How it scores."),
    "axioms": (ListOf(_Axiom(), empty=True), "Prose, or the rules if x_eval has none."),
}
IDENTITY: dict[str, tuple[Shape, str]] = {
    "id": (Text(), "Its name."),
    "schemaVersion": (Either(Number(), Text()), "The version of its format."),
}
_DOMAIN = OpenRecord(IDENTITY | _RULE_FIELDS, required=tuple(IDENTITY))


def as_json(given: object, what: str, file: str | None = None) -> Any:
    """A copy of a mapping, or the value of JSON text."""
    try:
        if isinstance(given, str):
            return json_value(given.removeprefix("\ufeff"))
        return jsondata.plain(dict(given) if isinstance(given, Mapping) else given)
    except ValueError as error:
        raise ConfigError(Problem(f"{error} Correct the {what}.", file)) from None


def parse_domain(given: DomainLike | str, *, file: str | None = None) -> Domain:
    """A domain from a mapping or JSON text. `file` is the name that messages give it."""
    if isinstance(given, Domain):
        return given
    data = as_json(given, "domain", file)
    fields = read_shape(_DOMAIN, data, "" if file else "domain", file)
    return Domain(fields["id"], _rules_in(fields), data, file)


def parse_domains(given: DomainLike | Iterable[DomainLike]) -> list[Domain]:
    items = [given] if isinstance(given, Domain | Mapping | str) else list(given)
    for item in items:
        if not isinstance(item, Domain | Mapping):
            found = jsondata.show(item, 60)
            raise ConfigError(f"{found} is not a domain. Load it with assets.load_domain first.")
    return list(map(_named_domain, items))


def _named_domain(given: DomainLike) -> Domain:
    """In `{id, data}`, the outer id names the domain."""
    if isinstance(given, Domain) or "schemaVersion" in given or not given.keys() >= {"id", "data"}:
        return parse_domain(given)
    return replace(parse_domain(given["data"]), id=read_shape(Text(), given["id"], "domain.id"))


def extract_rules(domain: DomainLike) -> tuple[Rule, ...]:
    """The rules under `x_eval`, or with none there, those among the root `axioms`."""
    if isinstance(domain, Domain):
        return domain.rules
    return _rules_in(read_shape(OpenRecord(_RULE_FIELDS), as_json(domain, "domain"), "domain"))


def parse_rule(given: Rule | Mapping[str, Any], name: str) -> Rule:
    if isinstance(given, Rule):
        return given
    return _rule(read_shape(_RULE, as_json(given, "rule"), name))


def parse_condition(given: Condition | Mapping[str, Any]) -> Condition:
    if isinstance(given, Condition):
        return given
    return Condition(**read_shape(_CONDITION, as_json(given, "condition"), "condition"))


def parse_dimensions(given: Iterable[str]) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) else list(given)
    if not names:
        raise ConfigError("there are no dimensions to score. Name at least one.")
    return tuple(dict.fromkeys(read_shape(ListOf(Text()), names, "dimensions")))


def parse_numbers(
    given: Mapping[str, float] | None, name: str, *, signed: bool = False
) -> dict[str, float]:
    """A number for each name. None is negative, unless `signed`."""
    numbers = {} if given is None else as_json(given, name)
    return dict(read_shape(MapOf(_LEVEL if signed else WEIGHT), numbers, name))


def _rules_in(fields: Mapping[str, Any]) -> tuple[Rule, ...]:
    entries = fields.get("x_eval", {}).get("rules") or fields.get("axioms", ())
    return tuple(_rule(entry) for entry in entries if entry is not None)


def _rule(fields: Mapping[str, Any]) -> Rule:
    effect = fields["effect"]
    return Rule(
        fields["id"],
        tuple(fields["dimensions"]),
        Condition(**fields["condition"]),
        Effect(effect["value"], effect.get("multiplyBy"), **effect.get("clamp", {})),
    )
