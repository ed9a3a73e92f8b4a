"""Runs a coroutine from blocking code, on a loop of its own that no agent can keep open."""

import asyncio
import contextvars
import os
import signal
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")

_LEFTOVER_SECONDS = 1.0
_UNWIND_SECONDS = 0.1


class _Stop(asyncio.Event):
    """`is_set` from the moment of the signal. `wait` ends only once the loop has heard of it."""

    is_signalled = False

    def is_set(self) -> bool:
        return self.is_signalled or self.is_heard()

    def is_heard(self) -> bool:
        return super().is_set()


def run_blocking(main: Callable[[asyncio.Event], Coroutine[Any, Any, T]]) -> T:
    """`main` gets an event that Ctrl-C and SIGTERM set. A second signal gives it up."""
    loop, stop = asyncio.new_event_loop(), _Stop()
    task = loop.create_task(main(stop), context=contextvars.copy_context())

    with _on_signals(loop, stop) as signalled:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            # This thread has a loop already, as in a notebook, and cannot run a second.
            thread = threading.Thread(target=_drive, args=(loop, task, signalled), daemon=True)
            thread.start()
            while thread.is_alive():
                thread.join(0.1)
            return task.result()
        _drive(loop, task, signalled)
    return task.result()


def _drive(loop: asyncio.AbstractEventLoop, task: "asyncio.Task[Any]", signals: list[int]) -> None:
    try:
        while not task.done():
            try:
                loop.run_until_complete(asyncio.wait([task]))
            except (SystemExit, KeyboardInterrupt):
                # From a task that an agent started. Its trial hears of it; the run goes on.
                if len(signals) > 1:
                    raise
    finally:
        if leftovers := asyncio.all_tasks(loop):
            for leftover in leftovers:
                leftover.cancel()
            loop.run_until_complete(asyncio.wait(leftovers, timeout=_LEFTOVER_SECONDS))
        closing = loop.create_task(loop.shutdown_asyncgens())
        loop.run_until_complete(asyncio.wait([closing], timeout=_LEFTOVER_SECONDS))
        # What is still pending was left behind on purpose, and is reported as a timeout.
        loop.set_exception_handler(lambda loop, context: None)
        loop.close()


def _runs_here(loop: asyncio.AbstractEventLoop) -> bool:
    with suppress(RuntimeError):
        return asyncio.get_running_loop() is loop
    return False


def _interrupt() -> None:
    raise KeyboardInterrupt


def die_of(number: int) -> None:
    """A fork inherits our handlers, and whoever signals it, such as its pool, expects its end."""
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


@contextmanager
def _on_signals(loop: asyncio.AbstractEventLoop, stop: _Stop) -> Iterator[list[int]]:
    received: list[int] = []
    own_process = os.getpid()
    patient_until = 0.0

    def handle(number: int, frame: object) -> None:
        nonlocal patient_until
        if os.getpid() != own_process:
            die_of(number)
        received.append(number)
        stop.is_signalled = True
        now = time.monotonic()
        is_blocked = now >= patient_until and (len(received) > 2 or not stop.is_heard())
        if len(received) > 1 and (is_blocked or not _runs_here(loop)):
            raise KeyboardInterrupt
        # Raised from here, it could land inside asyncio, and lose track of a child.
        with suppress(RuntimeError):
            if len(received) == 1:
                patient_until = now + _LEFTOVER_SECONDS / 2
                loop.call_soon_threadsafe(stop.set)
            elif len(received) == 2:
                patient_until = now + _LEFTOVER_SECONDS * 2
                loop.call_soon_threadsafe(loop.call_later, _UNWIND_SECONDS, _interrupt)

    on_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
