"""Checks that might catch a mutant, the plainest first. Merging one never weakens the case."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from trialrun.audit.mutations import Answer, Mutant
from trialrun.audit.privacy import Privacy, is_private_key
from trialrun.core.answer import answer_of
from trialrun.core.case import Case
from trialrun.core.transcript import ToolCall, Transcript
from trialrun.core.values import jsondata
from trialrun.core.values.templates import names_in
from trialrun.scorers._json import JsonMatch
from trialrun.scorers._number import LastNumber
from trialrun.scorers._pii import NoPii
from trialrun.scorers._tools import CallCheck, ToolCalled
from trialrun.scorers._trajectory import Trajectory

Fields = dict[str, Any]
# A key of `expect`, and its new value.
Candidate = tuple[str, Any]

_WORD = re.compile(r"\w+(?:[.-]\w+)*")
_LONGEST_WORD = 24
# With more tools than this, one trajectory reads better than a ban on each.
_MOST_BANS = 5
# Entries that share a tool's calls cost the cube of their number to score. Past this many calls,
# entries count them instead.
_MOST_SHARED = 5
_ENDS_ON_ITS_NUMBER = re.compile(r"(?:\D*[^\w-])?(-?\d[\d,]{0,18}(?:\.\d{1,9})?)\W*")
_SSN_PATTERN = {"name": "SSN (any)", "pattern": r"\b\d{3}-\d{2}-\d{4}\b"}


class Candidates:
    """Proposes checks. Each builds on `draft`, which holds those taken for the case so far.

    Entries of `toolCalls` share the calls one to one, so a suggested list restates the case's own
    and `replaces` it. If those may not be shown, it has only entries that use up no call.
    """

    def __init__(self, case: Case, passing: Sequence[Transcript], privacy: Privacy) -> None:
        self.draft: Fields = {}
        self._own = case.scorers
        self._passing = passing
        self._privacy = privacy
        entries = [_restated(scorer) for scorer in self._own if isinstance(scorer, CallCheck)]
        self.replaces = self._can_copy(entries)
        self._entries = entries if self.replaces else []
        counts = [Counter(call.name for call in one.tool_calls) for one in passing]
        self._busy = {tool for made in counts for tool in made if made[tool] > _MOST_SHARED}
        # `toolCallsOrdered` may be behind these, and would number an added entry too.
        self._can_add = not any("order" in entry for entry in entries)

    def of(self, mutant: Mutant, original: Transcript) -> Iterator[Candidate]:
        match mutant.kind:
            case "swap_answer" | "blank_answer":
                yield from self._on_answer(mutant, original)
            case "break_json":
                yield self._with("output", format="json")
            case "insert_pii" if any(isinstance(scorer, NoPii) for scorer in self._own):
                yield self._with("guardrails", pii={"customPatterns": [_SSN_PATTERN]})
            case "insert_pii":
                yield self._with("guardrails", pii={"enabled": True})
            case "forbidden_call":
                bans = [*self._added({"tool": mutant.tool, "shouldNotCall": True})]
                sequence = [*self._on_sequence(original)]
                many = len(original.offered_tools or ()) > _MOST_BANS
                yield from sequence + bans if many else bans + sequence
            case _:
                yield from self._on_call(mutant, original)

    def _on_answer(self, mutant: Mutant, original: Transcript) -> Iterator[Candidate]:
        answers = [answer_of(transcript) for transcript in self._passing]
        yield from self._on_value(answer := answer_of(original))
        facts = jsondata.as_text([call.result for call in original.tool_calls])
        output = self.draft.get("output", {})
        for word in self._words(answers, answer_of(mutant.transcript), facts):
            yield self._with("output", contains=[*output.get("contains", ()), word])
        if mutant.kind == "blank_answer":
            if not any(getattr(scorer, "name", "") == "regex" for scorer in self._own):
                yield self._with("output", regex=r"\S")
        elif len(answer) <= 80 and self._can_copy(answer):
            yield self._with("output", equals=answer)

    def _on_value(self, answer: str) -> Iterator[Candidate]:
        """A short field of a JSON answer, or the number that an answer comes down to."""
        output = self.draft.get("output", {})
        # A second check of either kind would take the first one's place.
        if "number" in output or any(isinstance(s, JsonMatch | LastNumber) for s in self._own):
            return
        if isinstance(value := Answer(answer).json(), dict):
            for key, item in value.items():
                is_short = len(jsondata.as_text(item)) <= _LONGEST_WORD
                if is_short and not isinstance(item, dict | list) and self._can_copy({key: item}):
                    yield self._with("output", jsonMatch=output.get("jsonMatch", {}) | {key: item})
        elif (found := _ENDS_ON_ITS_NUMBER.fullmatch(answer)) and self._can_copy(answer):
            number = (float if "." in found[1] else int)(found[1].replace(",", ""))
            yield self._with("output", number={"equals": number})

    def _words(self, texts: Sequence[str], absent_from: str, facts: str = "") -> list[str]:
        """Words that all the texts have. Those from tools, and numbers, outlast a rewording."""
        other = absent_from.casefold()
        words = [
            word
            for word in dict.fromkeys(_WORD.findall(self._privacy.without(texts[0])))
            if len(word) <= _LONGEST_WORD
            and word.casefold() not in other
            and all(word in text for text in texts)
        ]
        words.sort(key=lambda w: (len(w) < 4, w not in facts, w.isalpha(), -len(w)))
        return words[:2]

    def _on_call(self, mutant: Mutant, original: Transcript) -> Iterator[Candidate]:
        assert mutant.position is not None
        at, calls = mutant.position, original.tool_calls
        call = calls[at]
        given = call.arguments if isinstance(call.arguments, dict) else {}
        plain = {key: value for key, value in given.items() if self._can_copy({key: value})}
        same: Fields = {"argsMatch": plain} if plain else {}
        alike = sum(c.name == call.name and _fits(same, c) for c in calls)
        counted = {"tool": call.name, **same, "times": alike}
        match mutant.kind:
            case "change_argument" if (key := mutant.argument or "") in plain:
                yield from self._demanding(call, same)
                yield from self._demanding(call, {"argsMatch": {key: plain[key]}})
                yield from self._added(counted)
            case "change_argument":
                key = mutant.argument or ""
                if schema := self._schema({key: given[key]} if key in given else {}):
                    yield from self._demanding(call, {"argsSchema": schema})
                    yield from self._added({**counted, "argsSchema": schema})
            case "drop_call":
                yield from self._added({"tool": call.name})
                yield from self._on_sequence(original)
                yield from self._added(counted)
            case "repeat_call":
                yield from self._on_sequence(original)
                yield from self._added(counted)
            case "reorder_calls":
                yield from self._on_sequence(original)
                yield from self._demanding(call, {"before": calls[at + 1].name})
                yield from self._demanding(call, {**same, "order": at})
                if call.name in self._busy:
                    yield from self._added({**counted, "order": at, "times": 1})
            case "fail_tool":
                yield self._with("trajectory", noErrors=True)
                failure = jsondata.as_text(mutant.transcript.tool_calls[at].result)
                for word in self._words([jsondata.as_text(call.result)], failure):
                    yield from self._demanding(call, {"responseContains": word})
                    if call.name in self._busy:
                        yield from self._added({**counted, "responseContains": word})

    def _on_sequence(self, original: Transcript) -> Iterator[Candidate]:
        names = [call.name for call in original.tool_calls]
        if self._can_copy(names):
            yield self._with("trajectory", tools=names, mode="exact")
        most = max(len(transcript.tool_calls) for transcript in self._passing)
        own = [s.max_calls for s in self._own if isinstance(s, Trajectory)]
        if all(limit is None or limit > most for limit in own):
            yield self._with("trajectory", maxCalls=most)

    def _demanding(self, call: ToolCall, demands: Fields) -> Iterator[Candidate]:
        """More demands on an entry that this call fits, or else an entry of its own."""
        entries = self.draft.get("toolCalls", self._entries)
        for at, entry in enumerate(entries):
            combinable = {"argsMatch", "argsSchema"}
            taken = entry.keys() & ({"shouldNotCall", "times", *demands} - combinable)
            if not taken and _is_for(entry, call) and self._can_copy(call.name):
                yield "toolCalls", [*entries[:at], _tightened(entry, demands), *entries[at + 1 :]]
        yield from self._added({"tool": call.name, **demands})

    def _added(self, entry: Fields) -> Iterator[Candidate]:
        if uses_a_call(entry):
            has_room = self.replaces and entry["tool"] not in self._busy
        else:
            has_room = self.replaces or self._can_add
        if has_room and self._can_copy(entry):
            yield "toolCalls", [*self.draft.get("toolCalls", self._entries), entry]

    def _with(self, key: str, **fields: Any) -> Candidate:
        return key, self.draft.get(key, {}) | fields

    def _can_copy(self, value: Any) -> bool:
        return self._privacy.allows(value) and not names_in(value)

    def _schema(self, value: Any) -> Fields:
        """Pins all of a value that is not private. Escaped braces are no template."""
        if self._can_copy(value):
            return {"const": value}
        if isinstance(value, dict):
            keys = [key for key in value if self._can_copy(key) and not is_private_key(key)]
            parts = {key: part for key in keys if (part := self._schema(value[key]))}
            return {"required": list(parts), "properties": parts} if parts else {}
        if isinstance(value, list):
            items = [self._schema(item) for item in value]
            return {"prefixItems": items} if any(items) else {}
        if not self._privacy.allows(value):
            return {}
        escaped = re.sub(r"[][\\^$.*+?(){}|]", lambda found: f"\\{found[0]}", value)
        return {"type": "string", "pattern": f"^{escaped}$"}


def uses_a_call(entry: Fields) -> bool:
    return entry.keys().isdisjoint(("times", "shouldNotCall"))


def may_notice(entry: Fields, damaged: Sequence[ToolCall]) -> bool:
    """False for an entry that counts other calls than these."""
    return not entry.get("times") or any(_is_for(entry, call) for call in damaged)


def _is_for(entry: Fields, call: ToolCall) -> bool:
    return entry["tool"] == call.name and _fits(entry, call)


def _fits(entry: Fields, call: ToolCall) -> bool:
    wanted = entry.get("argsMatch")
    return not wanted or not jsondata.differences(wanted, call.arguments, subset=True)


def _tightened(entry: Fields, demands: Fields) -> Fields:
    merged = entry | demands
    if "argsMatch" in entry and "argsMatch" in demands:
        merged["argsMatch"] = entry["argsMatch"] | demands["argsMatch"]
    if "argsSchema" in entry and "argsSchema" in demands:
        merged["argsSchema"] = {"allOf": [entry["argsSchema"], demands["argsSchema"]]}
    return merged


def _restated(check: CallCheck) -> Fields:
    """The entry of `toolCalls` that builds this check."""
    entry: Fields = {
        "tool": check.tool,
        "argsMatch": check.args_json and json.loads(check.args_json),
        "argsSchema": check.schema_json and json.loads(check.schema_json),
    }
    if isinstance(check, ToolCalled):
        texts = check.response_contains
        entry |= {"order": check.order, "times": check.times, "before": check.before}
        entry["executed"] = check.executed or None
        entry["responseContains"] = texts[0] if len(texts) == 1 else list(texts) or None
    else:
        entry["shouldNotCall"] = True
    # A ban's default differs between formats, so it is always spelled out.
    is_ban = "shouldNotCall" in entry or entry["times"] == 0
    entry["critical"] = check.critical if is_ban else check.critical or None
    entry["allowUnknown"] = check.allow_unknown or None
    return {key: value for key, value in entry.items() if value is not None}
