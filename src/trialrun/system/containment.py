"""Users' code may block, hang, exit or ignore cancellation. None of it stops the other trials."""

import asyncio
import contextvars
import queue
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

# How long cancelled code gets to clean up before it is left behind.
GRACE_SECONDS = 5.0

# A value, or the exception that came in its place.
Result = tuple[Any, BaseException | None]


class TimedOut(Exception):
    pass


async def contain(work: Callable[[], Awaitable[Any]], timeout: float) -> Result:
    """Await `work()` in a task of its own. Past the timeout the error is `TimedOut`."""

    async def guarded() -> Result:
        try:
            return await work(), None
        except GeneratorExit:
            raise
        except BaseException as error:
            return None, error
        finally:
            wake()

    def wake() -> None:
        if not woken.done():
            woken.set_result(None)

    loop = asyncio.get_running_loop()
    woken, task = loop.create_future(), loop.create_task(guarded())
    timer = loop.call_later(timeout, wake)
    try:
        await woken
    finally:
        timer.cancel()
        if not (finished := task.done()):
            task.cancel()
            await asyncio.wait([task], timeout=GRACE_SECONDS)
    # Code that blocks the loop cannot be interrupted, but it is late all the same.
    if not finished or loop.time() > timer.when():
        return None, TimedOut()
    return (None, asyncio.CancelledError()) if task.cancelled() else task.result()


class TrialThread:
    """One thread for all of a trial's blocking code, started when first needed.

    One, because a fixture's SQLite connection works only on the thread that opened it. A daemon,
    because a pool's threads would hold up the exit if one hung.
    """

    __slots__ = ("_calls", "_context")

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Callable[[], None] | None] | None = None
        self._context: contextvars.Context | None = None

    async def run(self, function: Callable[..., Any], *args: Any) -> Any:
        loop = asyncio.get_running_loop()
        done: asyncio.Future[Result] = loop.create_future()
        if self._calls is None or self._context is None:
            self._calls, self._context = queue.SimpleQueue(), contextvars.Context()
            threading.Thread(target=_serve, args=(self._calls,), daemon=True).start()
        context, outer = self._context, contextvars.copy_context()

        def call() -> None:
            result: Result
            try:
                context.run(_adopt, outer)
                result = context.run(function, *args), None
            except BaseException as error:
                result = None, error
            with suppress(RuntimeError):  # The run is over, and nobody waits.
                loop.call_soon_threadsafe(_settle, done, result)

        self._calls.put(call)
        try:
            value, error = await done
        except asyncio.CancelledError:
            # The thread may never come back, so any clean-up gets a new one.
            self.close()
            raise
        _adopt(context)
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        if self._calls is not None:
            self._calls.put(None)
            self._calls = None


def _settle(done: "asyncio.Future[Result]", result: Result) -> None:
    if not done.done():
        done.set_result(result)


def _serve(calls: "queue.SimpleQueue[Callable[[], None] | None]") -> None:
    while (call := calls.get()) is not None:
        call()


def _adopt(context: contextvars.Context) -> None:
    """Carry context variables between the trial's task and its thread, as if they were one."""
    for variable, value in context.items():
        if variable.get(None) is not value:
            variable.set(value)
