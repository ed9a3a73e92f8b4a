"""A policy says which domains an operation loads. Their order is kept: the first is the primary."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trialrun.assets.plans.plan_inputs import validated
from trialrun.core.errors import ConfigError
from trialrun.core.values.text import suggest
from trialrun.inputs.shapes import Choice, Either, Flag, ListOf, MapOf, Number, Place, Record, Text

Policies = Mapping[str, Mapping[str, Any]]
Overrides = Mapping[str, bool | float]

REVIEW_LADDER = (
    "draft_generated",
    "lint_repaired",
    "human_reviewed",
    "eval_candidate",
    "trusted_runtime",
)
REVIEW = Choice(*REVIEW_LADDER)


def each_once(items: str, key: str, written: Mapping[str, Any], at: Place) -> None:
    """Two entries for one domain could disagree, and neither may win by its position."""
    entries, seen = written.get(items), set()
    for index, entry in enumerate(entries if isinstance(entries, list) else ()):
        if isinstance(entry, dict) and key in entry:
            if (name := str(entry[key])) in seen:
                place = at.key(items, written).item(index, entries).key(key, entry)
                place.refuse(f"repeats '{name}'. Keep one.")
            seen.add(name)


_DOMAIN = Record(
    {"id": (Text(), "The domain."), "weight": (Number(), "1 unless set.")}, required=["id"]
)
POLICIES = MapOf(
    Record(
        {
            "operation": (Text(), "The operation's name."),
            "loadProfile": (Choice("compact", "scenario", "full"), "compact unless set."),
            "domains": (ListOf(_DOMAIN, empty=True), "The primary, and then its advisors."),
        },
        required=["domains"],
        rule=lambda written, at: each_once("domains", "id", written, at),
    )
)
OVERRIDES = MapOf(Either(Flag(), Number()))


@dataclass(frozen=True, slots=True, kw_only=True)
class Route:
    """`domains` holds weights in the policy's order, and `skipped` holds reasons."""

    operation: str
    load_profile: str
    domains: dict[str, float]
    skipped: dict[str, str]

    @property
    def primary(self) -> str | None:
        return next(iter(self.domains), None)


def resolve_route(
    operation: str, policies: Policies, *, overrides: Overrides | None = None
) -> Route:
    """An override of `False` skips a domain, and a number replaces its weight."""
    known = validated(POLICIES, policies, "policies")
    changes = validated(OVERRIDES, overrides or {}, "overrides")
    if operation not in known:
        raise ConfigError(f"no policy is for '{operation}'. {suggest(operation, known)}")
    domains, skipped = {}, {}
    for domain in known[operation]["domains"]:
        name, change = domain["id"], changes.get(domain["id"], True)
        if change is False:
            skipped[name] = "an override turns it off"
        else:
            domains[name] = domain.get("weight", 1) if change is True else change
    profile = known[operation].get("loadProfile", "compact")
    return Route(operation=operation, load_profile=profile, domains=domains, skipped=skipped)
