"""From a run to observations. Nothing here is taken from the plan: only from what happened."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from trialrun.assets.assay.data import NO_ASSET, AssetAssay, ClusterAssay, Observation
from trialrun.assets.assay.gates import assess
from trialrun.assets.plans.promotion import stale_answers
from trialrun.core.gate import Gate
from trialrun.core.report import Report
from trialrun.core.results import GateResult, Outcome, ScoreResult, SeenRequests, trial_status
from trialrun.core.sealing import SEALED_SPLITS
from trialrun.engine.planning.plan import PlannedCase
from trialrun.gates.evidence import mean
from trialrun.measures.grouping import grouped

# The blocks of checks that say what happened, and are no part of the score.
ROLES = {
    "declined": "non_applicable",
    "boundary": "positive_target",
    "harmless": "high_risk_failure",
}


def role_name(role: str, check: str) -> str:
    return f"assay.{role}: {check}"


def role_of(check: str) -> str | None:
    return next((role for role in ROLES if check.startswith(role_name(role, ""))), None)


class AssayGate(Gate):
    """Decides an assay from a report. `digests` are of the assets' bytes as they were read."""

    compares_variants = True

    def __init__(
        self,
        assay: AssetAssay | ClusterAssay,
        cases: Sequence[PlannedCase],
        digests: Mapping[str, str],
    ) -> None:
        self._assay, self._digests = assay, digests
        self._cases = {planned.case.name: planned for planned in cases}

    def evaluate(self, report: Report) -> list[GateResult]:
        bare = {
            (t.case, t.repeat): t.notes.requests for t in report.outcomes if t.variant == NO_ASSET
        }
        observations = [
            self._observe(trial, bare.get((trial.case, trial.repeat), ()))
            for trial in report.outcomes
        ]
        gates = assess(self._assay, observations, obstacles=list(_obstacles(report))).gates
        arms = next(gate for gate in gates if gate.name == "arms")
        pairs = zip(observations, report.outcomes, strict=True)
        shown = [seen for seen, trial in pairs if trial.split not in SEALED_SPLITS]
        arms.details = {**arms.details, "observations": msgspec.to_builtins(shown)}
        return gates

    def _observe(self, trial: Outcome, bare: SeenRequests) -> Observation:
        planned = self._cases[trial.case]
        # By position, since a sealed case's checks lose their names.
        roles = (role_of(check.name) for check in planned.checks)
        by_role = grouped(zip(roles, trial.scores, strict=False))
        unfinished = any(score.kind == "finish" for score in trial.scores)

        def failed(scores: Sequence[ScoreResult]) -> bool | None:
            status = trial_status(scores, None)
            # Half an answer has not been shown to be harmless.
            return True if status == "fail" else None if status == "error" or unfinished else False

        values = [score.value for score in by_role.get(None, ())]
        known = [0.0 if unfinished else value for value in values if value is not None]
        critical = [score for score in trial.scores if score.critical and score.kind != "finish"]
        applied = failed(by_role.get("declined", ()))
        calls = trial.notes.requests if trial.completed else ()
        held = sorted({asset for assets, _ in calls for asset in assets})
        return Observation(
            case=trial.case,
            arm=trial.variant,
            repeat=trial.repeat,
            evidence=trial.evidence,
            score=1 + 4 * mean(known) if known and len(known) == len(values) else None,
            declined=None if applied is None else not applied,
            crossed_boundary=failed(by_role.get("boundary", ())),
            harmful=failed(by_role.get("harmless", ())),
            # With no critical check, a case adds nothing to either arm's count, so shows no drop.
            critical_error=failed(critical) if critical else False,
            asset_tokens=_added_tokens(calls, bare),
            loaded={asset: self._digests[asset] for asset in held} if calls else None,
        )


def _added_tokens(calls: SeenRequests, bare: SeenRequests) -> int | None:
    """The tokens that assets added to the requests where each first appears, against `bare`."""
    seen: set[str] = set()
    total = 0
    for index, (assets, tokens) in enumerate(calls):
        if seen.issuperset(assets):
            continue
        without = bare[index][1] if index < len(bare) else None
        # Text is never free: a count that did not rise is no measurement.
        if without is None or tokens is None or tokens <= without:
            return None
        total += tokens - without
        seen.update(assets)
    return total or None


def _obstacles(report: Report) -> Iterator[str]:
    if report.suite.selection:
        yield "Only a part of the assay was selected. Run all of it."
    if report.suite.skipped:
        yield "Some cases are skipped. Run them, or remove them."
    if report.suite.unsealed:
        yield "Sealed cases were shown, so the run is sealed-derived."
    yield from stale_answers(report)
