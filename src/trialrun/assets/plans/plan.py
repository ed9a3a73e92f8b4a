"""A plan says what context one task is given. What the task then gets is worked out, not stated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from trialrun.assets.plans.budget import Budget
from trialrun.assets.plans.consumer_index import ConsumerIndex
from trialrun.assets.plans.plan_inputs import validated
from trialrun.assets.plans.route_cards import RouteCard
from trialrun.assets.plans.routing import REVIEW, Overrides, Policies, Route, resolve_route
from trialrun.core.report import Run
from trialrun.core.score import require_amount
from trialrun.gates.evidence import ROUNDING

CONFLICT_GAP = 0.2


@dataclass(frozen=True, slots=True, kw_only=True)
class Composition:
    """`accepted` is the primary and then its advisors. The other two hold reasons, by domain."""

    accepted: list[str]
    rejected: dict[str, str]
    conflicts: dict[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class AssetPlan:
    """`assets` holds each domain's text. `sources` are the files that the plan was read from."""

    task: str
    policies: Policies = field(default_factory=dict)
    overrides: Overrides = field(default_factory=dict)
    route_cards: Sequence[RouteCard] = ()
    consumer_index: ConsumerIndex | None = None
    assets: Mapping[str, str] = field(default_factory=dict)
    budget: Budget = field(default_factory=lambda: Budget.of("interactive"))
    max_sources: int = 3
    shape: str | None = None
    review: str | None = None
    run: Run | None = None
    suite: str | None = None
    variant: str | None = None
    sources: Sequence[str] = ()

    def __post_init__(self) -> None:
        require_amount(self.max_sources, "max_sources", whole=True, least=1)
        if self.review is not None:
            validated(REVIEW, self.review, "review")

    def route(self, operation: str | None = None) -> Route:
        """After the cards, the overrides and the index. The operation is the task, unless given."""
        policies = self.policies
        for card in self.route_cards:
            policies = card.apply(policies)
        route = resolve_route(operation or self.task, policies, overrides=self.overrides)
        if (index := self.consumer_index) is None:
            return route
        standings = {name: index.resolve(name, route.operation) for name in route.domains}
        barred = {name: one.reason for name, one in standings.items() if not one.enabled}
        kept = {name: weight for name, weight in route.domains.items() if name not in barred}
        return replace(route, domains=kept, skipped=route.skipped | barred)

    def composition(self) -> Composition:
        routed = list(self.route().domains)
        accepted, conflicts = routed[: self.max_sources], dict[str, str]()
        for operation in self.policies if accepted else ():
            weights = self.route(operation).domains
            lead = weights.get(accepted[0], 0)
            for advisor in accepted[1:]:
                weight = weights.get(advisor, 0)
                slack = ROUNDING * max(1, lead)
                if min(lead, weight) > 0 and abs(lead - weight) <= CONFLICT_GAP + slack:
                    conflicts.setdefault(
                        advisor,
                        f"in '{operation}', {advisor} ({weight:g}) is within {CONFLICT_GAP} of "
                        f"the primary {accepted[0]} ({lead:g})",
                    )
        reason = f"it is past the limit of {self.max_sources} on sources"
        rejected = dict.fromkeys(routed[self.max_sources :], reason)
        return Composition(accepted=accepted, rejected=rejected, conflicts=conflicts)
