"""A suggestion is shown only if its text passes every passing trial and fails the mutant."""

from collections.abc import Sequence
from typing import Any

from trialrun.audit.candidates import Candidates
from trialrun.audit.expect_text import scorers_from, to_yaml
from trialrun.audit.mutations import Mutant
from trialrun.audit.privacy import Privacy
from trialrun.audit.scoring import status_of
from trialrun.core.case import Case
from trialrun.core.transcript import Transcript
from trialrun.engine.planning.checks import Check, checks_for
from trialrun.engine.planning.plan import Job
from trialrun.engine.trial.context import SuiteContext

Trial = tuple[Job, Transcript]


class Suggester:
    """Builds one block of checks for a case, so that its suggestions also hold together."""

    def __init__(self, context: SuiteContext, passing: Sequence[Trial], privacy: Privacy) -> None:
        self._context = context
        self._passing = passing
        self._planned = passing[0][0].planned
        self.candidates = Candidates(self._planned.case, [t for _, t in passing], privacy)
        self._taken: dict[str, tuple[Check, ...]] = {}
        self._sound: dict[str, tuple[Check, ...] | None] = {}

    def yaml(self, key: str | None = None) -> str | None:
        """The whole block, or one key of it."""
        draft = self.candidates.draft
        return to_yaml({k: draft[k] for k in draft if key in (None, k)}) or None

    async def cover(self, trial: Trial, mutant: Mutant) -> None:
        """Add a check that catches the mutant, unless the block has one, or there is none."""
        job, original = trial
        if await self.catcher(job, mutant):
            return
        for key, value in self.candidates.of(mutant, original):
            checks = await self._verified(key, value)
            if checks and await status_of(self._context, job, checks, mutant.transcript) == "fail":
                self.candidates.draft[key], self._taken[key] = value, checks
                return

    async def catcher(self, job: Job, mutant: Mutant) -> str | None:
        """The key of the block that fails the mutant."""
        for key, checks in self._taken.items():
            if await status_of(self._context, job, checks, mutant.transcript) == "fail":
                return key
        return None

    async def _verified(self, key: str, value: Any) -> tuple[Check, ...] | None:
        if (text := to_yaml({key: value})) not in self._sound:
            checks = checks_for(Case(scorers=scorers_from(text) or ()), ())
            self._sound[text] = checks if checks and await self._holds(checks) else None
        return self._sound[text]

    async def _holds(self, checks: Sequence[Check]) -> bool:
        case = self._planned.case
        for variant in self._planned.variants.values():
            offered = variant.agent.offered_tools(case)
            if any(check.scorer.problems(case, offered) for check in checks):
                return False
        for job, transcript in self._passing:
            if await status_of(self._context, job, checks, transcript) != "pass":
                return False
        return True
