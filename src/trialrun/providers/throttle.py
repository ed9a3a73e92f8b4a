"""A rate limit belongs to the provider, not to one trial, so a 429 slows every request to it."""

import asyncio
import time
from asyncio import sleep

FIRST_GAP_SECONDS = 0.02
LONGEST_GAP_SECONDS = 4.0
_RECOVERY = 0.85


class Throttle:
    """The gap between requests doubles with each 429, and shrinks with each success."""

    def __init__(self) -> None:
        self.gap = 0.0
        self._not_before = 0.0
        self._slowed_at = 0.0
        self._queue = asyncio.Lock()

    async def wait_turn(self) -> float:
        """Returns the moment that the request may go, to be given back to `limited`."""
        if self.gap or self._not_before > time.monotonic():
            async with self._queue:
                waited_for = None
                # Another 429 may come in during the wait.
                while waited_for != self._not_before:
                    waited_for = self._not_before
                    if (left := waited_for - time.monotonic()) > 0:
                        await sleep(left)
                self._not_before = time.monotonic() + self.gap
        return time.monotonic()

    def limited(self, sent_at: float, asked_delay: float | None) -> None:
        now = time.monotonic()
        # Requests that were already on their way say nothing about the new pace.
        if sent_at >= self._slowed_at:
            self.gap = min(max(self.gap * 2, FIRST_GAP_SECONDS), LONGEST_GAP_SECONDS)
            self._slowed_at = now
        self._not_before = max(self._not_before, now + max(asked_delay or 0, self.gap))

    def succeeded(self) -> None:
        self.gap = self.gap * _RECOVERY if self.gap > 0.002 else 0.0
