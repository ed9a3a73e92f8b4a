"""Takes one trial from job to outcome. It writes nothing, so it can happen on any machine."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Protocol

from msgspec import Struct

from trialrun.core.case import as_written
from trialrun.core.http import Http, HttpRequest, HttpResponse
from trialrun.core.results import NO_NOTES, Notes, Outcome
from trialrun.core.transcript import Transcript
from trialrun.core.values.secrets import Secrets
from trialrun.engine.planning.plan import Job, Plan
from trialrun.engine.planning.selection import entered
from trialrun.engine.trial.agent_step import AgentResult, run_agent
from trialrun.engine.trial.attempt import Attempt, SuiteContext, first_kind
from trialrun.engine.trial.scoring import Scoring
from trialrun.inputs.usercode.imports import ImportWatcher
from trialrun.providers.client import ModelClient
from trialrun.replay.cassettes.cassette import Recording
from trialrun.replay.context import UNWATCHED, linked
from trialrun.system.containment import TrialThread
from trialrun.system.transport import Transport

# Where a trial's transcript comes from: its agent, or an earlier run.
Source = Callable[[Attempt, TrialThread], Awaitable[AgentResult]]


class ExecutedTrial(Struct):
    """`recording` is what the cassette should now hold, where the run keeps them up to date."""

    outcome: Outcome
    transcript: Transcript
    recording: Recording | None = None
    # Whether no later call to a provider can succeed either, as with a bad key.
    provider_unusable: bool = False
    # Digests, by path, of the code that has been imported since the trial before.
    imported: dict[str, str] | None = None


Execute = Callable[[Job], Awaitable[ExecutedTrial]]


class Executor(Protocol):
    """Where trials take place. The runner awaits as many at once as the suite's concurrency."""

    def open(self, plan: Plan) -> AbstractAsyncContextManager[Execute]: ...


class LocalExecutor:
    """The venue that is this process."""

    def __init__(
        self, http: Http, secrets: Secrets, source: Source = run_agent, *, watches_imports: bool
    ) -> None:
        self._http = http
        self._secrets = secrets
        self._source = source
        self._watches_imports = watches_imports

    @asynccontextmanager
    async def open(self, plan: Plan) -> AsyncIterator[Execute]:
        # The client's callers are unwatched already.
        client, is_own = ModelClient(self._http, plan.suite.env), isinstance(self._http, Transport)
        sends = plan.models() or any(agent.is_an_endpoint for agent in plan.agents())
        if is_own and sends and plan.mode != "replay":
            # Or the first trials' latency would include it.
            import aiohttp  # noqa: F401
        with entered(plan) as router:
            context = SuiteContext(
                plan=plan,
                client=client,
                router=router,
                secrets=self._secrets,
                http=partial(send_unwatched, self._http),
                has_own_transport=is_own,
            )
            try:
                yield partial(
                    self._execute, context, ImportWatcher() if self._watches_imports else None
                )
            finally:
                await client.close()
                for agent in plan.agents():
                    await agent.close()

    async def _execute(
        self, context: SuiteContext, watcher: ImportWatcher | None, job: Job
    ) -> ExecutedTrial:
        plan, folder = context.plan, context.plan.cassettes
        old = folder.find(job.planned.case.name, job.variant, job.repeat) if folder else None
        attempt, thread = Attempt(context, job, first_kind(plan, job, old), old), TrialThread()
        try:
            result = await self._source(attempt, thread)
            if result.missed and plan.mode == "record":
                # From its first call: a live model cannot go on from another's signed reasoning.
                attempt = Attempt(context, job, "record", old)
                result = await self._source(attempt, thread)
            outcome = await Scoring(attempt, result, thread).outcome()
        finally:
            thread.close()
        result.transcript.artifacts += attempt.calls.artifacts
        outcome.notes = _notes(attempt, result, outcome)
        saves = outcome.completed and (plan.mode in ("record", "rerecord") or plan.prunes)
        recording = _recording(attempt, outcome) if saves else None
        imported = watcher.new_files() if watcher else None
        return ExecutedTrial(
            outcome, result.transcript, recording, bool(attempt.calls.unusable), imported
        )


async def send_unwatched(http: Http, request: HttpRequest) -> HttpResponse:
    """Our own requests are not the agent's, whichever library carries them."""
    with linked(UNWATCHED):
        return await http(request)


def _notes(attempt: Attempt, result: AgentResult, outcome: Outcome) -> Notes:
    spent, job = attempt.calls.spent, attempt.job
    requests = attempt.agent.take_requests(as_written(job.planned.case), job.repeat)
    is_usual = attempt.kind == "live" and outcome.spent_usd is not None
    if is_usual and not (requests or attempt.calls.timed_out or attempt.calls.price_warnings):
        return NO_NOTES
    watched = (
        attempt.kind != "live"
        and result.fresh
        and outcome.completed
        and outcome.evidence != "logged"
    )
    notes = Notes(
        known_spent_usd=sum(filter(None, spent), 0.0) if outcome.spent_usd is None else 0.0,
        unpriced_call=None in spent,
        saw_requests=attempt.saw_requests if watched else None,
        ran_under_script=tuple(sorted(set(attempt.tools_run))) if attempt.kind == "script" else (),
        provider_timed_out=attempt.calls.timed_out,
        requests=requests,
        warnings=tuple(sorted(attempt.calls.price_warnings)),
    )
    # The shared object is left out of what is stored.
    return NO_NOTES if notes == NO_NOTES else notes


def _recording(attempt: Attempt, outcome: Outcome) -> Recording:
    # A reply that could not be scored would be replayed as an error for ever.
    unscored = {score.scorer for score in outcome.scores if score.status == "error"}
    checks = attempt.job.planned.checks
    return attempt.recording(
        judged=not any(check.name in unscored and check.scorer.may_call_model for check in checks)
    )
