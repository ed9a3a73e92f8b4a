"""A persona says which dimensions and domains matter to one reader, and how much."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trialrun.core.errors import ConfigError, Problem
from trialrun.inputs.domains import IDENTITY, WEIGHT, OpenRecord, as_json
from trialrun.inputs.shapes import Anything, ListOf, MapOf, Record, Text
from trialrun.inputs.validation import read_shape

_ENTRY = Record(
    {"id": (Text(), "A domain's id."), "weight": (WEIGHT, "Its weight; 1 unless set.")},
    required=("id",),
)
_PERSONA = OpenRecord(
    {
        **IDENTITY,
        "name": (Text(blank=True), "What people call it."),
        "description": (Text(blank=True), "Whom it stands for."),
        "ruleOfSix": (MapOf(WEIGHT), "The weight of each dimension."),
        "domains": (ListOf(_ENTRY, empty=True), "The domains that it scores by."),
        "preferences": (Anything(mapping=True), "Settings for your own code."),
    },
    required=(*IDENTITY, "ruleOfSix", "domains"),
)


@dataclass(frozen=True, kw_only=True)
class Persona:
    """`rule_of_six` holds a weight for each dimension, and `domains` one for each domain's id."""

    id: str
    name: str
    description: str
    rule_of_six: dict[str, float]
    domains: dict[str, float]
    preferences: dict[str, Any]
    path: str | None = None


def parse_persona(given: Persona | Mapping[str, Any] | str, *, file: str | None = None) -> Persona:
    """A persona from a mapping or JSON text. `file` is the name that messages give it."""
    if isinstance(given, Persona):
        return given
    fields = read_shape(_PERSONA, as_json(given, "persona", file), "" if file else "persona", file)
    domains: dict[str, float] = {}
    for index, entry in enumerate(fields["domains"]):
        if entry["id"] in domains:
            raise ConfigError(Problem(f"domains[{index}] repeats '{entry['id']}'. Keep one.", file))
        domains[entry["id"]] = entry.get("weight", 1)
    return Persona(
        id=fields["id"],
        name=fields.get("name", fields["id"]),
        description=fields.get("description", ""),
        rule_of_six=dict(fields["ruleOfSix"]),
        domains=domains,
        preferences=fields.get("preferences", {}),
        path=file,
    )
