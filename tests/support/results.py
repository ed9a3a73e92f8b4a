"""Short ways to make outcomes and run one-case suites."""

from trialrun import Case, Suite
from trialrun.core.report import SuiteInfo
from trialrun.core.results import Outcome, ScoreResult, TrialError, trial_status
from trialrun.engine.store.summary import build_report, decide_gates


def score(value, name="check", threshold=0.5, **fields):
    status = "error" if value is None else "pass" if value >= threshold else "fail"
    return ScoreResult(name, status, value, threshold, **fields)


def outcome(*scores, case="a", repeat=0, variant="agent", evidence="live", **fields):
    scores = tuple(s if isinstance(s, ScoreResult) else score(s) for s in scores)
    error = TrialError("scorer", "broke") if any(s.value is None for s in scores) else None
    return Outcome(
        case=case,
        variant=variant,
        repeat=repeat,
        status=trial_status(scores, error),
        evidence=evidence,
        scores=scores,
        error=error,
        **fields,
    )


def judged(gate, outcomes):
    """The report that this gate gives over these outcomes."""
    variants = list(dict.fromkeys(trial.variant for trial in outcomes)) or ["agent"]
    report = build_report(SuiteInfo(name="s", variants=variants, mode="live"), outcomes, [], "id")
    report.gates = decide_gates(report, gate)
    return report


def anything(transcript, case):
    return True


def run_case(agent, case="hi", scorers=(anything,), **suite):
    """The one trial of a one-case suite."""
    case = case if isinstance(case, Case) else Case(case)
    (trial,) = (
        Suite("s", agent=agent, cases=[case], scorers=scorers, **suite).run(store=None).trials
    )
    return trial
