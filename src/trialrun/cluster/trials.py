"""A trial process, from inside. Nothing leaves it with a worker's secret or a worker's path."""

import asyncio
import atexit
import io
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from contextvars import ContextVar
from typing import NoReturn, TypeVar

from trialrun.cluster.loading import load_plans
from trialrun.cluster.messages import Call, Order, Reply
from trialrun.cluster.process import GRACE_SECONDS, MARK
from trialrun.core.errors import ConfigError, describe_exception
from trialrun.core.values import jsondata
from trialrun.core.values.secrets import Secrets
from trialrun.engine.planning.plan import Job, Plan
from trialrun.engine.trial.executor import Execute, LocalExecutor
from trialrun.replay.context import REPLAYING
from trialrun.suite.running import secrets_in_plans
from trialrun.system.event_loop import run_blocking
from trialrun.system.transport import Transport

T = TypeVar("T")

_current_call: ContextVar[int | None] = ContextVar("current_call", default=None)
_exit = os._exit


class _Pipes:
    """Takes standard input and output away from the agent, which prints to standard error."""

    def __init__(self, root: str) -> None:
        self.secrets = Secrets(os.environ)
        self._folder = root
        self._root = jsondata.encode_exact(root)[1:-1]
        self._input, self._output = os.dup(0), os.dup(1)
        self._lock = threading.Lock()
        self._is_serving = False
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        nowhere = os.open(os.devnull, os.O_RDWR)
        os.dup2(nowhere, 0)
        os.dup2(2 if sys.stderr else nowhere, 1)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        if sys.platform != "win32":
            # A fork that kept the pipe open would hide this process's death.
            os.register_at_fork(after_in_child=lambda: os.dup2(nowhere, self._output, False))
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        with open(self._input, "rb", buffering=2**16) as pipe:
            for line in pipe:
                self._lines.put(line)
        self._lines.put(b"")
        # The parent may be dead, and so unable to end an agent that hangs.
        time.sleep(GRACE_SECONDS if self._is_serving else 0)
        _exit(0)

    def next_line(self) -> bytes:
        """The caller's next message, which is empty once the run is over."""
        return self._lines.get()

    def forward(self, deliver: Callable[[bytes], object]) -> None:
        def forward_all() -> None:
            while line := self.next_line():
                deliver(line)
            deliver(b"")

        self._is_serving = True
        threading.Thread(target=forward_all, daemon=True).start()

    def send(self, reply: Reply) -> None:
        if (done := reply.executed) is not None:
            # A recording has had the suite's patterns applied, where they cannot break it.
            done.outcome = self._redacted(done.outcome)
            done.transcript = self._redacted(done.transcript)
            # Of a worker's own disk, the caller could check nothing later.
            found = (done.imported or {}).items()
            done.imported = {
                path: digest for path, digest in found if path.startswith(self._folder)
            }
        text = self.secrets.redact_json(jsondata.encode_exact(reply), by_pattern=False)
        data = memoryview(MARK + text.replace(self._root, b"") + b"\n")
        with self._lock, suppress(OSError):
            while data:
                data = data[os.write(self._output, data) :]

    def _redacted(self, value: T) -> T:
        redacted = self.secrets.redact_json(exact := jsondata.encode_exact(value))
        return value if redacted is exact else jsondata.decode_exact(redacted, type(value))


class _Server:
    def __init__(self, pipes: _Pipes, plans: dict[int, Plan]) -> None:
        self._pipes, self._plans = pipes, plans
        self._running: set[asyncio.Task[None]] = set()

    async def serve(self, stop: asyncio.Event) -> None:
        # Only the caller decides that a run is interrupted.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        lines: asyncio.Queue[bytes] = asyncio.Queue()
        loop, transport = asyncio.get_running_loop(), Transport()
        self._pipes.forward(lambda line: loop.call_soon_threadsafe(lines.put_nowait, line))

        async def next_call() -> Call | None:
            return jsondata.decode_exact(line, Call) if (line := await lines.get()) else None

        executor = LocalExecutor(transport, self._pipes.secrets, watches_imports=True)
        call = await next_call()
        while call is not None:
            plan = self._plans[suite := call.suite]
            places = {planned.case.name: at for at, planned in enumerate(plan.cases)}
            async with AsyncExitStack() as stack:
                execute = await stack.enter_async_context(executor.open(plan))
                stack.push_async_callback(self._cancel_all)
                while call is not None and call.suite == suite:
                    job = plan.job(places[call.case], call.variant, call.repeat, call.extra)
                    self._running.add(task := loop.create_task(self._run(execute, call.id, job)))
                    task.add_done_callback(self._running.discard)
                    call = await next_call()
        if any(plan.mode == "replay" for plan in self._plans.values()):
            # A thread that an agent left behind may yet call a wrapped tool.
            os.environ[REPLAYING] = "1"
        await transport.close()

    async def _run(self, execute: Execute, call: int, job: Job) -> None:
        _current_call.set(call)
        try:
            self._pipes.send(Reply(id=call, executed=await execute(job)))
        except GeneratorExit:
            raise
        except BaseException as error:
            # Also when it is cancelled, as an agent can do: the caller must not wait for ever.
            self._pipes.send(Reply(id=call, problems=[describe_exception(error)]))

    async def _cancel_all(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)


def _name_who_exits(pipes: _Pipes) -> None:
    own_process = os.getpid()

    def exit_and_tell(status: int) -> NoReturn:
        if os.getpid() == own_process and (call := _current_call.get()) is not None:
            pipes.send(Reply(id=call, exits=True))
        _exit(status)

    os._exit = exit_and_tell


def _load(pipes: _Pipes, order: Order, root: str) -> dict[int, Plan] | None:
    try:
        plans = load_plans(order, root)
        pipes.secrets = secrets_in_plans(list(plans.values()))
    except BaseException as error:
        found = error.problems if isinstance(error, ConfigError) else [describe_exception(error)]
        # The suite's code may have set variables since.
        pipes.secrets = Secrets(os.environ)
        pipes.send(Reply(problems=[str(problem) for problem in found]))
        return None
    pipes.send(Reply())
    return plans


def main() -> NoReturn:
    root = sys.argv.pop()
    pipes = _Pipes(root)
    line = pipes.next_line()
    if line and (plans := _load(pipes, jsondata.decode_exact(line, Order), root)) is not None:
        _name_who_exits(pipes)
        run_blocking(_Server(pipes, plans).serve)
    # Python's own exit would first wait for any thread that an agent left behind.
    with suppress(BaseException):
        atexit._run_exitfuncs()
    _exit(0)


if __name__ == "__main__":
    main()
