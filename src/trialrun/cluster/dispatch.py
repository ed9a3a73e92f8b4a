"""Spreads waiting trials over workers. Each gets one result, whichever workers come and go."""

import asyncio
import itertools
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from functools import partial

import msgspec

from trialrun.cluster.links import Fleet, Link, Lost
from trialrun.cluster.messages import Call, Reply
from trialrun.cluster.pending import PendingTrial, describe_exit, judge_death
from trialrun.core.errors import ConfigError, Problem, describe_exception
from trialrun.core.values import jsondata
from trialrun.engine.planning.plan import Job, Plan
from trialrun.engine.trial.executor import ExecutedTrial
from trialrun.measures.grouping import grouped

# How long a cluster may have no worker: at the start, and once the run is under way.
FIRST_WORKER_SECONDS = 10.0
NEXT_WORKER_SECONDS = 30.0

_POLL_SECONDS = 0.5
# How often in a row a worker may be lost, or its process die, with no trial to show for it.
_MAX_FRUITLESS_STARTS = 5


class _Worker:
    def __init__(self, name: str, link: Link) -> None:
        self.name, self.link = name, link
        self.is_ready = False
        self.pending_trials: dict[int, PendingTrial] = {}
        self.batch: list[bytes] = []
        self.has_batch = asyncio.Event()
        self.is_reserved = False

    def assign(self, pending: PendingTrial) -> None:
        job, case = pending.job, pending.job.planned.case
        call = Call(pending.id, pending.suite, case.name, job.variant.name, job.repeat, job.extra)
        self.pending_trials[pending.id], self.is_reserved = pending, pending.runs_alone
        self.batch.append(jsondata.encode_exact(call) + b"\n")
        self.has_batch.set()

    def give_up(self) -> list[PendingTrial]:
        pending_trials = list(self.pending_trials.values())
        self.is_ready, self.is_reserved, self.pending_trials, self.batch = False, False, {}, []
        return pending_trials

    async def send_batches(self) -> None:
        """Trials that come while one batch is on its way make up the next."""
        while True:
            await self.has_batch.wait()
            self.has_batch.clear()
            batch, self.batch = self.batch, []
            await self.link.send(b"".join(batch))


class Dispatcher:
    """`order` is the first line for each trial process. Call `start`, and at last `close`."""

    def __init__(self, fleet: Fleet, order: bytes, tell: Callable[[str], None]) -> None:
        self._fleet, self._order, self._tell = fleet, order, tell
        self._ids = itertools.count()
        self._workers: dict[str, _Worker] = {}
        self._serving: dict[str, asyncio.Task[None]] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._watching: asyncio.Task[None] | None = None
        self._refused: dict[str, list[Problem]] = {}
        self._fruitless: Counter[str] = Counter()
        self._waiting: deque[PendingTrial] = deque()
        self._waiting_alone: deque[PendingTrial] = deque()
        self._changed = asyncio.Event()
        self._has_begun = False
        # Why no more trials can run.
        self._failure: str | None = None

    async def start(self) -> None:
        """Waits until every worker that is there has loaded the suites. Raises `ConfigError`."""
        self._watching = asyncio.create_task(self._watch())
        while self._failure is None or self._refused:
            if all(worker.is_ready for worker in self._workers.values()) or self._failure:
                if self._refused:
                    raise ConfigError(_by_worker(self._refused))
                if self._workers:
                    self._has_begun = True
                    return
            await self._changed.wait()
            self._changed.clear()
        raise ConfigError(self._failure)

    async def execute(self, suite: int, plan: Plan, job: Job) -> ExecutedTrial:
        result: asyncio.Future[ExecutedTrial] = asyncio.get_running_loop().create_future()
        self._queue([PendingTrial(next(self._ids), suite, plan, job, result)])
        if result.done():
            # So that Ctrl-C is heard while a large run is given up.
            await asyncio.sleep(0)
        return await result

    async def close(self) -> None:
        tasks = [*self._serving.values(), *filter(None, [self._watching])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*self._closing, return_exceptions=True)

    def _queue(self, pending_trials: Iterable[PendingTrial]) -> None:
        for pending in pending_trials:
            if self._failure is not None:
                pending.abandon(self._failure)
            elif not pending.result.done():
                (self._waiting_alone if pending.runs_alone else self._waiting).append(pending)
        self._assign_waiting()

    def _assign_waiting(self) -> None:
        ready = [worker for worker in self._workers.values() if worker.is_ready]
        for worker in ready:
            if self._waiting_alone and not worker.pending_trials:
                worker.assign(self._waiting_alone.popleft())
        free = [worker for worker in ready if not (worker.is_reserved and worker.pending_trials)]
        while free and self._waiting:
            min(free, key=lambda worker: len(worker.pending_trials)).assign(self._waiting.popleft())

    async def _watch(self) -> None:
        try:
            reason = await self._poll_workers()
        except Lost:
            reason = "the cluster's scheduler no longer answers."
        except Exception as error:
            reason = f"the cluster failed: {describe_exception(error)}"
        self._failure = reason
        pending_trials = [*self._waiting, *self._waiting_alone]
        self._waiting.clear()
        self._waiting_alone.clear()
        for name, worker in self._workers.items():
            pending_trials += worker.give_up()
            self._serving[name].cancel()
        self._queue(pending_trials)
        self._changed.set()

    async def _poll_workers(self) -> str:
        """Takes on the workers that join. Returns why no more trials can run."""
        last_served = time.monotonic()
        while True:
            names = await self._fleet.workers()
            for name in self._workers.keys() - names:
                self._serving[name].cancel()
            for name in self._refused.keys() - names if self._has_begun else ():
                # It may come back at the same address, mended.
                del self._refused[name], self._fruitless[name]
            for name in names:
                if name not in self._workers and name not in self._refused:
                    self._workers[name] = worker = _Worker(name, self._fleet.link(name))
                    self._serving[name] = task = asyncio.create_task(self._serve(worker))
                    task.add_done_callback(partial(self._remove_worker, worker))
            patience = NEXT_WORKER_SECONDS if self._has_begun else FIRST_WORKER_SECONDS
            if self._workers:
                last_served = time.monotonic()
            elif not self._fleet.can_grow or time.monotonic() - last_served > patience:
                if self._has_begun:
                    return "the cluster has no worker left."
                return "the cluster has no worker. Start one with `dask worker ADDRESS`."
            await asyncio.sleep(_POLL_SECONDS)

    def _remove_worker(self, worker: _Worker, task: "asyncio.Task[None]") -> None:
        del self._workers[worker.name], self._serving[worker.name]
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, Lost):
            problems = error.problems if isinstance(error, ConfigError) else []
            self._refused[worker.name] = problems or [Problem(describe_exception(error))]
            if self._has_begun:
                self._tell(f"Worker {worker.name} is left out: {self._refused[worker.name][0]}")
        pending_trials = worker.give_up()
        for pending in pending_trials:
            pending.note_loss()
        self._queue(pending_trials)
        self._closing.add(closing := asyncio.create_task(worker.link.close()))
        closing.add_done_callback(self._closing.discard)
        self._changed.set()

    async def _serve(self, worker: _Worker) -> None:
        while True:
            self._fruitless[worker.name] += 1
            if self._fruitless[worker.name] > _MAX_FRUITLESS_STARTS:
                raise ConfigError("it was lost again and again. Look at its log.")
            await self._load(worker)
            worker.is_ready = True
            self._changed.set()
            self._assign_waiting()
            tasks = [asyncio.create_task(w) for w in (worker.send_batches(), self._collect(worker))]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    task.result()
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def _load(self, worker: _Worker) -> None:
        await worker.link.start()
        await worker.link.send(self._order)
        while True:
            lines, exit_code = await worker.link.receive()
            if lines and (problems := jsondata.decode_exact(lines[0], Reply).problems):
                raise ConfigError(map(Problem, problems))
            if lines:
                return
            if exit_code is not None:
                ending = f"its process {describe_exit(exit_code)} while it loaded the suite."
                if self._has_begun:
                    raise Lost(ending)
                raise ConfigError(f"{ending} Run without --cluster, or look at the worker's log.")

    async def _collect(self, worker: _Worker) -> None:
        """Takes a worker's replies until its trial process dies."""
        culprit, exit_code = None, None
        while exit_code is None:
            lines, exit_code = await worker.link.receive()
            for reply in map(_read, lines):
                if reply.id is None or (pending := worker.pending_trials.get(reply.id)) is None:
                    continue
                if reply.exits:
                    culprit = culprit or pending
                    continue
                del worker.pending_trials[reply.id]
                self._fruitless[worker.name] = 0
                if reply.executed is not None:
                    pending.finish(reply.executed)
                else:
                    pending.abandon(f"worker {worker.name} could not run it: {reply.problems[0]}")
            if exit_code is None:
                self._assign_waiting()
        if pending_trials := worker.give_up():
            self._fruitless[worker.name] = 0
        judge_death(pending_trials, exit_code, culprit)
        self._queue(pending_trials)


def _read(line: bytes) -> Reply:
    try:
        return jsondata.decode_exact(line, Reply)
    except msgspec.ValidationError as error:
        # An agent can put anything in a transcript that it builds itself.
        return Reply(id=jsondata.parse(line)["id"], problems=[f"its result is malformed: {error}"])


def _by_worker(refused: dict[str, list[Problem]]) -> list[Problem]:
    """A problem that many workers share is told once."""
    workers = grouped((problem, name) for name in sorted(refused) for problem in refused[name])
    return [
        Problem(f"worker {first}{f' (and {len(more)} more)' if more else ''}: {problem}")
        for problem, (first, *more) in workers.items()
    ]
