"""The state that a fixture leaves in `trial.metadata`, such as a database's rows."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from trialrun.core.case import Case
from trialrun.core.errors import ConfigError, MissingEvidence
from trialrun.core.gaps import Needed
from trialrun.core.score import (
    PASSED,
    Score,
    Scorer,
    ScoringContext,
    failed,
)
from trialrun.core.transcript import Transcript
from trialrun.core.values import jsondata
from trialrun.core.values.jsondata import show
from trialrun.core.values.matchers import mismatches, require_matchable
from trialrun.scorers._base import (
    Check,
    bullets,
    freeze,
)


@dataclass(frozen=True, kw_only=True)
class State(Check):
    expected_json: str

    reads: ClassVar[tuple[Needed, ...]] = ()
    stable_name = "State"

    def searched(self, transcript: Transcript) -> Any:
        return transcript.metadata

    def score(self, transcript: Transcript, case: Case, ctx: ScoringContext | None) -> Score:
        if not transcript.metadata:
            raise MissingEvidence(
                "no state was left to check. Have a fixture put it in trial.metadata."
            )
        found = mismatches(json.loads(self.expected_json), jsondata.plain(transcript.metadata))
        return failed(f"the state is not as expected:{bullets(found)}") if found else PASSED


def state(
    expected: Mapping[str, Any],
    *,
    name: str | None = None,
    threshold: float = 0.5,
    critical: bool = False,
) -> Scorer:
    """`trial.metadata` holds `expected`, by the rules of a tool's `args`."""
    if not (isinstance(expected, Mapping) and expected):
        raise ConfigError(
            f"the state to expect is {show(expected, 80)}. Give a mapping with a key."
        )
    require_matchable(jsondata.plain(expected))
    return State(
        expected_json=freeze(expected), name=name or "state", threshold=threshold, critical=critical
    )
