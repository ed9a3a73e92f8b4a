"""Exit codes. 0 and 1 are verdicts, so no accident may end in either."""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NoReturn

import click

from trialrun.system import streams
from trialrun.system.descendants import Descendants

if TYPE_CHECKING:
    from trialrun.core.report import Run

PASSED, FAILED, BAD_USAGE, UNDECIDED, INTERRUPTED = 0, 1, 2, 3, 130
FOR_VERDICT = {"pass": PASSED, "fail": FAILED, "not_run": UNDECIDED}

THREAD_GRACE_S = 1.0
CLEAN_UP_GRACE_S = 10.0

descendants = Descendants()


def code_of(run: "Run") -> int:
    if run.interrupted:
        return INTERRUPTED
    errors = (trial.error for report in run.reports for trial in report.outcomes if trial.error)
    if any(error.kind == "timeout" for error in errors):
        # The child that a hung agent waits for would keep our output open, and so hang a CI job.
        descendants.doom()
    return FOR_VERDICT[run.verdict]


class Command(click.Command):
    """Its function returns the exit code.

    Exceptions stop here, since click would take users' `Exit(0)` for success and a broken pipe of
    theirs for 1.
    """

    def invoke(self, ctx: click.Context) -> int:
        descendants.begin()
        try:
            with _no_silent_exit(), _sigterm_as_ctrl_c():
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


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    """Also while suites load and reports are written, so that no child or draft is left."""
    own_process = os.getpid()

    def interrupt(number: int, frame: object) -> None:
        if os.getpid() != own_process:
            from trialrun.system.event_loop import die_of

            die_of(number)
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL if previous is None else previous)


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
    from trialrun.engine.store.run_format import StoreError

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
    if code == INTERRUPTED:
        for number in (signal.SIGINT, signal.SIGTERM):
            # Not SIG_IGN, which the children of exit handlers would inherit.
            signal.signal(number, lambda number, frame: None)
        descendants.doom()
        # Now as well as last, since an exit handler may wait for one.
        descendants.end()
    if threading.active_count() > 1:
        # Python runs exit handlers, latest first, only once it has waited for every thread.
        threads_ended = threading.Event()
        atexit.register(threads_ended.set)
        threading.Thread(target=_clean_up_instead, args=(threads_ended, code), daemon=True).start()
        deadline = threading.Timer(CLEAN_UP_GRACE_S, _leave_now, (code,))
        deadline.daemon = True
        deadline.start()
    sys.exit(code)


def _clean_up_instead(threads_ended: threading.Event, code: int) -> None:
    if not threads_ended.wait(THREAD_GRACE_S):
        with suppress(BaseException):
            atexit._run_exitfuncs()
        os._exit(code)


def _leave_now(code: int) -> NoReturn:
    with suppress(BaseException):
        descendants.end_for_good()
    os._exit(code)
