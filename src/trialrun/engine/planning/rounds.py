"""The sampler behind the regression gate: it draws trials only for as long as they can matter."""

from collections.abc import Mapping, Sequence

from trialrun.core.baseline import CaseRecord
from trialrun.core.results import Outcome
from trialrun.engine.planning.plan import Job, Plan
from trialrun.gates.assessment import Design, Wanted, assess
from trialrun.gates.lookup import regression_in
from trialrun.gates.pairing import pair_up, records_of


def next_round(plan: Plan, outcomes: Sequence[Outcome]) -> list[Job]:
    gate = regression_in(plan.suite.gate)
    if not (gate and plan.baseline and all(trial.ran for trial in outcomes)):
        return []
    baseline = {variant: list(cases.values()) for variant, cases in plan.baseline.items()}
    design = gate.design(len(plan.variants), in_rounds=True)
    places = {planned.case.name: at for at, planned in enumerate(plan.cases)}
    return [
        plan.job(places[case], variant, repeat, extra)
        for variant, (case, repeat, extra) in next_trials(outcomes, baseline, plan.hashes, design)
    ]


def next_trials(
    outcomes: Sequence[Outcome],
    baseline: Mapping[str, Sequence[CaseRecord]],
    hashes: Mapping[str, str],
    design: Design,
) -> list[tuple[str, Wanted]]:
    """The next batch, each with its variant. It depends on the results, never on their order."""
    records = records_of(outcomes, hashes)
    batch = []
    for variant, before in baseline.items():
        pairing = pair_up(before, (record for record in records if record.variant == variant))
        batch += [(variant, wanted) for wanted in assess(pairing.pairs, design).wanted]
    return batch
