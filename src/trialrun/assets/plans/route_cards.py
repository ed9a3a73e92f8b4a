"""A route card adds its domain to policies. It never changes the policies that it is given."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from trialrun.assets.plans.plan_inputs import FileOrMapping, SidecarRecord, loaded, validated
from trialrun.assets.plans.routing import POLICIES, REVIEW, Policies, each_once
from trialrun.inputs.shapes import Choice, ListOf, Number, Text

_NEIGHBOR_WEIGHT = 0.5
_SITUATIONS = ListOf(Text(), empty=True, single=True)
_BOUNDARIES = SidecarRecord(
    {
        "applies_when": (_SITUATIONS, "Where the domain is of use."),
        "does_not_apply_when": (_SITUATIONS, "Where it is not."),
    }
)
_NEIGHBOR = SidecarRecord(
    {
        "domain_id": (Text(), "The neighbour."),
        "relationship": (Choice("complement", "alternative", "supersedes"), "How they relate."),
        "weight_delta": (Number(None), "Added to the neighbour's weight."),
    },
    required=["domain_id"],
)
_EDGE = SidecarRecord(
    {
        "domain_id": (Text(), "The advisor."),
        "when": (Choice("always", "on_uncertainty", "on_conflict"), "When it is asked."),
    },
    required=["domain_id"],
)
_PROVENANCE = SidecarRecord(
    {"generated_by": (Text(), "What wrote the card."), "review_status": (REVIEW, "Its review.")}
)
_CARD = SidecarRecord(
    {
        "route_card": (Choice("0.1.0"), "The format's version."),
        "domain_id": (Text(), "The domain."),
        "role": (Choice("primary", "advisor", "control"), "Its part in a route."),
        "boundaries": (_BOUNDARIES, "Where it applies."),
        "neighbors": (ListOf(_NEIGHBOR, empty=True), "Domains that come with it."),
        "advisor_edges": (ListOf(_EDGE, empty=True), "Domains that it asks."),
        "provenance": (_PROVENANCE, "Where the card came from."),
    },
    required=["route_card", "domain_id", "role"],
    rule=lambda written, at: each_once("neighbors", "domain_id", written, at),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class RouteCard:
    domain_id: str
    role: str
    boundaries: Mapping[str, list[str]]
    neighbors: list[Mapping[str, Any]]
    advisor_edges: list[Mapping[str, Any]]
    provenance: Mapping[str, str]

    @classmethod
    def load(cls, source: FileOrMapping) -> "RouteCard":
        card = loaded(_CARD, source)
        del card["route_card"]
        return cls(
            **{"boundaries": {}, "neighbors": [], "advisor_edges": [], "provenance": {}} | card
        )

    def apply(self, policies: Policies) -> dict[str, dict[str, Any]]:
        """New policies. A domain that an operation lacks goes after those that it has."""
        applied: dict[str, dict[str, Any]] = validated(POLICIES, policies, "policies")
        for policy in applied.values():
            weights = {domain["id"]: domain.get("weight", 1) for domain in policy["domains"]}
            own = weights.get(self.domain_id, 1)
            weights[self.domain_id] = max(own, 1) if self.role == "primary" else own
            for neighbor in self.neighbors:
                name, delta = neighbor["domain_id"], neighbor.get("weight_delta", 0)
                # As written, so that 0.1 + 0.2 is 0.3.
                total = Fraction(str(weights.get(name, _NEIGHBOR_WEIGHT))) + Fraction(str(delta))
                weights[name] = max(float(total), 0.0)
            policy["domains"] = [{"id": name, "weight": weight} for name, weight in weights.items()]
        return applied
