"""The executor that runs trials on a cluster. What could keep it from working is found first."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from urllib.parse import urlsplit

from trialrun.cluster.archive import pack, portable
from trialrun.cluster.contents import files_to_send, import_path
from trialrun.cluster.dispatch import Dispatcher
from trialrun.cluster.links import Fleet
from trialrun.cluster.loading import models_of
from trialrun.cluster.local import LocalFleet
from trialrun.cluster.messages import Order, SuiteOrder
from trialrun.core.errors import ConfigError
from trialrun.core.values import jsondata
from trialrun.core.values.text import visible
from trialrun.core.version import __version__
from trialrun.engine.planning.definition import Options
from trialrun.engine.planning.plan import Plan
from trialrun.engine.trial.executor import Execute, Executor
from trialrun.inputs.digests import hash_file
from trialrun.suite.running import ExecutorMaker

LOCAL = "local"

_SCHEMES = ("tcp", "tls", "ws", "wss")


def executor_maker(address: str) -> ExecutorMaker:
    if address != LOCAL:
        _check_address(address)
        if find_spec("distributed") is None:
            raise ConfigError("--cluster ADDRESS needs Dask. Run: pip install 'trialrun[cluster]'")
    return partial(_opened, address)


def _check_address(address: str) -> None:
    """Given less than a host, Dask would start a cluster of its own, or look for our address."""
    with suppress(ValueError):
        url = urlsplit(address if "://" in address else f"tcp://{address}")
        if url.scheme in _SCHEMES and url.hostname and url.port:
            return
    raise ConfigError(
        f"--cluster is '{address}'. Give `local`, or a scheduler's address, as in tcp://host:8786."
    )


class _Cluster:
    def __init__(self, plans: Sequence[Plan], dispatcher: Dispatcher) -> None:
        self._places = {id(plan): place for place, plan in enumerate(plans)}
        self._dispatcher = dispatcher

    @asynccontextmanager
    async def open(self, plan: Plan) -> AsyncIterator[Execute]:
        yield partial(self._dispatcher.execute, self._places[id(plan)], plan)


@asynccontextmanager
async def _opened(
    address: str, plans: Sequence[Plan], options: Options, stop: asyncio.Event
) -> AsyncIterator[Executor]:
    async with AsyncExitStack() as stack:

        async def begin() -> Dispatcher:
            fleet: Fleet
            if address == LOCAL:
                fleet = LocalFleet(max(map(_most_at_once, plans)))
            else:
                from trialrun.cluster.remote import connected

                zipped = pack(files_to_send(plans, options.env_file, _tell))
                fleet = await stack.enter_async_context(connected(address, zipped))
            order = _order(plans, options, str if address == LOCAL else portable)
            dispatcher = Dispatcher(fleet, jsondata.encode_exact(order) + b"\n", _tell)
            stack.push_async_callback(dispatcher.close)
            await dispatcher.start()
            return dispatcher

        dispatcher = await _unless_stopped(begin(), stop)
        if dispatcher is not None:
            yield _Cluster(plans, dispatcher)
            return
    raise KeyboardInterrupt


def _most_at_once(plan: Plan) -> int:
    return plan.concurrency if plan.draws_more else min(plan.concurrency, plan.trial_count)


async def _unless_stopped(work: Awaitable[Dispatcher], stop: asyncio.Event) -> Dispatcher | None:
    task, stopped = asyncio.ensure_future(work), asyncio.ensure_future(stop.wait())
    try:
        await asyncio.wait([task, stopped], return_when=asyncio.FIRST_COMPLETED)
    finally:
        task.cancel()
        stopped.cancel()
        await asyncio.gather(task, stopped, return_exceptions=True)
    return None if stop.is_set() else task.result()


def _order(plans: Sequence[Plan], options: Options, spelled: Callable[[str], str]) -> Order:
    sources = {os.path.abspath(source) for plan in plans for source in plan.suite.origin.sources}
    return Order(
        version=__version__,
        options=replace(options, cluster=None, env_file=None),
        folder=spelled(os.getcwd()),
        import_path=[spelled(entry) for entry in import_path(plans)],
        digests={portable(path): digest for path in sources if (digest := hash_file(path))},
        suites=[_suite_order(plan, spelled) for plan in plans],
    )


def _suite_order(plan: Plan, spelled: Callable[[str], str]) -> SuiteOrder:
    suite = plan.suite
    if suite.origin.path is None:
        raise ConfigError(f"the suite '{suite.name}' has no file for workers to load. Give it one.")
    return SuiteOrder(
        path=spelled(suite.origin.path),
        name=suite.name,
        is_assay=suite.origin.assay is not None,
        mode=plan.mode,
        cassettes=suite.cassettes and spelled(suite.cassettes),
        baseline=suite.baseline and spelled(suite.baseline),
        hashes={planned.case.name: plan.hashes[planned.case.name] for planned in plan.cases},
        models=models_of(plan),
    )


def _tell(message: str) -> None:
    print(visible(message, "terminal"), file=sys.stderr)
