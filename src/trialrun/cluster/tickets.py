"""What becomes of a trial whose process died. A crash is never retried into a pass."""

import asyncio
import signal
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import structs

from trialrun.core.results import TrialError
from trialrun.core.transcript import Transcript
from trialrun.engine.planning.plan import Job, Plan
from trialrun.engine.trial.executor import Performed
from trialrun.engine.trial.scoring import never_ran

# How often a trial's worker may be lost, before the trial is taken for the cause.
MAX_LOSSES = 4

# SIGHUP, SIGINT, SIGKILL and SIGTERM: someone else ended it, or the system did.
_FROM_OUTSIDE = (-1, -2, -9, -15)


@dataclass(slots=True)
class _Crash:
    """One that several trials may have caused. Each runs again alone, to find out which."""

    ending: str
    suspects: int
    unheard: int
    is_explained: bool = False


@dataclass(slots=True, eq=False)
class Ticket:
    """A trial that the runner is waiting for."""

    id: int
    suite: int
    plan: Plan
    job: Job
    result: "asyncio.Future[Performed]"
    runs_alone: bool = False
    losses: int = 0
    crash: _Crash | None = None

    def finish(self, performed: Performed) -> None:
        if (crash := self.crash) is not None:
            crash.unheard -= 1
            if not (crash.unheard or crash.is_explained or performed.outcome.status == "fail"):
                self._crashed(
                    f"the agent's process {crash.ending} while this and {crash.suspects - 1} more "
                    "were running, and did not when each ran alone. Any of them may be the cause.",
                    performed,
                )
                return
        # A name may have lost a part to redaction, and a cassette is found by it.
        outcome, case = performed.outcome, self.job.planned.case
        outcome.case, outcome.variant, outcome.split = case.name, self.job.variant, case.split
        self._settle(performed)

    def abandon(self, reason: str) -> None:
        """It says nothing of the agent, so `--resume` runs it."""
        if self.crash is not None and not self.crash.is_explained:
            self.crash.is_explained = True
            self._crashed(
                f"the agent's process {self.crash.ending} while this and {self.crash.suspects - 1} "
                f"more were running. Any of them may be the cause, and then {reason}"
            )
            return
        outcome = never_ran(self.plan, self.job, TrialError("timeout", reason))
        self._settle(Performed(outcome, Transcript()))

    def blame(self, ending: str) -> None:
        if self.crash is not None:
            self.crash.is_explained = True
        self._crashed(f"the agent's process {ending} during this trial. Return or raise instead.")

    def note_loss(self) -> None:
        self.losses += 1
        self.runs_alone |= self.losses > 1
        if self.losses >= MAX_LOSSES:
            self.abandon(f"{self.losses} workers in a row were lost while they ran this trial.")

    def _crashed(self, message: str, rerun: Performed | None = None) -> None:
        outcome = never_ran(self.plan, self.job, TrialError("agent", message))
        spent = 0.0 if self.plan.mode == "replay" else rerun.outcome.spent_usd if rerun else None
        self._settle(Performed(structs.replace(outcome, ran=True, spent_usd=spent), Transcript()))

    def _settle(self, performed: Performed) -> None:
        if not self.result.done():
            self.result.set_result(performed)


def judge_death(tickets: Sequence[Ticket], exit_code: int, culprit: Ticket | None) -> None:
    """`tickets` were in the process. Those that are not settled after this are to run again."""
    ending = describe_exit(exit_code)
    if culprit is not None:
        culprit.blame(ending)
    elif len(tickets) == 1 and (tickets[0].runs_alone or exit_code not in _FROM_OUTSIDE):
        tickets[0].blame(ending)
    elif exit_code in _FROM_OUTSIDE:
        for ticket in tickets:
            ticket.runs_alone |= ticket.losses > 0
            ticket.losses += 1
    else:
        crash = _Crash(ending, len(tickets), len(tickets))
        for ticket in tickets:
            ticket.runs_alone, ticket.crash = True, crash


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was ended by {names.get(-code, f'signal {-code}')}"
