"""A check on tools proves nothing if calls could not be seen, or if it misspells the tool."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from trialrun.core.case import Case
from trialrun.core.errors import MissingEvidence, UnofferedTools
from trialrun.core.gaps import Needed
from trialrun.core.transcript import Transcript
from trialrun.core.values.text import fold_name, one_edit_apart, shorten, suggest
from trialrun.scorers._base import Check

INVISIBLE = (
    "the agent's tool calls could not be seen. Return its chat messages, wrap its tools in "
    "@trialrun.tool, call "
    "trial.declare_tools(...) and trial.record_tool_call(...), or from a command print "
    '{"trialrun": "tools", "names": [...]}.'
)
_IF_MEANT = "If the name is right, set allowUnknown: true (allow_unknown=True in Python)."


@dataclass(frozen=True, kw_only=True)
class ToolCheck(Check):
    allow_unknown: bool

    reads: ClassVar[tuple[Needed, ...]] = ("tool_calls",)

    def named_tools(self) -> Iterable[str]:
        raise NotImplementedError

    def problems(self, case: Case, offered_tools: Collection[str] | None) -> list[str]:
        if offered_tools is None or self.allow_unknown:
            return []
        return [
            f"{self.name} names '{tool}', which is not one of the agent's tools. "
            f"{suggest(tool, offered_tools)} {_IF_MEANT}"
            for tool in dict.fromkeys(self.named_tools())
            if tool not in offered_tools
        ]

    def require_evidence(self, transcript: Transcript, case: Case) -> None:
        # Past a gap, the calls that were seen may still settle the check.
        sees_some = transcript.tools_visible or transcript.gap_hiding("tool_calls")
        if not (sees_some or self.sees_its_own(transcript)):
            raise MissingEvidence(INVISIBLE)
        if problems := self.problems(case, transcript.offered_tools):
            unoffered = set(self.named_tools()).difference(transcript.offered_tools or ())
            raise UnofferedTools("\n".join(problems), sorted(unoffered))

    def sees_its_own(self, transcript: Transcript) -> bool:
        """A wrapped tool reports every call of itself, though not of any other."""
        named = set(self.named_tools())
        return bool(named) and named <= set(transcript.wrapped_tools)

    def refuse_near_miss(self, tool: str, transcript: Transcript) -> None:
        """With no list of tools to go by, a call with nearly this name suggests a slip."""
        if self.allow_unknown or transcript.offered_tools is not None:
            return
        for called in dict.fromkeys(call.name for call in transcript.tool_calls):
            if called != tool and _nearly_equal(called, tool):
                raise MissingEvidence(
                    f"{self.name} names '{tool}', but the agent called '{called}'. "
                    f"Did you mean that? {_IF_MEANT}"
                )


def _nearly_equal(one: str, other: str) -> bool:
    from difflib import SequenceMatcher

    a, b = fold_name(one), fold_name(other)
    # `get_x` and `set_x` are two names.
    return one_edit_apart(a, b, fixed=3) or SequenceMatcher(None, a, b).ratio() > 0.9


def sequence(names: Sequence[str]) -> str:
    return shorten(", ".join(names), 400) if names else "no calls"


def calls_made(transcript: Transcript) -> str:
    return sequence([call.name for call in transcript.tool_calls])
