"""The six gates on a plan. Each stands by itself, and none passes on what it could not see."""

from collections.abc import Callable
from typing import Any

from trialrun.assets.plans.plan import AssetPlan
from trialrun.assets.plans.promotion import Obstacle, read_run
from trialrun.assets.plans.replay_engine import REPLAY_MODES
from trialrun.assets.plans.routing import REVIEW_LADDER
from trialrun.core.results import GateResult, Verdict, combine
from trialrun.core.values import jsondata
from trialrun.core.values.text import suggest

_SHAPES = ("answer-pattern", "compact", "scenario", "full")
_SUGGESTED = {"interactive": "answer-pattern", "code-review": "compact", "offline-audit": "full"}
_OTHER_SHAPE_SCORE = 0.7
_LEAST_REVIEW = "human_reviewed"
_NO_POLICIES: Obstacle = ("not_run", "the plan has no policies")
_NO_PRIMARY = "no domain is selected, so there is no primary"


def _result(
    name: str, obstacles: list[Obstacle], details: Any = None, score: float | None = None
) -> GateResult:
    ordered = sorted(obstacles, key=lambda obstacle: obstacle[0] != "fail")
    return GateResult(
        name=name,
        status=combine(["pass", *(status for status, _ in obstacles)]),
        actual=score,
        reason="\n".join(reason for _, reason in ordered),
        details=jsondata.plain(details or {}),
    )


def route(plan: AssetPlan) -> GateResult:
    if not plan.policies:
        return _result("route", [_NO_POLICIES])
    found = plan.route()
    details = {"primary": found.primary, **jsondata.plain(found)}
    return _result("route", [] if found.primary else [("fail", _NO_PRIMARY)], details)


def compose(plan: AssetPlan) -> GateResult:
    if not plan.policies:
        return _result("compose", [_NO_POLICIES])
    found = plan.composition()
    reasons = list(found.conflicts.values()) if found.accepted else [_NO_PRIMARY]
    return _result("compose", [("fail", reason) for reason in reasons], found)


def projection(plan: AssetPlan) -> GateResult:
    suggested = _SUGGESTED.get(plan.budget.profile)
    details = {"shape": plan.shape, "suggested": suggested}
    if plan.shape is None:
        return _result("projection", [("not_run", "the plan has no shape")], details)
    if plan.shape not in _SHAPES:
        reason = f"'{plan.shape}' is not a shape. {suggest(plan.shape, _SHAPES)}"
        return _result("projection", [("fail", reason)], details, 0.0)
    score = 1.0 if suggested in (None, plan.shape) else _OTHER_SHAPE_SCORE
    return _result("projection", [], details, score)


def cost(plan: AssetPlan) -> GateResult:
    accepted = plan.composition().accepted if plan.policies else []
    if not accepted:
        return _result("cost", [("not_run", "nothing to measure: no domain is selected")])
    report = plan.budget.measure({"id": name, "text": plan.assets.get(name)} for name in accepted)
    obstacles: list[Obstacle] = [("fail", reason) for reason in report.over_budget_reasons]
    if unread := [name for name in accepted if name not in plan.assets]:
        obstacles.append(("not_run", f"'assets' has no file for {', '.join(unread)}"))
    return _result("cost", obstacles, report)


def quality(plan: AssetPlan) -> GateResult:
    if not plan.policies:
        return _result("quality", [_NO_POLICIES])
    found = plan.composition()
    accepted, rejected = len(found.accepted), len(found.rejected)
    faults = {
        _NO_PRIMARY: plan.route().primary is None,
        f"the primary conflicts with {', '.join(found.conflicts)}": bool(found.conflicts),
        "nothing is accepted": not accepted,
        f"{rejected} of {accepted + rejected} are rejected, which is over half": rejected
        > accepted,
    }
    obstacles: list[Obstacle] = [("fail", reason) for reason, holds in faults.items() if holds]
    return _result("quality", obstacles, score=1 - len(obstacles) / len(faults))


def promotion(plan: AssetPlan) -> GateResult:
    modes: dict[str, Verdict] = dict.fromkeys(REPLAY_MODES, "not_run")
    obstacles: list[Obstacle] = [
        ("not_run", "there is no run. Run the suite, and name it in 'run'")
    ]
    if plan.run is not None:
        used = plan.composition().accepted if plan.policies else []
        texts = {name: plan.assets.get(name) for name in used}
        modes, obstacles = read_run(plan.run, plan.suite, plan.variant, texts)
    review = _lowest_review(plan)
    if review is None:
        obstacles.append(("not_run", "the plan has no 'review'"))
    elif REVIEW_LADDER.index(review) < REVIEW_LADDER.index(_LEAST_REVIEW):
        obstacles.append(("fail", f"review is at {review}, and must be at least {_LEAST_REVIEW}"))
    details = {"run": plan.run.id if plan.run else None, "review": review, "modes": modes}
    return _result("promotion", obstacles, details)


def _lowest_review(plan: AssetPlan) -> str | None:
    """A plan cannot talk up what a card or the index says of a domain that it uses."""
    used = plan.composition().accepted if plan.policies else []
    stated = [c.provenance.get("review_status") for c in plan.route_cards if c.domain_id in used]
    if plan.consumer_index:
        stated += [plan.consumer_index.resolve(name).status for name in used]
    elif plan.review is None:
        return None
    return min(filter(None, [plan.review, *stated]), key=REVIEW_LADDER.index, default=None)


CONSUMPTION_GATES: tuple[Callable[[AssetPlan], GateResult], ...] = (
    route,
    compose,
    projection,
    cost,
    quality,
    promotion,
)
