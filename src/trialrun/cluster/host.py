"""What runs inside a Dask worker. It keeps a folder and a trial process for each run, and never
imports a user's code, so no run can leave anything behind for the next.
"""

import asyncio
import os
import shutil
import tempfile
from typing import Any

from trialrun.cluster.archive import unpack
from trialrun.cluster.process import TrialProcess

OPERATION = "trialrun"
# A caller that has not asked for results for this long is taken to be dead.
LEASE_SECONDS = 30.0

_LINGER_SECONDS = 0.01


def install(dask_worker: Any) -> None:
    """A handler of our own, since the worker would log every `Client.run`."""
    if OPERATION not in dask_worker.handlers:
        dask_worker.handlers[OPERATION] = _Host(dask_worker.local_directory).handle


class _Guest:
    def __init__(self, root: str) -> None:
        self.root = root
        self.process: TrialProcess | None = None
        self.lease: asyncio.TimerHandle | None = None


class _Host:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._guests: dict[str, _Guest] = {}
        self._leaving: set[asyncio.Task[None]] = set()

    async def handle(self, action: str, key: str, data: bytes) -> dict[str, Any]:
        if action == "close":
            await self._close(key)
            return {}
        try:
            if action == "unpack":
                await self._admit(key, data)
            if (guest := self._guests.get(key)) is None:
                return {"gone": True}
            self._renew(key, guest)
            if action == "start":
                guest.process = TrialProcess(guest.root)
        except (OSError, ValueError) as error:
            return {"refused": f"it could not take the suite's files and start on them: {error}."}
        if guest.process is not None and action == "send":
            guest.process.send(data)
        if guest.process is not None and action == "receive":
            lines, exit_code = await guest.process.receive(_LINGER_SECONDS)
            return {"lines": lines, "exit_code": exit_code}
        return {}

    async def _admit(self, key: str, zipped: bytes) -> None:
        root = os.path.realpath(tempfile.mkdtemp(prefix="trialrun-", dir=self._folder))
        try:
            await asyncio.to_thread(unpack, zipped, root)
        except BaseException:
            shutil.rmtree(root, ignore_errors=True)
            raise
        self._guests[key] = _Guest(root)

    def _renew(self, key: str, guest: _Guest) -> None:
        def expire() -> None:
            self._leaving.add(task := asyncio.create_task(self._close(key)))
            task.add_done_callback(self._leaving.discard)

        if guest.lease is not None:
            guest.lease.cancel()
        guest.lease = asyncio.get_running_loop().call_later(LEASE_SECONDS, expire)

    async def _close(self, key: str) -> None:
        if (guest := self._guests.pop(key, None)) is None:
            return
        if guest.lease is not None:
            guest.lease.cancel()
        if guest.process is not None:
            await guest.process.end()
        await asyncio.to_thread(shutil.rmtree, guest.root, ignore_errors=True)
