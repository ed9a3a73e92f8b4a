"""Shows that a long audit is moving, in a few plain lines. A short one shows none."""

import math
import time
from typing import TextIO

from trialrun.core.values.text import count
from trialrun.reports.screen import Screen

# A line comes with each tenth of the cases, but no sooner than this after the last, nor later.
LEAST_GAP_S, LONGEST_GAP_S = 2.0, 30.0


class Progress:
    def __init__(self, out: TextIO | None) -> None:
        self._screen = None if out is None else Screen(out)
        self._shown_at = time.monotonic()
        self.begin("", 0)

    def begin(self, title: str, cases: int) -> None:
        self._title, self._total, self._done, self._shown = title, cases, 0, 0

    def advance(self) -> None:
        self._done += 1
        is_due = self._done - self._shown >= math.ceil(self._total / 10)
        now = time.monotonic()
        if self._screen and now - self._shown_at >= (LEAST_GAP_S if is_due else LONGEST_GAP_S):
            self._screen.line(f"{self._title}: {self._done:,} of {count(self._total, 'case')}")
            self._shown, self._shown_at = self._done, now
