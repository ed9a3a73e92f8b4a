"""Runs one trial's agent inside its fixture. Whatever goes wrong becomes that trial's error."""

import inspect
import os
from collections.abc import Callable
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any

from trialrun.core.agent import Session
from trialrun.core.case import scope_of
from trialrun.core.code import load_code
from trialrun.core.errors import MissingEvidence, describe_exception
from trialrun.core.http import Http
from trialrun.core.recorder import Recorder
from trialrun.core.results import Evidence, TrialError
from trialrun.core.transcript import Transcript
from trialrun.core.trial import Trial
from trialrun.engine.calls import TrialCalls
from trialrun.engine.containment import TimedOut, TrialThread, contain
from trialrun.engine.plan import Job, Plan


@dataclass(slots=True)
class Played:
    """What the agent did, before any scoring. With an error, the transcript is unfinished."""

    transcript: Transcript
    evidence: Evidence
    error: TrialError | None = None
    ran: bool = True


async def play(plan: Plan, job: Job, thread: TrialThread, calls: TrialCalls, http: Http) -> Played:
    case, agent = job.planned.case, job.planned.agents[job.variant]
    recorder = Recorder()
    session = Session(
        trial=Trial(os.urandom(16).hex(), case, job.variant, job.repeat, recorder),
        recorder=recorder,
        scope=scope_of(case, plan.suite.env),
        mode=plan.mode,
        http=http,
        ask=calls.ask_agent,
        run_sync=thread.run,
    )
    # Kept apart, so that a fixture can neither swallow nor replace the agent's exception.
    crashes: list[BaseException] = []

    async def run_agent() -> None:
        try:
            await agent.play(session)
        except BaseException as crash:
            crashes.append(crash)
            raise

    async def run_in_fixture() -> None:
        assert plan.suite.fixture is not None
        async with AsyncExitStack() as stack:
            await _enter(load_code(plan.suite.fixture), session, stack)
            await run_agent()

    _, raised = await contain(run_in_fixture if plan.suite.fixture else run_agent, plan.timeout)
    error = None
    if isinstance(raised, TimedOut):
        message = (
            f"the trial took more than {plan.timeout:g} s, and was stopped. "
            "If it needs longer, raise --timeout or defaults.trialTimeoutMs."
        )
        error = TrialError("timeout", message)
    elif crashes:
        error = _as_error(crashes[0], "")
    elif raised is not None:
        error = _as_error(raised, "the fixture raised ")
    return Played(recorder.transcript(), agent.evidence(case, plan.mode), error)


def _as_error(raised: BaseException, prefix: str) -> TrialError:
    if isinstance(raised, MissingEvidence):
        return TrialError("agent" if raised.kind == "scorer" else raised.kind, raised.message)
    return TrialError("agent", prefix + describe_exception(raised))


async def _enter(fixture: Callable[..., Any], session: Session, stack: AsyncExitStack) -> None:
    if inspect.isasyncgenfunction(fixture):
        fixture = asynccontextmanager(fixture)
    elif inspect.isgeneratorfunction(fixture):
        fixture = contextmanager(fixture)
    manager = await session.run_sync(fixture, session.trial)
    if inspect.isawaitable(manager):
        manager = await manager
    if hasattr(manager, "__aenter__"):
        await stack.enter_async_context(manager)
    elif hasattr(manager, "__enter__"):
        await session.run_sync(manager.__enter__)

        async def leave(*exception: Any) -> None:
            await session.run_sync(manager.__exit__, *exception)

        stack.push_async_exit(leave)
    else:
        raise MissingEvidence(
            f"the fixture returned {type(manager).__name__}, not a context manager. "
            "Make it a function that sets up, yields, and cleans up.",
            "agent",
        )
