"""Which trial the running code belongs to. A request that belongs to none is never guessed at."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trialrun.replay.cassette import ToolRun
    from trialrun.replay.tap import Tap
    from trialrun.replay.tool_desk import ToolDesk


@dataclass(frozen=True, slots=True)
class Link:
    """Where the code's model calls and wrapped tools go. `inside` is the tool that is running."""

    tap: "Tap | None" = None
    tools: "ToolDesk | None" = None
    inside: "ToolRun | None" = None


# For trialrun's own requests, and one that is already being forwarded.
UNWATCHED = Link()

CURRENT: ContextVar[Link | None] = ContextVar("trialrun_trial", default=None)


@contextmanager
def linked(link: Link | None) -> Iterator[None]:
    token = CURRENT.set(link)
    try:
        yield
    finally:
        CURRENT.reset(token)
