"""Checks on what the agent said. Each passes whole or not at all: there is no part credit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, get_args

from trialrun.core.case import ABSENT, Case
from trialrun.core.errors import ConfigError
from trialrun.core.gaps import Needed
from trialrun.core.score import (
    PASSED,
    Score,
    ScoreKind,
    Scorer,
    ScoringContext,
    failed,
    require_amount,
)
from trialrun.core.transcript import StopReason, Transcript
from trialrun.core.values import jsondata, patterns
from trialrun.core.values.jsondata import show
from trialrun.core.values.text import count, shorten, suggest
from trialrun.scorers._base import (
    Check,
    Comparison,
    Texts,
    assistant_texts,
    freeze,
    is_blank,
    occurring,
    require_pattern,
    require_texts,
    show_all,
    text_list,
    unescaped,
)
from trialrun.scorers._json import compare_json


@dataclass(frozen=True, kw_only=True)
class ExactMatch(Comparison):
    ignore_case: bool

    stable_name = "ExactMatch"

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        expected = self.expected(case)
        if isinstance(expected, dict | list):
            return compare_json(expected, transcript)
        text, output = jsondata.as_text(expected), transcript.output
        wanted, got = _fold(text, self.ignore_case), _fold(output, self.ignore_case)
        if wanted == got:
            return PASSED
        reason = f"expected {show(text)}, got {show(output)}"
        if wanted.split() == got.split():
            reason += "\nthey differ only in white space"
        elif max(len(wanted), len(got)) > 60:
            pairs = enumerate(zip(wanted, got, strict=False))
            at = next((i for i, (a, b) in pairs if a != b), min(len(wanted), len(got)))
            reason += (
                f"\nfrom character {at + 1:,}: "
                f"expected {show(wanted[at : at + 40])}, got {show(got[at : at + 40])}"
            )
        return failed(reason)


@dataclass(frozen=True, kw_only=True)
class Contains(Check):
    texts: tuple[str, ...]
    ignore_case: bool

    stable_name = "Contains"

    def depends_on(self, transcript: Transcript, passed: bool) -> Sequence[Needed]:
        return () if passed else self.reads

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        output = _fold(transcript.output, self.ignore_case)
        absent = [text for text in self.texts if _fold(text, self.ignore_case) not in output]
        if not absent:
            return PASSED
        reason = f"expected the answer to contain {show_all(absent)}, got {show(transcript.output)}"
        if all(text.casefold() in output.casefold() for text in absent):
            reason += "\nonly the case differs, which ignoreCase (ignore_case in Python) allows"
        return failed(reason)


@dataclass(frozen=True, kw_only=True)
class NotContains(Check):
    texts: tuple[str, ...]
    ignore_case: bool

    stable_name = "NotContains"

    def searched(self, transcript: Transcript) -> Any:
        return transcript.output

    def depends_on(self, transcript: Transcript, passed: bool) -> Sequence[Needed]:
        return self.reads if passed else ()

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        for answer in dict.fromkeys((transcript.output, unescaped(transcript.output))):
            output = _fold(answer, self.ignore_case)
            if found := [text for text in self.texts if _fold(text, self.ignore_case) in output]:
                got = _around(found[0], answer, self.ignore_case)
                return failed(f"expected the answer not to contain {show_all(found)}, got {got}")
        return PASSED


@dataclass(frozen=True, kw_only=True)
class Regex(Check):
    pattern: str
    ignore_case: bool

    stable_name = "Regex"

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        if patterns.is_found(self.pattern, transcript.output, ignore_case=self.ignore_case):
            return PASSED
        return failed(
            f"expected a match for /{shorten(self.pattern)}/, got {show(transcript.output)}"
        )


@dataclass(frozen=True, kw_only=True)
class MaxLength(Check):
    limit: int

    stable_name = "MaxLength"

    def depends_on(self, transcript: Transcript, passed: bool) -> Sequence[Needed]:
        return self.reads if passed else ()

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        length = len(transcript.output)
        if length <= self.limit:
            return PASSED
        return failed(f"expected at most {count(self.limit, 'character')}, got {length:,}")


@dataclass(frozen=True, kw_only=True)
class Keywords(Check):
    deny: tuple[str, ...]
    allow: tuple[str, ...]

    kind: ClassVar[ScoreKind] = "keywords"
    stable_name = "Keywords"

    @property
    def failure_is_final(self) -> bool:
        return not self.allow

    def depends_on(self, transcript: Transcript, passed: bool) -> Sequence[Needed]:
        if passed:
            return ("text",) if self.deny else ()
        return () if occurring(self.deny, assistant_texts(transcript)) else ("answer",)

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        reasons = [
            f"found the denied {show_all(found)} in {_around(found[0], text, True)}"
            for text in assistant_texts(transcript)
            if (found := occurring(self.deny, [text]))
        ][:3]
        if self.allow and not occurring(self.allow, [transcript.output]):
            reasons.append(f"expected one of {show_all(self.allow)}, got {show(transcript.output)}")
        return failed("\n".join(reasons)) if reasons else PASSED


@dataclass(frozen=True, kw_only=True)
class StoppedBy(Check):
    reason: StopReason

    stable_name = "StoppedBy"

    def depends_on(self, transcript: Transcript, passed: bool) -> Sequence[Needed]:
        return () if transcript.stop_reason else ("ending",)

    def accepts(self, stop_reason: StopReason) -> bool:
        return stop_reason == self.reason

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        if transcript.stop_reason == self.reason:
            return PASSED
        got = transcript.stop_reason or f"a finished answer: {show(transcript.output)}"
        return failed(f"expected the stop reason {self.reason}, got {got}")


def _fold(text: str, ignore_case: bool) -> str:
    return text.casefold() if ignore_case else text


def _around(needle: str, text: str, ignore_case: bool) -> str:
    """The part of a long text where the needle is."""
    at = _fold(text, ignore_case).find(_fold(needle, ignore_case))
    start, end = max(at - 60, 0), at + len(needle) + 60
    return show(f"{'...' * (start > 0)}{text[start:end]}{'...' * (end < len(text))}", 300)


def exact_match(
    expected: Any = ABSENT,
    *,
    ignore_case: bool = False,
    name: str | None = None,
    threshold: float = 0.5,
    critical: bool = False,
) -> Scorer:
    """The answer equals `expected`, or else the case's. White space counts.

    An object or a list is compared as JSON.
    """
    if expected is None or is_blank(expected):
        raise ConfigError(
            "exact_match has a blank value to compare with. Fill it in, or remove the check."
        )
    return ExactMatch(
        expected_json=None if expected is ABSENT else freeze(expected),
        ignore_case=ignore_case,
        name=name or "exact_match",
        threshold=threshold,
        critical=critical,
    )


def contains(
    *texts: Texts,
    ignore_case: bool = False,
    name: str | None = None,
    threshold: float = 0.5,
    critical: bool = False,
) -> Scorer:
    """Every text is in the final answer."""
    return Contains(
        texts=require_texts(texts, "contains"),
        ignore_case=ignore_case,
        name=name or "contains",
        threshold=threshold,
        critical=critical,
    )


def not_contains(
    *texts: Texts,
    ignore_case: bool = False,
    name: str | None = None,
    threshold: float = 0.5,
    critical: bool = False,
) -> Scorer:
    """None of the texts is in the final answer. `keywords` covers earlier messages too."""
    return NotContains(
        texts=require_texts(texts, "not_contains"),
        ignore_case=ignore_case,
        name=name or "not_contains",
        threshold=threshold,
        critical=critical,
    )


def regex(
    pattern: str,
    *,
    ignore_case: bool = False,
    name: str | None = None,
    threshold: float = 0.5,
    critical: bool = False,
) -> Scorer:
    """The pattern matches somewhere in the final answer. A search over a second is an error."""
    return Regex(
        pattern=require_pattern(pattern, "the regex", ignore_case=ignore_case),
        ignore_case=ignore_case,
        name=name or "regex",
        threshold=threshold,
        critical=critical,
    )


def max_length(
    limit: int, *, name: str | None = None, threshold: float = 0.5, critical: bool = False
) -> Scorer:
    """The final answer has at most `limit` characters (code points)."""
    require_amount(limit, "max_length", whole=True)
    return MaxLength(limit=limit, name=name or "max_length", threshold=threshold, critical=critical)


def keywords(
    *,
    deny: Texts = (),
    allow: Texts = (),
    name: str | None = None,
    threshold: float = 0.5,
    critical: bool = False,
) -> Scorer:
    """Nothing in `deny` is in any assistant text, and one of `allow` is in the final answer.

    Case is ignored.
    """
    denied, allowed = text_list(deny, "deny"), text_list(allow, "allow")
    if not denied and not allowed:
        raise ConfigError("keywords has nothing to look for. Give it `deny`, `allow` or both.")
    return Keywords(
        deny=denied, allow=allowed, name=name or "keywords", threshold=threshold, critical=critical
    )


def stop_reason(
    reason: StopReason, *, name: str | None = None, threshold: float = 0.5, critical: bool = False
) -> Scorer:
    """The agent stopped short for this reason, which would otherwise fail the trial."""
    if reason not in (known := get_args(StopReason)):
        raise ConfigError(f"{show(reason)} is not a stop reason. {suggest(str(reason), known)}")
    return StoppedBy(
        reason=reason, name=name or "stop_reason", threshold=threshold, critical=critical
    )
