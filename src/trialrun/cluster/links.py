"""How the caller reaches workers, whether they are here or on a cluster."""

from typing import NamedTuple, Protocol


class Lost(Exception):
    """A worker or the scheduler no longer answers."""


class Output(NamedTuple):
    """`exit_code` comes with the last lines of a trial process."""

    lines: list[bytes]
    exit_code: int | None


class Link(Protocol):
    """One worker, for one run. Each method but `close` may raise `Lost`."""

    async def start(self) -> None:
        """Start a new trial process. Raises `ConfigError` if this worker never can."""

    async def send(self, lines: bytes) -> None: ...

    async def receive(self) -> Output:
        """Returns as soon as there is anything, and may return nothing."""

    async def close(self) -> None: ...


class Fleet(Protocol):
    # Whether workers may yet join, so that they are worth waiting for.
    can_grow: bool

    async def workers(self) -> list[str]:
        """The names of those that are there now. Raises `Lost`."""

    def link(self, worker: str) -> Link: ...
