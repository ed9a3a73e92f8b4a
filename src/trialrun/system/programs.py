"""Runs a program to its end, and keeps its output. One that prints without end is ended."""

import asyncio
from collections.abc import Mapping, Sequence

from trialrun.core.values.reply_limits import MAX_REPLY_BYTES, over_limit
from trialrun.system.child_process import STDERR, STDOUT, Child, stdin_of, wait_for

# How long to wait for the last output of a process that has exited.
_DRAIN_SECONDS = 1.0
# Of the end of standard error, and of the start of an output that is over the limit.
_BYTES_KEPT = 2**20


class Process(Child):
    """`stdout` and `stderr` hold what came so far, also after a timeout."""

    def __init__(self) -> None:
        super().__init__()
        self.stdout = bytearray()
        self.stderr = bytearray()
        # Says which output was over the limit, if one was.
        self.overflow: str | None = None
        self._sizes = {STDOUT: 0, STDERR: 0}
        self._over = asyncio.Event()

    async def run(
        self, argv: Sequence[str], stdin: bytes, *, cwd: str | None, env: Mapping[str, str]
    ) -> int | None:
        """The exit code, or `None` if it was ended for printing too much. May raise `OSError`."""
        async with self.started(argv, cwd=cwd, env=env) as transport:
            pipe = stdin_of(transport)
            pipe.write(stdin)
            pipe.write_eof()
            await self._over.wait()
            # A child that it left behind may hold the pipes open for ever.
            await wait_for(self.drained, _DRAIN_SECONDS)
            return None if self.overflow else transport.get_returncode()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if self.overflow:
            return
        self._sizes[fd] += len(data)
        if fd == STDERR:
            self.stderr += data
            del self.stderr[:-_BYTES_KEPT]
        else:
            self.stdout += data
        if self._sizes[fd] > MAX_REPLY_BYTES:
            self.overflow = over_limit("standard error" if fd == STDERR else "standard output")
            del self.stdout[_BYTES_KEPT:]
            self._over.set()
            self.drained.set()

    def process_exited(self) -> None:
        super().process_exited()
        self._over.set()
