"""Runs planned trials, a bounded number at a time, and stores each as it finishes."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence

from trialrun.core.report import Report, Run
from trialrun.core.transcript import Transcript
from trialrun.engine.containment import TrialThread
from trialrun.engine.listener import Listener
from trialrun.engine.plan import Job, Plan
from trialrun.engine.playing import Played
from trialrun.engine.run_format import NEVER_RAN
from trialrun.engine.scoring import Scoring, never_ran
from trialrun.engine.selection import enter
from trialrun.engine.store import RunWriter, case_content
from trialrun.engine.stored import Entry, RunFile, as_run, in_suite_order, whole_trial
from trialrun.engine.summary import decide_gates

# Where a trial's transcript comes from: its agent, or an earlier run.
Source = Callable[[Plan, Job, TrialThread], Awaitable[Played]]


class Runner:
    def __init__(
        self, writer: RunWriter, source: Source, listener: Listener | None, stop: asyncio.Event
    ) -> None:
        self._writer = writer
        self._source = source
        self._listener = listener
        self._stop = stop

    async def run(self, plans: Sequence[Plan]) -> Run:
        writer = self._writer
        writer.begin(plans)
        try:
            stored = RunFile(writer.file, None if writer.file else writer.connection)
            reports = [await self._run_suite(at, plan, stored) for at, plan in enumerate(plans)]
            if not self._stop.is_set():
                writer.finish()
        finally:
            writer.close()
        run = as_run(writer.header, reports, writer.file)
        run.interrupted = self._stop.is_set()
        return run

    async def _run_suite(self, suite: int, plan: Plan, stored: RunFile) -> Report:
        info = plan.info()
        entries: list[Entry] = []
        if not self._stop.is_set():
            enter(plan)
            if self._listener:
                self._listener.suite_started(info, plan.trial_count)
            await self._run_jobs(suite, plan, plan.jobs(), entries)
        if self._stop.is_set():
            entries += _unfinished(plan, entries)
        report = stored.report(suite, info, in_suite_order(entries, info), self._writer.header.id)
        report.gates = self._writer.finish_suite(suite, decide_gates(report, plan.suite.gate))
        if self._listener:
            self._listener.suite_finished(report)
        return report

    async def _run_jobs(
        self, suite: int, plan: Plan, jobs: Iterator[Job], entries: list[Entry]
    ) -> None:
        async def work() -> None:
            for job in jobs:
                entries.append(await self._run_trial(suite, plan, job))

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

    async def _run_trial(self, suite: int, plan: Plan, job: Job) -> Entry:
        thread = TrialThread()
        try:
            played = await self._source(plan, job, thread)
            outcome = await Scoring(job, played, thread, plan.timeout).outcome()
        finally:
            thread.close()
        row, outcome = self._writer.add_trial(suite, job, outcome, played.transcript)
        if self._listener:
            # Progress needs no transcript, and this one has not had its secrets taken out.
            content = case_content(job.planned.case)
            self._listener.trial_finished(whole_trial(outcome, content, Transcript()))
        return job.position, row, outcome


def _unfinished(plan: Plan, entries: Sequence[Entry]) -> Iterable[Entry]:
    done = {(position, outcome.variant, outcome.repeat) for position, _, outcome in entries}
    for job in plan.jobs():
        if (job.position, job.variant, job.repeat) not in done:
            evidence = job.planned.agents[job.variant].evidence(job.planned.case, plan.mode)
            yield job.position, None, never_ran(job, Played(Transcript(), evidence, NEVER_RAN))
