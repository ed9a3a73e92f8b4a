"""Reaches a Dask cluster's workers, all through its scheduler. No wait is without a limit."""

import asyncio
import logging
import os
import pkgutil
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import distributed
from distributed.versions import VersionMismatchWarning

from trialrun.cluster import host
from trialrun.cluster.links import Lost, Output
from trialrun.cluster.process import GRACE_SECONDS
from trialrun.core.errors import ConfigError
from trialrun.core.version import __version__

CONNECT_SECONDS = 5.0
ANSWER_SECONDS = 30.0
_UPLOAD_SECONDS = 600.0
# The scheduler holds a copy of the files for each upload that is under way.
_UPLOADS_AT_ONCE = 4


@asynccontextmanager
async def connected(address: str, zipped: bytes) -> AsyncIterator["DaskFleet"]:
    _silence_dask()
    make_client: Any = distributed.Client
    client = None
    try:
        try:
            client = make_client(
                address, asynchronous=True, set_as_default=False, timeout=CONNECT_SECONDS
            )
            async with asyncio.timeout(2 * CONNECT_SECONDS):
                await client
        except Exception as error:
            cause = error.__cause__ or error
            raise ConfigError(
                f"no Dask scheduler answers at {address} ({str(cause) or 'it timed out'}). "
                "Check the address, or use --cluster local."
            ) from None
        yield DaskFleet(client, zipped)
    finally:
        if client is not None:
            with suppress(Lost):
                await _answer(client.close, 2.0)


def _silence_dask() -> None:
    """Whatever matters of its troubles, we say ourselves."""
    for name in ("distributed", "tornado", "tornado.application"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [logging.NullHandler()], False
    warnings.simplefilter("ignore", VersionMismatchWarning)


async def _answer(ask: Callable[[], Awaitable[Any]], seconds: float = ANSWER_SECONDS) -> Any:
    try:
        async with asyncio.timeout(seconds):
            return await ask()
    except Exception as error:  # Dask has no one kind of error for a peer that has gone.
        raise Lost(str(error) or "it did not answer in time") from None


class DaskFleet:
    can_grow = True

    def __init__(self, client: Any, zipped: bytes) -> None:
        self.client, self.zipped = client, zipped
        self.uploads = asyncio.Semaphore(_UPLOADS_AT_ONCE)
        self.present: list[str] = []

    async def workers(self) -> list[str]:
        try:
            self.present = sorted(await _answer(self.client.nthreads))
        except Lost:
            self.present = []
            raise
        return self.present

    def link(self, worker: str) -> "_DaskLink":
        return _DaskLink(self, worker)


class _DaskLink:
    def __init__(self, fleet: DaskFleet, worker: str) -> None:
        self._fleet, self._worker = fleet, worker
        self._key = os.urandom(16).hex()
        self._is_installed = self._is_lost = False

    async def start(self) -> None:
        if not self._is_installed:
            await self._install()
            self._is_installed = True
            async with self._fleet.uploads:
                await self._ask("unpack", self._fleet.zipped, _UPLOAD_SECONDS)
        await self._ask("start")

    async def send(self, lines: bytes) -> None:
        await self._ask("send", lines)

    async def receive(self) -> Output:
        reply = await self._ask("receive")
        return Output(list(reply["lines"]), reply["exit_code"])

    async def close(self) -> None:
        # The scheduler would keep trying to reach one that is lost. Its lease ends the work there.
        if self._is_installed and self._worker in self._fleet.present:
            with suppress(Lost):
                await self._ask("close", seconds=0.5 if self._is_lost else GRACE_SECONDS + 2)

    async def _install(self) -> None:
        # With a function of Python's own, which any worker can unpickle.
        version = await self._run(pkgutil.resolve_name, "trialrun.core.version:__version__")
        remedy = f"Install trialrun[cluster]=={__version__} there, and restart the worker."
        if isinstance(version, ImportError):
            raise ConfigError(f"it cannot import trialrun. {remedy}")
        if isinstance(version, str) and version != __version__:
            raise ConfigError(f"it has trialrun {version}, and this is {__version__}. {remedy}")
        failure = version if isinstance(version, Exception) else await self._run(host.install)
        if isinstance(failure, OSError):
            raise Lost(str(failure))
        if failure is not None:
            raise ConfigError(f"its trialrun does not work ({type(failure).__name__}). {remedy}")

    async def _run(self, *call: Any) -> Any:
        client, only = self._fleet.client, [self._worker]
        results = await _answer(lambda: client.run(*call, workers=only, on_error="return"))
        return results.get(self._worker, OSError("it has left the cluster"))

    async def _ask(self, action: str, data: bytes = b"", seconds: float = ANSWER_SECONDS) -> Any:
        message = {"op": host.OPERATION, "action": action, "key": self._key, "data": data}
        client = self._fleet.client
        try:
            reply = await _answer(
                lambda: client.scheduler.proxy(msg=message, worker=self._worker), seconds
            )
        except Lost:
            self._is_lost = True
            raise
        if not isinstance(reply, dict) or "gone" in reply:
            raise Lost("it no longer knows this run")
        if "refused" in reply:
            raise ConfigError(reply["refused"])
        return reply
