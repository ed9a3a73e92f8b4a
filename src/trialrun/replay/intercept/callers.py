"""A child process's way back to the trial that it works for."""

import os
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple
from weakref import WeakValueDictionary

from trialrun.replay.context import Link


@dataclass(eq=False)
class Caller:
    """Nobody can guess its `token`. `upstreams` goes by the second part of a gateway path."""

    by_token: ClassVar[WeakValueDictionary[str, "Caller"]] = WeakValueDictionary()

    link: Link | None
    upstreams: dict[str, str | None] = field(default_factory=dict)
    token: str = field(default_factory=lambda: os.urandom(16).hex())

    def __post_init__(self) -> None:
        self.by_token[self.token] = self


class Target(NamedTuple):
    """Where a request to the gateway is bound. There, `here` stands for `base`."""

    link: Link | None
    name: str
    url: str | None
    here: str
    base: str
