"""Ends the processes that the code under test started, after an interruption or a timeout.

Only the command line may do this: in a library's process, other children are not ours.
"""

import atexit
import os
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from trialrun.system.process_tree import kill_trees, own_children, trees_of

if TYPE_CHECKING:
    from psutil import Process

TERM_GRACE_S = 1.0

_STARTS = frozenset({"subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn", "os.system"})


class Descendants:
    def __init__(self) -> None:
        self._owner: int | None = None
        self._inherited: list[Process] = []
        self._doomed = False

    def begin(self) -> None:
        """Call before any of the user's code runs, so that its exit handlers come before ours."""
        if self._owner is None:
            self._owner = os.getpid()
            # A shell can hand us children of its own, as with `> >(tee log)` or `exec`.
            self._inherited = own_children() if _may_have_children() else []
            atexit.register(self.end_for_good)

    def doom(self) -> None:
        """Until this is called, none is touched."""
        self._doomed = self._owner == os.getpid()

    def end(self) -> None:
        """Ask them to stop, and kill those that do not."""
        if not self._doomed:
            return
        import psutil

        found = trees_of(self._roots())
        for process in found:
            with suppress(psutil.Error):
                process.terminate()
        deadline = time.monotonic() + TERM_GRACE_S
        while any(map(_is_alive, found)) and time.monotonic() < deadline:
            time.sleep(0.01)
        kill_trees(lambda: [*found, *self._roots()])

    def end_for_good(self) -> None:
        """A thread that an agent left behind may answer a child's death by starting another."""
        if self._doomed:
            sys.addaudithook(_refuse_to_start)
            self.end()

    def _roots(self) -> "list[Process]":
        started = (child for child in own_children() if child not in self._inherited)
        return [child for child in started if not _cleans_up_after_us(child)]


def _may_have_children() -> bool:
    """Without psutil where that is possible, since every command asks."""
    if sys.platform == "win32":
        return False
    if hasattr(os, "waitid"):
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False
    return True


def _cleans_up_after_us(process: "Process") -> bool:
    """Python's own helper frees shared memory when we are gone, and then exits."""
    import psutil

    with suppress(psutil.Error):
        return any("multiprocessing.resource_tracker" in word for word in process.cmdline())
    return False


def _is_alive(process: "Process") -> bool:
    import psutil

    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _refuse_to_start(event: str, _: object) -> None:
    if event in _STARTS:
        raise SystemExit
