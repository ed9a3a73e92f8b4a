"""Ends our children's process groups if we die with no chance to, as after `kill -9`.

A small shell reads their ids from a pipe, which the system closes when this process is gone.
Where there is no such shell, as on Windows, nothing is watched.
"""

import os
import subprocess
import sys
import threading
from contextlib import suppress

# It runs in the background of a shell that exits, so that it is no child for anyone to wait for.
_SCRIPT = """
exec 3<&0
(
  groups=' '
  while read -r change id; do
    case "$change$groups" in
      +*) groups="$groups$id " ;;
      -*" $id "*) groups="${groups%% $id *} ${groups#* $id }" ;;
    esac
  done
  for id in $groups; do kill -s KILL -- "-$id"; done
) <&3 &
"""

_lock = threading.Lock()
_pipe: int | None = None


def start() -> None:
    """Call before starting a child. One watchdog serves the whole process."""
    global _pipe
    with _lock:
        if _pipe is not None or sys.platform == "win32":
            return
        reader, _pipe = os.pipe()
        with suppress(OSError):
            subprocess.run(
                ["/bin/sh", "-c", _SCRIPT, "trialrun-watchdog"],
                stdin=reader,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={},
                start_new_session=True,
                check=False,
            )
        os.close(reader)


def watch(group: int) -> None:
    _tell(b"+ %d\n" % group)


def forget(group: int) -> None:
    """Call once the group has ended, since its id may come to be another's."""
    _tell(b"- %d\n" % group)


def _tell(line: bytes) -> None:
    if _pipe is not None:
        with suppress(OSError):
            os.write(_pipe, line)


def _leave_to_parent() -> None:
    """A fork that kept the pipe open would hide its parent's death."""
    global _lock, _pipe
    if _pipe is not None:
        os.close(_pipe)
    _lock, _pipe = threading.Lock(), None


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_leave_to_parent)
