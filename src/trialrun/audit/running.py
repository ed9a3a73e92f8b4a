"""Audits a stored run, case by case, with the suites' present checks."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TextIO

from trialrun.audit.budget import Budget, BudgetSpent
from trialrun.audit.edits import emptied
from trialrun.audit.findings import CaseFindings, Findings, Survivor
from trialrun.audit.mutations import Answer, Mutant, mutants
from trialrun.audit.privacy import Privacy
from trialrun.audit.progress import Progress
from trialrun.audit.scoring import status_of, why_not_audited
from trialrun.audit.suggestions import Suggester, Trial
from trialrun.core.errors import ConfigError, Problem
from trialrun.core.report import Report, Run
from trialrun.core.results import Status
from trialrun.core.sealing import SEALED_SPLITS
from trialrun.core.transcript import Transcript
from trialrun.engine.planning.checks import Check
from trialrun.engine.planning.plan import Job, Plan, PlannedCase
from trialrun.engine.planning.traffic_setup import entered
from trialrun.engine.trial.context import SuiteContext, open_context
from trialrun.engine.trial.rescoring import StoredSource
from trialrun.providers.client import has_price, setup_problems
from trialrun.suite.facade import Suite
from trialrun.suite.running import replan, secrets_in_plans
from trialrun.system.event_loop import run_blocking
from trialrun.system.transport import Transport
from trialrun.system.working_folder import working_folder_of

_PRIVATE = "the value is a secret or personal data"
_NONE_HOLDS = "no check that was tried fails it and passes every passing trial of the case"
_ERRORED = "a check gave an error"
_NO_TRANSCRIPT = "the run has no whole transcript that fits it. Run `trialrun test`"
_NO_SCORE = "a check gave an error on every transcript. `trialrun rescore` shows why"
_NO_JUDGMENT = "the judge gave an error on the empty answer. Audit again"
_NO_BUDGET = "the budget ran out. Raise --max-cost"


def audit_run(
    run: Run,
    suites: Sequence[Suite],
    *,
    live: bool = False,
    minimum: float | None = None,
    max_cost_usd: float | None = None,
    progress_to: TextIO | None = None,
) -> Findings:
    """Raises `ConfigError` before anything is scored, and `KeyboardInterrupt` after Ctrl-C."""
    options, pairs = replan(run, suites)
    plans = [plan for plan, _ in pairs]
    source = StoredSource(run.id, pairs)
    for plan in plans if live else ():
        _go_live(plan, needs_prices=max_cost_usd is not None)
    budget = Budget(max_cost_usd)
    secrets, progress = secrets_in_plans(plans), Progress(progress_to)

    async def audit(stop: asyncio.Event) -> list[CaseFindings] | None:
        transport = Transport()
        found: list[CaseFindings] = []
        try:
            for plan, report in pairs:
                async with open_context(plan, transport, secrets) as context:
                    suite = _SuiteAudit(context, report, source, live, budget, progress, stop)
                    found += await suite.cases()
        finally:
            await transport.close()
        return None if stop.is_set() else found

    cases = run_blocking(audit)
    if cases is None:
        raise KeyboardInterrupt
    return Findings(run.id, cases, minimum, options.describe_selection(), budget.shortfall)


def _go_live(plan: Plan, *, needs_prices: bool) -> None:
    """Ready the plan's judges for real calls, since no recording has a reply to a mutant."""
    plan.mode = "live"
    scorers = {id(check.scorer): check.scorer for case in plan.cases for check in case.checks}
    audited = [scorer for scorer in scorers.values() if not why_not_audited(scorer, live=True)]
    named = (model or plan.suite.judge for scorer in audited for model in scorer.judge_calls())
    judges = {id(model): model for model in named if model}.values()
    messages = [text for model in judges for text in setup_problems(model, plan.suite.env)]
    messages += [
        f"model '{model.name}' has no known price, so --max-cost cannot hold it. Give it a price."
        for model in judges
        if needs_prices and not has_price(model, plan.suite.env)
    ]
    if messages:
        raise ConfigError(Problem(message, plan.suite.origin.path) for message in messages)
    with entered(plan), working_folder_of(plan.suite.origin.folder, importing=True):
        for scorer in audited:
            scorer.prepare()


@dataclass
class _SuiteAudit:
    context: SuiteContext
    report: Report
    source: StoredSource
    live: bool
    budget: Budget
    progress: Progress
    stop: asyncio.Event

    def __post_init__(self) -> None:
        self._outcomes = {(o.case, o.variant, o.repeat): o for o in self.report.outcomes}
        # The cases' distinct answers, and by each case's position where the next one is.
        self._answers: list[tuple[str, Answer]] = []
        self._next_answer: dict[int, int] = {}

    async def cases(self) -> list[CaseFindings]:
        plan = self.context.plan
        await self._collect_answers()
        self.progress.begin(f"Auditing {plan.suite.name}", len(plan.cases))
        waiting = enumerate(plan.cases)
        found: dict[int, CaseFindings] = {}

        async def work() -> None:
            for position, planned in waiting:
                if await self._goes_on():
                    found[position] = await self._case(position, planned)
                    self.progress.advance()

        await asyncio.gather(*(work() for _ in range(plan.concurrency if self.live else 1)))
        return [found[position] for position in sorted(found)]

    async def _goes_on(self) -> bool:
        # Built-in checks never wait, so the loop would not otherwise hear of Ctrl-C.
        await asyncio.sleep(0)
        return not self.stop.is_set()

    async def _status(self, job: Job, checks: Sequence[Check], transcript: Transcript) -> Status:
        return await status_of(self.context, job, checks, transcript, self.budget)

    async def _collect_answers(self) -> None:
        distinct: dict[str, Answer] = {}
        plan = self.context.plan
        self.progress.begin(f"Reading {plan.suite.name}", len(plan.cases))
        for position, planned in enumerate(plan.cases):
            if not await self._goes_on():
                return
            for job in () if planned.case.split in SEALED_SPLITS else _jobs(position, planned):
                if (result := self.source.result_of(self.context, job)).error is None:
                    if (answer := Answer.of(result.transcript)).text.strip():
                        distinct.setdefault(answer.gist(), answer)
                    break
            self._next_answer[position] = len(distinct)
            self.progress.advance()
        self._answers = list(distinct.items())

    def _other_answer(self, position: int, own: Sequence[Transcript]) -> Answer | None:
        gists, total = {Answer.of(transcript).gist() for transcript in own}, len(self._answers)
        start = self._next_answer[position]
        ahead = (self._answers[(start + step) % total] for step in range(total))
        return next((answer for gist, answer in ahead if gist not in gists), None)

    async def _case(self, position: int, planned: PlannedCase) -> CaseFindings:
        case, jobs = planned.case, list(_jobs(position, planned))
        found = CaseFindings(suite=self.context.plan.suite.name, case=case.name)
        if case.split in SEALED_SPLITS:
            # Even a check's name may tell of the case.
            found.unaudited_checks["every check"] = "sealed"
            found.unaudited_trials["sealed"] = len(jobs)
            return found
        found.case = self.context.secrets.redact(case.name)
        found.location = f"{case.file}:{case.line}" if case.file and case.line else case.file
        for check in planned.checks:
            if reason := why_not_audited(check.scorer, live=self.live):
                found.unaudited_checks[check.name] = reason
        checks = [check for check in planned.checks if check.name not in found.unaudited_checks]
        if not checks:
            found.unaudited_trials["no check to audit"] = len(jobs)
            return found
        try:
            await self._try_checks(position, jobs, checks, found)
        except BudgetSpent:
            # Survivors are listed last, so a part of the mutations would count as all caught.
            found.trials, found.made = 0, Counter()
            found.unaudited_trials = Counter({"over the budget": len(jobs)})
            found.undecided = None if found.vacuous else _NO_BUDGET
        return found

    async def _try_checks(
        self, position: int, jobs: Sequence[Job], checks: Sequence[Check], found: CaseFindings
    ) -> None:
        finished, passing = await self._trials(jobs, checks, found)
        if not finished:
            found.undecided = _NO_TRANSCRIPT
        elif found.unaudited_trials[_ERRORED] == len(finished):
            found.undecided = _NO_SCORE
        if not found.unaudited_checks:
            await self._try_empty(passing or finished, checks, found)
        if passing:
            other = self._other_answer(position, [transcript for _, transcript in finished])
            await self._mutate(passing, checks, other, found)

    async def _try_empty(
        self, trials: Sequence[Trial], checks: Sequence[Check], found: CaseFindings
    ) -> None:
        one_each = {job.variant.name: (job, transcript) for job, transcript in trials}.values()
        statuses = {await self._status(job, checks, emptied(one)) for job, one in one_each}
        found.vacuous = "pass" in statuses
        if found.vacuous:
            found.undecided = None
        elif "error" in statuses and any(check.scorer.judge_calls() for check in checks):
            # Another check's error would recur, and is no pass. A judge's may be an outage.
            found.undecided = found.undecided or _NO_JUDGMENT

    async def _trials(
        self, jobs: Sequence[Job], checks: Sequence[Check], found: CaseFindings
    ) -> tuple[list[Trial], list[Trial]]:
        """The trials that have a whole transcript, and those of them that pass."""
        finished, passing = [], []
        for job in jobs:
            if (result := self.source.result_of(self.context, job)).error is not None:
                reason = "did not finish" if result.ran else "no transcript fits the case"
                found.unaudited_trials[reason] += 1
                continue
            finished.append(trial := (replace(job, extra=result.extra), result.transcript))
            stored = self._outcomes[job.planned.case.name, job.variant.name, job.repeat].scores
            stop = result.transcript.stop_reason
            status = "fail"
            if all(s.status == "pass" for s in stored if s.scorer in found.unaudited_checks) and (
                not stop or any(check.scorer.accepts(stop) for check in job.planned.checks)
            ):
                status = await self._status(job, checks, result.transcript)
            if status == "pass":
                passing.append(trial)
            else:
                found.unaudited_trials[_ERRORED if status == "error" else "did not pass"] += 1
        return finished, passing

    async def _mutate(
        self,
        passing: Sequence[Trial],
        checks: Sequence[Check],
        other: Answer | None,
        found: CaseFindings,
    ) -> None:
        transcripts = [transcript for _, transcript in passing]
        used = {call.name for transcript in transcripts for call in transcript.tool_calls}
        privacy = Privacy(self.context.secrets, checks, transcripts)
        suggester = Suggester(self.context, passing, privacy)
        survived: list[tuple[Trial, Mutant, bool]] = []
        for trial in passing:
            job, transcript = trial
            if job.extra:
                found.unaudited_trials["extra"] += 1
                continue
            found.trials += 1
            for mutant in mutants(transcript, checks, other, used):
                if not await self._goes_on():
                    return
                found.made[mutant.kind] += 1
                status = await self._status(job, checks, mutant.transcript)
                if status != "fail":
                    survived.append((trial, mutant, status == "error"))
                    await suggester.cover(trial, mutant)
        found.suggestion = suggester.yaml()
        found.tool_calls = "replace" if suggester.candidates.replaces else "add"
        texts = {key: suggester.yaml(key) for key in suggester.candidates.draft}
        # Against the finished block, which is what will be pasted.
        for (job, transcript), mutant, errored in survived:
            key = await suggester.catcher((job, transcript), mutant)
            found.survivors.append(
                Survivor(
                    mutation=mutant.kind,
                    variant=job.variant.name,
                    repeat=job.repeat,
                    position=mutant.position,
                    tool=mutant.tool and privacy.without(mutant.tool),
                    argument=mutant.argument and privacy.without(mutant.argument),
                    errored=errored,
                    suggestion=texts[key] if key else None,
                    no_suggestion=None if key else _why_none(mutant, transcript, privacy),
                )
            )


def _why_none(mutant: Mutant, original: Transcript, privacy: Privacy) -> str:
    if mutant.argument is None or mutant.position is None:
        return _NONE_HOLDS
    value = original.tool_calls[mutant.position].arguments[mutant.argument]
    return _NONE_HOLDS if privacy.allows({mutant.argument: value}) else _PRIVATE


def _jobs(position: int, planned: PlannedCase) -> Iterator[Job]:
    for variant, repeats in planned.repeats.items():
        yield from (Job(position, planned, planned.variants[variant], repeat) for repeat in repeats)
