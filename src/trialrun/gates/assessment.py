"""Whether paired cases have regressed, and which trials are still needed to say.

It is a pure function of the trials so far. The engine's sampler runs what it asks for, and the gate
reads its verdict, so a replay of the same trials takes the same course.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from trialrun.core.results import Verdict
from trialrun.gates.evidence import rule
from trialrun.gates.pairing import Pair
from trialrun.gates.sequential import Finding, SuiteTest, failing_bound
from trialrun.measures import power

SUITE_SHARE, CASE_SHARE = 0.7, 0.3
# Where no number of failures could name a case as broken, this many make it a suspect.
FAILURES_TO_SUSPECT = 10
# Once the suite has failed, re-runs only put names to it, which is worth little for many.
_MOST_SUSPECTS_AFTER_FAILING = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class Design:
    """`alpha` is this variant's share. Without `in_rounds`, no more trials can be had."""

    alpha: float
    max_repeat: int
    in_rounds: bool


class Wanted(NamedTuple):
    """An `extra` trial was picked for how its case did, so no rate may count it."""

    case: str
    repeat: int
    extra: bool


@dataclass(slots=True)
class Assessment:
    """Each finding is held twice, with missing evidence at its worst and at its best."""

    worst: Finding = field(default_factory=lambda: Finding("not_worse"))
    best: Finding = field(default_factory=lambda: Finding("not_worse"))
    broken: list[str] = field(default_factory=list)
    suspects: list[str] = field(default_factory=list)
    # Cases that may be broken, but errors hide it.
    unknown: list[str] = field(default_factory=list)
    # Suspects only by their errors: no pass was seen before, or no failure now.
    unproven: list[str] = field(default_factory=list)
    wanted: list[Wanted] = field(default_factory=list)
    # How many cases took the tests, which is none where all were the baseline's own samples.
    sampled: int = 0
    suspects_decide: bool = True
    collapsed: bool = False
    detectable_drop: float | None = None
    failures_needed: int | None = None

    @property
    def verdict(self) -> Verdict:
        suspected = self.suspects_decide and (self.suspects or self.unproven)
        in_doubt = self.unknown or self.wanted or suspected
        at_worst = self.worst.state == "not_worse" and not (in_doubt or self.collapsed)
        return rule(at_worst, self.best.state != "worse" and not self.broken)


def assess(pairs: Sequence[Pair], design: Design) -> Assessment:
    found = Assessment()
    # Too small a suite cannot fail a test, but it must not pass with nothing working.
    found.collapsed = not any(d.status == "pass" for pair in pairs for d in pair.now.trials)
    _check_twins(pairs, found)
    sampled = [pair for pair in pairs if not pair.is_scripted]
    logged = any(pair.now.trials[0].evidence == "logged" for pair in sampled)
    can_draw = design.in_rounds and not logged
    # The baseline's own recordings are free, so all of them are replayed.
    replaying = can_draw and all(pair.twin(pair.now.trials[0]) for pair in sampled)
    if replaying and (wanted := _unplayed_twins(sampled, extra=False)):
        found.wanted = wanted
    elif not all(pair.twin(draw) for pair in sampled for draw in pair.now.trials):
        found.sampled = len(sampled)
        _test_suite(
            sampled, design, found, rounds=design.max_repeat if can_draw and not replaying else 0
        )
        if not found.wanted:
            _test_cases(sampled, design, found, can_draw=can_draw)
        # Logs cannot be run again, so a few suspects are normal, unless nothing else could fail.
        found.suspects_decide = not logged or found.detectable_drop is None
    return found


def _check_twins(pairs: Sequence[Pair], found: Assessment) -> None:
    """With the same script or recording there is no chance: a pass that now fails has regressed."""
    for pair in pairs:
        twins = [(old, new) for new in pair.now.trials if (old := pair.twin(new))]
        if any(old.status == "pass" and new.status == "fail" for old, new in twins):
            found.broken.append(pair.name)
        elif any(old.status != "fail" and new.status != "pass" for old, new in twins):
            found.unknown.append(pair.name)


def _unplayed_twins(pairs: Sequence[Pair], *, extra: bool) -> list[Wanted]:
    wanted = []
    for pair in pairs:
        if all(map(pair.twin, pair.now.trials)):
            played = {draw.repeat for draw in pair.now.trials}
            unplayed = (old.repeat for old in pair.before.trials if old.repeat not in played)
            wanted += [Wanted(pair.name, repeat, extra) for repeat in unplayed]
    return wanted


def _test_suite(pairs: Sequence[Pair], design: Design, found: Assessment, *, rounds: int) -> None:
    alpha = design.alpha * SUITE_SHARE
    test = SuiteTest(pairs, alpha, at_best=False)
    found.worst = found.best = test.in_rounds(rounds) if rounds else test.once()
    if any(d.status == "error" for p in pairs for d in (*p.before.trials, *p.now.trials)):
        at_best = SuiteTest(pairs, alpha, at_best=True)
        found.best = at_best.in_rounds(rounds) if rounds else at_best.once()
    if open_rounds := [f.rounds for f in (found.worst, found.best) if f.state == "open"]:
        done = max(open_rounds)
        found.wanted = [Wanted(p.name, done, False) for p in pairs if len(p.now.trials) <= done]
        return
    sizes = [
        (
            sum(draw.status == "pass" for draw in pair.before.trials),
            len(pair.before.trials),
            rounds or sum(not draw.extra for draw in pair.now.trials),
        )
        for pair in pairs
    ]
    final = failing_bound(alpha, rounds or 1, rounds or 1) / test.tests
    found.detectable_drop = power.detectable_drop(sizes, final)


def _test_cases(
    pairs: Sequence[Pair], design: Design, found: Assessment, *, can_draw: bool
) -> None:
    """Step 2: one broken case in a hundred barely moves the mean, so each is followed up alone."""
    settled = {*found.broken, *found.unknown}
    failing = [
        pair
        for pair in pairs
        if all(draw.status != "pass" for draw in pair.now.trials)
        and _was_steady(pair)
        and pair.name not in settled
    ]
    # Counted as the rounds left it, so that the choice is the same however far re-runs have got.
    if found.worst.state == "worse" and _failing_after_rounds(pairs) > _MOST_SUSPECTS_AFTER_FAILING:
        can_draw = False
    for pair in failing:
        trials = pair.now.trials
        needed = power.failures_to_name(
            len(pair.before.trials), len(pairs), design.alpha * CASE_SHARE
        )
        found.failures_needed = needed
        has_errors = any(draw.status == "error" for draw in (*pair.before.trials, *trials))
        if needed and len(trials) >= needed:
            (found.unknown if has_errors else found.broken).append(pair.name)
        elif can_draw and len(trials) < (needed or FAILURES_TO_SUSPECT):
            found.wanted.append(Wanted(pair.name, trials[-1].repeat + 1, True))
        else:
            passed = any(draw.status == "pass" for draw in pair.before.trials)
            failed = any(draw.status == "fail" for draw in trials)
            (found.suspects if passed and failed else found.unproven).append(pair.name)
    if can_draw:
        found.wanted += _unplayed_twins(pairs, extra=True)


def _was_steady(pair: Pair) -> bool:
    trials = pair.before.trials
    return sum(draw.status == "fail" for draw in trials) <= power.failures_allowed(len(trials))


def _failing_after_rounds(pairs: Sequence[Pair]) -> int:
    return sum(
        all(draw.status != "pass" or draw.extra for draw in pair.now.trials) and _was_steady(pair)
        for pair in pairs
    )
