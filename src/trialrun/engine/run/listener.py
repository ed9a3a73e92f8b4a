"""How a run tells of its progress. The engine itself prints nothing."""

from trialrun.core.report import Report, SuiteInfo
from trialrun.core.results import Outcome


class Listener:
    def run_started(self, resume_command: str | None) -> None:
        """Once the run's file exists."""

    def suite_started(self, info: SuiteInfo, trial_count: int) -> None:
        """Before the suite's first trial."""

    def trials_added(self, count: int) -> None:
        """When the regression gate asks for more."""

    def trial_finished(self, trial: Outcome) -> None:
        """After the trial is stored."""

    def suite_finished(self, report: Report) -> None:
        """After the suite's gates are decided."""
