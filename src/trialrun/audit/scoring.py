"""Scores any transcript as the engine would. It runs no agent, and stores nothing."""

from collections.abc import Sequence

from trialrun.audit.budget import Budget
from trialrun.core.results import Status, trial_status
from trialrun.core.score import Scorer
from trialrun.core.transcript import Transcript
from trialrun.engine.planning.checks import Check
from trialrun.engine.planning.plan import Job
from trialrun.engine.trial.context import SuiteContext
from trialrun.engine.trial.scoring import Scoring
from trialrun.engine.trial.services import TrialServices


def may_call_model(scorer: Scorer) -> bool:
    """Any code of the user's may: a function, a selector, or a subclass of `Scorer`."""
    is_ours = type(scorer).__module__.startswith("trialrun.")
    return scorer.may_call_model or not is_ours or callable(getattr(scorer, "select", None))


def why_not_audited(scorer: Scorer, *, live: bool) -> str | None:
    if scorer.kind == "drift":
        return "drift"
    if live or not may_call_model(scorer):
        return None
    return "judged" if scorer.judge_calls() else "custom"


async def status_of(
    context: SuiteContext,
    job: Job,
    checks: Sequence[Check],
    transcript: Transcript,
    budget: Budget | None = None,
) -> Status:
    """Checks that may cost money are asked only if the others find no failure.

    Raises `BudgetSpent`.
    """
    statuses: set[Status] = set()
    shown = job.variant.agent.shown_to_scorers(transcript)
    for paid in (False, True):
        group = tuple(check for check in checks if may_call_model(check.scorer) == paid)
        if not group:
            continue
        if paid and budget:
            budget.require_room()
        services = TrialServices(context, job)
        scoring = Scoring(shown, job.planned.case, services, was_stored=True)
        try:
            scores = await scoring.scores(group)
        finally:
            services.thread.close()
        if budget:
            budget.add(services.calls.spent)
        # Whether the agent finished is no check of the suite's, and no mutation alters it.
        status = trial_status((s for s in scores if s.kind != "finish"), scoring.error)
        if status == "fail":
            return status
        statuses.add(status)
    return "pass" if statuses == {"pass"} else "error"
