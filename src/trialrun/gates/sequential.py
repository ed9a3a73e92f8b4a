"""Step 1 of the regression gate: has the suite as a whole got worse?

The test is made after each round. Its bounds for failing add up to its share of alpha, so looking
several times costs nothing in false alarms. Stopping early as "no" can only lower them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, fsum
from typing import Literal

from trialrun.core.baseline import Draw
from trialrun.gates.pairing import Pair
from trialrun.measures.exact import too_few_passes, too_low_scores

# Of step 1's alpha, the last round gets this share, and the others the rest in equal parts.
_LAST_ROUNDS_SHARE = 3 / 7
# By the share of the rounds that are done, the p-value above which no more are needed.
_NO_SIGN_OF_A_DROP = ((0.0, 0.70), (0.2, 0.55), (0.4, 0.40), (0.6, 0.25), (0.8, 0.12), (1.0, 0.05))


@dataclass(frozen=True, slots=True)
class Finding:
    """`open` means that it needs a round beyond the `rounds` that it has had."""

    state: Literal["worse", "not_worse", "open"]
    p_value: float | None = None
    rounds: int = 0
    by_scores: bool = False


def failing_bound(alpha: float, round_number: int, rounds: int) -> float:
    if rounds == 1:
        return alpha
    last = alpha * _LAST_ROUNDS_SHARE
    return last if round_number == rounds else (alpha - last) / (rounds - 1)


def _stopping_bound(done: float) -> float:
    for (start, high), (end, low) in pairwise(_NO_SIGN_OF_A_DROP):
        if done <= end:
            return high + (low - high) * (done - start) / (end - start)
    return 0.0


def is_pass(draw: Draw, errors_pass: bool) -> bool:
    return draw.status == "pass" or (errors_pass and draw.status == "error")


def _score(draw: Draw, errors_pass: bool) -> float:
    values = [float(errors_pass) if value is None else value for value in draw.scores.values()]
    return fsum(values) / len(values) if values else float(is_pass(draw, errors_pass))


def _has_continuous_scores(pairs: Sequence[Pair]) -> bool:
    draws = (draw for pair in pairs for draw in (*pair.before.trials, *pair.now.trials[:1]))
    return any(value not in (0, 1, None) for draw in draws for value in draw.scores.values())


class SuiteTest:
    """`at_best` takes the candidate's errors as passes and the baseline's as failures."""

    def __init__(self, pairs: Sequence[Pair], alpha: float, *, at_best: bool) -> None:
        self._now = [[draw for draw in pair.now.trials if not draw.extra] for pair in pairs]
        self._before = [pair.before.trials for pair in pairs]
        self._passes = [sum(is_pass(d, not at_best) for d in old) for old in self._before]
        self._alpha = alpha
        self._at_best = at_best
        # Scores can sink with no more failures, and the reverse. The two tests share alpha.
        self.tests = 2 if _has_continuous_scores(pairs) else 1

    def once(self) -> Finding:
        """On all the trials that there are."""
        p_value, by_scores = self._look(None, self._alpha)
        is_worse = p_value * self.tests <= self._alpha
        return Finding("worse" if is_worse else "not_worse", self._shown(p_value), 1, by_scores)

    def in_rounds(self, rounds: int) -> Finding:
        finding = Finding("open")
        for number in range(1, min(rounds, *map(len, self._now)) + 1):
            bound = failing_bound(self._alpha, number, rounds)
            p_value, by_scores = self._look(number, bound)
            if p_value * self.tests <= bound:
                return Finding("worse", self._shown(p_value), number, by_scores)
            if number == rounds or p_value > _stopping_bound(number / rounds):
                return Finding("not_worse", self._shown(p_value), number)
            finding = Finding("open", self._shown(p_value), number)
        return finding

    def _shown(self, p_value: float) -> float:
        return min(p_value * self.tests, 1.0)

    def _look(self, trials: int | None, bound: float) -> tuple[float, bool]:
        """The lower p-value, and whether it is that of the scores."""
        best, samples = self._at_best, [draws[:trials] for draws in self._now]
        by_passes = too_few_passes(
            (passes, len(old), sum(is_pass(draw, best) for draw in new), len(new))
            for passes, old, new in zip(self._passes, self._before, samples, strict=True)
        )
        if self.tests == 1:
            return by_passes, False
        scores = (
            ([_score(draw, not best) for draw in old], [_score(draw, best) for draw in new])
            for old, new in zip(self._before, samples, strict=True)
        )
        by_scores = too_low_scores(scores, shuffles=max(ceil(20 / bound), 1000))
        return min(by_passes, by_scores), by_scores < by_passes and by_passes * 2 > bound
