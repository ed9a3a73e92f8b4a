"""MCP over a child's standard streams, one message a line.

The SDK's own transport reads a line of any length, drops one that it cannot parse while the call
waits, and leaves the children of a server that exits politely.
"""

import asyncio
import shutil
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from trialrun.core.values import jsondata
from trialrun.core.values.reply_limits import MAX_REPLY_BYTES, TooDeep, over_limit, parse_reply
from trialrun.providers.mcp.server import McpServer
from trialrun.system.child_process import STDERR, Child, stdin_of, wait_for
from trialrun.system.process_tree import signal_group

# How long a server has to exit once its input is closed, and again after SIGTERM.
EXIT_SECONDS = 2.0

_DRAIN_SECONDS = 0.2
_STDERR_BYTES_KEPT = 64 * 1024
_STDERR_CHARACTERS_SHOWN = 600


class StdioServer(Child):
    """`on_end` is called when no more can be read. If that was our choice, `fault` says why."""

    def __init__(self, server: McpServer, on_end: Callable[[], None]) -> None:
        super().__init__()
        self.fault: str | None = None
        self._server, self._on_end = server, on_end
        self._line = bytearray()
        self._bytes_since_message = 0
        self._stderr = bytearray()
        self._stderr_was_cut = False
        self._ended = asyncio.Event()
        self._arrivals, self._inbox = anyio.create_memory_object_stream[Any](float("inf"))

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[tuple[Any, Any]]:
        """What the SDK's client takes as a transport."""
        outbox, departures = anyio.create_memory_object_stream[SessionMessage]()
        program, *arguments = self._server.argv
        env = get_default_environment() | dict(self._server.env)
        if sys.platform == "win32":
            env = {name.upper(): value for name, value in env.items()}
            # Windows would not find `npx.cmd` by the name `npx`.
            program = shutil.which(program, path=env.get("PATH")) or program
        with self._arrivals, self._inbox, outbox, departures:
            async with self.started([program, *arguments], cwd=self._server.cwd, env=env) as child:
                try:
                    async with anyio.create_task_group() as tasks:
                        tasks.start_soon(_write_all, departures, stdin_of(child))
                        tasks.start_soon(self._notice_end)
                        yield self._inbox, outbox
                        tasks.cancel_scope.cancel()
                finally:
                    with anyio.CancelScope(shield=True):
                        await self._ask_to_exit(child)

    async def _ask_to_exit(self, child: asyncio.SubprocessTransport) -> None:
        stdin_of(child).close()
        if not self.fault and not await wait_for(self.exited, EXIT_SECONDS):
            signal_group(child.get_pid(), force=False)
            await wait_for(self.exited, EXIT_SECONDS)

    async def _notice_end(self) -> None:
        await self._ended.wait()
        if not self.fault:
            # Its last words may be on their way, or a child of its own may hold the pipes open.
            await wait_for(self.drained, _DRAIN_SECONDS)
        self._arrivals.close()
        self._on_end()

    def last_lines(self) -> str:
        """Of standard error. Whole lines only, since half a secret could no longer be hidden."""
        lines = self._stderr.decode(errors="replace").rstrip().splitlines()[self._stderr_was_cut :]
        kept = lines[-1:]
        for line in reversed(lines[:-1]):
            if len(line) + sum(map(len, kept)) > _STDERR_CHARACTERS_SHOWN:
                break
            kept.insert(0, line)
        return "\n".join(kept)

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == STDERR:
            self._stderr += data
            self._stderr_was_cut |= len(self._stderr) > _STDERR_BYTES_KEPT
            del self._stderr[:-_STDERR_BYTES_KEPT]
        elif not self.fault:
            self._read(data)

    def _read(self, data: bytes) -> None:
        self._bytes_since_message += len(data)
        if self._bytes_since_message > MAX_REPLY_BYTES:
            self._give_up(over_limit("the server's reply"))
            return
        more, newline, rest = data.rpartition(b"\n")
        if newline:
            lines, self._line = self._line + more, bytearray()
            # Servers print other things here too, which are no messages.
            for line in lines.split(b"\n") if b"jsonrpc" in lines else ():
                self._deliver(line.decode(errors="replace"))
        self._line += rest

    def _deliver(self, line: str) -> None:
        try:
            message = jsonrpc_message_adapter.validate_python(parse_reply(line), by_name=False)
        except TooDeep as error:
            self._give_up(f"the server's reply cannot be read: {error}")
        except ValueError:
            pass
        else:
            self._bytes_since_message = 0
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                self._arrivals.send_nowait(SessionMessage(message))

    def _give_up(self, fault: str) -> None:
        self.fault, self._line = fault, bytearray()
        self._ended.set()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        super().pipe_connection_lost(fd, exc)
        if fd != STDERR:
            self._ended.set()

    def process_exited(self) -> None:
        super().process_exited()
        self._ended.set()


async def _write_all(
    departures: AsyncIterator[SessionMessage], stdin: asyncio.WriteTransport
) -> None:
    async for sent in departures:
        fields = sent.message.model_dump(mode="json", by_alias=True, exclude_unset=True)
        if not stdin.is_closing():
            stdin.write(jsondata.encode(fields) + b"\n")
