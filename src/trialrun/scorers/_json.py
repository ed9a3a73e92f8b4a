"""Checks on an answer that is JSON. Parsing is strict: no NaN, no code fence, no prose."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

from trialrun.core.answer import answer_of
from trialrun.core.case import ABSENT, Case
from trialrun.core.errors import ConfigError, MissingEvidence
from trialrun.core.score import PASSED, Score, ScoreKind, Scorer, ScoringContext, failed
from trialrun.core.transcript import Transcript
from trialrun.core.values import jsondata, paths
from trialrun.core.values.jsondata import show
from trialrun.core.values.matchers import mismatches, require_matchable
from trialrun.scorers._base import Check, Comparison, bullets, freeze, is_blank, require_text
from trialrun.scorers._schemas import require_schema, violations
from trialrun.scorers._watching import call_watching

Selector = str | Callable[[Transcript], Any]

_NONE_OR_BROKEN = "it holds no JSON value, or one that does not parse"
_FENCED = re.compile(r"```[\w-]*[ \t]*\n?(.*?)```", re.DOTALL)
# Not a citation such as [1], nor a link.
_OPENING = re.compile(r'\{\s*["}]|\[\s*(?:["{\[]|-?[\d.]+\s*,)')
# An object or a list in any notation. Not an index such as data["a"], nor a block of code.
_LIKE_JSON = re.compile(rf"""(?<![\w\])$])(?:{_OPENING.pattern}|[{{\[]\s*'|\{{\s*\w+\s*:\s)""")


@dataclass(frozen=True, kw_only=True)
class JsonEquals(Comparison):
    select: Selector | None
    extract: bool = False

    stable_name = "JsonEquals"

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        return compare_json(
            self.expected(case),
            transcript,
            self.select,
            from_case=self.reads_expected,
            extract=self.extract,
        )


@dataclass(frozen=True, kw_only=True)
class ValidJson(Check):
    schema_json: str | None = None
    extract: bool = False

    kind: ClassVar[ScoreKind] = "schema"
    stable_name = "ValidJson"

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        value = _answer(transcript, self.extract)
        if isinstance(value, Score):
            return value
        if self.schema_json and (found := violations(self.schema_json, value)):
            return failed(f"the answer does not fit the schema:{bullets(found)}")
        return PASSED


@dataclass(frozen=True, kw_only=True)
class JsonMatch(Check):
    expected_json: str
    extract: bool

    stable_name = "JsonMatch"

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        if isinstance(value := _answer(transcript, self.extract), Score):
            return value
        found = mismatches(json.loads(self.expected_json), value)
        return (
            failed(f"the answer does not hold what is expected:{bullets(found)}")
            if found
            else PASSED
        )


def compare_json(
    expected: Any,
    transcript: Transcript,
    select: Selector | None = None,
    *,
    from_case: bool = False,
    extract: bool = False,
) -> Score:
    if callable(select):
        actual = jsondata.plain(call_watching(select, transcript))
    else:
        actual = _answer(transcript, extract)
    if isinstance(actual, Score):
        return actual
    path = select if isinstance(select, str) else ""
    try:
        actual = paths.lookup(actual, path)
    except KeyError:
        return failed(f"expected {show(expected)} at {path}, which is not in {show(actual)}")
    # A table's cells are all text, so a case's "42" can mean 42. A check's own "42" cannot.
    if isinstance(expected, str) and expected != actual:
        with suppress(ValueError):
            parsed = jsondata.parse(expected)
            if from_case or isinstance(parsed, dict | list):
                expected = parsed
    try:
        found = jsondata.differences(expected, actual, path=path)
    except (ValueError, RecursionError):
        raise MissingEvidence("the answer holds a value that is too large to compare") from None
    if len(found) > 1:
        return failed(f"the answer differs in {len(found):,} places:{bullets(found)}")
    return failed(found[0]) if found else PASSED


def _answer(transcript: Transcript, extract: bool) -> Any:
    """The answer's JSON value, or the failed `Score` that says why it has none."""
    if transcript.structured is not None:
        return jsondata.plain(transcript.structured)
    try:
        return jsondata.parse(transcript.output)
    except ValueError as error:
        why = str(error)
    found = _candidates(answer_of(transcript))
    if extract and len(found) == 1:
        return found[0]
    if extract:
        why = f"it holds {len(found)} JSON values, not one" if found else _NONE_OR_BROKEN
    elif found:
        place = "a code fence" if "```" in transcript.output else "other text"
        why = f"it is in {place}, where `extract: json` (extract=True in Python) would read it"
    return failed(f"expected JSON, got {show(transcript.output)} ({why})")


def _candidates(text: str) -> list[Any]:
    """The value of each code fence, and the outermost objects and lists in the prose."""
    found = []
    for block in _FENCED.findall(text):
        try:
            found.append(jsondata.parse(block))
        except ValueError:
            # It may be the answer that was meant.
            if _LIKE_JSON.search(block):
                return []
    prose, end = _FENCED.sub("", text), 0
    while opening := _OPENING.search(prose, end):
        try:
            end = json.JSONDecoder().raw_decode(prose, opening.start())[1]
            found.append(jsondata.parse(prose[opening.start() : end]))
        except (ValueError, RecursionError):
            # What follows may be a part of the broken value.
            return []
    return found


def json_equals(
    expected: Any = ABSENT,
    *,
    select: Selector | None = None,
    extract: bool = False,
    name: str | None = None,
    threshold: float = 0.5,
    critical: bool = False,
) -> Scorer:
    """The answer's JSON equals `expected`, or else the case's. `true` is not `1`.

    `select` is a dotted path into the answer, or a function that takes the transcript and returns
    the value to compare. Expected text that holds a JSON object or list stands for that value.
    """
    if select is None and is_blank(expected):
        raise ConfigError(
            "json_equals has a blank value to compare with. Fill it in, or remove the check."
        )
    if select is not None and not callable(select):
        require_text(select, "select")
    return JsonEquals(
        expected_json=None if expected is ABSENT else freeze(expected),
        select=select,
        extract=extract,
        name=name or "json_equals",
        threshold=threshold,
        critical=critical,
    )


def valid_json(
    *,
    extract: bool = False,
    name: str | None = None,
    threshold: float = 0.5,
    critical: bool = False,
) -> Scorer:
    """The whole answer is one JSON value."""
    return ValidJson(
        extract=extract, name=name or "valid_json", threshold=threshold, critical=critical
    )


def json_schema(
    schema: Mapping[str, Any],
    *,
    extract: bool = False,
    name: str | None = None,
    threshold: float = 0.5,
    critical: bool = False,
) -> Scorer:
    """The answer is JSON that fits the schema, `format` included. No `$ref` is fetched."""
    return ValidJson(
        schema_json=require_schema(schema, "the schema"),
        extract=extract,
        name=name or "json_schema",
        threshold=threshold,
        critical=critical,
    )


def json_match(
    expected: Any,
    *,
    extract: bool = False,
    name: str | None = None,
    threshold: float = 0.5,
    critical: bool = False,
) -> Scorer:
    """The answer's JSON holds `expected`, by the rules of a tool's `args`."""
    if not (isinstance(expected, Mapping | list | tuple) and expected):
        raise ConfigError(
            f"json_match has {show(expected, 80)} to look for. Give an object or a list."
        )
    require_matchable(jsondata.plain(expected))
    return JsonMatch(
        expected_json=freeze(expected),
        extract=extract,
        name=name or "json_match",
        threshold=threshold,
        critical=critical,
    )
