"""Takes one suite's trials from job to outcome, and keeps its cassettes up to date."""

from collections import Counter
from collections.abc import Awaitable, Callable

from trialrun.core.results import Outcome, TrialError
from trialrun.core.sealing import SEALED_SPLITS
from trialrun.core.transcript import Transcript
from trialrun.engine.containment import TrialThread
from trialrun.engine.limits import Limits
from trialrun.engine.plan import Job
from trialrun.engine.playing import Played
from trialrun.engine.scoring import Scoring, never_ran
from trialrun.engine.store import StoreError
from trialrun.engine.take import NO_REQUEST_SEEN, Stage, Take, first_kind
from trialrun.replay.cassette import Recording

# Where a trial's transcript comes from: its agent, or an earlier run.
Source = Callable[[Take, TrialThread], Awaitable[Played]]


class SuiteRun:
    def __init__(self, stage: Stage, source: Source, limits: Limits) -> None:
        self._stage = stage
        self._plan = stage.plan
        self._source = source
        self._limits = limits
        self._run_under_scripts: set[str] = set()
        # By variant, the trials that were recorded or replayed, and those that made a request.
        self._watched: Counter[str] = Counter()
        self._with_requests: Counter[str] = Counter()
        limits.begin_suite(stage.plan)

    async def run_trial(self, job: Job) -> tuple[Outcome, Transcript]:
        plan = self._plan
        if error := self._limits.reason_to_stop(job.variant):
            return never_ran(plan, job, error), Transcript()
        if job.planned.case.name in plan.tampered:
            error = TrialError("scorer", "a sealed case has changed since it was sealed")
            return never_ran(plan, job, error), Transcript()
        folder = plan.cassettes
        old = folder.find(job.planned.case.name, job.variant, job.repeat) if folder else None
        take, thread = Take(self._stage, job, first_kind(plan, job, old), old), TrialThread()
        try:
            played = await self._source(take, thread)
            if played.missed and plan.mode == "record":
                # From its first call: a live model cannot go on from another's signed reasoning.
                take = Take(self._stage, job, "record", old)
                played = await self._source(take, thread)
            outcome = await Scoring(take, played, thread).outcome()
        finally:
            thread.close()
        played.transcript.artifacts += take.calls.artifacts
        if outcome.completed and (plan.mode in ("record", "rerecord") or plan.prunes):
            self._save(take, outcome)
        if take.kind == "script":
            self._run_under_scripts.update(take.tools_run)
        if (
            take.kind != "live"
            and played.fresh
            and outcome.completed
            and outcome.evidence != "logged"
        ):
            self._watched[job.variant] += 1
            self._with_requests[job.variant] += take.saw_requests
        if take.calls.unusable:
            self._limits.stop_run(TrialError("provider", "a provider can no longer be used"))
        self._limits.add(outcome, take.calls.spent)
        return outcome, played.transcript

    def _save(self, take: Take, outcome: Outcome) -> None:
        # A reply that could not be scored would be replayed as an error for ever.
        unscored = {score.scorer for score in outcome.scores if score.status == "error"}
        judged = not any(
            c.name in unscored and c.scorer.may_call_model for c in take.job.planned.checks
        )
        if (folder := self._plan.cassettes) is not None:
            try:
                sealed = outcome.split in SEALED_SPLITS
                folder.save(outcome.case, take.recording(judged=judged), sealed=sealed)
            except OSError as error:
                raise StoreError(
                    f"{folder.path}: a cassette could not be written ({error.strerror}). "
                    "The old one is whole. Make room or allow writing, and record again."
                ) from None

    def warnings(self) -> list[str]:
        silent = [variant for variant in self._watched if not self._with_requests[variant]]
        found = [f"for '{variant}', {NO_REQUEST_SEEN}" for variant in silent]
        if self._run_under_scripts:
            found.append(
                f"a script has no results for wrapped tools, so these really ran: "
                f"{', '.join(sorted(self._run_under_scripts))}. Give the case 'tools' instead."
            )
        return found

    def prune(self, outcomes: list[Outcome]) -> int:
        """Drop what this run had no use for. What it did not select is kept, if it still exists."""
        if self._plan.cassettes is None:
            return 0
        ran = {(trial.case, trial.variant, trial.repeat) for trial in outcomes}
        selected = {key[:2] for key in ran}
        existing = self._plan.variants_by_case()

        def is_used(case: str, recording: Recording) -> bool:
            if (case, recording.variant) in selected:
                return (case, recording.variant, recording.repeat) in ran
            return recording.variant in existing.get(case, ())

        return self._plan.cassettes.prune(is_used)
