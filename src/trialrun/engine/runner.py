"""Runs planned trials, a bounded number at a time, and stores each as it finishes."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence

from trialrun.core.http import Http
from trialrun.core.report import Report, Run
from trialrun.core.results import Outcome, TrialError
from trialrun.core.transcript import Transcript
from trialrun.engine.calls import TrialCalls
from trialrun.engine.containment import TrialThread
from trialrun.engine.limits import Limits
from trialrun.engine.listener import Listener
from trialrun.engine.plan import Job, Plan
from trialrun.engine.playing import Played
from trialrun.engine.run_format import NEVER_RAN
from trialrun.engine.scoring import Scoring, never_ran
from trialrun.engine.selection import enter
from trialrun.engine.store import RunWriter, case_content
from trialrun.engine.stored import Entry, RunFile, as_run, in_suite_order, whole_trial
from trialrun.engine.summary import cost_warnings, decide_gates
from trialrun.providers.client import ModelClient

# Where a trial's transcript comes from: its agent, or an earlier run.
Source = Callable[[Plan, Job, TrialThread, TrialCalls], Awaitable[Played]]


class Runner:
    def __init__(
        self,
        *,
        writer: RunWriter,
        source: Source,
        http: Http,
        limits: Limits,
        listener: Listener | None,
        stop: asyncio.Event,
    ) -> None:
        self._writer = writer
        self._source = source
        self._http = http
        self._limits = limits
        self._listener = listener
        self._stop = stop
        self._interrupted = False

    async def run(self, plans: Sequence[Plan]) -> Run:
        writer = self._writer
        writer.begin(plans)
        try:
            stored = RunFile(writer.file, None if writer.file else writer.connection)
            reports = [await self._run_suite(at, plan, stored) for at, plan in enumerate(plans)]
            if not self._interrupted:
                writer.finish()
        finally:
            writer.close()
        run = as_run(writer.header, reports, writer.file)
        run.interrupted = self._interrupted
        return run

    async def _run_suite(self, suite: int, plan: Plan, stored: RunFile) -> Report:
        info = plan.info()
        entries: list[Entry] = []
        if not self._stop.is_set():
            enter(plan)
            if self._listener:
                self._listener.suite_started(info, plan.trial_count)
            self._limits.begin_suite(plan)
            client = ModelClient(self._http, plan.suite.env)
            try:
                await self._run_jobs(suite, plan, client, entries)
            finally:
                await client.close()
        if self._stop.is_set() and (unfinished := list(_unfinished(plan, entries))):
            entries += unfinished
            self._interrupted = True
        report = stored.report(suite, info, in_suite_order(entries, info), self._writer.header.id)
        info.warnings += cost_warnings(report, plan.suite.origin.cost_warning_usd)
        report.gates = self._writer.finish_suite(suite, info, decide_gates(report, plan.suite.gate))
        if self._listener:
            self._listener.suite_finished(report)
        return report

    async def _run_jobs(
        self, suite: int, plan: Plan, client: ModelClient, entries: list[Entry]
    ) -> None:
        jobs = plan.jobs()

        async def work() -> None:
            for job in jobs:
                entries.append(await self._run_trial(suite, plan, job, client))

        workers = [
            asyncio.create_task(work()) for _ in range(min(plan.concurrency, plan.trial_count))
        ]
        finished = asyncio.gather(*workers)
        stopped = asyncio.ensure_future(self._stop.wait())
        try:
            await asyncio.wait([finished, stopped], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
            if finished.done():
                finished.result()
        finally:
            for task in (stopped, *workers):
                task.cancel()
            await asyncio.gather(finished, stopped, *workers, return_exceptions=True)

    async def _run_trial(self, suite: int, plan: Plan, job: Job, client: ModelClient) -> Entry:
        if error := self._limits.reason_to_stop(job.variant):
            outcome, transcript = never_ran(plan, job, error), Transcript()
        else:
            outcome, transcript = await self._play_and_score(plan, job, client)
        row, outcome = self._writer.add_trial(suite, job, outcome, transcript)
        if self._listener:
            # Progress needs no transcript, and this one has not had its secrets taken out.
            content = case_content(job.planned.case)
            self._listener.trial_finished(whole_trial(outcome, content, Transcript()))
        return job.position, row, outcome

    async def _play_and_score(
        self, plan: Plan, job: Job, client: ModelClient
    ) -> tuple[Outcome, Transcript]:
        thread = TrialThread()
        calls = TrialCalls(client, plan.mode, keep_artifacts=plan.artifacts)
        try:
            played = await self._source(plan, job, thread, calls)
            outcome = await Scoring(plan, job, played, thread, calls).outcome()
        finally:
            thread.close()
        played.transcript.artifacts += calls.artifacts
        if calls.unusable:
            self._limits.stop_run(TrialError("provider", "a provider can no longer be used"))
        self._limits.add(outcome, unpriced_call=calls.has_unpriced_call)
        return outcome, played.transcript


def _unfinished(plan: Plan, entries: Sequence[Entry]) -> Iterable[Entry]:
    done = {(position, outcome.variant, outcome.repeat) for position, _, outcome in entries}
    for job in plan.jobs():
        if (job.position, job.variant, job.repeat) not in done:
            yield job.position, None, never_ran(plan, job, NEVER_RAN)
