"""A gate is a rule over the whole report of one variant."""

from collections.abc import Iterator

from trialrun.core.report import Report
from trialrun.core.results import GateResult


class Gate:
    # Whether it is handed the whole report once, in place of each variant's part.
    compares_variants = False
    # True of the regression gate alone.
    needs_baseline = False

    def evaluate(self, report: Report) -> list[GateResult]:
        """One result, or one for each part. All of them must pass."""
        raise NotImplementedError

    def walk(self) -> Iterator["Gate"]:
        """The gates that must all hold for this one to."""
        yield self

    def parts(self) -> Iterator["Gate"]:
        """Every gate inside it, whether or not it must hold."""
        yield self
