"""Whatever is under test. A plain function or a `Model` needs none of these."""

from typing import TYPE_CHECKING

from trialrun.core.lazy import lazy_names

if TYPE_CHECKING:
    from trialrun.agents.command import CommandAgent
    from trialrun.agents.http import HttpAgent
    from trialrun.agents.model import ModelAgent as ModelAgent
    from trialrun.agents.python import PythonAgent as PythonAgent
    from trialrun.agents.transcripts import LoggedAgent
    from trialrun.core.model import Endpoint
else:
    __getattr__ = lazy_names(
        __name__,
        {
            ".command": ("CommandAgent",),
            ".http": ("HttpAgent",),
            ".model": ("ModelAgent",),
            ".python": ("PythonAgent",),
            ".transcripts": ("LoggedAgent",),
            "trialrun.core.model": ("Endpoint",),
        },
    )

__all__ = ["CommandAgent", "Endpoint", "HttpAgent", "LoggedAgent"]


def __dir__() -> list[str]:
    return list(__all__)
