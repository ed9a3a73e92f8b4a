"""A suggestion ends up in a repository, so it copies no secret and no personal data."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from trialrun.core.errors import MissingEvidence
from trialrun.core.transcript import Transcript
from trialrun.core.values import jsondata, patterns
from trialrun.core.values.secrets import MARK, Secrets, is_secret_name
from trialrun.core.values.text import snake_case
from trialrun.engine.planning.checks import Check
from trialrun.scorers._detectors import DEFAULT_DETECTORS
from trialrun.scorers._pii import NoPii

_PERSONAL_KEY = re.compile(
    r"(^|_)(pass(phrase|port)|pin|cvv|ssn|dob|birth(day|date)?|phone|e?mail|address\d?|iban"
    r"|(first|last|full|sur)_?name)($|_)"
)
_SHORTEST = 3


class Privacy:
    """What is private in one case: by a detector, its own patterns, or a field's name."""

    def __init__(
        self, secrets: Secrets, checks: Iterable[Check], transcripts: Iterable[Transcript]
    ) -> None:
        self._secrets = secrets
        guards = [check.scorer for check in checks if isinstance(check.scorer, NoPii)]
        self._patterns = [pattern for guard in guards for _, pattern in guard.patterns]
        chosen = [detector for guard in guards for detector in guard.chosen_detectors()]
        self._detectors = {*DEFAULT_DETECTORS, *chosen}
        self._named = {
            text
            for transcript in transcripts
            for text in _under_private_keys(_values_in(transcript))
            if len(text) >= _SHORTEST
        }
        self.without = cache(self._without)

    def _without(self, text: str) -> str:
        """The text, with a space in place of each private part."""
        text = MARK.sub(" ", self._secrets.redact(text))
        found = {hit for detector in self._detectors for hit in detector.find(text)}
        found |= {named for named in self._named if named in text}
        try:
            found |= {hit for each in self._patterns for hit in patterns.find_all(each, text)}
        except MissingEvidence:
            return ""
        for hit in sorted(filter(None, found), key=lambda hit: (-len(hit), hit)):
            text = text.replace(hit, " ")
        return text

    def allows(self, value: Any) -> bool:
        if isinstance(value, dict):
            return not any(
                is_private_key(key) or not self.allows(key) or not self.allows(item)
                for key, item in value.items()
            )
        if isinstance(value, list):
            return all(map(self.allows, value))
        return self.without(text := jsondata.as_text(value)) == text


def is_private_key(key: str) -> bool:
    return is_secret_name(key) or bool(_PERSONAL_KEY.search(snake_case(key)))


def _values_in(transcript: Transcript) -> list[Any]:
    """Tools' results too, since an answer repeats them."""
    calls = [[call.arguments, call.result] for call in transcript.tool_calls]
    return [transcript.output, transcript.structured, calls]


def _under_private_keys(value: Any, private: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _under_private_keys(item, private or is_private_key(key))
    elif isinstance(value, list):
        for item in value:
            yield from _under_private_keys(item, private)
    elif private and type(value) in (str, int):
        yield str(value)
    elif isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            yield from _under_private_keys(jsondata.parse(value))
