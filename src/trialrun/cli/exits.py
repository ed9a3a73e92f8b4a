"""Exit codes. 0 and 1 are verdicts, so no accident may end in either."""

import atexit
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NoReturn

import click

from trialrun.cli import streams

if TYPE_CHECKING:
    from trialrun.core.report import Run

PASSED, FAILED, BAD_USAGE, UNDECIDED, INTERRUPTED = 0, 1, 2, 3, 130
FOR_VERDICT = {"pass": PASSED, "fail": FAILED, "not_run": UNDECIDED}

THREAD_GRACE_S = 1.0
CLEAN_UP_GRACE_S = 10.0


def code_of(run: "Run") -> int:
    if run.interrupted:
        return INTERRUPTED
    return FOR_VERDICT[run.verdict]


class Command(click.Command):
    """Its function returns the exit code.

    Exceptions stop here, since click would take users' `Exit(0)` for success and a broken pipe of
    theirs for 1.
    """

    def invoke(self, ctx: click.Context) -> int:
        try:
            with _no_silent_exit():
                code: int = super().invoke(ctx)
        except BaseException as error:
            return explain(error)
        return code


@contextmanager
def _no_silent_exit() -> Iterator[None]:
    """`os._exit(0)` in the code under test raises nothing, and would look like a pass."""
    real, own_process = os._exit, os.getpid()

    def exit_undecided(status: int) -> NoReturn:
        if os.getpid() == own_process:
            complain("The code under test called os._exit, so there is no verdict.")
            status = UNDECIDED
        real(status)

    os._exit = exit_undecided
    try:
        yield
    finally:
        os._exit = real


def explain(error: BaseException) -> int:
    """Say what stopped the command, and choose its exit code."""
    import traceback

    from trialrun.core.errors import ConfigError, describe_exception

    if isinstance(error, KeyboardInterrupt):
        complain("Interrupted.")
        return INTERRUPTED
    if isinstance(error, ConfigError):
        complain(*map(str, error.problems))
        return BAD_USAGE
    from trialrun.engine.store import StoreError

    if isinstance(error, StoreError):
        complain(str(error))
    elif isinstance(error, SystemExit | click.exceptions.Exit):
        complain(
            "The code under test tried to end the process, so there is no verdict. "
            f"Return or raise an exception instead.\n{describe_exception(error)}"
        )
    else:
        trace = "".join(traceback.format_exception(error)).rstrip()
        complain(f"trialrun stopped unexpectedly, so there is no verdict.\n{trace}")
    return UNDECIDED


def complain(*messages: str) -> None:
    from trialrun.reports.screen import Screen

    screen = Screen(streams.open_text(streams.STDERR))
    for message in messages:
        screen.paragraph(("Error: ", "fail"), message)


def leave(code: int) -> NoReturn:
    """End the process in the usual way, or by force if a hung agent's threads hold it back."""
    if threading.active_count() > 1:
        # Python runs exit handlers, latest first, only once it has waited for every thread.
        threads_ended = threading.Event()
        atexit.register(threads_ended.set)
        threading.Thread(target=_clean_up_instead, args=(threads_ended, code), daemon=True).start()
        deadline = threading.Timer(CLEAN_UP_GRACE_S, os._exit, (code,))
        deadline.daemon = True
        deadline.start()
    sys.exit(code)


def _clean_up_instead(threads_ended: threading.Event, code: int) -> None:
    if not threads_ended.wait(THREAD_GRACE_S):
        with suppress(BaseException):
            atexit._run_exitfuncs()
        os._exit(code)
