"""A sealed case gives totals and nothing else, so that nobody tunes to it by accident.

What is not stored cannot be shown, so every report is covered by what this file lets through.
"""

import hashlib

from msgspec import structs

from trialrun.core.results import Outcome, ScoreResult, TrialError
from trialrun.core.transcript import Transcript
from trialrun.core.values import jsondata

SEALED_SPLITS = frozenset({"candidate-sealed", "new-sealed"})

WITHHELD = "the case is sealed, so the cause is withheld. --unseal shows it."


def sealed_name(name: str) -> str:
    """A name may say what the case is about, and an unnamed case is named after its input."""
    return f"sealed-{hashlib.sha256(jsondata.encode_exact(name)).hexdigest()[:12]}"


def digest(value: object) -> str:
    return f"sha256:{hashlib.sha256(jsondata.encode_exact(value)).hexdigest()}"


def sealed_outcome(outcome: Outcome) -> Outcome:
    scores = tuple(
        ScoreResult(
            f"sealed check {number}",
            score.status,
            score.value,
            score.threshold,
            kind=score.kind,
            critical=score.critical,
        )
        for number, score in enumerate(outcome.scores, 1)
    )
    error = outcome.error
    # Why a trial never started is about the run, and not about the case.
    if error is not None and outcome.ran:
        error = TrialError(error.kind, WITHHELD)
    return structs.replace(outcome, scores=scores, error=error, tools=None)


def sealed_transcript(transcript: Transcript) -> Transcript:
    tools = [call.name for call in transcript.tool_calls]
    return Transcript(
        usage=transcript.usage,
        cost_usd=transcript.cost_usd,
        latency_ms=transcript.latency_ms,
        metadata={"answer_digest": digest(transcript.output), "tools_digest": digest(tools)},
    )
