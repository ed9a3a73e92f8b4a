"""Ends a process together with all that it started."""

import os
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process

_MOST_SEARCHES = 10


def own_children(*pids: int) -> "list[Process]":
    """This process's children, or those of them that have these ids, which may be reused."""
    import psutil

    with suppress(psutil.Error):
        return [child for child in psutil.Process().children() if not pids or child.pid in pids]
    return []


def trees_of(roots: "Iterable[Process]") -> "set[Process]":
    """With those that have left the process group, and on Windows, which has none."""
    import psutil

    found = set(roots)
    for root in list(found):
        with suppress(psutil.Error):
            found.update(root.children(recursive=True))
    return found


def kill_trees(find_roots: "Callable[[], Iterable[Process]]") -> None:
    """Each is stopped first. Otherwise it could start a child that its death would hide."""
    import psutil

    stopped: set[Process] = set()
    for _ in range(_MOST_SEARCHES):
        if not (fresh := trees_of(find_roots()) - stopped):
            break
        for process in fresh:
            with suppress(psutil.Error):
                process.suspend()
        stopped |= fresh
    for process in stopped:
        with suppress(psutil.Error):
            process.kill()


def signal_group(leader: int, *, force: bool) -> None:
    """Reaches the group's orphans too, which are in no tree."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL if force else signal.SIGTERM)
