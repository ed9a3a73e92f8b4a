"""Adapters for agent frameworks' own objects. Each is found by type, and imported only then.

An entry point of `trialrun.frameworks` has the name of a framework's top-level package, and names a
module with these three functions.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Protocol

from trialrun.core.case import Case
from trialrun.core.plugins import load_plugin, plugin_names
from trialrun.core.transcript import StopReason
from trialrun.core.trial import Trial

# An agent that asks for approval again and again has no end.
MOST_PAUSES = 50


class Reply(NamedTuple):
    """A framework's turn. `not_run` has the ids of the calls that were denied or left waiting."""

    messages: list[Any]
    output: Any = None
    not_run: frozenset[str] = frozenset()
    stop_reason: StopReason | None = None


class Adapter(Protocol):
    def is_agent(self, value: Any) -> bool: ...

    async def run(self, agent: Any, user: Any, trial: Trial, kept: dict[str, Any]) -> Reply:
        """One turn. `kept` is the adapter's own, for the whole conversation."""

    def read(self, result: Any) -> Reply | None:
        """`None` for what is none of the framework's results."""


def adapter_of(value: object) -> Adapter | None:
    return _adapter_of_type(type(value))  # type: ignore[arg-type]


def is_agent(value: object) -> bool:
    adapter = adapter_of(value)
    return adapter is not None and adapter.is_agent(value)


@cache
def _adapter_of_type(kind: type) -> Adapter | None:
    packages = [base.__module__.partition(".")[0] for base in kind.__mro__]
    if set(packages) <= {"builtins", "functools", "trialrun", "msgspec"}:
        return None
    known = plugin_names("frameworks")
    found: Any = next((load_plugin("frameworks", p) for p in packages if p in known), None)
    adapter: Adapter | None = found
    return adapter


def approver(case: Case) -> Callable[[str], bool] | None:
    """Whether the case approves a tool, by its name. `None` if it answers no pause."""
    if (approve := case.approve) is None:
        return None
    return lambda name: approve if isinstance(approve, bool) else name in approve


def is_review(pause: Any) -> bool:
    """Whether a graph's pause comes from LangChain's `HumanInTheLoopMiddleware`."""
    return isinstance(pause, dict) and "action_requests" in pause


def paused_calls(unanswered: list[str], pauses: list[Any]) -> frozenset[str]:
    """The ids that are known not to have run. Beside a tool that pauses, others run on."""
    is_sure = len(unanswered) == 1 or all(map(is_review, pauses))
    return frozenset(unanswered if is_sure else ())
