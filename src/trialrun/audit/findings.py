"""What an audit found, and its verdict. It holds nothing of a transcript but verified checks."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from trialrun.audit.mutations import Kind
from trialrun.core.results import Verdict
from trialrun.core.values.text import count


@dataclass(slots=True, kw_only=True)
class Survivor:
    """A mutant that no check failed. `errored` says that one gave an error, which is no catch."""

    mutation: Kind
    variant: str
    repeat: int
    position: int | None
    tool: str | None
    argument: str | None
    errored: bool
    suggestion: str | None
    no_suggestion: str | None


@dataclass(slots=True, kw_only=True)
class CaseFindings:
    suite: str
    case: str
    location: str | None = None
    vacuous: bool = False
    # Why it could not be told whether the case is vacuous.
    undecided: str | None = None
    trials: int = 0
    made: Counter[Kind] = field(default_factory=Counter)
    survivors: list[Survivor] = field(default_factory=list)
    suggestion: str | None = None
    # What a suggested `toolCalls` does to the case's own.
    tool_calls: Literal["replace", "add"] = "replace"
    # Why, by the check's name.
    unaudited_checks: dict[str, str] = field(default_factory=dict)
    # How many, by reason.
    unaudited_trials: Counter[str] = field(default_factory=Counter)


@dataclass(slots=True)
class Findings:
    run: str
    cases: list[CaseFindings]
    minimum: float | None
    # The filters of a run that had only part of a suite.
    selection: str | None = None
    # Why `--max-cost` keeps the audit from passing.
    over_budget: str | None = None

    @property
    def made(self) -> int:
        return sum(case.made.total() for case in self.cases)

    @property
    def caught(self) -> int:
        return self.made - sum(len(case.survivors) for case in self.cases)

    @property
    def share(self) -> float | None:
        return self.caught / made if (made := self.made) else None

    @property
    def vacuous(self) -> list[CaseFindings]:
        return [case for case in self.cases if case.vacuous]

    def by_mutation(self) -> dict[Kind, tuple[int, int]]:
        """By kind, how many mutants were caught and how many made."""
        made = sum((case.made for case in self.cases), Counter[Kind]())
        survived = Counter(one.mutation for case in self.cases for one in case.survivors)
        return {kind: (made[kind] - survived[kind], made[kind]) for kind in sorted(made)}

    def conclusion(self) -> tuple[Verdict, str]:
        """The verdict and its headline."""
        share = self.share
        tally = f"the checks caught {self.caught:,} of {count(self.made, 'mutation')}"
        tally += "" if share is None else f" ({self.caught * 1000 // self.made / 10:g}%)"
        faults = []
        if vacuous := len(self.vacuous):
            faults.append(f"{count(vacuous, 'case')} would pass with no answer and no tool calls")
        # The mutations that a budget left out could have made up the share.
        is_low = share is not None and self.minimum is not None and share < self.minimum
        if is_low and not self.over_budget:
            faults.append(f"{tally}, and --min is {self.minimum:g}")
        if faults:
            return "fail", f"Failed: {'; '.join(faults)}."
        if self.over_budget:
            return "not_run", f"Undecided: {self.over_budget}."
        if share is None:
            return "not_run", "Undecided: no passing trial has a check that could be audited."
        if undecided := sum(bool(case.undecided) for case in self.cases):
            return "not_run", f"Undecided: {tally}, but {count(undecided, 'case')} lacked evidence."
        headline = f"Passed: {tally}, and no case was found vacuous."
        if left_out := sum(not case.trials for case in self.cases):
            headline += f" Not audited: {left_out:,} of {count(len(self.cases), 'case')}."
        return "pass", headline
