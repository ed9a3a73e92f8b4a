"""The processes of an agent that runs as a service. Each serves one trial at a time."""

import asyncio
import os
import socket
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from trialrun.agents import command_line
from trialrun.agents.command_line import Command
from trialrun.core.agent import Session
from trialrun.core.errors import ConfigError, MissingEvidence
from trialrun.core.http import HttpRequest
from trialrun.core.score import require_amount
from trialrun.core.values.templates import Scope, names_in
from trialrun.core.values.text import shorten, without_secrets
from trialrun.providers.endpoint.endpoint_format import fill_url
from trialrun.replay.context import UNWATCHED, linked
from trialrun.system.child_process import Child, wait_for
from trialrun.system.process_tree import signal_group

_READY_SECONDS = 60.0
_STOP_SECONDS = 2.0
_POLL_SECONDS = 0.02
_BYTES_KEPT = 2**16
_SHOWN = 2000


class Instance(Child):
    def __init__(self) -> None:
        super().__init__()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port: int = free.getsockname()[1]
        self._output = bytearray()
        self._stack = AsyncExitStack()
        self._process: asyncio.SubprocessTransport | None = None

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        self._output += data
        del self._output[:-_BYTES_KEPT]

    async def start(self, argv: list[str], cwd: str | None, env: dict[str, str]) -> None:
        self._process = await self._stack.enter_async_context(self.started(argv, cwd=cwd, env=env))

    async def stop(self, *, gently: bool) -> None:
        try:
            if gently and self._process and not self.exited.is_set():
                signal_group(self._process.get_pid(), force=False)
                await wait_for(self.exited, _STOP_SECONDS)
        finally:
            await self._stack.aclose()

    async def explain_end(self) -> str:
        """A paragraph on its death, or nothing if it lives."""
        if not (self._process and await wait_for(self.exited, 0.5)):
            return ""
        await wait_for(self.drained, 0.5)
        return f"The service ended with exit code {self._process.get_returncode()}. {self.output()}"

    def output(self) -> str:
        text = without_secrets(self._output.decode(errors="replace")).strip()
        return f"Its last output:\n{text[-_SHOWN:]}" if text else "It printed nothing."


@dataclass
class Service:
    """An instance is started when a trial first needs it. `ready` must then answer with 2xx."""

    command: Command
    url: str
    ready: str | None
    instances: int
    cwd: str | None
    timeout: float | None
    _idle: list[Instance] = field(default_factory=list)
    _turns: asyncio.Semaphore | None = None
    # Why it cannot start, which no later trial need wait to learn.
    _broken: str | None = None
    _has_started: bool = False

    def __post_init__(self) -> None:
        require_amount(self.instances, "instances", whole=True, least=1)
        if "port" not in names_in(self.url):
            raise ConfigError(
                "the url does not name {{port}}, so it would not reach the service that was "
                "started. Write it as in http://127.0.0.1:{{port}}/chat."
            )
        if names_in(self.ready) - {"port"}:
            raise ConfigError("ready can name only {{port}}. Write the rest out.")

    @asynccontextmanager
    async def reserved(self) -> AsyncIterator[None]:
        self._turns = self._turns or asyncio.Semaphore(self.instances)
        async with self._turns:
            yield

    @asynccontextmanager
    async def instance(self, session: Session) -> AsyncIterator[Instance]:
        """One that failed its trial may still be at work on it, so it serves no other."""
        while self._idle and self._idle[-1].exited.is_set():
            await self._idle.pop().stop(gently=False)
        instance, is_new = (self._idle.pop(), False) if self._idle else (Instance(), True)
        try:
            variables = session.child_environment(instance)
            if is_new:
                with session.starting(), linked(UNWATCHED):
                    await self._start(instance, session, {**os.environ, **variables})
            yield instance
        except BaseException:
            await instance.stop(gently=False)
            raise
        self._idle.append(instance)

    async def close(self) -> None:
        idle, self._idle, self._turns = self._idle, [], None
        self._broken, self._has_started = None, False
        await asyncio.gather(*(instance.stop(gently=True) for instance in idle))

    async def _start(self, instance: Instance, session: Session, env: dict[str, str]) -> None:
        if self._broken:
            raise MissingEvidence(self._broken, "agent")
        scope = Scope({"port": instance.port}, session.scope.env)
        argv, values = command_line.build(self.command, scope)
        env = {"PYTHONUNBUFFERED": "1"} | env | values | {"PORT": str(instance.port)}
        try:
            await instance.start(argv, self.cwd, env)
            cause = await self._await_ready(instance, session, scope)
        except OSError as error:
            cause = f"could not start: {error.strerror}. Check its path and its permissions."
        if cause:
            message = f"the service '{shorten(argv[0])}' {cause}"
            self._broken = None if self._has_started else message
            raise MissingEvidence(message, "agent")
        self._has_started = True

    async def _await_ready(self, instance: Instance, session: Session, scope: Scope) -> str | None:
        """Why it never was."""
        limit, ready = self.timeout or _READY_SECONDS, self.ready and fill_url(self.ready, scope)
        host = urlsplit(ready or self.url).hostname or ""
        ends, last = time.monotonic() + limit, f"nothing listens on port {instance.port}"
        while time.monotonic() < ends:
            if instance.exited.is_set():
                return f"ended before it was ready. {await instance.explain_end()}"
            with suppress(OSError):
                async with asyncio.timeout(ends - time.monotonic()):
                    if not ready:
                        place = "127.0.0.1" if "{" in host else host
                        (await asyncio.open_connection(place, instance.port))[1].close()
                        return None
                    status = (await session.http(HttpRequest("GET", ready))).status
                    if 200 <= status < 300:
                        return None
                    last = f"{ready} answers HTTP {status}"
            await asyncio.sleep(_POLL_SECONDS)
        return (
            f"was not ready within {limit:g} s: {last}. If it needs longer, raise "
            f"defaults.timeoutMs. {instance.output()}"
        )
