"""Starts a child process. However its use ends, neither it nor its children are left running."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

from trialrun.system import child_watchdog
from trialrun.system.process_tree import kill_trees, own_children, signal_group

STDIN, STDOUT, STDERR = 0, 1, 2

_REAP_SECONDS = 1.0


class Child(asyncio.SubprocessProtocol):
    """A subclass takes the output. `drained` is set once no more of it can come."""

    def __init__(self) -> None:
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()
        self._open_pipes = {STDOUT, STDERR}

    @asynccontextmanager
    async def started(
        self, argv: Sequence[str], *, cwd: str | None, env: Mapping[str, str]
    ) -> AsyncIterator[asyncio.SubprocessTransport]:
        """May raise `OSError`."""
        child_watchdog.start()
        loop = asyncio.get_running_loop()
        starting = loop.create_task(
            loop.subprocess_exec(lambda: self, *argv, cwd=cwd, env=env, start_new_session=True)
        )
        try:
            # If this were cancelled, asyncio would end the child and miss its children.
            transport, _ = await asyncio.shield(starting)
            child_watchdog.watch(transport.get_pid())
            yield transport
        finally:
            if not starting.done():
                await asyncio.wait([starting])
            if not starting.cancelled() and starting.exception() is None:
                await self._end(starting.result()[0])

    async def _end(self, transport: asyncio.SubprocessTransport) -> None:
        pid, running = transport.get_pid(), transport.get_returncode() is None
        try:
            if running:
                kill_trees(lambda: own_children(pid))
            signal_group(pid, force=True)
            child_watchdog.forget(pid)
            if running:
                await wait_for(self.exited, _REAP_SECONDS)
        finally:
            transport.close()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open_pipes.discard(fd)
        if not self._open_pipes:
            self.drained.set()

    def process_exited(self) -> None:
        self.exited.set()


def stdin_of(transport: asyncio.SubprocessTransport) -> asyncio.WriteTransport:
    pipe = transport.get_pipe_transport(STDIN)
    assert isinstance(pipe, asyncio.WriteTransport)
    return pipe


async def wait_for(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
