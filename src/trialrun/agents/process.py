"""Runs a child process. However the wait ends, neither it nor its children are left running."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

MAX_OUTPUT_BYTES = 64 * 2**20

# How long to wait for the last output of a process that has exited.
_DRAIN_SECONDS = 1.0


class Process(asyncio.SubprocessProtocol):
    """`stdout` and `stderr` hold what came so far, also after a timeout."""

    def __init__(self) -> None:
        self.stdout = bytearray()
        self.stderr = bytearray()
        self.overflowed = False
        self._exited = asyncio.Event()
        self._drained = asyncio.Event()
        self._open_pipes = {1, 2}

    async def run(
        self, argv: Sequence[str], stdin: bytes, *, cwd: str | None, env: Mapping[str, str]
    ) -> int | None:
        """The exit code, or `None` if it was ended for printing too much. May raise `OSError`."""
        transport, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: self,
            *argv,
            stdin=subprocess.PIPE,
            cwd=cwd,
            env=env,
            start_new_session=True,
        )
        try:
            pipe = transport.get_pipe_transport(0)
            assert isinstance(pipe, asyncio.WriteTransport)
            pipe.write(stdin)
            pipe.write_eof()
            await self._exited.wait()
            # A child that it left behind may hold the pipes open for ever.
            with suppress(TimeoutError):
                async with asyncio.timeout(0 if self.overflowed else _DRAIN_SECONDS):
                    await self._drained.wait()
            return None if self.overflowed else transport.get_returncode()
        finally:
            running = transport.get_returncode() is None
            _end_tree(transport.get_pid(), search=running)
            if running:
                self._exited.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._exited.wait(), _DRAIN_SECONDS)
            transport.close()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 2:
            self.stderr += data
            del self.stderr[: -MAX_OUTPUT_BYTES // 64]
        elif not self.overflowed:
            self.stdout += data
            if len(self.stdout) > MAX_OUTPUT_BYTES:
                self.overflowed = True
                self._exited.set()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open_pipes.discard(fd)
        if not self._open_pipes:
            self._drained.set()

    def process_exited(self) -> None:
        self._exited.set()


def _end_tree(pid: int, *, search: bool) -> None:
    """End the process group. With `search`, also the descendants that have left it."""
    if search:
        import psutil

        family = []
        with suppress(psutil.Error):
            leader = psutil.Process(pid)
            if leader.ppid() == os.getpid():
                family = [leader, *leader.children(recursive=True)]
        for process in family:
            with suppress(psutil.Error):
                process.kill()
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
