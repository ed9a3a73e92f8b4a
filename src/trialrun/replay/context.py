"""Which trial the running code belongs to. A request that belongs to none is never guessed at."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trialrun.replay.cassettes.cassette import ToolRun
    from trialrun.replay.model_calls import ModelCalls
    from trialrun.replay.outside.outside_calls import OutsideCalls
    from trialrun.replay.tools.tool_calls import ToolCalls


@dataclass(frozen=True, slots=True)
class Link:
    """Where the code's requests and wrapped tools go. `inside` is the tool that is running."""

    models: "ModelCalls | None" = None
    tools: "ToolCalls | None" = None
    inside: "ToolRun | None" = None
    outside: "OutsideCalls | None" = None


# This variable is set while a suite replays, so that child processes know too.
REPLAYING = "TRIALRUN_REPLAYING"

# For trialrun's own requests, and one that is already being forwarded.
UNWATCHED = Link()

CURRENT: ContextVar[Link | None] = ContextVar("trialrun_trial", default=None)


class linked:
    """A context manager. A class, since every request enters one."""

    __slots__ = ("_link", "_token")

    def __init__(self, link: Link | None) -> None:
        self._link = link

    def __enter__(self) -> None:
        self._token = CURRENT.set(self._link)

    def __exit__(self, *exception: object) -> None:
        CURRENT.reset(self._token)
