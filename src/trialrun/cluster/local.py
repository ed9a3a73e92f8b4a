"""`--cluster local`: trial processes here, on the files in place. Pipes reach them, not ports."""

import os

from trialrun.cluster.links import Output
from trialrun.cluster.process import TrialProcess
from trialrun.core.errors import ConfigError


class LocalFleet:
    can_grow = False

    def __init__(self, at_most: int) -> None:
        usable = getattr(os, "sched_getaffinity", None)
        cores = len(usable(0)) if usable else os.cpu_count() or 1
        self._names = [f"local-{number + 1}" for number in range(max(1, min(cores, at_most)))]

    async def workers(self) -> list[str]:
        return self._names

    def link(self, worker: str) -> "_LocalLink":
        return _LocalLink()


class _LocalLink:
    def __init__(self) -> None:
        self._process: TrialProcess | None = None

    async def start(self) -> None:
        try:
            self._process = TrialProcess("")
        except OSError as error:
            raise ConfigError(f"its process could not start: {error}.") from None

    async def send(self, lines: bytes) -> None:
        assert self._process is not None
        self._process.send(lines)

    async def receive(self) -> Output:
        assert self._process is not None
        return await self._process.receive()

    async def close(self) -> None:
        if self._process is not None:
            await self._process.end()
