"""An agent that hands off has other tools in each trial. Any can show that a name is right."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from trialrun.core.results import ScoreResult, TrialError, trial_status
from trialrun.core.score import PASSES_IF_OFFERED
from trialrun.engine.store.reader import Entry


def settle_tool_names(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Pass the checks that only lacked proof of a tool's name. Gives the entries that changed."""
    offered = {(t.variant, tool) for _, _, t in entries for tool in t.notes.offered_tools}

    def settled(score: ScoreResult, variant: str) -> ScoreResult:
        tools = (score.details or {}).get(PASSES_IF_OFFERED) if score.status == "error" else None
        if tools and all((variant, tool) in offered for tool in tools):
            return structs.replace(score, status="pass", value=1.0, reason="", details=None)
        return score

    for entry in entries if offered else ():
        if (trial := entry[2]).error is None or trial.error.kind != "scorer":
            continue
        scores = tuple(settled(score, trial.variant) for score in trial.scores)
        if scores != trial.scores:
            errors = (f"{s.scorer}: {s.reason}" for s in scores if s.status == "error")
            trial.error = next((TrialError("scorer", message) for message in errors), None)
            trial.scores, trial.status = scores, trial_status(scores, trial.error)
            yield entry
