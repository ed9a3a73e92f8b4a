"""Chooses the few trials that tell the most about what went wrong."""

from collections import Counter
from collections.abc import Hashable, Sequence

from trialrun.core.results import Outcome


def group_failures(outcomes: Sequence[Outcome]) -> list[list[int]]:
    """The indexes of finished trials that did not pass, grouped where they went wrong alike.

    Critical failures lead, and every case has its turn before any case has a second.
    """
    groups: dict[Hashable, list[int]] = {}
    for index, trial in enumerate(outcomes):
        if trial.status != "pass" and trial.ran:
            groups.setdefault(_likeness(trial), []).append(index)
    seen: Counter[tuple[str, str]] = Counter()

    def rank(group: list[int]) -> tuple[bool, int]:
        trial = outcomes[group[0]]
        seen[trial.case, trial.variant] += 1
        critical = any(score.critical and score.status == "fail" for score in trial.scores)
        return not critical, seen[trial.case, trial.variant]

    return sorted(groups.values(), key=rank)


def _likeness(trial: Outcome) -> Hashable:
    if trial.status == "error" and trial.error and trial.error.kind != "scorer":
        # One outage gives every case the same error.
        return trial.variant, trial.error
    checks = tuple((s.scorer, s.status, s.reason) for s in trial.scores if s.status != "pass")
    return trial.case, trial.variant, trial.error, checks
