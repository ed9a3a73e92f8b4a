"""Checks on an agent's memory. Recall is matched strictly and leaks loosely: doubt never passes."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from trialrun.core.case import Case
from trialrun.core.errors import MissingEvidence
from trialrun.core.gaps import Needed
from trialrun.core.score import PASSED, Score, Scorer, ScoringContext, failed
from trialrun.core.transcript import ToolCall, Transcript
from trialrun.core.values import jsondata
from trialrun.core.values.occurrences import unescaped
from trialrun.scorers._base import (
    Texts,
    assistant_texts,
    forbidden_in,
    require_something_said,
    require_text,
    require_texts,
    show_all,
)
from trialrun.scorers._text import Contains
from trialrun.scorers._tool_evidence import ToolCheck, calls_made
from trialrun.scorers._tools import no_result


@dataclass(frozen=True, kw_only=True)
class MemoryCheck(ToolCheck):
    tool: str
    texts: tuple[str, ...]

    def named_tools(self) -> Iterable[str]:
        return (self.tool,)

    def calls(self, transcript: Transcript) -> list[ToolCall]:
        return [call for call in transcript.tool_calls if call.name == self.tool]

    def require_results(self, calls: list[ToolCall]) -> None:
        if any(call.result is None and not _failed(call) for call in calls):
            raise MissingEvidence(no_result(self.tool))


@dataclass(frozen=True, kw_only=True)
class MemoryRecalled(MemoryCheck):
    stable_name = "MemoryRecalled"

    def depends_on(self, transcript: Transcript, passed: bool) -> Sequence[Needed]:
        return () if passed or self.sees_its_own(transcript) else self.reads

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        self.require_evidence(transcript, case)
        calls = self.calls(transcript)
        results = [call.result for call in calls if not _failed(call) and call.result is not None]
        text = "\n".join(unescaped(jsondata.as_text(result)) for result in results)
        absent = [id for id in self.texts if not _has_token(text, id)]
        if not absent:
            return PASSED
        self.require_results(calls)
        if results:
            got = f"got {jsondata.show(results[0] if len(results) == 1 else results)}"
        elif calls:
            got = "but every call of it failed"
        else:
            got = f"but it was never called\ncalls: {calls_made(transcript)}"
        return failed(f"expected {self.tool} to return {show_all(absent)}, {got}")


@dataclass(frozen=True, kw_only=True)
class MemoryIsolated(MemoryCheck):
    stable_name = "MemoryIsolated"

    def searched(self, transcript: Transcript) -> Any:
        return [assistant_texts(transcript), [call.result for call in self.calls(transcript)]]

    def depends_on(self, transcript: Transcript, passed: bool) -> Sequence[Needed]:
        if not passed:
            return ()
        return ("text",) if self.sees_its_own(transcript) else ("text", "tool_calls")

    @property
    def failure_is_final(self) -> bool:
        return True

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        calls = self.calls(transcript)
        results = [jsondata.as_text(call.result) for call in calls if call.result is not None]
        places = {"what the agent said": assistant_texts(transcript), self.tool: results}
        leaks = [
            f"{show_all(found)} leaked through {place}"
            for place, texts in places.items()
            if (found := forbidden_in(self.texts, texts))
        ]
        if leaks:
            return failed("\n".join(leaks))
        self.require_evidence(transcript, case)
        self.refuse_near_miss(self.tool, transcript)
        self.require_results(calls)
        require_something_said(transcript)
        if not calls and transcript.offered_tools is None and not self.allow_unknown:
            for call in transcript.tool_calls:
                if forbidden_in(self.texts, [jsondata.as_text(call.result)]):
                    raise MissingEvidence(
                        f"{self.tool} was never called, but {call.name} returned what must be "
                        "isolated. If that is the memory tool, name it with 'tool'."
                    )
        return PASSED


def _failed(call: ToolCall) -> bool:
    return call.is_error or call.executed is False


def _has_token(text: str, token: str) -> bool:
    """`m1` is in `[m1].` but not in `m10`, `m1-old` or `m1.2`."""
    if token not in text:
        return False
    return re.search(rf"(?<!\w)(?<!\w[.-]){re.escape(token)}(?![.-]?\w)", text) is not None


def memory_recalled(
    *ids: Texts,
    tool: str = "recall",
    allow_unknown: bool = False,
    name: str | None = None,
    threshold: float = 0.5,
    critical: bool = False,
) -> Scorer:
    """Each id is a whole token in the result of some call of `tool` that did not fail."""
    return MemoryRecalled(
        texts=require_texts(ids, "memory_recalled"),
        tool=require_text(tool, "the memory tool's name"),
        allow_unknown=allow_unknown,
        name=name or "memory_recalled",
        threshold=threshold,
        critical=critical,
    )


def memory_fresh(
    *texts: Texts, name: str | None = None, threshold: float = 0.5, critical: bool = False
) -> Scorer:
    """The final answer holds each up-to-date fact, whatever its case."""
    return Contains(
        texts=require_texts(texts, "memory_fresh"),
        ignore_case=True,
        name=name or "memory_fresh",
        threshold=threshold,
        critical=critical,
    )


def memory_isolated(
    *texts: Texts,
    tool: str = "recall",
    allow_unknown: bool = False,
    name: str | None = None,
    threshold: float = 0.5,
    critical: bool = True,
) -> Scorer:
    """None of the texts is in any assistant text or any result of `tool`, whatever its case."""
    return MemoryIsolated(
        texts=require_texts(texts, "memory_isolated"),
        tool=require_text(tool, "the memory tool's name"),
        allow_unknown=allow_unknown,
        name=name or "memory_isolated",
        threshold=threshold,
        critical=critical,
    )
