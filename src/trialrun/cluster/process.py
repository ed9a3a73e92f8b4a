"""A trial process, from outside. It and its children end with the run, or with their parent."""

import asyncio
import queue
import subprocess
import sys
import threading
from contextlib import suppress

from trialrun.cluster.links import Output
from trialrun.system import child_watchdog
from trialrun.system.child_process import wait_for
from trialrun.system.process_tree import kill_trees, own_children, signal_group, trees_of

# Starts each of its messages, since Python's start-up may print too.
MARK = b"\x1e"
# For fixtures and exit handlers to clean up.
GRACE_SECONDS = 5.0

_POLL_SECONDS = 2.0


class TrialProcess:
    """`root` holds the copy of the caller's files, or is empty to use them in place.

    Threads serve the pipes, since a Dask worker's loop cannot on Windows. May raise `OSError`.
    """

    def __init__(self, root: str) -> None:
        self._loop = asyncio.get_running_loop()
        self._lines: list[bytes] = []
        self._has_news, self._ended = asyncio.Event(), asyncio.Event()
        self._input: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        child_watchdog.start()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "trialrun.cluster.trials", root],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        child_watchdog.watch(self._process.pid)
        for serve in (self._write, self._read):
            threading.Thread(target=serve, daemon=True).start()

    def send(self, lines: bytes) -> None:
        self._input.put(lines)

    async def receive(self, linger: float = 0.0) -> Output:
        """`linger` lets trials that finish together travel together."""
        if await wait_for(self._has_news, _POLL_SECONDS) and linger:
            await asyncio.sleep(linger)
        lines, self._lines = self._lines, []
        if self._ended.is_set():
            return Output(lines, self._process.returncode)
        self._has_news.clear()
        return Output(lines, None)

    async def end(self) -> None:
        # Now, since those in sessions of their own cannot be found once it has gone.
        tree = trees_of(own_children(self._process.pid))
        self._input.put(None)
        try:
            await wait_for(self._ended, GRACE_SECONDS)
        finally:
            kill_trees(lambda: tree)
        await wait_for(self._ended, 1.0)

    def _write(self) -> None:
        assert self._process.stdin is not None
        with suppress(OSError), self._process.stdin as pipe:
            while (lines := self._input.get()) is not None:
                pipe.write(lines)
                pipe.flush()

    def _read(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as pipe:
            for line in pipe:
                _, mark, message = line.partition(MARK)
                if mark and message.endswith(b"\n"):
                    self._tell(message)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(GRACE_SECONDS)
        self._process.kill()
        signal_group(self._process.pid, force=True)
        child_watchdog.forget(self._process.pid)
        self._process.wait()
        self._input.put(None)
        self._tell(None)

    def _tell(self, line: bytes | None) -> None:
        with suppress(RuntimeError):  # The loop has closed, and nobody listens.
            self._loop.call_soon_threadsafe(self._note, line)

    def _note(self, line: bytes | None) -> None:
        if line is None:
            self._ended.set()
        else:
            self._lines.append(line)
        self._has_news.set()
