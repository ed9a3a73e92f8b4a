"""Checks on what the agent said. Each passes whole or not at all: there is no part credit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, get_args

from trialrun.core.answer import answer_of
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
from trialrun.core.values.occurrences import canonical, find_forbidden, is_present, unescaped
from trialrun.core.values.text import count, excerpt, shorten, suggest, without_secrets
from trialrun.scorers._base import (
    Check,
    Comparison,
    Texts,
    assistant_texts,
    forbidden_in,
    freeze,
    is_blank,
    require_pattern,
    require_something_said,
    require_text,
    require_texts,
    returned_texts,
    show_all,
    shown_answer,
    text_list,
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
        text, answer = jsondata.as_text(expected), answer_of(transcript)
        if canonical(text, self.ignore_case) == canonical(answer, self.ignore_case):
            return PASSED
        reason = f"expected {show(text)}, got {shown_answer(transcript)}"
        wanted, got = without_secrets(text), without_secrets(answer)
        if wanted.split() == got.split():
            reason += "\nthey differ only in white space"
        elif max(len(wanted), len(got)) > 60:
            pairs = enumerate(zip(wanted, got, strict=False))
            differing = (
                i
                for i, (a, b) in pairs
                if canonical(a, self.ignore_case) != canonical(b, self.ignore_case)
            )
            at = next(differing, min(len(wanted), len(got)))
            reason += (
                f"\nfrom character {at + 1:,}: "
                f"expected {show(wanted[at : at + 40])}, got {show(got[at : at + 40])}"
            )
        return failed(reason)


@dataclass(frozen=True, kw_only=True)
class Contains(Check):
    texts: tuple[str, ...]
    ignore_case: bool
    whole_words: bool = False
    needs_all: bool = True

    stable_name = "Contains"

    def depends_on(self, transcript: Transcript, passed: bool) -> Sequence[Needed]:
        return () if passed else self.reads

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        answer = answer_of(transcript)
        absent = self._absent(self.texts, answer, self.ignore_case)
        if len(absent) < (1 if self.needs_all else len(self.texts)):
            return PASSED
        wanted = show_all(absent) if self.needs_all else f"one of {show_all(absent)}"
        reason = f"expected the answer to contain {wanted}, got {shown_answer(transcript)}"
        if not self._absent(absent, answer, True):
            reason += "\nonly the case differs, which ignoreCase (ignore_case in Python) allows"
        elif all(text in answer for text in absent):
            reason += "\nit is there only as a part of a longer number or word"
        return failed(reason)

    def _absent(self, texts: Sequence[str], answer: str, ignore_case: bool) -> list[str]:
        words = self.whole_words
        return [t for t in texts if not is_present(t, answer, ignore_case=ignore_case, words=words)]


@dataclass(frozen=True, kw_only=True)
class NotContains(Check):
    texts: tuple[str, ...]
    ignore_case: bool
    whole_words: bool = False

    stable_name = "NotContains"

    def searched(self, transcript: Transcript) -> Any:
        return returned_texts(transcript)

    def depends_on(self, transcript: Transcript, passed: bool) -> Sequence[Needed]:
        return self.reads if passed else ()

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        for said in returned_texts(transcript):
            if found := _places_of(self.texts, said, self.ignore_case, self.whole_words):
                got = next(iter(found.values()))
                return failed(f"expected the answer not to contain {show_all(found)}, got {got}")
        require_something_said(transcript)
        return PASSED


@dataclass(frozen=True, kw_only=True)
class Regex(Check):
    pattern: str
    ignore_case: bool

    stable_name = "Regex"

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        if patterns.is_found(self.pattern, answer_of(transcript), ignore_case=self.ignore_case):
            return PASSED
        return failed(
            f"expected a match for /{shorten(self.pattern)}/, got {shown_answer(transcript)}"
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
        return () if forbidden_in(self.deny, assistant_texts(transcript)) else ("answer",)

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        reasons = [
            f"found the denied {show_all(found)} in {next(iter(found.values()))}"
            for text in assistant_texts(transcript)
            if (found := _places_of(self.deny, text, True, False))
        ][:3]
        answer = answer_of(transcript)
        forms = dict.fromkeys((answer, unescaped(answer)))
        allowed = (
            is_present(word, form, ignore_case=True) for word in self.allow for form in forms
        )
        if self.allow and not any(allowed):
            reasons.append(
                f"expected one of {show_all(self.allow)}, got {shown_answer(transcript)}"
            )
        if reasons:
            return failed("\n".join(reasons))
        require_something_said(transcript)
        return PASSED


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


def _places_of(texts: Sequence[str], said: str, ignore_case: bool, words: bool) -> dict[str, str]:
    """For each forbidden text that was said, the words around it as they were written."""
    found = (
        (text, find_forbidden(text, said, ignore_case=ignore_case, words=words)) for text in texts
    )
    return {text: show(excerpt(at[0], at[1] - 60, at[2] + 60), 300) for text, at in found if at}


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
    whole_words: bool = False,
    name: str | None = None,
    threshold: float = 0.5,
    critical: bool = False,
) -> Scorer:
    """Every text is in the final answer."""
    return Contains(
        texts=require_texts(texts, "contains"),
        ignore_case=ignore_case,
        whole_words=whole_words,
        name=name or "contains",
        threshold=threshold,
        critical=critical,
    )


def contains_any(
    *texts: Texts,
    ignore_case: bool = False,
    whole_words: bool = False,
    name: str | None = None,
    threshold: float = 0.5,
    critical: bool = False,
) -> Scorer:
    """At least one of the texts is in the final answer."""
    return Contains(
        texts=require_texts(texts, "contains_any"),
        ignore_case=ignore_case,
        whole_words=whole_words,
        needs_all=False,
        name=name or "contains_any",
        threshold=threshold,
        critical=critical,
    )


def not_contains(
    *texts: Texts,
    ignore_case: bool = False,
    whole_words: bool = False,
    name: str | None = None,
    threshold: float = 0.5,
    critical: bool = False,
) -> Scorer:
    """None of the texts is in the final answer. `keywords` covers earlier messages too."""
    return NotContains(
        texts=require_texts(texts, "not_contains"),
        ignore_case=ignore_case,
        whole_words=whole_words,
        name=name or "not_contains",
        threshold=threshold,
        critical=critical,
    )


def regex(
    pattern: str | re.Pattern[str],
    *,
    ignore_case: bool = False,
    name: str | None = None,
    threshold: float = 0.5,
    critical: bool = False,
) -> Scorer:
    """The pattern matches somewhere in the final answer. A search over a second is an error."""
    if isinstance(pattern, re.Pattern):
        flags = "".join(
            letter for letter in "aimsx" if pattern.flags & re.RegexFlag[letter.upper()]
        )
        pattern = f"(?{flags})" * bool(flags) + require_text(pattern.pattern, "the regex")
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
