"""`asyncio.timeout` for thousands of waits a second, of which hardly any runs out.

Waits of one length end in the order that they began, so they can share one timer. A timer for each
would cost more than all of a trial's checks.
"""

import asyncio
from collections.abc import Callable
from weakref import WeakKeyDictionary


class Alarms:
    """Calls each function `seconds` after it was set, unless it was cleared. For one loop."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._due: dict[Callable[[], None], float] = {}
        self._is_timed = False

    def set(self, ring: Callable[[], None], loop: asyncio.AbstractEventLoop) -> float:
        """Returns when it is due, by the loop's clock."""
        self._due[ring] = when = loop.time() + self._seconds
        if not self._is_timed:
            self._is_timed = True
            loop.call_at(when, self._ring_due, when)
        return when

    def clear(self, ring: Callable[[], None]) -> None:
        self._due.pop(ring, None)

    def _ring_due(self, asked_for: float) -> None:
        loop = asyncio.get_running_loop()
        now = max(loop.time(), asked_for)
        for ring, when in list(self._due.items()):
            if when > now:
                loop.call_at(when, self._ring_due, when)
                return
            del self._due[ring]
            ring()
        self._is_timed = False


_BY_LOOP: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[float, Alarms]] = WeakKeyDictionary()


def alarms_of(loop: asyncio.AbstractEventLoop, seconds: float) -> Alarms:
    try:
        return _BY_LOOP[loop][seconds]
    except KeyError:
        return _BY_LOOP.setdefault(loop, {}).setdefault(seconds, Alarms(seconds))


class Deadline:
    """`with Deadline(seconds):` cancels the task once they pass, and raises `TimeoutError`."""

    __slots__ = ("_alarms", "_cancels_before", "_task", "has_passed")

    def __init__(self, seconds: float) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._task, self._cancels_before = task, task.cancelling()
        self.has_passed = False
        self._alarms = alarms_of(loop := task.get_loop(), seconds)
        self._alarms.set(self._ring, loop)

    def __enter__(self) -> "Deadline":
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        self._alarms.clear(self._ring)
        # Where somebody else has cancelled the task too, that goes on.
        is_ours = self.has_passed and self._task.uncancel() <= self._cancels_before
        if is_ours and kind is asyncio.CancelledError:
            raise TimeoutError from None

    def _ring(self) -> None:
        self.has_passed = True
        self._task.cancel()
