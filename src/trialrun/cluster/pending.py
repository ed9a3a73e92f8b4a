"""What becomes of a trial whose process died. A crash is never retried into a pass."""

import asyncio
import signal
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import structs

from trialrun.core.results import TrialError
from trialrun.core.transcript import Transcript
from trialrun.engine.planning.plan import Job, Plan
from trialrun.engine.trial.executor import ExecutedTrial
from trialrun.engine.trial.outcome import never_ran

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
class PendingTrial:
    """A trial that the runner is waiting for."""

    id: int
    suite: int
    plan: Plan
    job: Job
    result: "asyncio.Future[ExecutedTrial]"
    runs_alone: bool = False
    losses: int = 0
    crash: _Crash | None = None

    def finish(self, executed: ExecutedTrial) -> None:
        if (crash := self.crash) is not None:
            crash.unheard -= 1
            if not (crash.unheard or crash.is_explained or executed.outcome.status == "fail"):
                self._crashed(
                    f"the agent's process {crash.ending} while this and {crash.suspects - 1} more "
                    "were running, and did not when each ran alone. Any of them may be the cause.",
                    executed,
                )
                return
        # A name may have lost a part to redaction, and a cassette is found by it.
        outcome, case = executed.outcome, self.job.planned.case
        outcome.case, outcome.variant, outcome.split = case.name, self.job.variant.name, case.split
        self._settle(executed)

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
        self._settle(ExecutedTrial(outcome, Transcript()))

    def blame(self, ending: str) -> None:
        if self.crash is not None:
            self.crash.is_explained = True
        self._crashed(f"the agent's process {ending} during this trial. Return or raise instead.")

    def note_loss(self) -> None:
        self.losses += 1
        self.runs_alone |= self.losses > 1
        if self.losses >= MAX_LOSSES:
            self.abandon(f"{self.losses} workers in a row were lost while they ran this trial.")

    def _crashed(self, message: str, rerun: ExecutedTrial | None = None) -> None:
        outcome = never_ran(self.plan, self.job, TrialError("agent", message))
        spent = 0.0 if self.plan.mode == "replay" else rerun.outcome.spent_usd if rerun else None
        self._settle(
            ExecutedTrial(structs.replace(outcome, ran=True, spent_usd=spent), Transcript())
        )

    def _settle(self, executed: ExecutedTrial) -> None:
        if not self.result.done():
            self.result.set_result(executed)


def judge_death(
    pending_trials: Sequence[PendingTrial], exit_code: int, culprit: PendingTrial | None
) -> None:
    """Settle the trials of a process that died. Those left unsettled are to run again."""
    ending = describe_exit(exit_code)
    if culprit is not None:
        culprit.blame(ending)
    elif len(pending_trials) == 1 and (
        pending_trials[0].runs_alone or exit_code not in _FROM_OUTSIDE
    ):
        pending_trials[0].blame(ending)
    elif exit_code in _FROM_OUTSIDE:
        for pending in pending_trials:
            pending.runs_alone |= pending.losses > 0
            pending.losses += 1
    else:
        crash = _Crash(ending, len(pending_trials), len(pending_trials))
        for pending in pending_trials:
            pending.runs_alone, pending.crash = True, crash


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was ended by {names.get(-code, f'signal {-code}')}"
