"""Ends the processes that the code under test started, after an interruption or a timeout.

Only the command line may do this: in a library's process, other children are not ours.
"""

import atexit
import os
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process

TERM_GRACE_S = 1.0

_MOST_SEARCHES = 10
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
            self._inherited = _children() if _may_have_children() else []
            atexit.register(self.end_for_good)

    def doom(self) -> None:
        """Until this is called, none is touched."""
        self._doomed = self._owner == os.getpid()

    def end(self) -> None:
        """Ask them to stop, and kill those that do not."""
        if not self._doomed:
            return
        import psutil

        found = self._find()
        for process in found:
            with suppress(psutil.Error):
                process.terminate()
        deadline = time.monotonic() + TERM_GRACE_S
        while any(map(_is_alive, found)) and time.monotonic() < deadline:
            time.sleep(0.01)
        self._kill(found)

    def _kill(self, found: "list[Process]") -> None:
        """Each is stopped first. Otherwise it could start a child that its death would hide."""
        import psutil

        stopped: set[Process] = set()
        for _ in range(_MOST_SEARCHES):
            if not (fresh := {*found, *self._find()} - stopped):
                break
            for process in fresh:
                with suppress(psutil.Error):
                    process.suspend()
            stopped |= fresh
        for process in stopped:
            with suppress(psutil.Error):
                process.kill()

    def end_for_good(self) -> None:
        """A thread that an agent left behind may answer a child's death by starting another."""
        if self._doomed:
            sys.addaudithook(_refuse_to_start)
            self.end()

    def _find(self) -> "list[Process]":
        import psutil

        found = []
        for child in _children():
            if child not in self._inherited and not _cleans_up_after_us(child):
                found.append(child)
                with suppress(psutil.Error):
                    found += child.children(recursive=True)
        return found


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


def _children() -> "list[Process]":
    import psutil

    with suppress(psutil.Error):
        return list(psutil.Process().children())
    return []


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
