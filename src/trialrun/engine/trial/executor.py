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
from trialrun.engine.trial.agent_step import Played, play
from trialrun.engine.trial.attempt import Stage, Take, first_kind
from trialrun.engine.trial.scoring import Scoring
from trialrun.inputs.usercode.imports import ImportWatcher
from trialrun.providers.client import ModelClient
from trialrun.replay.cassettes.cassette import Recording
from trialrun.replay.context import UNWATCHED, linked
from trialrun.system.containment import TrialThread
from trialrun.system.transport import Transport

# Where a trial's transcript comes from: its agent, or an earlier run.
Source = Callable[[Take, TrialThread], Awaitable[Played]]


class Performed(Struct):
    """`recording` is what the cassette should now hold, where the run keeps them up to date."""

    outcome: Outcome
    transcript: Transcript
    recording: Recording | None = None
    # Whether no later call to a provider can succeed either, as with a bad key.
    provider_unusable: bool = False
    # Digests, by path, of the code that has been imported since the trial before.
    imported: dict[str, str] | None = None


Perform = Callable[[Job], Awaitable[Performed]]


class Venue(Protocol):
    """Where trials take place. The runner awaits as many at once as the suite's concurrency."""

    def open(self, plan: Plan) -> AbstractAsyncContextManager[Perform]: ...


class Here:
    """The venue that is this process."""

    def __init__(
        self, http: Http, secrets: Secrets, source: Source = play, *, watches_imports: bool
    ) -> None:
        self._http = http
        self._secrets = secrets
        self._source = source
        self._watches_imports = watches_imports

    @asynccontextmanager
    async def open(self, plan: Plan) -> AsyncIterator[Perform]:
        # The client's callers are unwatched already.
        client, is_own = ModelClient(self._http, plan.suite.env), isinstance(self._http, Transport)
        sends = plan.models() or any(agent.is_an_endpoint for agent in plan.agents())
        if is_own and sends and plan.mode != "replay":
            # Or the first trials' latency would include it.
            import aiohttp  # noqa: F401
        with entered(plan) as board:
            stage = Stage(
                plan=plan,
                client=client,
                board=board,
                secrets=self._secrets,
                http=partial(send_unwatched, self._http),
                has_own_transport=is_own,
            )
            try:
                yield partial(
                    self._perform, stage, ImportWatcher() if self._watches_imports else None
                )
            finally:
                await client.close()
                for agent in plan.agents():
                    await agent.close()

    async def _perform(self, stage: Stage, watcher: ImportWatcher | None, job: Job) -> Performed:
        plan, folder = stage.plan, stage.plan.cassettes
        old = folder.find(job.planned.case.name, job.variant, job.repeat) if folder else None
        take, thread = Take(stage, job, first_kind(plan, job, old), old), TrialThread()
        try:
            played = await self._source(take, thread)
            if played.missed and plan.mode == "record":
                # From its first call: a live model cannot go on from another's signed reasoning.
                take = Take(stage, job, "record", old)
                played = await self._source(take, thread)
            outcome = await Scoring(take, played, thread).outcome()
        finally:
            thread.close()
        played.transcript.artifacts += take.calls.artifacts
        outcome.notes = _notes(take, played, outcome)
        saves = outcome.completed and (plan.mode in ("record", "rerecord") or plan.prunes)
        recording = _recording(take, outcome) if saves else None
        imported = watcher.new_files() if watcher else None
        return Performed(outcome, played.transcript, recording, bool(take.calls.unusable), imported)


async def send_unwatched(http: Http, request: HttpRequest) -> HttpResponse:
    """Our own requests are not the agent's, whichever library carries them."""
    with linked(UNWATCHED):
        return await http(request)


def _notes(take: Take, played: Played, outcome: Outcome) -> Notes:
    spent, job = take.calls.spent, take.job
    requests = take.agent.take_requests(as_written(job.planned.case), job.repeat)
    is_usual = take.kind == "live" and outcome.spent_usd is not None
    if is_usual and not (requests or take.calls.timed_out or take.calls.price_warnings):
        return NO_NOTES
    watched = (
        take.kind != "live" and played.fresh and outcome.completed and outcome.evidence != "logged"
    )
    notes = Notes(
        known_spent_usd=sum(filter(None, spent), 0.0) if outcome.spent_usd is None else 0.0,
        unpriced_call=None in spent,
        saw_requests=take.saw_requests if watched else None,
        ran_under_script=tuple(sorted(set(take.tools_run))) if take.kind == "script" else (),
        provider_timed_out=take.calls.timed_out,
        requests=requests,
        warnings=tuple(sorted(take.calls.price_warnings)),
    )
    # The shared object is left out of what is stored.
    return NO_NOTES if notes == NO_NOTES else notes


def _recording(take: Take, outcome: Outcome) -> Recording:
    # A reply that could not be scored would be replayed as an error for ever.
    unscored = {score.scorer for score in outcome.scores if score.status == "error"}
    checks = take.job.planned.checks
    return take.recording(
        judged=not any(check.name in unscored and check.scorer.may_call_model for check in checks)
    )
