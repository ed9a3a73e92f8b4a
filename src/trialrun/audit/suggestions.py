"""A suggestion is shown only if its text passes every passing trial and fails the mutant."""

from collections.abc import Sequence
from typing import Any

from trialrun.audit.candidates import Candidates, may_notice, uses_a_call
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
        self._taken: dict[str, dict[str, Any]] = {}
        self._sound: dict[tuple[str, str], tuple[Check, ...]] = {}

    def yaml(self, key: str | None = None) -> str | None:
        """The whole block, or one key of it."""
        draft = self.candidates.draft
        return to_yaml({k: draft[k] for k in draft if key in (None, k)}) or None

    async def cover(self, trial: Trial, mutant: Mutant) -> None:
        """Add a check that catches the mutant, unless the block has one, or there is none."""
        if await self.catcher(trial, mutant):
            return
        for key, value in self.candidates.of(mutant, trial[1]):
            parts, old = _parts(key, value), self._taken.get(key, {})
            new = [
                await self._verified(key, part) for name, part in parts.items() if name not in old
            ]
            if all(new) and await self._fails(trial[0], new, mutant):
                self.candidates.draft[key], self._taken[key] = value, parts
                return

    async def catcher(self, trial: Trial, mutant: Mutant) -> str | None:
        """The key of the block that fails the mutant."""
        job, original = trial
        at = mutant.position
        damaged = None if at is None else original.tool_calls[at : at + 2]
        for key, parts in self._taken.items():
            groups = [
                self._sound[key, name]
                for name, part in parts.items()
                if key != "toolCalls" or damaged is None or may_notice(part[0], damaged)
            ]
            if await self._fails(job, groups, mutant):
                return key
        return None

    async def _fails(self, job: Job, groups: Sequence[tuple[Check, ...]], mutant: Mutant) -> bool:
        for checks in groups:
            if await status_of(self._context, job, checks, mutant.transcript) == "fail":
                return True
        return False

    async def _verified(self, key: str, part: Any) -> tuple[Check, ...]:
        """Empty if the part does not hold."""
        if (known := (key, repr(part))) not in self._sound:
            checks = checks_for(Case(scorers=scorers_from(to_yaml({key: part})) or ()), ())
            self._sound[known] = checks if checks and await self._holds(checks) else ()
        return self._sound[known]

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


def _parts(key: str, value: Any) -> dict[str, Any]:
    """Pieces that pass or fail by themselves, by their spelling, so that each is verified once."""
    if key != "toolCalls":
        return {repr(value): value}
    groups: dict[str | int, list[Any]] = {}
    for at, entry in enumerate(value):
        groups.setdefault(entry["tool"] if uses_a_call(entry) else at, []).append(entry)
    return {repr(group): group for group in groups.values()}
