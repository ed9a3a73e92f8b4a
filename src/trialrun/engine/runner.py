"""Runs planned trials, a bounded number at a time, and stores each as it finishes."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import partial

from trialrun.core.http import Http, HttpRequest, HttpResponse
from trialrun.core.report import Report, Run, SuiteInfo
from trialrun.core.results import Outcome
from trialrun.core.sealing import sealed_outcome, sealed_transcript
from trialrun.core.secrets import Secrets
from trialrun.core.transcript import Transcript
from trialrun.engine.limits import Limits
from trialrun.engine.listener import Listener
from trialrun.engine.plan import Job, Plan
from trialrun.engine.rounds import next_trials
from trialrun.engine.run_format import NEVER_RAN
from trialrun.engine.scoring import never_ran
from trialrun.engine.selection import entered
from trialrun.engine.store import RunWriter, case_content
from trialrun.engine.stored import Entry, RunFile, as_run, in_suite_order, whole_trial
from trialrun.engine.suite_run import Source, SuiteRun
from trialrun.engine.summary import cost_warnings, decide_gates
from trialrun.engine.take import Stage
from trialrun.gates.regression import regression_in
from trialrun.providers.client import ModelClient
from trialrun.replay.context import UNWATCHED, linked


class Runner:
    def __init__(
        self,
        *,
        writer: RunWriter,
        source: Source,
        http: Http,
        secrets: Secrets,
        limits: Limits,
        listener: Listener | None,
        stop: asyncio.Event,
    ) -> None:
        self._writer = writer
        self._source = source
        self._http = partial(send_unwatched, http)
        self._secrets = secrets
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
            if self._listener:
                self._listener.suite_started(info, plan.trial_count)
            await self._run_trials(suite, plan, info, entries)
        if self._stop.is_set():
            entries += (unfinished := list(_unfinished(plan, entries)))
            self._interrupted |= bool(unfinished) or plan.draws_more
        report = stored.report(suite, info, in_suite_order(entries, info), self._writer.header.id)
        info.warnings += cost_warnings(report, plan.suite.origin.cost_warning_usd)
        report.hashes, report.unselected = plan.hashes, plan.unselected()
        report.gates = decide_gates(report, plan.suite.gate, plan.baseline) + self._limits.results()
        report.gates += [plan.seal] if plan.seal else []
        self._writer.finish_suite(suite, report, entries)
        if self._listener:
            self._listener.suite_finished(report)
        return report

    async def _run_trials(
        self, suite: int, plan: Plan, info: SuiteInfo, entries: list[Entry]
    ) -> None:
        client = ModelClient(self._http, plan.suite.env)
        with entered(plan) as board:
            stage = Stage(
                plan=plan, client=client, board=board, secrets=self._secrets, http=self._http
            )
            trials = SuiteRun(stage, self._source, self._limits)

            async def run_job(job: Job) -> None:
                outcome, transcript = await trials.run_trial(job)
                if plan.withholds(job.planned.case):
                    outcome, transcript = sealed_outcome(outcome), sealed_transcript(transcript)
                entries.append(self._store(suite, job, outcome, transcript))

            try:
                await self._run_jobs(plan, plan.jobs(), plan.trial_count, run_job)
                while jobs := self._next_round(plan, entries):
                    if self._listener:
                        self._listener.trials_added(len(jobs))
                    await self._run_jobs(plan, iter(jobs), len(jobs), run_job)
            finally:
                await client.close()
                for agent in plan.agents():
                    await agent.close()
        info.warnings += trials.warnings()
        if plan.prunes and not self._stop.is_set():
            info.pruned = trials.prune([outcome for _, _, outcome in entries])

    def _next_round(self, plan: Plan, entries: Sequence[Entry]) -> list[Job]:
        gate, outcomes = regression_in(plan.suite.gate), [outcome for _, _, outcome in entries]
        if not (plan.draws_more and gate and plan.baseline) or self._stop.is_set():
            return []
        if not all(trial.ran for trial in outcomes):
            return []
        baseline = {variant: list(cases.values()) for variant, cases in plan.baseline.items()}
        design = gate.design(len(plan.variants), in_rounds=True)
        places = {planned.case.name: at for at, planned in enumerate(plan.cases)}
        return [
            Job(places[case], plan.cases[places[case]], variant, repeat, extra)
            for variant, (case, repeat, extra) in next_trials(
                outcomes, baseline, plan.hashes, design
            )
        ]

    async def _run_jobs(
        self, plan: Plan, jobs: Iterator[Job], count: int, run_job: Callable[[Job], Awaitable[None]]
    ) -> None:
        async def work() -> None:
            for job in jobs:
                await run_job(job)

        workers = [asyncio.create_task(work()) for _ in range(min(plan.concurrency, count))]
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

    def _store(self, suite: int, job: Job, outcome: Outcome, transcript: Transcript) -> Entry:
        row, outcome = self._writer.add_trial(suite, job, outcome, transcript)
        if self._listener:
            # Progress needs no transcript, and this one has not had its secrets taken out.
            content = case_content(job.planned.case)
            self._listener.trial_finished(whole_trial(outcome, content, Transcript()))
        return job.position, row, outcome


async def send_unwatched(http: Http, request: HttpRequest) -> HttpResponse:
    """Our own requests are not the agent's, whichever library carries them."""
    with linked(UNWATCHED):
        return await http(request)


def _unfinished(plan: Plan, entries: Sequence[Entry]) -> Iterable[Entry]:
    done = {(position, outcome.variant, outcome.repeat) for position, _, outcome in entries}
    for job in plan.jobs():
        if (job.position, job.variant, job.repeat) not in done:
            outcome = never_ran(plan, job, NEVER_RAN)
            yield (
                job.position,
                None,
                sealed_outcome(outcome) if plan.withholds(job.planned.case) else outcome,
            )
